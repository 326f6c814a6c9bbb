package ownership

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestAddOnsCRDIsAdoptedAgainAfterRelease(t *testing.T) {
	t.Parallel()
	// An adoption that changes nothing leaves the add-on as the field manager of the versions.
	for name, first := range map[string][]string{"updated": {world.Size, world.Colour}, "unchanged": {world.Size}} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			theirs := w.Widget(world.Size)
			theirs.Labels = map[string]string{"objectset.rio.cattle.io/hash": "0123"}
			theirs.Annotations = map[string]string{
				"objectset.rio.cattle.io/owner-gvk":       "k3s.cattle.io/v1, Kind=Addon",
				"objectset.rio.cattle.io/owner-name":      "widgets",
				"objectset.rio.cattle.io/owner-namespace": "kube-system",
			}
			w.Install("deploy@node-1", theirs)
			w.Manager()
			w.Release(`{name: "*", adopt: IfUnclaimed}`, w.Widget(first...))
			assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonClaimed).Owner, "add-on")
			w.Release(world.AdoptAlways, w.Widget(first...))
			w.Await(w.Widgets, v1alpha1.StateCurrent)

			w.Release(`{name: "*", mode: Ignore}`, w.Widget(first...))
			w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
			w.CLI(0, "release", w.Widgets)
			require.NotContains(t, w.CRD(w.Widgets).Labels, v1alpha1.LabelPolicy)

			w.Release(world.AdoptAlways, w.Widget(world.Size, world.Colour, world.Shape))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			assert.True(t, w.Has(w.Widgets, "spec.shape"))
			assert.Equal(t, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
		})
	}
}

// startPredecessor runs a manager in another namespace, whose policy of the same name holds this world's CRD.
func startPredecessor(w *world.World, args ...string) (name string, manager *testcluster.Process) {
	w.T.Helper()
	name = w.Name + "-old"
	w.CreateNamespace(name)
	_, kubeconfig, err := w.User(name, "system:masters")
	require.NoError(w.T, err)
	manager = w.Start(kubeconfig, world.Binary, append([]string{
		"run", "--listen=127.0.0.1:0", "--name", name, "--namespace", name, "--bundle-dir", w.Bundles, "--no-default-policy",
	}, args...)...)
	w.SetPolicy(name, fmt.Sprintf("manager: %s, sources: [{directory: %s}]", name, w.Folder(w.Widget(world.Size))))
	w.AwaitEntry(name, w.Widgets, v1alpha1.StateCurrent)
	return name, manager
}

func TestTakeoverOnceTheOtherManagerIsGone(t *testing.T) {
	w := world.Shared(t)
	old, manager := startPredecessor(w)
	w.StoreWidget("a", "size: 1")
	w.Manager()
	w.Release(world.AdoptAlways, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonClaimed)
	assert.Empty(t, w.Writes(w.Widgets))

	require.Zero(t, manager.Stop())
	w.RunKubectl("", "delete", "lease", "--namespace", old, "crd-manager-"+old).Succeeds(t) // as with its namespace
	w.RequireTakenOver(w.Name)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")

	t.Log("a manager that comes back leaves it there")
	w.Manager("--name", old, "--namespace", old)
	assert.Equal(t, "policy "+w.Name, w.AwaitEntry(old, w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonClaimed).Owner)
	assert.Equal(t, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
}

func TestOwnerGoneWithoutAdoptAlways(t *testing.T) {
	w := world.Shared(t)
	old, manager := startPredecessor(w)
	manager.Kill()
	w.BackdateLease(old, old, time.Hour)
	w.Manager()
	w.Release(`{name: "*", adopt: IfUnclaimed}`, w.Widget(world.Size, world.Colour))
	entry := w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonOwnerGone)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
	assert.Empty(t, w.Writes(w.Widgets))

	w.Follow(entry.Message)
	w.RequireTakenOver(w.Name)
}

func TestNoTakeoverFromAManagerWithoutALease(t *testing.T) {
	w := world.Shared(t)
	old, _ := startPredecessor(w, "--leader-elect=false")
	w.Manager()
	w.Release(world.AdoptAlways, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonClaimed)
	w.Heartbeats(2)
	assert.Empty(t, w.Writes(w.Widgets))
	assert.Equal(t, old, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
}
