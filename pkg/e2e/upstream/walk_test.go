package upstream

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// projects returns each project that has several releases, on one new cluster with no manager.
func projects(t *testing.T) (all []world.History) {
	root := world.Upstream(t, "releases")
	order, err := os.ReadFile(filepath.Join(root, "ORDER.tsv"))
	require.NoError(t, err)
	// With the cores shared, the API server would time out on the largest of these.
	w := world.Alone(t, testcluster.Options{}).WithFastBinary()
	if !w.ServerIsAtLeast("1.31") {
		t.Skip("the newest releases use CEL functions that 1.30 lacks")
	}
	for line := range strings.Lines(string(order)) {
		if fields := strings.Fields(line); len(fields) > 2 {
			all = append(all, world.History{World: w, Root: root, Project: fields[0], Releases: fields[1:]})
		}
	}
	return all
}

// runForEach takes each project to its newest release by a command of its own, since all that one is given is one release.
func runForEach(all []world.History, command string) (crds []world.PrintedCRD) {
	for _, h := range all {
		code := 0
		if h.Project == "db-controller" || h.Project == "csi-addons" {
			code = 1
		}
		crds = append(crds, h.Printed(code, command, "--adopt", "IfUnclaimed", "-f", h.Newest())...)
	}
	return crds
}

func TestOldestReleasesOfAnotherInstallerGoToTheNewest(t *testing.T) {
	all := projects(t)
	w := all[0].World
	var samples []world.Sample
	sources, inherited := map[string]*fixture.CRD{}, map[string]bool{}
	for _, h := range all {
		for _, crd := range w.ReadCRDs(h.Oldest()) {
			inherited[crd.Name] = true
		}
		w.Install("someone", w.ReadCRDs(h.Oldest())...)
		samples = append(samples, h.StoreSamples(h.Releases[0])...)
		for _, crd := range w.ReadCRDs(h.Newest()) {
			sources[crd.Name] = crd
		}
	}
	read := func(s world.Sample, version string) map[string]any {
		object, err := all[0].Client(s, version).Get(w.Ctx, s.Object.GetName(), metav1.GetOptions{})
		require.NoError(t, err)
		return map[string]any{"spec": object.Object["spec"], "status": object.Object["status"]}
	}
	var before []map[string]any
	for _, s := range samples {
		before = append(before, read(s, s.Object.GroupVersionKind().Version))
	}

	planned := map[string]string{}
	for _, crd := range runForEach(all, "plan") {
		planned[crd.Name] = crd.State
	}
	held, waiting, current := map[string][]string{}, map[string]bool{}, 0
	for _, crd := range runForEach(all, "apply") {
		assert.True(t, crd.Ready, "%+v", crd)
		assert.Equal(t, planned[crd.Name], crd.State, crd.Name)
		comparison := compat.Compare(&w.CRD(crd.Name).Spec, fixture.Stored(sources[crd.Name]))
		assert.Empty(t, comparison.Additions, crd.Name)
		for _, finding := range comparison.Findings {
			if slices.Contains(crd.Kept, v1alpha1.Kept{ID: finding.ID(), Reason: v1alpha1.KeptReleaseHeld}) {
				waiting[crd.Name] = true
			} else {
				held[crd.Name] = append(held[crd.Name], finding.ID())
			}
		}
		assert.Equal(t, held[crd.Name], crd.AcceptLines(), "%+v", crd)
		if crd.State == "Current" && inherited[crd.Name] {
			current++
		}
	}
	assert.Equal(t, map[string][]string{
		world.DatabaseClaims: {"FieldRemoved:spec.instanceLabel"},
		"volumereplications.replication.storage.openshift.io":       {"RequiredAdded:spec"},
		"volumereplicationclasses.replication.storage.openshift.io": {"RequiredAdded:spec"},
	}, held)
	assert.Equal(t, map[string]bool{world.DatabaseClaims: true, "dbroleclaims.persistance.atlas.infoblox.com": true}, waiting)
	assert.Equal(t, [2]int{26, 29}, [2]int{current, len(inherited)})
	for i, s := range samples {
		// A field that is gone may have held its old default.
		old := compat.RootSchema(&s.Crd.Spec, s.Object.GroupVersionKind().Version)
		assert.Empty(t, world.LostValues(before[i], read(s, compat.StorageVersion(&w.CRD(s.Crd.Name).Spec)), old), "%s %s",
			s.Crd.Name, s.Object.GetName())
	}

	written := len(w.Writes())
	require.Positive(t, written)
	for _, crd := range runForEach(all, "apply") {
		assert.Equal(t, planned[crd.Name], crd.State, crd.Name)
	}
	assert.Empty(t, w.Writes()[written:], "the writes of a second apply")
}

func TestNewestReleasesAreNotTakenBackToTheOldest(t *testing.T) {
	all := projects(t)
	w, args := all[0].World, []string{"apply", "--adopt", "IfUnclaimed"}
	var before []*fixture.CRD
	for _, h := range all {
		newest := w.ReadCRDs(h.Newest())
		w.Install("someone", newest...)
		for _, crd := range newest {
			before = append(before, w.CRD(crd.Name))
		}
		args = append(args, "-f", h.Oldest())
	}
	for range 2 {
		for _, crd := range w.Printed(world.AnyCode, args...) {
			assert.Equal(t, "Older", crd.Direction, "%+v", crd)
			assert.Contains(t, []string{"Ahead", "Current"}, crd.State, "%+v", crd)
		}
	}
	for _, crd := range before {
		w.RequireNothingTaken(crd)
	}
}

func TestStandardChannelLeavesTheExperimentalOneOfItsRelease(t *testing.T) {
	experimental, standard := world.Upstream(t, "releases", "gateway-api-experimental", "v1.1.0"), world.Upstream(
		t,
		"releases",
		"gateway-api",
		"v1.1.0",
	)
	w := world.FreshForRealCRDs(t)
	crds := w.ReadCRDs(experimental)
	w.Install("someone", crds...)
	for i, crd := range crds {
		crds[i] = w.CRD(crd.Name)
	}
	result := w.CLI(0, "apply", "--adopt", "IfUnclaimed", "-f", standard, "--all")
	assert.Contains(t, result.Stdout, "bundle-version is v1.1.0 in both")
	assert.Contains(t, result.Stdout, "--assume-newer")
	assert.NotContains(t, result.Stdout, "--accept")
	for _, crd := range crds {
		w.RequireNothingTaken(crd)
	}
	assert.True(t, slices.ContainsFunc(crds, func(crd *fixture.CRD) bool { return w.Has(crd.Name, fieldpath.Path("spec.infrastructure")) }))
}
