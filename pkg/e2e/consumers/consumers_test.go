package consumers

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// buildConsumer builds a program of a module that uses ours as another project would.
func buildConsumer(w *world.World, module, pkg string, flags ...string) string {
	w.T.Helper()
	program, err := testcluster.BuildIn("scripts/consumers/"+module, w.T.TempDir(), module, pkg, flags...)
	require.NoError(w.T, err)
	return program
}

func goCommand(t *testing.T, folder string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(
		t.Context(),
		"go",
		append([]string{"-C", filepath.Join(testcluster.Root(), folder)}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestGateOnOldKubernetesModules(t *testing.T) {
	w := world.Shared(t)
	assert.Contains(t, goCommand(t, "scripts/consumers/gate", "list", "-m", "k8s.io/client-go"), "=> k8s.io/client-go v0.34.")
	gated := buildConsumer(w, "gate", ".")
	with, err := os.Stat(gated)
	require.NoError(t, err)
	without, err := os.Stat(buildConsumer(w, "gate", ".", "-tags=plain"))
	require.NoError(t, err)
	t.Logf("the gate adds %d bytes to %d", with.Size()-without.Size(), without.Size())
	assert.Less(t, with.Size()-without.Size(), int64(6e6))

	program := w.Start(w.UserKubeconfig, gated, w.Name, w.Path(w.Widget(world.Size)))
	w.AwaitOutput(program, "Waiting for")
	w.Manager()
	w.Release("", w.Widget(world.Size))
	assert.Zero(t, w.AwaitExit(program))
}

func TestLibrariesImportLittle(t *testing.T) {
	t.Parallel()
	imports := goCommand(t, ".", "list", "-deps", "./pkg/gate", "./pkg/ensure")
	for _, unwanted := range []string{"helm.sh/", "oras.land/", "pkg/internal/controller", "rancher/lasso", "rancher/wrangler"} {
		assert.NotContains(t, imports, unwanted)
	}
	assert.NotContains(t, goCommand(t, ".", "mod", "edit", "-print"), "helm-controller")
}

func TestEmbeddedCRDsMatchUpstream(t *testing.T) {
	t.Parallel()
	assert.Contains(t, goCommand(t, "scripts/consumers/operator", "test", "-v", "."), "--- PASS")
}

func TestOperatorThatEnsuresItsCRDs(t *testing.T) {
	w := world.Fresh(t, testcluster.K3s())
	program := buildConsumer(w, "operator", ".")
	w.Supervise("k3s", w.Variant(world.HelmCharts, world.Newer))
	first := w.ReadCRDs(filepath.Join(testcluster.Root(), "scripts/consumers/operator/releases/v1/widgets.yaml"))
	require.NoError(t, w.WriteAsFederator(w.Ctx, first...))
	w.Store(world.ExampleWidgets, fixture.Object(world.ExampleWidgets, "v1alpha1", "old", "size: 1"))

	var replicas []*testcluster.Process
	rollTo := func(release, version string, objects ...string) {
		for _, replica := range replicas {
			replica.Stop()
		}
		replicas = nil
		for range 3 {
			replicas = append(replicas, w.Start(w.UserKubeconfig, program, release))
		}
		for _, replica := range replicas {
			w.AwaitOutput(replica, "started")
			assert.NotContains(t, replica.Output(), "going on")
		}
		for _, name := range objects {
			w.Eventually(func(c *assert.CollectT) {
				object, err := w.Objects(world.ExampleWidgets, version).Get(w.Ctx, name, metav1.GetOptions{})
				require.NoError(c, err)
				assert.Equal(c, release, object.GetLabels()["release"])
			})
		}
	}
	rollTo("v1", "v1alpha1", "old")
	rollTo("v2", "v1", "old")
	assert.Equal(t, []string{"v1"}, w.CRD(world.ExampleWidgets).Status.StoredVersions)
	w.Store(world.ExampleWidgets, fixture.Object(world.ExampleWidgets, "v1", "new", "size: 2, colour: red"))
	rollTo("v1", "v1alpha1", "old", "new")
	w.RequireObject(world.ExampleWidgets, "old", "size: 1")
	w.RequireObject(world.ExampleWidgets, "new", "size: 2, colour: red")
	assert.Equal(t, "my-operator", w.CRD(world.ExampleWidgets).Labels[v1alpha1.LabelPolicy])
	assert.Empty(t, w.Writes(world.HelmCharts))
}

func TestManagerWithItsOwnBundle(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	w.Program = buildConsumer(w, "operator", "./manager")
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{embedded: my-operatr}]")
	w.AwaitSourceFailure("it has helm-controller, my-operator, prometheus-federator")
	w.SetPolicy(w.Name, "sources: [{embedded: my-operator}]")
	w.Await("gadgets.example.com", v1alpha1.StateCurrent)
	assert.True(t, w.Has("gadgets.example.com", "spec.size"))
}
