package charts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// exampleChart returns a copy of the example chart, with its dependency in place.
func exampleChart(w *world.World, helm string) string {
	return copyExample(w, helm, "example-operator", "example")
}

func copyExample(w *world.World, helm, chart, to string) string {
	w.T.Helper()
	if _, err := os.Stat(filepath.Join(w.Bundles, "crd-manager")); err != nil {
		w.CopyFolder(world.ChartPath("crd-manager"), "crd-manager")
	}
	parent := w.CopyFolder(world.ChartPath(chart), to)
	w.Helm(helm, "dependency", "update", parent).Succeeds(w.T)
	return parent
}

// gateOperator runs the example operator's init container to its end, beside a new manager.
func gateOperator(w *world.World, old *testcluster.Process, namespace, release string) (manager *testcluster.Process, revision string) {
	w.T.Helper()
	operator, deployment := podOf(w, namespace, "example-operator"), "crd-manager-"+release
	waiting := runContainer(w, namespace, operator, operator.InitContainers[0])
	w.AwaitOutput(waiting, "Waiting for policy")
	manager = roll(w, old, namespace, deployment)
	require.Zero(w.T, w.AwaitExit(waiting))
	args := operator.InitContainers[0].Args
	revision = args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--revision=") })]
	require.Contains(w.T, podOf(w, namespace, deployment).Containers[0].Args, revision)
	return manager, revision
}

func TestSubchart(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		const widgets = "widgets.example.com"
		t, parent := w.T, exampleChart(w, helm)
		w.Helm(helm, "lint", parent).Succeeds(t)
		w.Helm(helm, "install", "op", parent).Succeeds(t)
		manager, first := gateOperator(w, nil, w.Name, "op")
		assert.True(t, w.Has(widgets, "spec.size"))
		w.RequireAbsent(world.HelmReleases)

		t.Log("a changed CRD file changes the revision on both sides")
		w.File("example/files/crds/widgets.yaml", "\ufeff"+strings.ReplaceAll(fixture.YAML(fixture.Simple(widgets, world.Size+","+world.Colour)), "\n", "\r\n"))
		w.Helm(helm, "upgrade", "op", parent).Succeeds(t)
		_, second := gateOperator(w, manager, w.Name, "op")
		assert.NotEqual(t, first, second)
		assert.True(t, w.Has(widgets, "spec.colour"))

		t.Log("a second such chart, even of the same release name, and the add-on live beside it")
		w.CreateNamespace("second")
		require.NoError(t, os.Remove(filepath.Join(parent, "files/crds/widgets.yaml")))
		w.File("example/files/crds/gadgets.yaml.gz", string(world.Gzipped(t, fixture.YAML(fixture.Simple("gadgets.example.com", world.Size)))))
		assert.Contains(t, w.Helm(helm, "install", "op", parent, "--namespace=second").Stderr, "matches no file")
		w.Helm(helm, "install", "op", parent, "--namespace=second", "--set", "crd-manager.parentCRDs.glob=files/crds/*").Succeeds(t)
		gateOperator(w, nil, "second", "op")
		w.RunKubectl("", "apply", "-f", world.ChartPath("addon/crd-manager.yaml")).Succeeds(t)
		roll(w, nil, "kube-system", "crd-manager")
		for _, policy := range []string{"op." + w.Name, "op.second", "default"} {
			w.AwaitCondition(policy, v1alpha1.ConditionSynced, true)
		}
	})
}

