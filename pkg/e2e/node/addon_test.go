package node

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestAddOnBesideTheCRDsOfK3s(t *testing.T) {
	w := freshOn(t, "helm4", testcluster.Kine)
	addOn := w.inNamespace("kube-system")
	manifest, ownCRDs := world.ChartPath("addon/crd-manager.yaml"), world.ChartPath("addon/own-crds-example.yaml")
	w.Supervise("k3s", w.Variant(world.HelmCharts, world.Older), w.Variant(world.HelmChartConfigs, world.Older))
	theirs := []*fixture.CRD{w.CRD(world.HelmCharts), w.CRD(world.HelmChartConfigs)}

	w.RunKubectl("", "apply", "-f", manifest).Succeeds(t)
	addOn.awaitManager("crd-manager")
	w.RunKubectl("", "wait", "--for=condition=Ready", "--timeout=1m", "crdpolicy/default").Succeeds(t)
	var written []string
	for _, request := range w.RequestsOf(addOn.managerAccount(), testcluster.Request.IsWrite) {
		if request.Resource == "customresourcedefinitions" {
			written = append(written, request.Name)
		}
	}
	assert.ElementsMatch(t, []string{world.PolicyCRD, world.HelmReleases, world.ProjectCharts}, written)
	helmChart := world.ChartPath("addon/helmchart-example.yaml")
	w.RunKubectl("", "apply", "--dry-run=server", "--validate=ignore", "-f", helmChart).Succeeds(t)

	t.Log("one's own CRDs, with rights by aggregation, through a restart")
	w.RunKubectl("", "apply", "-f", ownCRDs).Succeeds(t)
	w.AwaitEntry("example", w.Widgets, v1alpha1.StateCurrent)
	w.RunKubectl("", "apply", "-f", manifest, "-f", ownCRDs).Succeeds(t)
	addOn.deletePods(managerPods)
	w.StoreWidget("a", "size: 1")
	next := w.File("widgets.yaml", fixture.YAML(w.At("v2", world.Size)))
	configMap := w.RunKubectl("", "create", "configmap", "example-crds", "--namespace=kube-system",
		"--from-file", next, "--dry-run=client", "--output=yaml").Succeeds(t).Stdout
	w.RunKubectl(configMap, "replace", "-f", "-").Succeeds(t)

	t.Log("a chart with a manager of its own lives beside it")
	parent := w.parentChart()
	w.ship(fixture.Simple("gadgets.example.com", world.Size))
	w.helm("install", "op", parent).Succeeds(t)
	w.AwaitEntry(w.policyOf("op"), "gadgets.example.com", v1alpha1.StateCurrent)
	w.Eventually(func(c *assert.CollectT) { assert.Equal(c, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions) })
	w.AwaitSpec(w.Widgets, "v2", "a", "size: 1")
	for _, policy := range []string{w.policyOf("op"), "default", "example"} {
		w.AwaitCondition(policy, v1alpha1.ConditionSynced, true)
	}

	t.Log("it makes backups, and can make no bootstrap token")
	addOn.assertManagerMayNot("create secrets", "update helmcharts.helm.cattle.io")
	w.RunKubectl("", "patch", "crdpolicy/example", "--type=merge",
		`--patch={"spec": {"rules": [{"name": "widgets.example.com", "removeAfter": "0s", "accept": ["FieldRemoved:spec.size"]}]}}`).Succeeds(t)
	w.File("widgets.yaml", fixture.YAML(w.At("v2", world.Colour)))
	configMap = w.RunKubectl("", "create", "configmap", "example-crds", "--namespace=kube-system",
		"--from-file", next, "--dry-run=client", "--output=yaml").Succeeds(t).Stdout
	w.RunKubectl(configMap, "replace", "-f", "-").Succeeds(t)
	w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(w.Widgets, "spec.size")) })
	w.AwaitEntry("example", w.Widgets, v1alpha1.StateCurrent)
	w.CLI(0, "restore", regexp.MustCompile(`crd-manager-backups +(\S+)`).FindStringSubmatch(w.CLI(0, "backups").Stdout)[1])
	w.AwaitSpec(w.Widgets, "v2", "a", "size: 1")

	t.Log("disabling it")
	w.RunKubectl("", "delete", "-f", manifest, "--selector=objectset.rio.cattle.io/prune!=false").Succeeds(t)
	addOn.awaitNoPods(allPods)
	for _, name := range world.EmbeddedCRDs {
		assert.Nil(t, w.CRD(name).DeletionTimestamp)
	}
	for _, crd := range theirs {
		assert.Equal(t, crd, w.CRD(crd.Name))
	}
}
