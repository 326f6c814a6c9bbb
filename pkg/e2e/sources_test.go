package e2e

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func (w *world) awaitSourceFailure(cause string) v1alpha1.CRDPolicyStatus {
	w.t.Helper()
	return w.awaitPolicy(w.name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		degraded := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded)
		assert.Equal(c, v1alpha1.ReasonSourceFailed, degraded.Reason)
		assert.Contains(c, degraded.Message, cause)
	})
}

func TestDirectorySource(t *testing.T) {
	w := shared(t)
	gadgets := w.crdName("gadgets")
	w.file("sound/crd.yaml", fixture.YAML(fixture.Simple(gadgets, size)))
	w.manager()
	w.setPolicy(w.name, "sources: [{directory: deep/crds}, {directory: sound}]")
	status := w.awaitSourceFailure("directory deep/crds")
	assert.False(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))

	w.file("deep/crds/widgets.yaml", fixture.YAML(w.widget(size)))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.file("deep/crds/widgets.yaml", fixture.YAML(w.widget(size, colour)))
	w.awaitField(w.widgets, "spec.colour")
	w.await(w.widgets, v1alpha1.StateCurrent)
	writes := w.writes(w.widgets)

	t.Log("a broken or vanished source changes nothing, and the other goes on")
	w.file("deep/crds/widgets.yaml", fixture.YAML(w.widget(shape))+"---\nkind: [")
	status = w.awaitSourceFailure("directory deep/crds/widgets.yaml, document 2")
	assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	require.NoError(t, os.RemoveAll(filepath.Join(w.bundles, "deep")))
	w.awaitSourceFailure("no such file")
	w.file("sound/crd.yaml", fixture.YAML(fixture.Simple(gadgets, size+","+colour)))
	w.awaitField(gadgets, "spec.colour")
	entry := w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonSourceFailed)
	assert.True(t, entry.Ready && entry.Owned)

	t.Log("it cannot lead out of --bundle-dir")
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "crd.yaml"), []byte(fixture.YAML(w.widget(shape))), 0o644))
	require.NoError(t, os.Mkdir(filepath.Join(w.bundles, "deep"), 0o755))
	require.NoError(t, os.Symlink(outside, filepath.Join(w.bundles, "deep/crds")))
	w.awaitSourceFailure("escapes")
	assert.Equal(t, writes, w.writes(w.widgets))
}

func TestMountedConfigMap(t *testing.T) {
	w := shared(t)
	// The kubelet writes a new folder, and swaps the link ..data to it.
	mount := func(stamp string, crd *fixture.CRD) {
		w.file("mount/"+stamp+"/crds.yaml", fixture.YAML(crd))
		require.NoError(t, os.Symlink(stamp, filepath.Join(w.bundles, "mount/..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(w.bundles, "mount/..data_tmp"), filepath.Join(w.bundles, "mount/..data")))
	}
	mount("..first", w.widget(size))
	require.NoError(t, os.Symlink("..data/crds.yaml", filepath.Join(w.bundles, "mount/crds.yaml")))
	w.manager()
	w.setPolicy(w.name, "sources: [{directory: mount}]")
	w.await(w.widgets, v1alpha1.StateCurrent)
	mount("..second", w.widget(size, colour))
	w.awaitField(w.widgets, "spec.colour")
}

func gzipped(t *testing.T, text string) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

func TestConfigMapSource(t *testing.T) {
	w := shared(t)
	gadgets, configMaps := w.crdName("gadgets"), w.Kube.CoreV1().ConfigMaps(w.name)
	w.manager()
	w.setPolicy(w.name, "sources: [{configMap: crds}]")
	w.awaitSourceFailure(`configmaps "crds" not found`)

	configMap, err := configMaps.Create(w.ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "crds"},
		Data:       map[string]string{"widgets": fixture.YAML(w.widget(size))},
		BinaryData: map[string][]byte{"gadgets.gz": gzipped(t, fixture.YAML(fixture.Simple(gadgets, size)))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	w.await(gadgets, v1alpha1.StateCurrent)
	configMap.Data["widgets"] = fixture.YAML(w.widget(size, colour))
	_, err = configMaps.Update(w.ctx, configMap, metav1.UpdateOptions{})
	require.NoError(t, err)
	w.awaitField(w.widgets, "spec.colour")
	assert.Contains(t, w.cli(0, "plan", "--policy", w.name).stdout, "2 CRDs, 2 unchanged")

	w.setPolicy(w.name, "sources: [{configMap: crds}, {directory: "+w.folder(w.widget(shape))+"}]")
	w.awaitSourceFailure(w.widgets + " is defined two ways")
	require.NoError(t, configMaps.Delete(w.ctx, "crds", metav1.DeleteOptions{}))
	w.setPolicy(w.name, "sources: [{configMap: crds}]")
	w.awaitSourceFailure("not found")
	assert.True(t, w.has(gadgets, "spec.size"))
}
