package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// guardLimit frees the watch of a guard that no run comes back to.
const guardLimit = 2 * time.Minute

// guard watches the objects across a write that can prune. No fence can refuse the keys of a
// free-form field, or a null. Such a value is only hidden until its object's next write, and a
// watch that was opened under the old spec still shows it. Once the write is stored the CRD looks
// current, so the guard outlives its run, and is finished before anything else is decided.
type guard struct {
	action       plan.Action
	before, sent *plan.CRD
	changes      <-chan harm.Views
	stop         context.CancelFunc
	scan         scan
	// late is the accepted harm that the scan did not see, and backups are those of the scan's.
	late    losses
	backups []string
	// harmed names an object for whose sake the write is to be taken back.
	harmed string
}

// undoError is a write that has to be taken back, and cannot be.
type undoError struct{ error }

func (r *run) guardedWrite(ctx context.Context, decision plan.Decision) error {
	watching, stop := context.WithTimeout(context.WithoutCancel(ctx), guardLimit)
	detach := context.AfterFunc(ctx, stop)
	changes, err := r.scan.kind.WatchUntilNewSpec(watching, r.scan.versions, r.scan.resourceVersion)
	if !detach() || err != nil {
		stop()
		return cmp.Or(ctx.Err(), err)
	}
	g := &guard{action: decision.Action, before: r.stored, sent: decision.Write, changes: changes, stop: stop,
		scan: r.scan, late: r.newLosses(harm.Report{}, r.scan.losses.known), backups: r.result.Backups}
	r.Memory.guard, decision.Loses = g, false // the loss is told once it stands
	err = r.write(ctx, decision)
	// After a transient failure, the write may have been stored all the same.
	if r.stored == g.before && (errors.Is(err, objects.ErrCRDChanged) || errors.Is(err, errAltered) || refusal.Of(err).Cause != refusal.Transient) {
		r.dropGuard()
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
	if r.stored == nil || r.stored.UID != g.before.UID || r.stored.Generation == g.before.Generation {
		r.dropGuard() // the write was not stored
		return nil
	}
	if err := g.follow(ctx); err != nil {
		return err
	}
	if r.result.Backups = slices.Clone(g.backups); g.harmed == "" {
		if err := r.saveBackup(ctx, g.late.backup); ctx.Err() != nil {
			return ctx.Err()
		} else if err == nil {
			r.tellLoss(g.action, g.scan.losses.report)
			r.tellLoss(g.action, g.late.report)
			r.dropGuard()
			return nil
		}
		g.harmed = "an object" // the inspection after the undo meets the same failure, and reports it
	}
	return r.undo(ctx, g)
}

// follow judges each written object, until the watch ends or one is harmed.
func (g *guard) follow(ctx context.Context) error {
	for g.harmed == "" {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case views, isOpen := <-g.changes:
			if !isOpen {
				return nil
			}
			lost := slices.DeleteFunc(g.scan.judge.Harms(ctx, views), func(h harm.Harm) bool { return h.Effect != harm.LosesValue })
			if slices.ContainsFunc(lost, func(h harm.Harm) bool { return !h.Accepted }) {
				g.harmed = cache.MetaObjectToName(&unstructured.Unstructured{Object: views.Merged()}).String()
			} else {
				g.late.addIfNew(views, lost)
			}
		}
	}
	return nil
}

// undo keeps the guard unless the write has been taken back, so that this is tried again.
func (r *run) undo(ctx context.Context, g *guard) error {
	decision, err := plan.DecideUndo(g.before, g.sent, r.stored)
	if err == nil && decision.Action != plan.NoOp {
		err = r.write(ctx, decision)
	}
	switch failure := refusal.Of(err); {
	case err == nil:
		r.dropGuard()
	case errors.Is(err, objects.ErrCRDChanged):
		return r.fetch(ctx)
	case failure.Cause != refusal.Transient:
		return undoError{fmt.Errorf("%s got a value just as the update took its place away, and the old schema cannot be put back: %s", g.harmed, failure.Reason)}
	}
	return err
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
