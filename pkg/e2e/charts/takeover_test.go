package charts

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

func TestChartMovesToAnotherNamespace(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	install := func(namespace string, crd *fixture.CRD) *testcluster.Process {
		w.Helm("helm4", "install", "crd-manager", world.ChartPath("crd-manager"), "--namespace", namespace, "--set-file", "bundles.widgets="+w.Path(crd)+"/crds.yaml",
			"--set-json", `policy={"embedded": [], "rules": [{"name": "*", "adopt": "Always"}]}`).Succeeds(t)
		return roll(w, nil, namespace, "crd-manager")
	}
	first, second := w.Name, w.Name+"-new"
	manager := install(first, w.Widget(world.Size))
	w.AwaitEntry("crd-manager."+first, w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 1")
	w.Helm("helm4", "uninstall", "crd-manager").Succeeds(t)
	manager.Stop()

	t.Log("a manager that has only just stopped may be restarting")
	w.CreateNamespace(second)
	w.BackdateLease(first, "crd-manager."+first, kube.LeaseDuration)
	install(second, w.Widget(world.Size, world.Colour))
	w.AwaitEntry("crd-manager."+second, w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonOwnerGone)
	w.AwaitCondition("crd-manager."+second, v1alpha1.ConditionDegraded, true)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))

	w.BackdateLease(first, "crd-manager."+first, 2*time.Minute)
	w.RequireTakenOver("crd-manager." + second)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	assert.Empty(t, w.RequestsOf("system:serviceaccount:"+second+":crd-manager", func(r testcluster.Request) bool {
		return r.Code == 403 && r.Resource != "widgets" // a change is followed by a list, which these values do not allow
	}))
}
