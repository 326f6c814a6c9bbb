package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestAuditFindsWhatHelmLeftBehindAndApplyCatchesUp(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.Helm(helm, "install", "op", inFolder(w, "1.0.0", w.Widget(world.Size, world.Colour)), "--set", "password=hunter2").Succeeds(w.T)
		w.StoreWidget("a", "size: 1")
		troubles, _ := audited(w)
		assert.Empty(w.T, troubles)

		w.Helm(helm, "upgrade", "op", inFolder(w, "2.0.0", w.Widget(world.Size, world.Shape), gadgets(w, world.Size))).Succeeds(w.T)
		w.CLI(1, "wait", "--helm-release", w.Name+"/op", "--timeout=0s")
		troubles, report := audited(w)
		require.Equal(w.T, []string{"gadgets BehindRelease warning", "widgets BehindRelease warning"}, troubles)

		run(w, report.Results[0].Command)
		assert.True(w.T, w.Has(w.Widgets, "spec.shape") && w.Has(w.CRDName("gadgets"), "spec.size"))
		assert.False(w.T, w.Has(w.Widgets, "spec.colour"), "the release's first revision shows that this is an upgrade")
		w.RequireSpec("v1", "a", "size: 1")
		w.CLI(0, "wait", "--helm-release", w.Name+"/*", "--timeout=0s")
		troubles, _ = audited(w)
		assert.Empty(w.T, troubles)
		assert.Contains(w.T, w.CLI(2, "plan", "--helm-release", w.Name+"/other").Stderr, "no Helm release matches")
	})
}

func TestRecordsInConfigMapsAreRead(t *testing.T) {
	w := world.Shared(t)
	for _, chart := range []string{inFolder(w, "1.0.0", w.Widget(world.Size)), inFolder(w, "2.0.0", w.Widget(world.Size, world.Shape))} {
		w.Exec(
			w.Kubeconfig,
			"",
			"env",
			append([]string{"HELM_DRIVER=configmap"}, w.HelmArgs("helm3", "upgrade", "--install", "op", chart)...)...).Succeeds(t)
	}
	w.CLI(0, "apply", "--helm-release", w.Name+"/op")
	assert.True(t, w.Has(w.Widgets, "spec.shape"))
}

func TestRecordsOfNoUseAreNamedAndSkipped(t *testing.T) {
	w := world.Shared(t)
	w.Helm("helm4", "install", "op", inFolder(w, "1.0.0", w.Widget(world.Size))).Succeeds(t)
	var huge bytes.Buffer
	zipper := gzip.NewWriter(&huge)
	_, err := zipper.Write(bytes.Repeat([]byte("hunter2 "), 5<<20))
	require.NoError(t, errors.Join(err, zipper.Close()))
	for name, content := range (files{"damaged": "hunter2", "huge": base64.StdEncoding.EncodeToString(huge.Bytes())}) {
		labels := map[string]string{"owner": "helm", "name": name, "version": "1", "status": "deployed"}
		_, err := w.Kube.CoreV1().Secrets(w.Name).Create(w.Ctx,
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, StringData: files{"release": content}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}

	output := w.CLI(0, "apply", "--helm-release", w.Name+"/*")
	assert.Contains(t, output.Stdout, "Secret "+w.Name+"/damaged, is damaged")
	assert.Contains(t, output.Stdout, "past the limit of 32 MiB")
	assert.NotContains(t, output.Stdout+output.Stderr, "hunter2")
	assert.Equal(t, "manual", w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
	w.CLI(1, "plan", "--helm-release", w.Name+"/*", "--strict")
}

func TestAuditWithoutTheRightToRecords(t *testing.T) {
	w := world.Shared(t)
	w.Helm("helm4", "install", "op", inTemplates(w, "1.0.0", w.Widget(world.Size))).Succeeds(t)
	hideRecords(w)
	report, code := w.Audit(w.Widgets)
	assert.Zero(t, code)
	assert.Empty(t, report.Results, "a claim is not stale because its record is hidden")
	assert.True(t,
		slices.ContainsFunc(report.Unchecked, func(u audit.Unchecked) bool { return slices.Contains(u.Checks, audit.BehindRelease) }))
}

func TestAManagerRemovesNothingUntilTheReleaseIsDeployed(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.Manager()
		follow(w)
		w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
		w.Helm(helm, "install", "op", inFolder(w, "1.0.0", w.Widget(world.Size, world.Colour))).Succeeds(w.T)
		w.Await(w.Widgets, v1alpha1.StateCurrent)

		next := fixture.YAML(w.Widget(world.Size, world.Shape))
		require.NotZero(w.T,
			w.Helm(helm, "upgrade", "op", w.OwnChart("op", "2.0.0", files{"crds/a.yaml": next, "templates/a.yaml": world.FailingHook})).Code)
		w.AwaitField(w.Widgets, "spec.shape")
		w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
			assert.Equal(c, []v1alpha1.Kept{{ID: world.ColourRemoved, Reason: v1alpha1.KeptHelmRelease}}, status.ByName()[w.Widgets].Kept)
		})
		w.Heartbeats(1)
		assert.True(w.T, w.Has(w.Widgets, "spec.colour"))

		w.Helm(helm, "rollback", "op", "1").Succeeds(w.T)
		w.Await(w.Widgets, v1alpha1.StateAhead)
		assert.True(w.T, w.Has(w.Widgets, "spec.colour"))

		w.Helm(helm, "upgrade", "op", w.OwnChart("op", "2.0.1", files{"crds/a.yaml": next})).Succeeds(w.T)
		w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(w.Widgets, "spec.colour")) })
		w.Await(w.Widgets, v1alpha1.StateCurrent)

		w.Helm(helm, "uninstall", "op").Succeeds(w.T)
		w.AwaitNotes(v1alpha1.NoteRetired, w.Widgets)
		assert.True(w.T, w.Has(w.Widgets, "spec.shape"))
	})
}

