package charts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func awaitGuard(w *world.World, crd string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		assert.True(c, apierrors.IsForbidden(w.CRDs.Delete(w.Ctx, crd, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})))
	})
}

func TestChart(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, chart, policy := w.T, world.ChartPath("crd-manager"), "crd-manager."+w.Name
		account := "system:serviceaccount:" + w.Name + ":crd-manager"
		w.Helm(helm, "lint", "--strict", chart).Succeeds(t)
		assert.Contains(t, w.Helm(helm, "install", "crd-manager", chart, "--set", "rbac.objectGroups={*}").Stderr, "objectGroups")
		assert.Contains(t, w.Helm(helm, "install", "crd-manager", chart, "--set", "replica=2").Stderr, "replica")

		t.Log("install")
		w.Helm(helm, "install", "crd-manager", chart).Succeeds(t)
		assert.NotContains(t, w.Helm(helm, "get", "manifest", "crd-manager").Stdout, "kind: CustomResourceDefinition")
		manager := roll(w, nil, w.Name, "crd-manager")
		w.AwaitCondition(policy, v1alpha1.ConditionReady, true)
		assert.Equal(t, v1alpha1.ProtectionEnforced, w.AwaitEntry(policy, world.HelmCharts, v1alpha1.StateCurrent).Protection)
		for _, denied := range []string{
			"delete customresourcedefinitions", "deletecollection customresourcedefinitions", "delete helmcharts.helm.cattle.io", "delete crdpolicies",
			"get secrets", "list nodes", "get configmaps --namespace=default", "update configmaps --namespace=" + w.Name, "list deployments",
		} {
			assert.Equal(t, "no\n", w.RunKubectl("", append([]string{"auth", "can-i", "--as", account}, strings.Fields(denied)...)...).Stdout, denied)
		}

		t.Log("upgrade, with a bundle whose text has to stay text; then a migration and a repair under the chart's RBAC")
		const awkward = `colour: {type: string, description: "{{ .Values.x }} <b> \"q\" \\ 'größe' 😀\n---\n# no comment"}`
		upgrade := func(crd *fixture.CRD) {
			w.Helm(helm, "upgrade", "crd-manager", chart, "--set-file", "bundles.widgets="+w.Path(crd)+"/crds.yaml", "--set", "replicas=2,networkPolicy.enabled=true",
				"--set", "rbac.objectGroups={helm.cattle.io,"+w.Name+".example.com}").Succeeds(t)
			manager = roll(w, manager, w.Name, "crd-manager")
			// Until then the status is that of the revision before, which is Current too.
			args := podOf(w, w.Name, "crd-manager").Containers[0].Args
			w.AwaitPolicy(policy, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
				assert.Contains(c, args, "--revision="+status.Revision)
			})
			w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
			assert.Equal(t, fixture.Stored(crd).Versions, w.CRD(w.Widgets).Spec.Versions)
		}
		upgrade(w.At("v1", awkward, world.Size))
		w.ApplyMany(3)
		upgrade(w.At("v2", awkward))
		w.Overwrite("old-operator", w.At("v2", world.Size))
		w.AwaitSpec(w.Widgets, "v2", "o-0", "colour: red")
		w.AwaitEvent(policy, "Repaired")
		w.RunKubectl("", "get", "-n", w.Name, "poddisruptionbudget/crd-manager", "networkpolicy/crd-manager").Succeeds(t)
		code, _ := w.HTTPGet(manager, "/policies/"+policy)
		assert.Equal(t, 200, code)

		t.Log("rollback")
		w.Helm(helm, "rollback", "crd-manager", "2").Succeeds(t)
		manager = roll(w, manager, w.Name, "crd-manager")
		assert.True(t, w.AwaitEntry(policy, w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource).Ready)
		var metrics string
		w.Eventually(func(c *assert.CollectT) {
			_, metrics = w.HTTPGet(manager, "/metrics")
			assert.Contains(c, metrics, "OlderSource")
			assert.Contains(c, metrics, "lasso_controller_total_handler_execution")
		})
		for _, series := range []string{
			`crd_manager_crd_state{crd="` + w.Widgets + `",policy="` + policy + `",reason="OlderSource",state="Ahead"} 1`,
			`crd_manager_crd_ready{crd="` + w.Widgets + `",optional="false",policy="` + policy + `"} 1`,
			`crd_manager_policy_condition{condition="Ready",policy="` + policy + `"} 1`,
			"crd_manager_crd_repairs_total", "crd_manager_leader 1", "workqueue_depth",
		} {
			assert.Contains(t, metrics, series)
		}
		assert.Empty(t, w.RequestsOf(account, func(r testcluster.Request) bool { return r.Code == 403 }))

		t.Log("uninstall")
		require.Zero(t, manager.Stop())
		w.Helm(helm, "uninstall", "crd-manager").Succeeds(t)
		for _, name := range append([]string{w.Widgets}, world.EmbeddedCRDs...) {
			awaitGuard(w, name)
		}
		w.AwaitSpec(w.Widgets, "v2", "o-0", "colour: red")
		w.Helm(helm, "install", "crd-manager", chart).Succeeds(t)
	})
}

func TestChartFollowsRanchersConventions(t *testing.T) {
	w := world.Shared(t)
	rendered := w.Helm("helm4", "template", strings.Repeat("1.long", 8), world.ChartPath("crd-manager"),
		"--set", "global.cattle.systemDefaultRegistry=registry.example.com,global.cattle.clusterId=c-1,global.other=x").Succeeds(t).Stdout
	for _, text := range []string{`image: "registry.example.com/crd-manager:v`, "kubernetes.io/os: linux", "key: cattle.io/os"} {
		assert.Contains(t, rendered, text)
	}
	w.RunKubectl(rendered, "apply", "--dry-run=server", "-f", "-").Succeeds(t)
}

