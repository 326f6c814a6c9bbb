package manager

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// A worker that is stopped behind its fence reads the CRD once more, to lift that fence.
func TestStoppedWorkerEndsBeforeItsSuccessorBegins(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*world.World){
		"the CRD leaves the policy": func(w *world.World) { w.Release(`{name: "*", mode: Ignore}`, w.Widget(world.Size)) },
		"the policy is deleted":     func(w *world.World) { require.NoError(w.T, w.Policies.Delete(w.Ctx, w.Name, metav1.DeleteOptions{})) },
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			proxy := w.NewProxy()
			w.UserKubeconfig = proxy.Kubeconfig()
			w.Manager()
			w.Release("", w.Widget(world.Size, world.Colour))
			w.Await(w.Widgets, v1alpha1.StateCurrent)

			var isBehindFence, overlapped atomic.Bool
			var lastRead atomic.Pointer[http.Request]
			proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
				isAboutCRD := strings.HasSuffix(request.URL.Path, "/customresourcedefinitions/"+w.Widgets)
				switch {
				case strings.HasSuffix(request.URL.Path, "/widgets") && lastRead.Load() == nil:
					if crd, err := w.CRDs.Get(w.Ctx, w.Widgets, metav1.GetOptions{}); err == nil && len(compat.Fenced(&crd.Spec)) > 0 {
						isBehindFence.Store(true)
						<-request.Context().Done()
					}
				case !isAboutCRD || !isBehindFence.Load():
				case lastRead.CompareAndSwap(nil, request):
					<-request.Context().Done() // the worker gives up after a few seconds
				default:
					// The end of one request and the start of the next can reach the proxy in either order.
					select {
					case <-lastRead.Load().Context().Done():
					case <-time.After(time.Second):
						overlapped.Store(true)
					}
				}
				forward()
			})
			w.Release("", w.Widget(world.Size))
			w.Eventually(func(c *assert.CollectT) { assert.True(c, isBehindFence.Load()) })
			stop(w)
			w.Eventually(func(c *assert.CollectT) { assert.NotNil(c, lastRead.Load()) })

			w.Release("", w.Widget(world.Size))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			assert.False(t, overlapped.Load(), "two workers had the CRD at once")
			assert.False(t, w.Has(w.Widgets, "spec.colour"))
			assert.Empty(t, compat.Fenced(&w.CRD(w.Widgets).Spec))
		})
	}
}

func TestLeaderStopsAsSoonAsAnotherHasItsLease(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	setHolder := func(holder string) {
		patch := []byte(`{"spec": {"holderIdentity": "` + holder + `", "leaseDurationSeconds": 3600}}`)
		leases := w.Kube.CoordinationV1().Leases(w.Name)
		_, err := leases.Patch(w.Ctx, kube.LeaseName(w.Name), types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}

	began := time.Now()
	setHolder("another")
	w.AwaitOutput(manager, "Lost the lease")
	assert.Less(t, time.Since(began), kube.LeaseDuration/2, "it went on until it gave up renewing")
	writes, reads := len(w.Writes(w.Widgets)), leaseReads(w)
	w.Overwrite("someone", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.Greater(c, leaseReads(w), reads+1) })
	assert.Len(t, w.Writes(w.Widgets), writes)

	setHolder("")
	w.AwaitField(w.Widgets, "spec.colour")
}

func leaseReads(w *world.World) int {
	return len(w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Resource == "leases" && r.Verb == "get" }))
}
