package manager

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestDirectorySource(t *testing.T) {
	w := world.Shared(t)
	gadgets := w.CRDName("gadgets")
	w.File("sound/crd.yaml", fixture.YAML(fixture.Simple(gadgets, world.Size)))
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{directory: deep/crds}, {directory: sound}]")
	status := w.AwaitSourceFailure("directory deep/crds")
	assert.False(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))

	w.File("deep/crds/widgets.yaml", fixture.YAML(w.Widget(world.Size)))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.File("deep/crds/widgets.yaml", fixture.YAML(w.Widget(world.Size, world.Colour)))
	w.AwaitField(w.Widgets, "spec.colour")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	writes := w.Writes(w.Widgets)

	t.Log("a broken or vanished source changes nothing, and the other goes on")
	w.File("deep/crds/widgets.yaml", fixture.YAML(w.Widget(world.Shape))+"---\nkind: [")
	status = w.AwaitSourceFailure("directory deep/crds/widgets.yaml, document 2")
	assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	require.NoError(t, os.RemoveAll(filepath.Join(w.Bundles, "deep")))
	w.AwaitSourceFailure("no such file")
	w.File("sound/crd.yaml", fixture.YAML(fixture.Simple(gadgets, world.Size+","+world.Colour)))
	w.AwaitField(gadgets, "spec.colour")
	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonSourceFailed)
	assert.True(t, entry.Ready && entry.Owned)

	t.Log("it cannot lead out of --bundle-dir")
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "crd.yaml"), []byte(fixture.YAML(w.Widget(world.Shape))), 0o644))
	require.NoError(t, os.Mkdir(filepath.Join(w.Bundles, "deep"), 0o755))
	require.NoError(t, os.Symlink(outside, filepath.Join(w.Bundles, "deep/crds")))
	w.AwaitSourceFailure("escapes")
	assert.Equal(t, writes, w.Writes(w.Widgets))
}

func TestMountedConfigMap(t *testing.T) {
	w := world.Shared(t)
	// The kubelet writes a new folder, and swaps the link ..data to it.
	mount := func(stamp string, crd *fixture.CRD) {
		w.File("mount/"+stamp+"/crds.yaml", fixture.YAML(crd))
		require.NoError(t, os.Symlink(stamp, filepath.Join(w.Bundles, "mount/..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(w.Bundles, "mount/..data_tmp"), filepath.Join(w.Bundles, "mount/..data")))
	}
	mount("..first", w.Widget(world.Size))
	require.NoError(t, os.Symlink("..data/crds.yaml", filepath.Join(w.Bundles, "mount/crds.yaml")))
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{directory: mount}]")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	mount("..second", w.Widget(world.Size, world.Colour))
	w.AwaitField(w.Widgets, "spec.colour")
}

func TestConfigMapSource(t *testing.T) {
	w := world.Shared(t)
	gadgets, configMaps := w.CRDName("gadgets"), w.Kube.CoreV1().ConfigMaps(w.Name)
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{configMap: crds}]")
	w.AwaitSourceFailure(`configmaps "crds" not found`)

	configMap, err := configMaps.Create(w.Ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "crds"},
		Data:       map[string]string{"widgets": fixture.YAML(w.Widget(world.Size))},
		BinaryData: map[string][]byte{"gadgets.gz": world.Gzipped(t, fixture.YAML(fixture.Simple(gadgets, world.Size)))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.Await(gadgets, v1alpha1.StateCurrent)
	configMap.Data["widgets"] = fixture.YAML(w.Widget(world.Size, world.Colour))
	_, err = configMaps.Update(w.Ctx, configMap, metav1.UpdateOptions{})
	require.NoError(t, err)
	w.AwaitField(w.Widgets, "spec.colour")
	assert.Contains(t, w.CLI(0, "plan", "--policy", w.Name).Stdout, "2 CRDs: 2 unchanged")

	w.SetPolicy(w.Name, "sources: [{configMap: crds}, {directory: "+w.Folder(w.Widget(world.Shape))+"}]")
	w.AwaitField(w.Widgets, "spec.shape")
	assert.True(t, w.Has(w.Widgets, "spec.colour"), "the other source still needs it")
	require.NoError(t, configMaps.Delete(w.Ctx, "crds", metav1.DeleteOptions{}))
	w.SetPolicy(w.Name, "sources: [{configMap: crds}]")
	w.AwaitSourceFailure("not found")
	assert.True(t, w.Has(gadgets, "spec.size"))
}