func TestAddOn(t *testing.T) {
	w := world.Fresh(t, testcluster.K3s())
	w.Supervise("k3s", w.Variant(world.HelmCharts, world.Older), w.Variant(world.HelmChartConfigs, world.Older))
	w.RunKubectl("", "apply", "-f", world.ChartPath("addon/crd-manager.yaml")).Succeeds(t)
	manager := roll(w, nil, "kube-system", "crd-manager")
	w.RunKubectl("", "wait", "--for=condition=Ready", "--timeout=2m", "crdpolicy/default").Succeeds(t)
	var written []string
	for _, write := range w.RequestsOf("system:serviceaccount:kube-system:crd-manager", func(r testcluster.Request) bool {
		return r.IsWrite() && r.Resource == "customresourcedefinitions"
	}) {
		written = append(written, write.Name)
	}
	assert.ElementsMatch(t, []string{world.PolicyCRD, world.HelmReleases, world.ProjectCharts}, written)
	w.RunKubectl("", "apply", "--dry-run=server", "--validate=ignore", "-f", world.ChartPath("addon/helmchart-example.yaml")).Succeeds(t)

	t.Log("one's own CRDs, with rights by aggregation, through a restart")
	w.RunKubectl("", "apply", "-f", world.ChartPath("addon/own-crds-example.yaml")).Succeeds(t)
	w.AwaitEntry("example", world.ExampleWidgets, v1alpha1.StateCurrent)
	aggregateRoles(w)
	w.RunKubectl("", "apply", "-f", world.ChartPath("addon/crd-manager.yaml"), "-f", world.ChartPath("addon/own-crds-example.yaml")).Succeeds(t)
	manager = roll(w, manager, "kube-system", "crd-manager")
	w.Store(world.ExampleWidgets, fixture.Object(world.ExampleWidgets, "v1", "a", "size: 1"))
	next := w.File("widgets.yaml", fixture.YAML(fixture.New(world.ExampleWidgets, fixture.Version("v2", world.Size))))
	update := w.RunKubectl("", "create", "configmap", "example-crds", "-n", "kube-system", "--from-file", next, "--dry-run=client", "-o", "yaml").Stdout
	w.RunKubectl(update, "replace", "-f", "-").Succeeds(t)
	w.Eventually(func(c *assert.CollectT) {
		assert.Equal(c, []string{"v2"}, w.CRD(world.ExampleWidgets).Status.StoredVersions)
	})
	w.AwaitSpec(world.ExampleWidgets, "v2", "a", "size: 1")

	t.Log("disabling it")
	w.RunKubectl("", "delete", "-f", world.ChartPath("addon/crd-manager.yaml")).Succeeds(t)
	require.Zero(t, manager.Stop())
	for _, name := range world.EmbeddedCRDs {
		assert.Nil(t, w.CRD(name).DeletionTimestamp)
	}
}

// aggregateRoles runs Kubernetes' own controller for that. Without conda-forge's build there is none,
// and the test does its one step.
func aggregateRoles(w *world.World) {
	w.T.Helper()
	program := filepath.Join(filepath.Dir(w.Kubectl()), "kube-controller-manager")
	if _, err := os.Stat(program); err == nil {
		w.Start(w.Kubeconfig, program, "--kubeconfig", w.Kubeconfig, "--controllers=clusterrole-aggregation", "--secure-port=0", "--leader-elect=false")
		return
	}
	roles := w.Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(w.Ctx, "crd-manager.kube-system-objects", metav1.GetOptions{})
	require.NoError(w.T, err)
	selected, err := roles.List(w.Ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&role.AggregationRule.ClusterRoleSelectors[0])})
	require.NoError(w.T, err)
	role.Rules = selected.Items[0].Rules
	_, err = roles.Update(w.Ctx, role, metav1.UpdateOptions{})
	require.NoError(w.T, err)
}

func TestChartOnKubernetes129(t *testing.T) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("Kubernetes 1.29 comes from conda-forge: put micromamba on the PATH")
	}
	assets, err := testcluster.Tool("controlplane", "1.29")
	require.NoError(t, err)
	options := testcluster.K3s()
	options.Assets = assets
	w := world.Fresh(t, options)
	for _, name := range []string{world.HelmCharts, world.HelmChartConfigs} {
		w.Install("deploy@node-1", fixture.Simple(name, "chart: {type: string}"))
	}
	assert.Contains(t, w.Helm("helm3", "install", "crd-manager", world.ChartPath("crd-manager")).Succeeds(t).Stdout, "was left out")
	roll(w, nil, w.Name, "crd-manager")
	w.AwaitCondition("crd-manager."+w.Name, v1alpha1.ConditionReady, true)
	assert.Equal(t, v1alpha1.ProtectionMarkers, w.AwaitEntry("crd-manager."+w.Name, world.HelmReleases, v1alpha1.StateCurrent).Protection)
}

func TestAlerts(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("needs promtool, from Prometheus")
	}
	w := world.Shared(t)
	rendered := w.Helm("helm4", "template", "crd-manager", world.ChartPath("crd-manager"), "--namespace=ns", "--set", "alerts.enabled=true",
		"--show-only", "templates/monitoring.yaml").Succeeds(t).Stdout
	assert.Equal(t, 1, strings.Count(rendered, "severity: critical"), "only one alert pages")
	w.File("alerts.yaml", fixture.YAML(fixture.Content(rendered)["spec"]))
	cases, err := os.ReadFile("testdata/alerts_test.yaml")
	require.NoError(t, err)
	w.Exec(w.Kubeconfig, "", promtool, "test", "rules", w.File("alerts_test.yaml", string(cases))).Succeeds(t)
}