func TestAManagerReadsARecordOnlyWhenItChanges(t *testing.T) {
	w := world.Shared(t)
	w.Helm("helm4", "install", "quiet", w.OwnChart("quiet", "1.0.0", files{"crds/a.yaml": fixture.YAML(gadgets(w, world.Size))})).Succeeds(t)
	w.Manager()
	follow(w)
	w.Await(w.CRDName("gadgets"), v1alpha1.StateCurrent)
	w.Helm("helm4", "install", "op", inFolder(w, "1.0.0", w.Widget(world.Size))).Succeeds(t)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Len(t, w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Name == "sh.helm.release.v1.quiet.v1" }), 1)
}

// withSubchart has its CRD only in a subchart, which a value switches on.
func withSubchart(w *world.World, version string, crd *fixture.CRD) string {
	return w.OwnChart("op", version, files{
		"values.yaml": "sub: {enabled: false}", "charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 0.1.0}",
		"charts/sub/crds/a.yaml": fixture.YAML(crd),
	}, "{name: sub, version: 0.1.0, condition: sub.enabled}")
}

func TestSubchartsAreKnownOnlyThroughTheirChart(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	next := withSubchart(w, "2.0.0", w.Widget(world.Size, world.Shape))
	w.Helm("helm3", "install", "op", withSubchart(w, "1.0.0", w.Widget(world.Size)), "--set", "sub.enabled=true").Succeeds(t)
	w.Helm("helm3", "upgrade", "op", next).Succeeds(t)

	output := w.CLI(1, "plan", "--helm-release", "*/*", "--strict").Stdout
	assert.Contains(t, output, "--chart CHART --release op -n "+w.Name)
	w.CLI(0, "plan", "--helm-release", "*/*", "--strict", "--chart", next, "--release", "op", "-n", w.Name, "--set",
		"sub.enabled=true", "--adopt", "IfUnclaimed")
	manager := w.Manager()
	follow(w)
	w.AwaitNotes(v1alpha1.NoteReleaseIncomplete, w.Name+"/op")
	assert.Equal(t, metav1.ConditionUnknown, w.AwaitCondition(w.Name, v1alpha1.ConditionSynced, false).Status)
	require.Zero(t, manager.Stop())

	t.Log("a HelmChart has the chart")
	w.CLI(0, "apply", "-f", filepath.Join(testcluster.Root(), "crds", "helm-controller"))
	w.Helm("helm3", "package", next, "--destination", w.WorkDir).Succeeds(t)
	archive, err := os.ReadFile(filepath.Join(w.WorkDir, w.Name+"-op-2.0.0.tgz"))
	require.NoError(t, err)
	helmChart := fixture.Object(world.HelmCharts, "v1", "op",
		fmt.Sprintf("targetNamespace: %s, chartContent: %q", w.Name, base64.StdEncoding.EncodeToString(archive)))
	helmChart.SetKind("HelmChart")
	helmChart.SetNamespace(metav1.NamespaceSystem)
	w.Store(world.HelmCharts, helmChart)
	w.Manager()
	w.AwaitField(w.Widgets, "spec.shape")
	w.AwaitCondition(w.Name, v1alpha1.ConditionSynced, true)
}

