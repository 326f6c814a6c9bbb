package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func unchanged(map[string]compat.Schema) {}

// fieldManagersOf returns who has written a CRD, by subresource.
func fieldManagersOf(w *world.World, name string) map[string][]string {
	w.T.Helper()
	managers := map[string][]string{}
	for _, entry := range w.CRD(name).ManagedFields {
		managers[entry.Subresource] = append(managers[entry.Subresource], entry.Manager)
	}
	return managers
}

func TestK3sStandIn(t *testing.T) {
	w := world.Fresh(t, testcluster.K3s())
	w.Supervise("k3s", w.Widget(world.Size))
	assert.Equal(t, map[string][]string{"": {"k3s-supervisor@node-1"}, "status": {"k3s"}}, fieldManagersOf(w, w.Widgets))

	t.Log("a restart loses nothing, and a second server reads the same store")
	require.NoError(t, w.RestartAPIServer(func() {}))
	w.Install("someone", fixture.Simple(w.CRDName("gadgets"), world.Size))
	assert.Equal(t, map[string][]string{"": {"someone"}, "status": {"k3s"}}, fieldManagersOf(w, w.CRDName("gadgets")))
	config, err := w.AddAPIServer()
	require.NoError(t, err)
	second, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	_, err = second.CoreV1().Namespaces().Get(w.Ctx, w.Name, metav1.GetOptions{})
	require.NoError(t, err)
	version, err := second.Discovery().ServerVersion()
	require.NoError(t, err)
	assert.Contains(t, version.GitVersion, "+k3s1")
}

func TestK3sAfterAnOldFederator(t *testing.T) {
	old := world.Upstream(t, "rancher/prometheus-federator/v0.4.3")
	w := world.Fresh(t, testcluster.K3s())
	startK3s := func() {
		w.Supervise("k3s", w.Variant(world.HelmCharts, unchanged), w.Variant(world.HelmChartConfigs, unchanged))
	}
	startK3s()
	require.NoError(t, w.WriteAsFederator(w.Ctx, w.ReadCRDs(old)...))
	require.False(t, w.Has(world.HelmCharts, "spec.plainHTTP"), "prometheus-federator overwrites the distribution's too")

	samples := []struct{ crd, version, spec string }{
		{world.ProjectCharts, "v1alpha1", "helmApiVersion: monitoring.cattle.io/v1alpha1, values: {retention: 30d}"},
		{world.HelmReleases, "v1alpha1", "release: {name: monitoring, namespace: apps}"},
		{world.HelmCharts, "v1", "chart: traefik"},
	}
	before := map[string]*fixture.CRD{}
	for _, sample := range samples {
		before[sample.crd] = w.CRD(sample.crd)
		object := fixture.Object(sample.crd, sample.version, "sample", sample.spec)
		object.SetKind(before[sample.crd].Spec.Names.Kind)
		w.Store(sample.crd, object)
	}
	awaitOurs := func(name string) {
		t.Helper()
		assert.True(t, w.AwaitEntry("default", name, v1alpha1.StateCurrent).Owned)
		crd := w.CRD(name)
		assert.Equal(t, before[name].UID, crd.UID)
		assert.Equal(t, "default", crd.Labels[v1alpha1.LabelPolicy])
		assert.Equal(t, fixture.Stored(w.Variant(name, unchanged)).Versions, crd.Spec.Versions)
		assert.Equal(t, []string{"k3s"}, fieldManagersOf(w, name)["status"])
	}

	t.Log("ours are adopted and updated")
	w.DefaultManager()
	for _, name := range []string{world.ProjectCharts, world.HelmReleases} {
		awaitOurs(name)
		assert.NotEqual(t, before[name].Spec.Versions, w.CRD(name).Spec.Versions)
	}
	for _, name := range []string{world.HelmCharts, world.HelmChartConfigs} {
		assert.Equal(t, "k3s", w.AwaitEntry("default", name, v1alpha1.StateForeign).Owner)
	}
	for _, sample := range samples {
		w.AwaitSpec(sample.crd, sample.version, "sample", sample.spec)
	}

	t.Log("k3s restarts, and writes its own again")
	require.NoError(t, w.RestartAPIServer(func() {}))
	startK3s()
	for _, name := range []string{world.HelmCharts, world.HelmChartConfigs} {
		w.AwaitEntry("default", name, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution)
	}
	w.AwaitCondition("default", v1alpha1.ConditionDegraded, false)

	t.Log("a full replacement, which erases our label and hides a stored value, is repaired")
	w.Replace("old-operator", w.Variant(world.ProjectCharts, world.Older))
	awaitOurs(world.ProjectCharts)
	w.AwaitCondition("default", v1alpha1.ConditionReady, true)
	w.AwaitSpec(world.ProjectCharts, samples[0].version, "sample", samples[0].spec)

	assert.NotEmpty(t, w.Writes(world.ProjectCharts))
	assert.Empty(t, w.Writes(world.HelmCharts, world.HelmChartConfigs))
}

func TestK3sRequireProtectsAllButTheDistributions(t *testing.T) {
	w := world.Fresh(t, testcluster.K3s())
	w.Supervise("k3s", w.Variant(world.HelmCharts, unchanged))
	w.Install("helm", world.ClaimedByHelm(w.Widget(world.Size)))
	w.Manager()
	w.SetPolicy(w.Name,
		"rules: [{name: "+w.Widgets+", mode: Require, protect: Prune}, {name: "+world.HelmCharts+", mode: Require, protect: Prune}]")

	entry := w.Await(w.Widgets, v1alpha1.StateForeign)
	assert.Equal(t, "Helm release apps/theirs", entry.Owner)
	w.Eventually(func(c *assert.CollectT) {
		crd, err := w.CRDMetadata(w.Widgets)
		require.NoError(c, err)
		assert.Equal(c, "keep", crd.Annotations["helm.sh/resource-policy"])
		assert.Equal(c, "false", crd.Labels["objectset.rio.cattle.io/prune"])
		assert.NotContains(c, crd.Labels, v1alpha1.LabelPolicy)
	})
	assert.Equal(t, "k3s", w.Await(world.HelmCharts, v1alpha1.StateForeign).Owner)
	assert.Empty(t, w.Writes(world.HelmCharts))
}
