package node

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// helm runs this world's Helm, in its namespace.
func (w *nodeWorld) helm(args ...string) world.Outcome {
	w.T.Helper()
	return w.Helm(w.helmTool, args...)
}

// policyOf names the policy, and the manager, of a release in this namespace.
func (w *nodeWorld) policyOf(release string) string { return release + "." + w.Name }

// managerChart returns a copy of crd-manager's chart.
func (w *nodeWorld) managerChart() string {
	w.T.Helper()
	return w.copyManagerChart("crd-manager")
}

func (w *nodeWorld) copyManagerChart(to string) string {
	w.T.Helper()
	chart := w.CopyFolder(world.ChartPath("crd-manager"), to)
	if w.isShared {
		values := fixture.Content(w.read(filepath.Join(chart, "values.yaml")))
		require.NoError(w.T, unstructured.SetNestedField(values, false, "guard", "enabled"))
		require.NoError(w.T, unstructured.SetNestedSlice(values, []any{}, "policy", "embedded"))
		w.File(to+"/values.yaml", fixture.YAML(values))
	}
	return chart
}

// deployBundle installs or upgrades the release "crd-manager" with a CRD as its bundle, and waits for its manager.
func (w *nodeWorld) deployBundle(chart string, crd *fixture.CRD, flags ...string) {
	w.T.Helper()
	bundle := "--set-file=bundles.widgets=" + w.File("widgets.yaml", fixture.YAML(crd))
	w.helm(append([]string{"upgrade", "--install", "crd-manager", chart, bundle}, flags...)...).Succeeds(w.T)
	w.awaitManager("crd-manager")
}

// example copies an example chart and its subchart to the folder "example", with this world's API group.
func (w *nodeWorld) example(chart string) string {
	w.T.Helper()
	w.copyManagerChart("example/charts/crd-manager")
	return w.copyInGroup(world.ChartPath(chart), "example", "example.com")
}

// ship replaces the CRD file of the example chart.
func (w *nodeWorld) ship(crds ...*fixture.CRD) {
	w.T.Helper()
	w.File("example/files/crds/widgets.yaml", fixture.YAML(crds...))
}

// parentChart is the example operator's chart without the operator, which spares the node its pod.
func (w *nodeWorld) parentChart() string {
	w.T.Helper()
	chart := w.example("example-operator")
	w.File("example/templates/operator.yaml", "")
	return chart
}

// copyInGroup copies a folder, and puts this world's API group in the place of another.
func (w *nodeWorld) copyInGroup(from, to, group string) string {
	w.T.Helper()
	const registry = "registry.example.com"
	rename := strings.NewReplacer(registry, registry, group, w.group)
	err := fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "charts" { // what "helm dependency update" has left in the checkout
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() {
			w.File(filepath.Join(to, path), rename.Replace(w.read(filepath.Join(from, path))))
		}
		return err
	})
	require.NoError(w.T, err)
	return filepath.Join(w.Bundles, to)
}

func (w *nodeWorld) read(path string) string {
	w.T.Helper()
	content, err := os.ReadFile(path)
	require.NoError(w.T, err)
	return string(content)
}
