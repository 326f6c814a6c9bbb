package world

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

func ChartPath(parts ...string) string {
	return filepath.Join(append([]string{testcluster.Root(), "charts"}, parts...)...)
}

var Helms = []string{"helm3", "helm4"}

// Helm runs a real Helm as the administrator, in this world's namespace.
func (w *World) Helm(tool string, args ...string) Outcome {
	w.T.Helper()
	return w.Exec(w.Kubeconfig, "", "env", w.HelmArgs(tool, args...)...)
}

// HelmArgs are arguments for env, which keep Helm away from the user's own files.
func (w *World) HelmArgs(tool string, args ...string) []string {
	w.T.Helper()
	path, err := testcluster.Tool(tool)
	require.NoError(w.T, err)
	home := filepath.Join(w.Bundles, ".helm")
	return append([]string{
		"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home, "HELM_NAMESPACE=" + w.Name, path,
	}, args...)
}

// Chart writes a chart with the given files, and returns its folder.
func (w *World) Chart(folder string, files map[string]string) string {
	w.T.Helper()
	w.File(folder+"/Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}")
	for name, content := range files {
		w.File(folder+"/"+name, content)
	}
	return filepath.Join(w.Bundles, folder)
}

func (w *World) CopyFolder(from, to string) string {
	w.T.Helper()
	require.NoError(w.T, os.CopyFS(filepath.Join(w.Bundles, to), os.DirFS(from)))
	return filepath.Join(w.Bundles, to)
}

// OwnChart writes a chart whose name no other test's has, and returns its folder. Dependencies are lines of YAML.
func (w *World) OwnChart(name, version string, files map[string]string, dependencies ...string) string {
	w.T.Helper()
	w.Releases++
	folder := fmt.Sprint("chart-", w.Releases)
	path := w.Chart(folder, files)
	w.File(folder+"/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: %s-%s, version: %s, dependencies: [%s]}",
		w.Name, name, version, strings.Join(dependencies, ", ")))
	return path
}

// HelmUpgrade runs "crd-manager helm upgrade" with a real Helm, in this world's namespace.
func (w *World) HelmUpgrade(tool, stdin string, args ...string) Outcome {
	w.T.Helper()
	environment := w.HelmArgs(tool)
	environment[len(environment)-1] = "HELM_BIN=" + environment[len(environment)-1]
	command := slices.Concat([]string{"--chdir", w.WorkDir}, environment, []string{w.Program, "helm", "upgrade"}, args)
	return w.Exec(w.UserKubeconfig, stdin, "env", command...)
}

// Revision returns the number of a release's latest revision, and its status.
func (w *World) Revision(release string) (number int, status string) {
	w.T.Helper()
	list, err := w.Kube.CoreV1().Secrets(w.Name).List(w.Ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + release})
	require.NoError(w.T, err)
	for _, record := range list.Items {
		if n, _ := strconv.Atoi(record.Labels["version"]); n > number {
			number, status = n, record.Labels["status"]
		}
	}
	return number, status
}

// ForEachHelm runs a test with Helm 3 and with Helm 4, each in a world of its own.
func ForEachHelm(t *testing.T, test func(w *World, helm string)) {
	t.Parallel()
	for _, helm := range Helms {
		t.Run(helm, func(t *testing.T) { test(Shared(t), helm) })
	}
}

// HelmEffects returns what plan says that Helm would do, as "CRD Outcome".
func (w *World) HelmEffects(args ...string) (effects []string, code int) {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", w.Program, append([]string{"plan", "-o", "json"}, args...)...)
	if strings.Contains(result.Stderr, "holds no CustomResourceDefinition") {
		return nil, result.Code
	}
	var run struct {
		Helm []struct{ CRD, Outcome string }
	}
	require.NoError(w.T, json.Unmarshal([]byte(result.Stdout), &run), result.Stderr)
	for _, effect := range run.Helm {
		effects = append(effects, effect.CRD+" "+effect.Outcome)
	}
	return effects, result.Code
}

// FailingHook is a template with which an upgrade fails after Helm has written all else.
const FailingHook = `{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name, annotations: {helm.sh/hook: post-upgrade}}}`
