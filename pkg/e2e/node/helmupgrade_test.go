package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// The chart is a third party's: its CRD is in crds/, and no manager or gate runs.
func TestHelmUpgradeBesideTheRunningOperator(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		op := operator{w, filepath.Join(w.Bundles, "example")}
		checkOut := func(release int) {
			op.checkOut(release)
			w.File("example/crds/widgets.yaml", w.read(op.chart+"/files/crds/widgets.yaml"))
			chart := fixture.Content(w.read(op.chart + "/Chart.yaml"))
			delete(chart, "dependencies")
			w.File("example/Chart.yaml", fixture.YAML(chart))
			require.NoError(t, os.RemoveAll(op.chart+"/templates/crd-manager.yaml"))
		}
		upgrade := func(flags ...string) world.Outcome {
			return w.HelmUpgrade(w.helmTool, "", append([]string{"op", op.chart, "--wait"}, flags...)...)
		}
		checkOut(1)
		op.startFirstRelease()
		op.writeColour("a", "red", "size: 1")

		t.Log("the colour stops the upgrade before Helm runs")
		checkOut(2)
		assert.Equal(t, 1, upgrade().Code)
		revision, _ := w.Revision("op")
		assert.Equal(t, 1, revision)
		op.writeColour("a", "blue", "size: 1")

		t.Log("the loss is accepted, but the new image is missing")
		const accept = "--accept=VersionRemoved:v1alpha1"
		assert.Equal(t, 1, upgrade(accept, "--timeout=3s", "--set=image.repository="+testnode.MissingRepository).Code)
		op.writeColour("a", "green", "size: 1")
		assert.Empty(t, op.errorsOf(1))

		upgrade(accept).Succeeds(t)
		assert.Equal(t, fixture.YAML(fixture.Stored(w.ReadCRDs(op.chart + "/crds")[0])), fixture.YAML(&w.CRD(w.Widgets).Spec))
		op.awaitWork(2, "a", "size: 1")
		assert.Contains(t, w.read(w.BackupFile()), "colour: green")
		assert.Empty(t, op.errorsOf(1))
		assert.Empty(t, op.errorsOf(2))
	})
}
