package histories

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// promisedLag is how far behind an API server may be, by docs/upgrades.md.
const promisedLag = 5 * time.Second

// canary tells how far behind the API servers are. It keeps changing a default in a CRD of its own,
// and waits for each server to use it. A server takes in changes to CRDs in order.
type canary struct {
	mutex sync.Mutex
	// inForce is the store's revision up to which every server has taken them in.
	inForce int
	// began is when the change that is under way was made.
	began time.Time
	// lastLate is when a change last came into force later than promised.
	lastLate time.Time
}

func startCanary(w *world.World, servers ...dynamic.Interface) *canary {
	w.Install("canary", w.Widget("stamp: {type: integer}"))
	c := &canary{began: time.Now()}
	var running sync.WaitGroup
	w.T.Cleanup(running.Wait)
	running.Go(func() {
		var stamp int64
		wait.UntilWithContext(w.Ctx, func(ctx context.Context) {
			stamp++
			c.change(ctx, w, stamp, servers)
		}, world.Tick)
	})
	c.await(w, w.CRD(w.Widgets))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.lastLate = time.Time{} // the first write to a new kind is slow by design
	return c
}

func (c *canary) change(ctx context.Context, w *world.World, stamp int64, servers []dynamic.Interface) {
	patch := fmt.Sprintf(
		`[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/stamp/default", "value": %d}]`,
		stamp,
	)
	crd, err := w.CRDs.Patch(ctx, w.Widgets, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil {
		return // those who wait for it fail
	}
	c.mutex.Lock()
	c.began = time.Now()
	c.mutex.Unlock()
	for _, server := range servers {
		widgets := server.Resource(world.ResourceOf(w.Widgets, "v1")).Namespace(metav1.NamespaceDefault)
		err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			object, err := widgets.Create(ctx, fixture.Object(w.Widgets, "v1", "probe", ""),
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err == nil && valuePath{"spec", "stamp"}.holds(object.Object, stamp), nil
		})
		if err != nil {
			return
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Since(c.began) > promisedLag {
		c.lastLate = time.Now()
	}
	c.inForce, c.began = revisionOf(crd), time.Now()
}

func revisionOf(crd *fixture.CRD) int {
	revision, _ := strconv.Atoi(crd.ResourceVersion) // it is etcd's
	return revision
}

// await returns once every server writes objects under this state of a CRD.
func (c *canary) await(w *world.World, crd *fixture.CRD) {
	require.Eventually(w.T, func() bool {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		return c.inForce >= revisionOf(crd)
	}, world.Patience, 100*time.Millisecond, "the API servers did not catch up")
}

// wasLateSince reports whether a server has been further behind than promised, as on a starved machine.
func (c *canary) wasLateSince(start time.Time) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.lastLate.After(start) || time.Since(c.began) > promisedLag
}
