package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestDistributionsCRDsGetNoWrite(t *testing.T) {
	t.Parallel()
	// rke2 runs kube-apiserver as a program of its own, on etcd.
	for distribution, options := range map[v1alpha1.Distribution]testcluster.Options{"k3s": testcluster.K3s(), "rke2": {Build: "+rke2r1"}} {
		t.Run(string(distribution), func(t *testing.T) {
			w := world.Fresh(t, options)
			w.Install("old-operator", w.Variant(world.ProjectCharts, world.Older))
			w.DefaultManager()
			w.SetPolicy("no-rules", "manager: default, sources: [{embedded: helm-controller}]")
			w.SetPolicy("greedy", `manager: default, sources: [{embedded: helm-controller}], rules: [{name: "*", adopt: Always, protect: Delete}]`)
			policies := []string{"default", "no-rules", "greedy"}

			t.Log("missing")
			for _, policy := range policies {
				entry := w.AwaitEntry(policy, world.HelmCharts, v1alpha1.StateMissing)
				assert.False(t, entry.Ready)
				assert.Contains(t, entry.Message, "overrideDistribution")
			}
			w.AwaitEntry("default", world.HelmReleases, v1alpha1.StateCurrent)
			w.AwaitEntry("default", world.ProjectCharts, v1alpha1.StateCurrent)
			assert.True(t, w.Has(world.ProjectCharts, "spec.values"))

			t.Log("one older than ours, and one newer")
			w.Supervise(distribution, w.Variant(world.HelmCharts, world.Older), w.Variant(world.HelmChartConfigs, world.Newer))
			for _, policy := range policies {
				w.AwaitCondition(policy, v1alpha1.ConditionReady, true)
				entry := w.AwaitEntry(policy, world.HelmCharts, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution)
				assert.Equal(t, string(distribution), entry.Owner)
				assert.Equal(t, "FieldMissing:spec.failurePolicy", entry.Findings[0].ID)
				w.AwaitCondition(policy, v1alpha1.ConditionDegraded, false)
			}

			t.Log("an old operator's overwrite is reported")
			w.Overwrite("prometheus-federator", w.Variant(world.HelmChartConfigs, world.Older))
			degraded := w.AwaitCondition("default", v1alpha1.ConditionDegraded, true)
			assert.Equal(t, v1alpha1.ReasonDistributionOverwritten, degraded.Reason)
			assert.Contains(t, degraded.Message, `"prometheus-federator"`)
			w.Supervise(distribution, w.Variant(world.HelmChartConfigs, world.Newer))
			w.AwaitCondition("default", v1alpha1.ConditionDegraded, false)
			w.CLI(0, "apply", "--policy-file",
				w.File("once.yaml", world.PolicyYAML("once", `sources: [{embedded: helm-controller}], rules: [{name: "*", adopt: Always}]`)))
			assert.Empty(t, w.Writes(world.HelmCharts, world.HelmChartConfigs))

			t.Log("only overrideDistribution changes that")
			w.DeleteCRD(world.HelmCharts)
			w.SetPolicy("greedy",
				"manager: default, sources: [{embedded: helm-controller}], rules: [{name: "+world.HelmCharts+", overrideDistribution: true}]")
			assert.Equal(t, distribution, w.AwaitPolicy("greedy", func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {}).Distribution)
			w.AwaitEntry("greedy", world.HelmCharts, v1alpha1.StateCurrent)
			assert.Empty(t, w.Writes(world.HelmChartConfigs))
		})
	}
}

func TestDistributionThatDetectionMisses(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	manager := w.DefaultManager("--distribution", "unknown")
	w.AwaitEntry("default", world.HelmCharts, v1alpha1.StateMissing, v1alpha1.ReasonDistributionUnknown)
	require.Zero(t, manager.Stop())

	w.Install("k3s-supervisor@node-1", w.Variant(world.HelmCharts, world.Older))
	w.Install("deploy@node-1", w.Variant(world.HelmChartConfigs, world.Older))
	w.DefaultManager()
	w.AwaitCondition("default", v1alpha1.ConditionReady, true)
	for _, name := range []string{world.HelmCharts, world.HelmChartConfigs} {
		w.AwaitEntry("default", name, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution)
	}
	w.AwaitEntry("default", world.HelmReleases, v1alpha1.StateCurrent)
	assert.Empty(t, w.Writes(world.HelmCharts, world.HelmChartConfigs))
}

func TestCRDsOfTheDistributionsChartsGetNoWrite(t *testing.T) {
	const greedy = `{name: "*", adopt: Always, protect: Delete}`
	w := world.Shared(t)
	claim := func(crd *fixture.CRD) {
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, "meta.helm.sh/release-namespace", "kube-system")
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, "meta.helm.sh/release-name", "gateway-api-crd")
	}
	theirs, ours := w.Widget(world.Size), w.Widget(world.Size, world.Colour)
	claim(theirs)
	w.Install("helm", theirs)
	w.Manager("--distribution", "k3s")
	w.Release(greedy, ours)
	entry := w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution)
	assert.Equal(t, "k3s", entry.Owner)
	assert.Contains(t, entry.Message, "Helm release kube-system/gateway-api-crd")
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, false)
	assert.Empty(t, w.Writes(w.Widgets))

	t.Log("a rule for that very CRD takes it")
	w.Release(greedy+", {name: "+w.Widgets+", overrideDistribution: true}", ours)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.True(t, w.Has(w.Widgets, "spec.colour"))

	t.Log("without that rule, the chart keeps a CRD that it takes from us")
	w.Release(greedy, w.Widget(world.Size, world.Colour, world.Shape))
	w.Eventually(func(c *assert.CollectT) { assert.True(c, w.Has(w.Widgets, "spec.shape")) })
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Edit("helm", w.Widgets, func(crd *fixture.CRD) {
		claim(crd)
		crd.Spec = theirs.Spec
	})
	w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution)
	w.Heartbeats(2)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
}
