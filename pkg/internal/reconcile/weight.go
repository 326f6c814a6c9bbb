package reconcile

import (
	"context"
	"sync"
	"time"
)

const (
	// sourceBytes bounds memory. A run holds several copies of its CRD, unpacked.
	sourceBytes = 3 << 20
	// maxWeighed is how long one slow run may keep others waiting.
	maxWeighed = 10 * time.Second
)

// admit waits until there is room for a run's CRD. The room is given back before any long work, which must not delay a repair.
func (r *Reconciler) admit(ctx context.Context, request Request) (giveBack func()) {
	if request.Desired.Source == nil {
		return func() {}
	}
	weight := min(int64(request.Desired.Source.Size()), sourceBytes/2)
	if r.weights.Acquire(ctx, weight) != nil {
		return func() {} // the run ends at its first request
	}
	release := sync.OnceFunc(func() { r.weights.Release(weight) })
	timer := time.AfterFunc(maxWeighed, release)
	return func() {
		timer.Stop()
		release()
	}
}
