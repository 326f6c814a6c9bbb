package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const (
	// guardLimit frees the watch of a guard that no run comes back to.
	guardLimit = 2 * time.Minute
	// maxDoubts is how often a write is taken back for an object that the watch did not show. A
	// kind that is written all the time always has one, and its update has to end too.
	maxDoubts = 2
)

// guard watches the objects across a write that can prune. No fence can refuse the keys of a
// free-form field, or a null. Such a value is only hidden until its object's next write, and a
// watch that was opened under the old spec still shows it. Once the write is stored the CRD looks
// current, so the guard outlives its run, and is finished before anything else is decided.
type guard struct {
	lateWrites
	action       plan.Action
	before, sent *plan.CRD
	// written is the server's answer to the write, if one came.
	written    *plan.CRD
	isUnfenced bool
	stop       context.CancelFunc
	// pendingUntil is how long a write that got no clear answer might yet be stored.
	pendingUntil time.Time
	// backups are those of the harm that the scan saw.
	backups []string
}

// undoError is a write that has to be taken back, and has not been.
type undoError struct {
	object string
	refusal.Refusal
}

func (e undoError) Error() string {
	return fmt.Sprintf("%s may have got a value just as the update took its place away, and the old schema cannot be put back: %s", e.object, e.Reason)
}

func (r *run) guardedWrite(ctx context.Context, decision plan.Decision) error {
	watching, stop := context.WithTimeout(context.WithoutCancel(ctx), guardLimit)
	detach := context.AfterFunc(ctx, stop)
	g := &guard{action: decision.Action, before: r.stored, sent: decision.Write, isUnfenced: decision.Unfenced, stop: stop, backups: r.result.Backups}
	err := g.open(watching, r.scan, r.newLosses(harm.Report{}, r.scan.losses.known))
	if err == nil && g.isUnfenced {
		err = g.catchUp(watching)
	}
	if !detach() || err != nil || g.harmed != "" {
		stop()
		r.observed.Inspected, r.observed.Parts = plan.Inspected{}, nil // the next inspection names the harm
		return cmp.Or(ctx.Err(), err)
	}
	r.Memory.guard, decision.Loses = g, false // the loss is told once it stands
	switch err = r.write(ctx, decision); {
	case r.stored != g.before:
		g.written = r.stored
	case errors.Is(err, errAltered) || refusal.Of(err).Cause != refusal.Transient:
		r.dropGuard()
	default: // even a conflict may be with the write's own first try
		g.pendingUntil = time.Now().Add(guardLimit)
	}
	return err
}

func (r *run) dropGuard() {
	r.Memory.guard.stop()
	r.Memory.guard = nil
}

// finishGuard reads the guard's watch to its end. It takes the write back if an object would lose
// a value, unless that loss is accepted and backed up.
func (r *run) finishGuard(ctx context.Context) error {
	g := r.Memory.guard
	switch {
	case r.stored != nil && r.stored.ResourceVersion == g.before.ResourceVersion && time.Now().Before(g.pendingUntil):
		return r.cancelWrite(ctx)
	case r.stored == nil || r.stored != g.written && !plan.ShowsWrite(g.before, g.sent, r.stored):
		r.dropGuard()
		return nil
	}
	if err := g.follow(ctx); err != nil {
		return err
	}
	if err := r.findUnjudged(ctx, g); err != nil {
		return err
	}
	if r.result.Backups = slices.Clone(g.backups); g.harmed == "" {
		if err := r.saveBackup(ctx, g.late.backup); ctx.Err() != nil {
			return ctx.Err()
		} else if err == nil {
			r.tellLoss(g.action, g.scan.losses.report)
			r.tellLoss(g.action, g.late.report)
			r.Memory.doubts = 0
			r.dropGuard()
			return nil
		}
		g.harmed = "an object" // the inspection after the undo meets the same failure, and reports it
	}
	return r.undo(ctx, g)
}

// cancelWrite sees that a write which got no clear answer is not stored later, with no guard. It
// moves the CRD past the resourceVersion that the write names.
func (r *run) cancelWrite(ctx context.Context) error {
	for _, mark := range []func(*metav1.ObjectMeta){marks.SetCancelling, marks.ClearCancelling} {
		marked := *r.stored
		marked.ObjectMeta = *r.stored.ObjectMeta.DeepCopy()
		mark(&marked.ObjectMeta)
		switch err := r.write(ctx, plan.Decision{Action: plan.Mark, Write: &marked}); {
		case errors.Is(err, objects.ErrCRDChanged):
			return r.fetch(ctx)
		case err != nil:
			return err
		}
	}
	r.dropGuard()
	return nil
}

// findUnjudged counts an object as harmed unless the watch is known to have shown its last write. The
// API server ends the watch with the last request under the old spec, often before that request's event.
func (r *run) findUnjudged(ctx context.Context, g *guard) error {
	if g.harmed != "" || !g.isUnfenced {
		return nil
	}
	name, err := objects.Of(r.clients, r.stored).Find(ctx, func(object metav1.PartialObjectMetadata) bool { return !g.hasReached(object.ResourceVersion) })
	doubt := "objects are written too often"
	if err != nil {
		name, doubt = "an object", fmt.Sprintf("objects cannot be listed (%s)", refusal.OfObject(err).Reason)
	}
	switch {
	case err != nil && refusal.OfObject(err).Cause == refusal.Transient:
		return err
	case name == "":
	case r.Memory.doubts < maxDoubts:
		r.Memory.doubts++
		g.harmed = name
	default:
		r.leaveToCheck(doubt + ", so it cannot be ruled out that one got a value in the last moment before the update")
	}
	return nil
}

// undo keeps the guard unless the write has been taken back, so that this is tried again.
func (r *run) undo(ctx context.Context, g *guard) error {
	decision, err := plan.DecideUndo(g.before, g.sent, r.stored)
	if err == nil && decision.Action != plan.NoOp {
		err = r.write(ctx, decision)
	}
	switch {
	case err == nil:
		r.dropGuard()
		return nil
	case errors.Is(err, objects.ErrCRDChanged):
		return r.fetch(ctx)
	}
	return cmp.Or(ctx.Err(), error(undoError{g.harmed, refusal.Of(err)}))
}

// tellLoss reports what a write has taken. Storage can move, and versions can go, with no loss.
func (r *run) tellLoss(action plan.Action, loss harm.Report) {
	isLost := action == plan.Contract || action == plan.DropVersions
	for _, tally := range loss {
		isLost = isLost || action == plan.Migrate && tally.InMigration
	}
	if isLost && len(loss) > 0 && !r.DryRun {
		r.Policy.Lost(Loss{CRD: r.Desired.Name, Report: loss, Backups: r.result.Backups})
		r.Memory.misfits.Add(loss)
	}
}
