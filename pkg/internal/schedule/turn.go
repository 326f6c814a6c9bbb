package schedule

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// maxTurn is how long one slow run may keep others from beginning.
const maxTurn = 10 * time.Second

// turn is one run's share of the limits. It is the run's reconcile.Schedule.
type turn struct {
	*limits
	member
	source   *manifest.CRD
	isDryRun bool

	// spec is only held, or the source might be unpacked at every step.
	spec *compat.Spec
	// yield gives back the run's share of limits.runs. That comes before any long work, which must not delay a repair.
	yield func()
	// objectBudget is the budget of which the run has a share for work on objects, if any.
	objectBudget *semaphore.Weighted
	isRepair     bool
}

// begin waits until there is memory for the run's CRD. If ctx ends first, so does the run at its first request.
func (t *turn) begin(ctx context.Context) {
	t.yield = func() {}
	if t.source == nil {
		return
	}
	share := min(int64(t.source.Size()), runBytes/2)
	if t.runs.Acquire(ctx, share) != nil {
		return
	}
	giveBack := sync.OnceFunc(func() { t.runs.Release(share) })
	timer := time.AfterFunc(maxTurn, giveBack)
	t.spec = t.source.Spec()
	t.yield = func() {
		timer.Stop()
		giveBack()
	}
}

// end gives back all memory. A run does that for a wait too, or the CRDs that it waits for might get none.
func (t *turn) end() {
	t.yield()
	if t.objectBudget != nil {
		t.objectBudget.Release(t.objectShare())
	}
	t.objectBudget, t.spec = nil, nil
}

// objectShare lets the largest CRDs keep every scan busy. A dry run never waits for a write, so two of those at a time are enough.
func (t *turn) objectShare() int64 {
	switch {
	case t.source == nil:
		return 0
	case t.isDryRun:
		return min(2*int64(t.source.Size()), updateBytes/2)
	}
	return min(int64(t.source.Size()), updateBytes/(concurrentScans+1))
}

// Admit makes a run wait for the other CRDs of its release, and for the memory to work on objects.
func (t *turn) Admit(decision plan.Decision, isRepair bool) (wait func(context.Context) error) {
	t.isRepair = t.isRepair || isRepair
	budget := t.updates
	if t.isRepair {
		budget = t.repairs
	}
	switch {
	case decision.Action == plan.AwaitRelease:
		standing := decision.Awaits
		return t.outOfTurn(func(ctx context.Context) error { return t.await(ctx, standing) })
	case !decision.Action.TouchesObjects():
		return nil
	case t.objectBudget != nil || budget.TryAcquire(t.objectShare()):
		t.objectBudget = cmp.Or(t.objectBudget, budget)
		t.yield()
		return nil
	}
	return t.outOfTurn(func(ctx context.Context) error {
		err := budget.Acquire(ctx, t.objectShare())
		if err == nil {
			t.objectBudget = budget
		}
		return err
	})
}

func (t *turn) outOfTurn(wait func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		t.end()
		defer t.begin(ctx)
		return wait(ctx)
	}
}

// Limit does some work as soon as not too much of its kind is under way.
func (t *turn) Limit(ctx context.Context, kind reconcile.Work, work func() error) error {
	if kind != reconcile.RequestWork {
		t.yield()
	}
	if slots, isLimited := t.work[kind]; isLimited {
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer slots.Release(1)
	}
	return work()
}
