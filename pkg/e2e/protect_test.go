package e2e

import (
	"testing"

	"github.com/fluxcd/pkg/ssa"
	"github.com/rancher/wrangler/v3/pkg/apply"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestGuardHoldsWithNoManager(t *testing.T) {
	forEachHelm(t, func(w *world, helm string) {
		t := w.t
		w.copyFolder(chartPath("crd-manager"), "both/charts/crd-manager")
		chart := w.chart("both", map[string]string{
			"templates/crd.yaml": fixture.YAML(w.widget(size)),
			"values.yaml":        "crd-manager: {policy: {rules: [{name: " + w.widgets + ", mode: Require, protect: Delete}]}}",
		})
		w.helm(helm, "install", "op", chart).succeeds(t)
		w.storeWidget("a", "size: 1")
		manager := w.roll(nil, w.name, "crd-manager-op")
		entry := w.awaitEntry("op."+w.name, w.widgets, v1alpha1.StateForeign)
		assert.Equal(t, v1alpha1.ProtectionEnforced, entry.Protection)
		assert.NotContains(t, entry.Message, "can still delete")
		require.Zero(t, manager.Stop())
		w.awaitGuard(w.widgets)

		unlock := []string{"annotate", "crd", w.widgets, v1alpha1.AnnotationAllowDelete + "=true"}
		assert.Contains(t, w.kubectl("", "delete", "crd", w.widgets).stderr, "kubectl annotate crd "+unlock[2]+" "+unlock[3])
		require.Error(t, w.CRDs.DeleteCollection(w.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: v1alpha1.LabelProtect}))
		for range 2 {
			assert.NotZero(t, w.helm(helm, "uninstall", "op").code)
			assert.Nil(t, w.crd(w.widgets).DeletionTimestamp)
			w.awaitSpec(w.widgets, "v1", "a", "size: 1")
		}
		w.kubectl("", unlock...).succeeds(t)
		w.kubectl("", "delete", "crd", w.widgets).succeeds(t)
	})
}

// pruneByMarkersAlone has a tool install two CRDs and then prune both. Only one is protected.
func pruneByMarkersAlone(w *world, install, prune func(crds []*unstructured.Unstructured)) {
	unmarked := fixture.Simple(w.crdName("unmarks"), size)
	var crds []*unstructured.Unstructured
	for _, crd := range []*fixture.CRD{w.widget(size), unmarked} {
		object := &unstructured.Unstructured{Object: fixture.Content(fixture.YAML(crd))}
		delete(object.Object, "status")
		crds = append(crds, object)
	}
	install(crds)
	w.storeWidget("a", "size: 1")
	w.cli(0, "protect", "--level=Prune", w.widgets)
	install(crds)
	prune(crds)
	w.eventually(func(c *assert.CollectT) { assert.False(c, w.has(unmarked.Name, "spec")) })
	assert.Nil(w.t, w.crd(w.widgets).DeletionTimestamp)
	w.awaitSpec(w.widgets, "v1", "a", "size: 1")
}

func TestFluxDoesNotPrune(t *testing.T) {
	w := shared(t)
	kube, err := client.New(w.Config, client.Options{})
	require.NoError(t, err)
	flux := ssa.NewResourceManager(kube, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	pruneByMarkersAlone(w, func(crds []*unstructured.Unstructured) {
		flux.SetOwnerLabels(crds, "apps", "flux-system")
		_, err := flux.ApplyAll(w.ctx, crds, ssa.DefaultApplyOptions())
		require.NoError(t, err)
	}, func(crds []*unstructured.Unstructured) {
		// The options are those with which kustomize-controller prunes.
		_, err := flux.DeleteAll(w.ctx, crds, ssa.DeleteOptions{
			PropagationPolicy: metav1.DeletePropagationBackground, Inclusions: flux.GetOwnerLabels("apps", "flux-system"),
			Exclusions: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled", "kustomize.toolkit.fluxcd.io/reconcile": "disabled"},
		})
		require.NoError(t, err)
	})
}

func TestWranglerDoesNotPrune(t *testing.T) {
	w := shared(t)
	base, err := apply.NewForConfig(w.Config)
	require.NoError(t, err)
	set := base.WithDynamicLookup().WithOwnerKey("kube-system/"+w.name, schema.GroupVersionKind{Group: "k3s.cattle.io", Version: "v1", Kind: "Addon"})
	pruneByMarkersAlone(w, func(crds []*unstructured.Unstructured) {
		require.NoError(t, set.ApplyObjects(crds[0], crds[1]))
	}, func(crds []*unstructured.Unstructured) {
		require.NoError(t, set.WithGVK(crds[0].GroupVersionKind()).ApplyObjects())
	})
}

func TestProtectAndRelease(t *testing.T) {
	w := shared(t)
	theirs := claimedByHelm(fixture.Simple(w.crdName("helms"), size))
	w.install("helm", theirs)
	assert.Contains(t, w.cli(2, "protect", w.widgets, theirs.Name).stdout, theirs.Name+": protected\n", "it goes on past a missing CRD")
	assert.Equal(t, "true", w.crd(theirs.Name).Labels[v1alpha1.LabelProtect])
	assert.Contains(t, w.cli(0, "protect", theirs.Name).stdout, "protected already")
	w.cli(0, "release", theirs.Name)
	assert.Equal(t, theirs.Labels, w.crd(theirs.Name).Labels)
	assert.Equal(t, theirs.Annotations, w.crd(theirs.Name).Annotations)

	w.manager()
	w.release("", w.widget(size))
	w.await(w.widgets, v1alpha1.StateCurrent)
	assert.Contains(t, w.cli(1, "release", w.widgets).stderr, "still manages it")
	w.release(`{name: "*", protect: None}`, w.widget(size))
	assert.Equal(t, v1alpha1.ProtectionNone, w.await(w.widgets, v1alpha1.StateCurrent).Protection)
	w.release(`{name: "*", mode: Ignore}`, w.widget(size))
	w.awaitCondition(w.name, v1alpha1.ConditionReady, true)
	w.cli(0, "release", w.widgets)
	assert.Empty(t, w.crd(w.widgets).Labels)
	assert.Empty(t, w.crd(w.widgets).Annotations)
}
