package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const (
	windUpTimeout  = 5 * time.Second
	abandonedAfter = 2 * time.Minute
)

// ErrNotLeader forbids even the writes that wind a run up, if it is the cause of a context's end.
var ErrNotLeader = errors.New("another replica may be at work")

// isAbandoned reports whether a fence on someone else's CRD may be left over: no running manager
// has the CRD, and the fence was there before us, or a command that set it would have finished.
// A command that is still at work only sets its fence again, and then keeps it.
func (r *run) isAbandoned() bool {
	peer := r.observed.Peer
	isOld := r.stored.Generation == r.Memory.firstGeneration || time.Since(marks.LastWriteByUs(&r.stored.ObjectMeta)) > abandonedAfter
	return isOld && (peer.Name == "" || peer.Manager != plan.Running)
}

// windUp leaves the CRD safe once the steps have stopped, even if that is because ctx ended.
func (r *run) windUp(ctx context.Context, stopped plan.Decision) error {
	if r.DryRun || errors.Is(context.Cause(ctx), ErrNotLeader) {
		return nil
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), windUpTimeout)
		defer cancel()
		// The fence may have been stored without our hearing of it.
		if r.sentFence {
			if err := r.fetch(ctx); err != nil {
				return err
			}
		}
	}
	return r.unfence(ctx, stopped)
}

// unfence lifts a fence when no update goes on behind it, even under suspend.
func (r *run) unfence(ctx context.Context, stopped plan.Decision) error {
	if r.stored == nil || !r.sentFence && !stopped.Owned && !r.isAbandoned() {
		return nil
	}
	if decision := plan.DecideUnfence(r.stored); decision.Action != plan.NoOp {
		return r.write(ctx, decision)
	}
	return nil
}