func TestSubchartWithALargeBundle(t *testing.T) {
	folder := world.Upstream(t, "releases/prometheus-operator/v0.93.0")
	w := world.Fresh(t, testcluster.Options{})
	parent := exampleChart(w, "helm4")
	w.CopyFolder(folder, "example/charts/definitions/files")
	w.File("example/charts/definitions/Chart.yaml", "{apiVersion: v2, name: definitions, version: 1.0.0}")
	values := []string{"--set", "crd-manager.parentCRDs.chart=definitions,crd-manager.parentCRDs.glob=files/*.yaml"}
	w.Helm("helm3", append([]string{"install", "op", parent}, values...)...).Succeeds(t)
	gateOperator(w, nil, w.Name, "op")
	w.CLI(0, "wait", "-f", folder, "--timeout=0s")

	t.Log("now that their CRDs are there, the chart's monitoring objects are accepted too")
	w.Helm("helm4", append([]string{"upgrade", "op", parent, "--set", "crd-manager.serviceMonitor.enabled=true,crd-manager.alerts.enabled=true,crd-manager.alerts.labels.a=b"}, values...)...).Succeeds(t)
	w.RunKubectl("", "get", "-n", w.Name, "servicemonitor/crd-manager-op", "prometheusrule/crd-manager-op").Succeeds(t)
}

func TestHandOverFromHelm(t *testing.T) {
	releases := world.Upstream(t, "releases/db-controller")
	world.ForEachHelm(t, func(w *world.World, helm string) {
		const roleClaims = "dbroleclaims.persistance.atlas.infoblox.com"
		t, policy := w.T, "op."+w.Name
		h := world.History{World: w, Root: filepath.Dir(releases), Project: "db-controller"}
		templating := w.Chart("templating", map[string]string{
			"files/crds.yaml": fixture.YAML(w.ReadCRDs(releases + "/v1.0.0")...), "templates/crds.yaml": `{{ .Files.Get "files/crds.yaml" }}`,
		})
		w.Helm(helm, "install", "op", templating).Succeeds(t)
		w.CLI(0, "wait", world.DatabaseClaims, roleClaims)
		samples := h.StoreSamples("v1.0.0")
		require.NotEmpty(t, samples)
		uid := w.CRD(world.DatabaseClaims).UID
		requireSafe := func(when string) {
			t.Helper()
			require.Equal(t, uid, w.CRD(world.DatabaseClaims).UID, when)
			h.RequireIntact(samples, when)
		}

		t.Log("one upgrade drops the templates, behind the hook, and the manager takes over")
		parent := exampleChart(w, helm)
		w.File("example/files/crds/widgets.yaml", fixture.YAML(w.ReadCRDs(releases+"/v1.0.0")...))
		values := w.File("values.yaml", `crd-manager: {rbac: {objectGroups: [persistance.atlas.infoblox.com]}, policy: {rules: [{name: "*", adopt: Always}]}}`)
		node := newNode(w, helm)
		node.run("upgrade", "op", parent, "-f", values, "--set", "crd-manager.protectHook.crds={"+world.DatabaseClaims+"}").Succeeds(t)
		node.stop()
		manager, _ := gateOperator(w, nil, w.Name, "op")
		assert.True(t, w.AwaitEntry(policy, world.DatabaseClaims, v1alpha1.StateCurrent).Owned)
		assert.NotContains(t, w.CRD(world.DatabaseClaims).Annotations, "meta.helm.sh/release-name")
		requireSafe("after the hand-over")

		t.Log("the next schema change is the manager's, and rolling that back is safe")
		w.File("example/files/crds/widgets.yaml", fixture.YAML(w.ReadCRDs(releases+"/v1.10.3")...))
		w.Helm(helm, "upgrade", "op", parent, "-f", values).Succeeds(t)
		manager, _ = gateOperator(w, manager, w.Name, "op")
		assert.True(t, w.Has(world.DatabaseClaims, "spec.maxStorageGB"))
		require.Zero(t, manager.Stop())
		node.run("rollback", "op", "2").Succeeds(t)
		w.AwaitEntry(policy, world.DatabaseClaims, v1alpha1.StateAhead)
		requireSafe("after a rollback to the hand-over")

		t.Log("rolling the hand-over itself back fails, and loses nothing")
		rollback := w.Helm(helm, "rollback", "op", "1")
		assert.Regexp(t, `no CustomResourceDefinition with the name|conflicts with "crd-manager"`, rollback.Stderr)
		assert.True(t, w.Has(world.DatabaseClaims, "spec.maxStorageGB"))
		requireSafe("after a rollback past the hand-over")
	})
}
