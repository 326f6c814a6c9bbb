package world

import (
	"os"
	"path/filepath"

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
