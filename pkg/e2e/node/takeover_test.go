package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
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

	t.Log("a manager that has only just stopped may be restarting")
	w.BackdateLease(w.Name, first, kube.LeaseDuration)
	moved.deployBundle(chart, w.Widget(world.Size, world.Colour), adopt, "--create-namespace")
	w.AwaitEntry(second, w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonOwnerGone)
	w.AwaitCondition(second, v1alpha1.ConditionDegraded, true)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))

	w.BackdateLease(w.Name, first, 2*time.Minute)
	w.RequireTakenOver(second)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	moved.assertManagerLackedNoRight()
}
