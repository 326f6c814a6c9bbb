package charts

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// parentRelease is a release of a parent chart, whose manager runs as a process.
type parentRelease struct {
	*world.World
	revision string
	manager  *testcluster.Process
}

func newParentRelease(w *world.World) *parentRelease {
	w.CopyFolder(world.ChartPath("crd-manager"), "parent/charts/crd-manager")
	return &parentRelease{World: w}
}

// deploy applies the chart's ConfigMaps, and replaces the manager if its revision has changed.
func (r *parentRelease) deploy(version, rule string, crd *fixture.CRD) {
	r.T.Helper()
	chart := r.Chart("parent", map[string]string{
		"Chart.yaml":         "{apiVersion: v2, name: My_Operator, version: " + version + "}",
		"files/crds.yaml":    fixture.YAML(crd),
		"templates/all.yaml": `{{ include "crd-manager.sidecar" . }}`,
		"values.yaml": fmt.Sprintf(`crd-manager: {name: %s, parentCRDs: {glob: files/*}, policy: {rules: [{name: "*", %s}]}}`,
			r.Name, rule),
	})
	rendered := r.Helm("helm4", "template", "op", chart, "--show-only", "templates/all.yaml").Succeeds(r.T).Stdout
	policy := objectsIn[appsv1.Deployment](r.World, rendered, "Deployment")["crd-manager-op"].Spec.Template.Annotations[policyAnnotation]
	for _, configMap := range objectsIn[corev1.ConfigMap](r.World, rendered, "ConfigMap") {
		r.RunKubectl(fixture.YAML(configMap), "apply", "-f", "-").Succeeds(r.T)
	}
	flag := func(name string) string { return regexp.MustCompile(name + `=(\S+)`).FindStringSubmatch(rendered)[1] }
	if flag("--revision") == r.revision {
		return
	}
	if r.manager != nil {
		require.Zero(r.T, r.manager.Stop())
	}
	r.revision = flag("--revision")
	r.manager = r.Manager("--revision", r.revision, "--remove-after", flag("--remove-after"), "--policy-file", r.File("policy.yaml", policy))
	r.AwaitPolicy(r.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, r.revision, status.Revision)
	})
}

func TestParentChartsVersionGivesTheDirection(t *testing.T) {
	w := world.Shared(t)
	release := newParentRelease(w)
	const rule = "removeAfter: 0s"
	release.deploy("2.0.0", rule, w.Widget(world.Size, world.Colour, world.Shape))
	w.Await(w.Widgets, v1alpha1.StateCurrent)

	t.Log("a higher version alone rolls no pod, and is one write that leaves the spec")
	revision, writes := release.revision, len(w.Writes(w.Widgets))
	release.deploy("2.1.0", rule, w.Widget(world.Size, world.Colour, world.Shape))
	assert.Equal(t, revision, release.revision)
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, v1alpha1.DirectionNewer, status.CRDs[0].Direction)
	})
	assert.Equal(t, "my-operator-2.1.0", w.CRD(w.Widgets).Annotations[v1alpha1.AnnotationChart])
	assert.EqualValues(t, 1, w.CRD(w.Widgets).Generation)
	assert.Len(t, w.Writes(w.Widgets), writes+1)

	t.Log("a lower one takes nothing away, although it was never applied, and neither does the same one")
	release.deploy("1.0.0", rule, w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource)
	release.deploy("2.1.0", rule, w.Widget(world.Size, world.Colour))
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions).Message, "No higher version of the chart")
	assert.True(t, w.Has(w.Widgets, "spec.colour") && w.Has(w.Widgets, "spec.shape"))

	release.deploy("3.0.0", rule, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.shape"))
}

const silence = `
rule_files: [%q]
tests:
  - interval: 1m
    input_series: [%s]
    promql_expr_test:
      - {expr: ALERTS, eval_time: 65m}
      - {expr: 'count(crd_manager_crd_state{state="Current"})', eval_time: 65m, exp_samples: [{value: 1}]}
`

func TestWhatTheChartKeepsByDefaultRaisesNoAlert(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("needs promtool, from Prometheus")
	}
	w := world.Shared(t)
	release := newParentRelease(w)
	release.deploy("1.0.0", "", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	release.deploy("2.0.0", "", w.Widget(world.Size))
	kept := w.Await(w.Widgets, v1alpha1.StateCurrent).Kept
	require.Equal(t, []v1alpha1.Kept{{ID: world.ColourRemoved, Reason: v1alpha1.KeptWaiting}}, kept)

	w.AwaitMetric(release.manager, `crd_manager_policy_condition{condition="Synced",policy="`+w.Name+`"} 1`)
	_, page := w.HTTPGet(release.manager, "/metrics")
	var series []string
	for _, sample := range regexp.MustCompile(`(?m)^(crd_manager_\w+)(?:\{(.*)\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		series = append(series, fmt.Sprintf("{series: %q, values: %sx70}", sample[1]+`{job="crd-manager",`+sample[2]+"}", sample[3]))
	}
	cases := fmt.Sprintf(silence, world.ChartPath("crd-manager", "files", "alerts.yaml"), strings.Join(series, ", "))
	w.Exec(w.Kubeconfig, "", promtool, "test", "rules", w.File("alerts_test.yaml", cases)).Succeeds(t)
}
