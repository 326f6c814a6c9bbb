package chaos

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
)

func TestMigrationUnderFire(t *testing.T) {
	const count, busy = 2500, 50
	w := world.Shared(t)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	var current atomic.Pointer[testcluster.Process]
	current.Store(w.Manager("--leader-elect=false"))
	w.Release("", w.At("v1", world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.ApplyMany(count)

	// The writer keeps to v1 for as long as that works, as an old operator would.
	acknowledged, turn := map[string]int{}, 0
	stopWriter := w.KeepDoing(func(context.Context) {
		turn++
		name, spec := fmt.Sprint("o-", turn%busy), fmt.Sprint("size: ", turn)
		if w.ServerSideApply(w.Ctx, "writer", "v1", name, spec) == nil || w.ServerSideApply(w.Ctx, "writer", "v2", name, spec) == nil {
			acknowledged[name] = turn
		}
	})
	var rewrites atomic.Int32
	var sawProgress, narrowed, isDropped atomic.Bool
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		manager := current.Load()
		if world.IsCRDWrite(request) && !isDropped.Load() {
			defer manager.Kill() // after each phase
		} else if world.IsObjectWrite(request) {
			switch rewrites.Add(1) {
			case 700:
				policy, err := w.Policies.Get(w.Ctx, w.Name, metav1.GetOptions{})
				sawProgress.Store(
					err == nil && policy.Status.CRDs[0].State == v1alpha1.StateMigrating && policy.Status.CRDs[0].Migration.Total == count,
				)
				manager.Kill()
			case 1500:
				narrowed.Store(true)
				w.NarrowSchema()
			}
		}
		forward()
	})

	w.Release("", w.At("v2", world.Size, world.Colour))
	kills := 0
	for ; !isDropped.Load(); kills++ {
		require.Equal(t, -1, w.AwaitExit(current.Load()))
		isDropped.Store(kills > 0 && len(w.CRD(w.Widgets).Spec.Versions) == 1)
		current.Store(w.Manager("--leader-elect=false"))
	}
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	stopWriter()

	assert.GreaterOrEqual(t, kills, 6, "expand, move, rewrite, repair, trim, contract, drop")
	assert.True(t, sawProgress.Load())
	assert.True(t, narrowed.Load(), "the CRD was never narrowed")
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	stored := w.List("v2")
	require.Len(t, stored, count)
	for _, object := range stored {
		spec := object.Object["spec"].(map[string]any)
		if turn, isBusy := acknowledged[object.GetName()]; isBusy {
			// The writer's own write under the narrowed schema may have cost it the colour.
			require.EqualValues(t, turn, spec["size"], object.GetName())
		} else {
			require.Equal(t, "red", spec["colour"], object.GetName())
		}
		for _, entry := range object.GetManagedFields() {
			require.Equal(t, object.GetAPIVersion(), entry.APIVersion)
		}
	}
	w.InParallel(busy, func(i int) error { return w.ServerSideApply(w.Ctx, "gitops", "v2", fmt.Sprint("o-", i), "") })
	w.AwaitSpec(w.Widgets, "v2", "o-7", fmt.Sprint("size: ", acknowledged["o-7"])) // gitops still owned the colour
}

func TestMigrationOnKine(t *testing.T) {
	const count = 2000
	w := world.Fresh(t, testcluster.K3s())
	w.Manager()
	w.Release("", w.At("v1", world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.ApplyMany(count)

	w.Release("", w.At("v2", world.Colour))
	isRewrite := func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "widgets" }
	for done := objects.PageSize; done <= count; done += objects.PageSize { // SQLite is slow: be patient with each page
		w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(w.RequestsOf(w.Name, isRewrite)), done) })
	}
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	crd := w.CRD(w.Widgets)
	require.Len(t, crd.Spec.Versions, 1)
	assert.Equal(t, []string{"v2"}, crd.Status.StoredVersions)

	// A restart empties the watch cache. One object still stored at v1 would now fail the list.
	require.NoError(t, w.RestartAPIServer(func() {}))
	stored := w.List("v2")
	require.Len(t, stored, count)
	for _, object := range stored {
		require.Equal(t, map[string]any{"colour": "red"}, object.Object["spec"], object.GetName())
		for _, entry := range object.GetManagedFields() {
			require.Equal(t, object.GetAPIVersion(), entry.APIVersion)
		}
	}
}
