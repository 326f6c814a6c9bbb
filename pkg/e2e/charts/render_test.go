package charts

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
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
		assert.Equal(t, !on, strings.Contains(rendered, "- --no-backup\n"), value)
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

// policyAnnotation holds the policy file in the manager's pod.
const policyAnnotation = "crdmanager.cattle.io/policy-file"

// objectsIn returns the rendered objects of a kind, by name.
func objectsIn[T any](w *world.World, rendered, kind string) map[string]T {
	w.T.Helper()
	all := map[string]T{}
	require.NoError(w.T, manifest.File{Name: "rendered", Data: []byte(rendered)}.Documents(func(doc manifest.Document) error {
		if doc.Kind != kind {
			return nil
		}
		var object T
		err := json.Unmarshal(doc.JSON, &object)
		all[(&unstructured.Unstructured{Object: doc.Content}).GetName()] = object
		return err
	}))
	return all
}

func managerPod(w *world.World, flags ...string) corev1.PodTemplateSpec {
	w.T.Helper()
	return objectsIn[appsv1.Deployment](w, render(w, flags...), "Deployment")["crd-manager"].Spec.Template
}

// operatorChart is a copy of the example operator's, with its subchart.
func operatorChart(w *world.World) string {
	w.T.Helper()
	parent := w.CopyFolder(world.ChartPath("example-operator"), "parent")
	require.NoError(w.T, os.RemoveAll(filepath.Join(parent, "charts")))
	w.CopyFolder(world.ChartPath("crd-manager"), "parent/charts/crd-manager")
	return parent
}

func TestManagerBehindAProxy(t *testing.T) {
	w := offline(t)
	pod := managerPod(w, "--values", w.File("values.yaml", `
global: {systemDefaultRegistry: mirror.example.com}
env: [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]
extraVolumes: [{name: ca, configMap: {name: proxy-ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/proxy-ca}]`)).Spec
	assert.Regexp(t, "^mirror.example.com/crd-manager:", pod.Containers[0].Image)
	assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.example.com:3128"})
	assert.Contains(t, pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "ca", MountPath: "/etc/proxy-ca"})
	assert.Equal(t, "proxy-ca", pod.Volumes[len(pod.Volumes)-1].ConfigMap.Name)
}

func TestGateNamesItsUserExceptOnOpenShift(t *testing.T) {
	w := offline(t)
	parent := operatorChart(w)
	userWith := func(flags ...string) *int64 {
		rendered := w.Helm("helm4", append([]string{"template", parent}, flags...)...).Succeeds(t).Stdout
		gate := objectsIn[appsv1.Deployment](w, rendered, "Deployment")["example-operator"].Spec.Template.Spec.InitContainers[0]
		assert.True(t, *gate.SecurityContext.RunAsNonRoot)
		return gate.SecurityContext.RunAsUser
	}
	assert.Equal(t, new(int64(65532)), userWith())
	assert.Nil(t, userWith("--api-versions=security.openshift.io/v1"))
	assert.Equal(t, new(int64(7)), userWith("--api-versions=security.openshift.io/v1", "--set=crd-manager.gate.securityContext.runAsUser=7"))
}

// Argo CD renders every sync as an install, and runs the hooks of installs, upgrades and deletes.
func TestRenderWithoutAClusterHasNoHookThatArgoCDRuns(t *testing.T) {
	w := offline(t)
	rendered := w.Helm("helm3", "template", operatorChart(w), "--set=crd-manager.protectHook.crds={a.example.com}").Succeeds(t).Stdout
	hooks := regexp.MustCompile(`helm.sh/hook: .*`).FindAllString(rendered, -1)
	assert.Equal(t, []string{"helm.sh/hook: pre-rollback"}, slices.Compact(hooks))
}
