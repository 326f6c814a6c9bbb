package node

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestChartMovesToAnotherNamespace(t *testing.T) {
	const adopt = `--set-json=policy.rules=[{"name": "*", "adopt": "Always"}]`
	w := shared(t, "helm4")
	moved, chart := w.inNamespace(w.Name+"-new"), w.managerChart()
	first, second := w.policyOf("crd-manager"), moved.policyOf("crd-manager")
	w.deployBundle(chart, w.Widget(world.Size), adopt)
	w.AwaitEntry(first, w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 1")
	w.helm("uninstall", "crd-manager").Succeeds(t)
	w.awaitNoPods(allPods)

	t.Log("the uninstall has deleted the lease, so the first manager is known to be gone")
	moved.deployBundle(chart, w.Widget(world.Size, world.Colour), adopt, "--create-namespace")
	w.RequireTakenOver(second)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	moved.assertManagerLackedNoRight()
}
