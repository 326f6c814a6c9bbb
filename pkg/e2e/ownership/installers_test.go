package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const (
	addonMode       = "addonmanager.kubernetes.io/mode"
	clusterctlLabel = "clusterctl.cluster.x-k8s.io"
)

func TestInstallersKeepTheirCRDs(t *testing.T) {
	type pairs = map[string]string
	installs := []struct {
		plural, owner, manager string
		labels, annotations    pairs
		// left are the labels that outlast adoption.
		left pairs
	}{
		{plural: "addons", owner: "Kubernetes' addon manager", manager: "kubectl", labels: pairs{addonMode: "Reconcile"}},
		{plural: "kapps", owner: "kapp", manager: "kapp", labels: pairs{"kapp.k14s.io/app": "1", "kapp.k14s.io/association": "v1.a"}},
		{plural: "providers", owner: "clusterctl", manager: "clusterctl", labels: pairs{clusterctlLabel: ""}, left: pairs{clusterctlLabel: ""}},
		{plural: "gateways", owner: "GKE component gateways", manager: "kube-addon-manager",
			labels: pairs{addonMode: "Reconcile"}, annotations: pairs{"components.gke.io/component-name": "gateways"}},
		{plural: "endpoints", owner: "EKS", manager: "eks"},
	}
	w := world.Shared(t)
	var sources []*fixture.CRD
	var names []string
	for _, install := range installs {
		crd := fixture.Simple(w.CRDName(install.plural), world.Size)
		crd.Labels, crd.Annotations = install.labels, install.annotations
		w.Install(install.manager, crd)
		sources, names = append(sources, fixture.Simple(crd.Name, world.Size+","+world.Colour)), append(names, crd.Name)
	}
	w.Manager()

	w.Release(`{name: "*", adopt: IfUnclaimed}`, sources...)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	w.Heartbeats(2)
	require.Empty(t, w.Writes(names...))
	for i, install := range installs {
		assert.Equal(t, install.owner, w.Await(names[i], v1alpha1.StateForeign, v1alpha1.ReasonClaimed).Owner)
	}

	w.Release(`{name: "*", adopt: Always}`, sources...)
	for i, install := range installs {
		w.Await(names[i], v1alpha1.StateCurrent)
		assert.True(t, w.Has(names[i], "spec.colour"))
		crd := w.CRD(names[i])
		for key := range install.labels {
			_, want := install.left[key]
			_, got := crd.Labels[key]
			assert.Equal(t, want, got, "%s on %s", key, crd.Name)
		}
		for key := range install.annotations {
			assert.NotContains(t, crd.Annotations, key)
		}
	}
	writes := len(w.Writes(names...))
	w.Heartbeats(3)
	assert.Len(t, w.Writes(names...), writes)
}

func TestMarksFromASourceAreNoClaim(t *testing.T) {
	w := world.Shared(t)
	source, once := w.Widget(world.Size), fixture.Simple(w.CRDName("onces"), world.Size)
	source.Labels = map[string]string{addonMode: "Reconcile", clusterctlLabel: ""}
	once.Labels = source.Labels
	manager := w.Manager()
	w.Release(`{name: `+once.Name+`, mode: CreateOnly, adopt: Always}, {name: `+w.Widgets+`, adopt: Always}`, source, once)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Await(once.Name, v1alpha1.StateCurrent)
	w.Heartbeats(3)
	for _, name := range []string{w.Widgets, once.Name} {
		assert.Subset(t, w.CRD(name).Labels, source.Labels)
		assert.Len(t, w.Writes(name), 1)
	}

	t.Log("with our label and record gone, the field manager still shows who set them")
	w.Release(`{name: "*", adopt: IfUnclaimed}`, source)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	require.Zero(t, manager.Stop())
	w.Edit("someone", w.Widgets, func(crd *fixture.CRD) { crd.Labels, crd.Annotations = source.Labels, nil })
	w.Manager()
	w.Eventually(func(c *assert.CollectT) { assert.Equal(c, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy]) })
}
