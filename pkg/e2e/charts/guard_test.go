package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestGuardHoldsWithNoManager(t *testing.T) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) { checkGuard(t, withAdmission(t), helm) })
	}
}

func checkGuard(t *testing.T, w *world.World, helm string) {
	rule := "{name: " + w.Widgets + ", mode: Require, protect: Delete}"
	w.CopyFolder(world.ChartPath("crd-manager"), "both/charts/crd-manager")
	chart := w.Chart("both", map[string]string{
		"templates/crd.yaml": fixture.YAML(w.Widget(world.Size)),
		"values.yaml":        "crd-manager: {policy: {rules: [" + rule + "]}}",
	})
	w.Helm(helm, "install", "op", chart).Succeeds(t)
	w.StoreWidget("a", "size: 1")
	manager := w.Manager()
	w.SetPolicy(w.Name, "rules: ["+rule+"]")
	entry := w.Await(w.Widgets, v1alpha1.StateForeign)
	assert.Equal(t, v1alpha1.ProtectionEnforced, entry.Protection)
	assert.NotContains(t, entry.Message, "can still delete")
	require.Zero(t, manager.Stop())
	w.AwaitGuard(w.Widgets)

	unlock := []string{"annotate", "crd", w.Widgets, v1alpha1.AnnotationAllowDelete + "=true"}
	assert.Contains(t, w.RunKubectl("", "delete", "crd", w.Widgets).Stderr, "kubectl annotate crd "+unlock[2]+" "+unlock[3])
	own := metav1.ListOptions{FieldSelector: "metadata.name=" + w.Widgets}
	require.Error(t, w.CRDs.DeleteCollection(w.Ctx, metav1.DeleteOptions{}, own))
	for range 2 {
		assert.NotZero(t, w.Helm(helm, "uninstall", "op").Code)
		assert.Nil(t, w.CRD(w.Widgets).DeletionTimestamp)
		w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	}
	w.RunKubectl("", unlock...).Succeeds(t)
	w.RunKubectl("", "delete", "crd", w.Widgets).Succeeds(t)
}
