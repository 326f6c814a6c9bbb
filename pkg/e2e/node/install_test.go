package node

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

var helmInstall = regexp.MustCompile(`(?m)^helm (install (?:.*\\\n)*.*)$`)

// readmeInstall returns the arguments of the README's "helm install".
func readmeInstall(w *nodeWorld) []string {
	w.T.Helper()
	match := helmInstall.FindStringSubmatch(w.read(filepath.Join(testcluster.Root(), "README.md")))
	require.NotNil(w.T, match)
	args := strings.Fields(strings.ReplaceAll(match[1], "\\\n", ""))
	args[2] = filepath.Join(testcluster.Root(), args[2])
	return args
}

func TestChartFromTheReadmesInstallToItsUninstall(t *testing.T) {
	forEachHelm(t, fresh, func(t *testing.T, w *nodeWorld) {
		w = w.inNamespace("crd-manager")
		policy := w.policyOf("crd-manager")

		t.Log("install")
		w.Supervise("k3s", w.Variant(world.HelmCharts, world.Newer), w.Variant(world.HelmChartConfigs, world.Newer))
		w.helm(readmeInstall(w)...).Succeeds(t)
		assert.Contains(t, w.RunKubectl("", "get", "crdpolicies").Succeeds(t).Stdout, policy, "the README's next command")
		assert.NotContains(t, w.helm("get", "manifest", "crd-manager").Stdout, "kind: CustomResourceDefinition")
		w.awaitManager("crd-manager")
		w.AwaitCondition(policy, v1alpha1.ConditionReady, true)
		for _, name := range []string{world.HelmReleases, world.ProjectCharts} {
			assert.Equal(t, v1alpha1.ProtectionEnforced, w.AwaitEntry(policy, name, v1alpha1.StateCurrent).Protection)
		}
		w.assertManagerMayNot(
			"delete customresourcedefinitions", "deletecollection customresourcedefinitions", "delete crdpolicies",
			"delete helmreleases.helm.cattle.io", "get secrets", "list nodes", "get configmaps --namespace=default",
			"update configmaps", "list deployments", "update helmcharts.helm.cattle.io", "get helmchartconfigs.helm.cattle.io",
		)

		t.Log("upgrade, with a bundle whose text has to stay text; then a migration and a repair under the chart's RBAC")
		const awkward = `colour: {type: string, description: "{{ .Values.x }} <b> \"q\" \\ 'größe' 😀\n---\n# no comment"}`
		upgrade := func(crd *fixture.CRD, flags ...string) {
			flags = append(flags, `--set-json=policy.rules=[{"name": "*.example.com", "removeAfter": "0s"}]`)
			w.deployBundle(world.ChartPath("crd-manager"), crd, flags...)
			w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
			assert.Equal(t, fixture.Stored(crd).Versions, w.CRD(w.Widgets).Spec.Versions)
		}
		w.restrictPods()
		upgrade(w.At("v1", awkward, world.Size))
		w.ApplyMany(3)
		upgrade(w.At("v2", awkward), "--set=replicas=2,disruptionBudget.enabled=true,networkPolicy.enabled=true")
		w.Overwrite("old-operator", w.At("v2", world.Size))
		w.AwaitSpec(w.Widgets, "v2", "o-0", "colour: red")
		w.AwaitEvent(policy, "Repaired")
		w.RunKubectl("", "get", "-n", w.Name, "poddisruptionbudget/crd-manager", "networkpolicy/crd-manager").Succeeds(t)
		w.Eventually(func(c *assert.CollectT) {
			assert.Equal(c, 2, strings.Count(w.askManagers(c, "/policies/"+policy), `"ready":true`))
		})

		t.Log("rollback")
		w.helm("rollback", "crd-manager", "2").Succeeds(t)
		w.awaitManager("crd-manager")
		assert.True(t, w.AwaitEntry(policy, w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource).Ready)
		w.Eventually(func(c *assert.CollectT) {
			metrics := w.askManagers(c, "/metrics")
			for _, series := range []string{
				`crd_manager_crd_state{crd="` + w.Widgets + `",policy="` + policy + `",reason="OlderSource",state="Ahead"} 1`,
				`crd_manager_crd_ready{crd="` + w.Widgets + `",optional="false",policy="` + policy + `"} 1`,
				`crd_manager_policy_condition{condition="Ready",policy="` + policy + `"} 1`,
				"crd_manager_crd_repairs_total", "crd_manager_leader 1", "workqueue_depth",
				"lasso_controller_total_handler_execution",
			} {
				assert.Contains(c, metrics, series)
			}
		})
		w.assertManagerLackedNoRight()

		t.Log("uninstall")
		w.helm("uninstall", "crd-manager").Succeeds(t)
		w.awaitNoPods(allPods)
		for _, name := range []string{w.Widgets, world.HelmReleases, world.ProjectCharts} {
			w.AwaitGuard(name)
		}
		w.AwaitSpec(w.Widgets, "v2", "o-0", "colour: red")
		w.helm(readmeInstall(w)...).Succeeds(t)
	})
}
