package charts

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// offline gives a test a world with files and Helm, and an empty kubeconfig.
func offline(t *testing.T) *world.World {
	t.Helper()
	t.Parallel()
	w := &world.World{T: t, Ctx: t.Context(), Name: "ns", Bundles: t.TempDir()}
	w.Cluster = &testcluster.Cluster{Kubeconfig: w.File("kubeconfig", "")}
	return w
}

func render(w *world.World, flags ...string) string {
	w.T.Helper()
	args := append([]string{"template", "crd-manager", world.ChartPath("crd-manager")}, flags...)
	return w.Helm("helm4", args...).Succeeds(w.T).Stdout
}

func TestChartLintsAndRefusesWrongValues(t *testing.T) {
	w, chart := offline(t), world.ChartPath("crd-manager")
	for _, helm := range world.Helms {
		w.Helm(helm, "lint", "--strict", chart).Succeeds(t)
		assert.Contains(t, w.Helm(helm, "template", chart, "--set", "rbac.objectGroups={*}").Stderr, "objectGroups")
		assert.Contains(t, w.Helm(helm, "template", chart, "--set", "replica=2").Stderr, "replica")
	}
}

func TestExamplesLintAndRenderWithoutTheSubchart(t *testing.T) {
	w := offline(t)
	w.CopyFolder(world.ChartPath("crd-manager"), "crd-manager")
	for _, helm := range world.Helms {
		for _, example := range []string{"example-crd", "example-operator"} {
			parent := w.CopyFolder(world.ChartPath(example), helm+example)
			w.Helm(helm, "dependency", "update", parent).Succeeds(t)
			w.Helm(helm, "lint", parent).Succeeds(t)
			assert.Contains(t, w.Helm(helm, "template", parent).Succeeds(t).Stdout, `crdmanager.cattle.io/parent-chart: "`+example+"/")
			rendered := w.Helm(helm, "template", parent, "--set", "crd-manager.enabled=false").Succeeds(t).Stdout
			assert.Contains(t, rendered, "name: "+world.ExampleWidgets)
			assert.NotContains(t, rendered, "crdmanager.cattle.io")
		}
	}
}

func TestChartWithoutBackups(t *testing.T) {
	w := offline(t)
	for value, on := range map[string]bool{"backup.enabled=false": false, "backup=null": true} {
		rendered := render(w, "--set", value)
		assert.Equal(t, on, strings.Contains(rendered, "- --backup\n"), value)
		assert.Equal(t, on, strings.Contains(rendered, "[secrets]"), value)
	}
}

func TestChartsRemoveAfter(t *testing.T) {
	w := offline(t)
	for value, want := range map[string]string{"null": "1h", "never": "never", "0s": "0s"} {
		assert.Contains(t, render(w, "--set", "removeAfter="+value), "- --remove-after="+want+"\n")
	}
	assert.Contains(t, render(w, "--set", "policy.rules[0].name=*,policy.rules[0].removeAfter=1h30m"), "removeAfter: 1h30m")
	for _, values := range []string{"removeAfter=1d", "removeAfter=0", "policy.rules[0].name=*,policy.rules[0].removeAfter=-1h"} {
		assert.Contains(t, w.Helm("helm4", "template", world.ChartPath("crd-manager"), "--set", values).Stderr, "removeAfter", values)
	}
}

func TestChartsImageAndPod(t *testing.T) {
	w := offline(t)
	for repository, want := range map[string]string{
		"ghcr.example.com/team/crd-manager": "team/crd-manager", "localhost:5000/crd-manager": "crd-manager",
		"rancher/crd-manager": "rancher/crd-manager", "mirror.example.com/rancher/crd-manager": "rancher/crd-manager",
	} {
		rendered := render(w, "--set", "image.tag=v1,image.repository="+repository,
			"--set", "global.cattle.systemDefaultRegistry=mirror.example.com",
			"--set", "global.imagePullSecrets={a},imagePullSecrets[0].name=b,waitHook.enabled=true")
		assert.Equal(t, 2, strings.Count(rendered, `image: "mirror.example.com/`+want+`:v1"`), repository)
		assert.Equal(t, 2, strings.Count(rendered, "imagePullSecrets:\n        - name: b\n        - name: a\n"))
		assert.Equal(t, 2, strings.Count(rendered, "readOnlyRootFilesystem: true"))
		assert.NotContains(t, rendered, "runAsUser", "OpenShift picks the user")
	}
}

func TestAlerts(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("needs promtool, from Prometheus")
	}
	w := offline(t)
	rendered := render(w, "--set", "alerts.enabled=true", "--show-only", "templates/monitoring.yaml")
	assert.Equal(t, 1, strings.Count(rendered, "severity: critical"), "only one alert pages")
	w.File("alerts.yaml", fixture.YAML(fixture.Content(rendered)["spec"]))
	cases, err := os.ReadFile("testdata/alerts_test.yaml")
	require.NoError(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rendered, -1) {
		assert.Regexp(t, alert[1]+`\s+exp_alerts:\s+- exp_labels: .*namespace: ns`, string(cases), "each alert fires with its namespace")
	}
	w.Exec(w.Kubeconfig, "", promtool, "test", "rules", w.File("alerts_test.yaml", string(cases))).Succeeds(t)
}
