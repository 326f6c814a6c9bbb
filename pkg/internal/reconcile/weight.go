package reconcile

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	// sourceBytes bounds memory. A run holds several copies of its CRD, unpacked.
	sourceBytes = 3 << 20
	// atOnceBytes is the most that a command takes on without turns.
	atOnceBytes = 2 * sourceBytes
	// updateBytes does the same for runs that read or rewrite objects. They hold compiled schemas too.
	updateBytes = 2 << 20
	// repairBytes is room of their own for repairs that do, since a migration can hold its room for an hour.
	repairBytes = updateBytes / 2
	// maxWeighed is how long one slow run may keep others waiting.
	maxWeighed = 10 * time.Second
)

// AdmitAtOnce is for a process that has no CRDs but these, and comes before its first Reconcile. Taking turns
// slows an install, so they do not if they are small enough: the process has no other sources to hold.
func (r *Reconciler) AdmitAtOnce(all []*manifest.CRD) {
	size := 0
	for _, crd := range all {
		size += crd.Size()
	}
	if size <= atOnceBytes {
		r.weights = semaphore.NewWeighted(atOnceBytes)
	}
}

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

// updateWeight lets the largest CRDs keep every scan busy.
func (r *run) updateWeight() int64 {
	if r.DryRun || r.Desired.Source == nil {
		return 0
	}
	return min(int64(r.Desired.Source.Size()), updateBytes/(concurrentScans+1))
}

func (r *run) room() *semaphore.Weighted {
	if r.isRepairing {
		return r.repairRoom
	}
	return r.updateRoom
}

// tryBeginUpdate reports whether the run has room for long work.
func (r *run) tryBeginUpdate() bool {
	if r.heldRoom == nil && r.room().TryAcquire(r.updateWeight()) {
		r.heldRoom = r.room()
	}
	return r.heldRoom != nil
}

func (r *run) endUpdate() {
	if r.heldRoom != nil {
		r.heldRoom.Release(r.updateWeight())
		r.heldRoom = nil
	}
}

// awaitUpdate waits for room.
func (r *run) awaitUpdate(ctx context.Context, decision *plan.Decision) error {
	if _, err := r.announce(ctx, *decision, plan.Inspect); err != nil {
		return err
	}
	return r.withoutCRD(ctx, decision, func(ctx context.Context) error {
		err := r.room().Acquire(ctx, r.updateWeight())
		if err == nil {
			r.heldRoom = r.room()
		}
		return err
	})
}

// withoutCRD lets go of every copy of the CRD for a wait, and then reads the CRD again.
func (r *run) withoutCRD(ctx context.Context, decision *plan.Decision, wait func(context.Context) error) error {
	*decision, r.stored, r.observed.Live, r.sourceSpec = plan.Decision{}, nil, nil, nil
	r.giveBackWeight()
	_ = r.whileUnchanged(ctx, wait) // the fetch meets the same change, or the same end
	return r.fetch(ctx)
}
