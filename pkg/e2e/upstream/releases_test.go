package upstream

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func newHistory(t *testing.T, project string, releases ...string) world.History {
	root := world.Upstream(t, "releases")
	h := world.History{World: world.FreshForRealCRDs(t), Root: root, Project: project, Releases: releases}
	h.Manager("--bundle-dir", root)
	return h
}

func forEachHistory(t *testing.T, test func(h world.History)) {
	t.Parallel()
	order, err := os.ReadFile(world.Upstream(t, "releases", "ORDER.tsv"))
	require.NoError(t, err)
	for line := range strings.Lines(string(order)) {
		fields := strings.Fields(line)
		t.Run(fields[0], func(t *testing.T) {
			h := newHistory(t, fields[0], fields[1:]...)
			// The newest releases may use CEL functions that 1.30 lacks.
			for !h.ServerIsAtLeast("1.31") && h.IsRefused(h.Releases[len(h.Releases)-1]) {
				t.Log("left out, since the server refuses it:", h.Releases[len(h.Releases)-1])
				h.Releases = h.Releases[:len(h.Releases)-1]
			}
			test(h)
		})
	}
}

func TestReleaseHistoriesWithoutObjects(t *testing.T) {
	forEachHistory(t, func(h world.History) {
		var last v1alpha1.CRDPolicyStatus
		for _, release := range h.Releases {
			last = h.MoveTo(release, "")
			for _, entry := range last.CRDs {
				require.Equal(h.T, v1alpha1.StateCurrent, entry.State, "%s: %+v", release, entry)
			}
		}
		for _, crd := range h.ReadCRDs(filepath.Join(h.Root, h.Project, h.Releases[len(h.Releases)-1])) {
			if _, isListed := last.ByName()[crd.Name]; !isListed && h.Project == "gateway-api-experimental" {
				continue // its kustomization leaves one file out
			}
			comparison := compat.Compare(&h.CRD(crd.Name).Spec, fixture.Stored(crd))
			assert.Empty(h.T, comparison.Findings, crd.Name)
			assert.Empty(h.T, slices.DeleteFunc(comparison.Additions, func(addition string) bool {
				return strings.HasPrefix(addition, "adds selection") // which servers before 1.31 do not store
			}), crd.Name)
		}
	})
}

func TestReleaseHistoriesWithSamples(t *testing.T) {
	forEachHistory(t, func(h world.History) {
		h.MoveTo(h.Releases[0], "")
		samples := h.StoreSamples(h.Releases[0])
		h.T.Log(len(samples), "samples stored")
		var status v1alpha1.CRDPolicyStatus
		for _, release := range h.Releases {
			status = h.MoveTo(release, "")
			h.RequireIntact(samples, "forward to "+release)
		}
		newest := map[string]*compat.Spec{}
		for _, entry := range status.CRDs {
			newest[entry.Name] = &h.CRD(entry.Name).Spec
		}

		last := len(h.Releases) - 1
		again := slices.Clone(h.Releases[:last])
		slices.Reverse(again)
		for _, release := range append(again, h.Releases[min(1, last):]...) {
			for _, entry := range h.MoveTo(release, "").CRDs {
				assert.True(h.T, entry.Ready, "%s: %+v", release, entry)
				if release != h.Releases[last] {
					assert.Contains(h.T, []v1alpha1.State{v1alpha1.StateAhead, v1alpha1.StateCurrent}, entry.State, "%s: %+v", release, entry)
				}
			}
			for name, spec := range newest {
				assert.Empty(h.T, compat.Gaps(&h.CRD(name).Spec, spec), "%s at %s", name, release)
			}
			h.RequireIntact(samples, "again at "+release)
		}
	})
}

func TestDBControllerGoesThroughOnceAccepted(t *testing.T) {
	h := newHistory(t, "db-controller")
	h.BlockDatabaseClaims()
	h.MoveTo("v1.10.3", "{name: "+world.DatabaseClaims+`, accept: ["FieldRemoved:spec.instanceLabel"]}`)
	h.Await(world.DatabaseClaims, v1alpha1.StateCurrent)
	assert.False(t, h.Has(world.DatabaseClaims, "spec.instanceLabel"))
}

func TestDBControllerGoesThroughOnceMended(t *testing.T) {
	h := newHistory(t, "db-controller")
	claim := h.BlockDatabaseClaims()
	h.PatchObject(world.DatabaseClaims, "v1", claim.Object.GetName(), `{"spec": {"instanceLabel": null}}`)
	h.Await(world.DatabaseClaims, v1alpha1.StateCurrent)
}

func TestOlderReleaseThatWasNeverApplied(t *testing.T) {
	h := newHistory(t, "db-controller")
	h.MoveTo("v1.10.3", "")
	samples := h.StoreSamples("v1.10.3")
	claim := fixture.Object(world.DatabaseClaims, "v1", "newer", "databaseName: d, secretName: s, userName: u, maxStorageGB: 9")
	claim.SetKind("DatabaseClaim")
	h.Store(world.DatabaseClaims, claim)
	entry := h.MoveTo("v1.0.0", "").ByName()[world.DatabaseClaims]
	assert.Equal(t, v1alpha1.StateAhead, entry.State)
	assert.Contains(t, entry.Message, "removes spec.maxStorageGB, so 1 object would lose a value")
	h.RequireIntact(samples, "at the older release")
}
