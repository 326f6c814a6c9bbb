package reconcile

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// harmfulWrite is a write of ours that hides a late value, by the CRD before and after it.
type harmfulWrite struct{ before, after *plan.CRD }

// guardedWrite makes a write that can prune, and takes it back if an object turns out to have
// been given an endangered value since the last inspection. No fence can refuse the keys of a
// free-form field, or a null. Such a value is only hidden until its object's next write, and a
// watch that was opened under the old spec still shows it. If its loss is accepted, it is backed up instead.
func (r *run) guardedWrite(ctx context.Context, decision plan.Decision) error {
	s, before := r.scan, r.stored
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changes, err := s.kind.WatchUntilNewSpec(watching, s.versions, s.resourceVersion)
	if err != nil {
		return err
	}
	decision.Loses = false // told below, once it stands
	if err := r.write(ctx, decision); err != nil {
		return err
	}
	isHarmed, late := false, r.newLosses(harm.Report{}, s.losses.known)
	err = r.whileUnchanged(ctx, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, stop)()
		for views := range changes {
			lost := slices.DeleteFunc(s.judge.Harms(ctx, views), func(h harm.Harm) bool { return h.Effect != harm.LosesValue })
			if isHarmed = slices.ContainsFunc(lost, func(h harm.Harm) bool { return !h.Accepted }); isHarmed {
				break
			}
			late.addIfNew(views, lost)
		}
		return nil
	})
	if isHarmed || r.saveBackup(ctx, late.backup) != nil {
		r.Memory.harmful = &harmfulWrite{before, r.stored} // the inspection after the undo says why
		return nil
	}
	r.tellLoss(decision.Action, decision.Inspected.Loss)
	r.tellLoss(decision.Action, late.report)
	return err
}

func (r *run) mustUndo() bool { return r.Memory.harmful != nil && !r.Desired.Suspend }

// undo takes a harmful write back. It is remembered until that works, since the CRD looks current meanwhile.
func (r *run) undo(ctx context.Context) error {
	if decision := plan.DecideUndo(r.Memory.harmful.before, r.Memory.harmful.after, r.stored); decision.Action != plan.NoOp {
		if err := r.write(ctx, decision); err != nil {
			return err
		}
	}
	r.Memory.harmful = nil
	return nil
}

// storedDespite returns the CRD if a write was stored although its answer was lost, and else the failure.
func (r *run) storedDespite(ctx context.Context, sent *plan.CRD, failure error) (*plan.CRD, error) {
	live, err := r.clients.CRDs.Get(ctx, sent.Name, metav1.GetOptions{})
	if err != nil || live.UID != sent.UID || !compat.Equal(&live.Spec, &sent.Spec) {
		return nil, failure
	}
	return live, nil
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
