package ownership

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
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestHelmUpgradeLeavesAMarkedCRD(t *testing.T) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) {
			w := world.Shared(t)
			unmarked := w.CRDName("unmarks")
			with := w.Chart("with",
				map[string]string{"templates/crds.yaml": fixture.YAML(w.Widget(world.Size), fixture.Simple(unmarked, world.Size))})
			without := w.Chart("without", map[string]string{"templates/other.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}"})
			w.Helm(helm, "install", "operator", with).Succeeds(t)
			w.StoreWidget("a", "size: 1")
			w.Manager()
			w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, protect: Prune}]")
			entry := w.Await(w.Widgets, v1alpha1.StateForeign)
			assert.Equal(t, v1alpha1.ProtectionMarkers, entry.Protection)
			assert.Contains(t, entry.Message, "Uninstalling Helm release "+w.Name+"/operator can still delete")

			w.Helm(helm, "upgrade", "operator", without).Succeeds(t)
			w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(unmarked, "spec")) })
			assert.Equal(t, entry.UID, w.CRD(w.Widgets).UID)
			w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
			assert.NotContains(t, w.CRD(w.Widgets).Labels, v1alpha1.LabelPolicy)
		})
	}
}

// pruneByMarkersAlone has a tool install two CRDs and then prune both. Only one is protected.
func pruneByMarkersAlone(w *world.World, install, prune func(crds []*unstructured.Unstructured)) {
	unmarked := fixture.Simple(w.CRDName("unmarks"), world.Size)
	var crds []*unstructured.Unstructured
	for _, crd := range []*fixture.CRD{w.Widget(world.Size), unmarked} {
		object := &unstructured.Unstructured{Object: fixture.Content(fixture.YAML(crd))}
		delete(object.Object, "status")
		crds = append(crds, object)
	}
	install(crds)
	w.StoreWidget("a", "size: 1")
	w.CLI(0, "protect", "--level=Prune", w.Widgets)
	install(crds)
	prune(crds)
	w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(unmarked.Name, "spec")) })
	assert.Nil(w.T, w.CRD(w.Widgets).DeletionTimestamp)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
}

func TestFluxDoesNotPrune(t *testing.T) {
	w := world.Shared(t)
	kube, err := client.New(w.Config, client.Options{})
	require.NoError(t, err)
	flux := ssa.NewResourceManager(kube, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	pruneByMarkersAlone(w, func(crds []*unstructured.Unstructured) {
		flux.SetOwnerLabels(crds, "apps", "flux-system")
		_, err := flux.ApplyAll(w.Ctx, crds, ssa.DefaultApplyOptions())
		require.NoError(t, err)
	}, func(crds []*unstructured.Unstructured) {
		// The options are those with which kustomize-controller prunes.
		_, err := flux.DeleteAll(w.Ctx, crds, ssa.DeleteOptions{
			PropagationPolicy: metav1.DeletePropagationBackground, Inclusions: flux.GetOwnerLabels("apps", "flux-system"),
			Exclusions: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled", "kustomize.toolkit.fluxcd.io/reconcile": "disabled"},
		})
		require.NoError(t, err)
	})
}

func TestWranglerDoesNotPrune(t *testing.T) {
	w := world.Shared(t)
	base, err := apply.NewForConfig(w.Config)
	require.NoError(t, err)
	set := base.WithDynamicLookup().WithOwnerKey("kube-system/"+w.Name,
		schema.GroupVersionKind{Group: "k3s.cattle.io", Version: "v1", Kind: "Addon"})
	pruneByMarkersAlone(w, func(crds []*unstructured.Unstructured) {
		require.NoError(t, set.ApplyObjects(crds[0], crds[1]))
	}, func(crds []*unstructured.Unstructured) {
		require.NoError(t, set.WithGVK(crds[0].GroupVersionKind()).ApplyObjects())
	})
}

func TestProtectAndRelease(t *testing.T) {
	w := world.Shared(t)
	theirs := world.ClaimedByHelm(fixture.Simple(w.CRDName("helms"), world.Size))
	w.Install("helm", theirs)
	assert.Contains(t, w.CLI(2, "protect", w.Widgets, theirs.Name).Stdout, theirs.Name+": protected\n", "it goes on past a missing CRD")
	assert.Equal(t, "true", w.CRD(theirs.Name).Labels[v1alpha1.LabelProtect])
	assert.Contains(t, w.CLI(0, "protect", theirs.Name).Stdout, "protected already")
	w.CLI(0, "release", theirs.Name)
	assert.Equal(t, theirs.Labels, w.CRD(theirs.Name).Labels)
	assert.Equal(t, theirs.Annotations, w.CRD(theirs.Name).Annotations)

	w.Manager()
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Contains(t, w.CLI(1, "release", w.Widgets).Stderr, "still manages it")
	w.Release(`{name: "*", protect: None}`, w.Widget(world.Size))
	assert.Equal(t, v1alpha1.ProtectionNone, w.Await(w.Widgets, v1alpha1.StateCurrent).Protection)
	w.Release(`{name: "*", mode: Ignore}`, w.Widget(world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	w.CLI(0, "release", w.Widgets)
	assert.Empty(t, w.CRD(w.Widgets).Labels)
	assert.Empty(t, w.CRD(w.Widgets).Annotations)
}