func TestSeveralSourcesMayShipOneCRD(t *testing.T) {
	w := world.Shared(t)
	old := fixture.New(w.Widgets, fixture.Version("v1alpha1", world.Size+", "+world.Colour))
	newer := w.Widget(world.Size, world.Shape)
	w.Helm("helm3", "install", "new", w.OwnChart("b", "1.0.0", files{"crds/a.yaml": fixture.YAML(newer)})).Succeeds(t)
	w.Helm("helm3", "install", "old", w.OwnChart("a", "7.0.0", files{"crds/a.yaml": fixture.YAML(old)})).Succeeds(t)
	w.Manager()
	follow(w)
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, v1alpha1.StateCurrent, status.ByName()[w.Widgets].State)
		assert.Contains(c, status.ByName()[w.Widgets].Kept, v1alpha1.Kept{ID: "VersionRemoved:v1alpha1", Reason: v1alpha1.KeptOtherSource})
	})
	assert.Equal(t, "v1", compat.StorageVersion(&w.CRD(w.Widgets).Spec))
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v1alpha1", "a", "size: 1, colour: red"))
	w.StoreWidget("b", "shape: round")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 2}}`)
	w.PatchObject(w.Widgets, "v1alpha1", "b", `{"spec": {"size": 3}}`)
	w.RequireSpec("v1alpha1", "a", "size: 2, colour: red")
	w.RequireSpec("v1", "b", "size: 3, shape: round")

	t.Log("the older release goes")
	w.Helm("helm3", "uninstall", "old").Succeeds(t)
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.PatchObject(w.Widgets, "v1alpha1", "a", `{"spec": {"colour": null}}`)
	w.Eventually(func(c *assert.CollectT) { assert.True(c, compat.Equal(fixture.Stored(newer), &w.CRD(w.Widgets).Spec)) })
}

func TestAChartAndItsSubchartMayShipOneCRD(t *testing.T) {
	w := world.Shared(t)
	annotated := w.Widget(world.Size)
	annotated.Annotations = files{"note": "from the subchart"}
	chart := w.OwnChart("op", "1.0.0", files{
		"crds/a.yaml": fixture.YAML(w.Widget(world.Size), gadgets(w, world.Size)), "charts/sub/crds/a.yaml": fixture.YAML(annotated),
		"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 0.1.0}",
	})
	w.CLI(0, "apply", "--chart", chart, "--exclude", "gadgets.*")
	assert.True(t, w.Has(w.Widgets, "spec.size"))
	w.RequireAbsent(w.CRDName("gadgets"))

	twice := w.Folder(gadgets(w, world.Size), gadgets(w, world.Shape), w.Widget(world.Size))
	for code, spec := range []string{
		fmt.Sprintf(`sources: [{directory: %s}], rules: [{name: "gadgets.*", mode: Ignore}]`, twice),
		fmt.Sprintf(`sources: [{directory: %s, exclude: ["gadgets.*"]}]`, twice),
		fmt.Sprintf(`sources: [{directory: %s}]`, twice),
	} {
		w.CLI(code/2*2, "plan", "--bundle-dir", w.Bundles, "--policy-file", w.File("policy.yaml", world.PolicyYAML("manual", spec)))
	}
}

func TestAnUpgradedClusterTakesTheNewKindOfSource(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	w.Install("crd-manager", w.ReadCRDs(filepath.Join(testcluster.Root(), "pkg/internal/released/testdata/18e1fed/policy-crd.yaml"))...)
	w.Helm("helm4", "install", "op", inFolder(w, "1.0.0", w.Widget(world.Size))).Succeeds(t)
	spec := fmt.Sprintf("manager: %s, sources: [{helmReleases: {namespaces: [%s]}}]", w.Name, w.Name)
	w.Manager("--policy-file", w.File("policy.yaml", world.PolicyYAML(w.Name, spec)))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}
