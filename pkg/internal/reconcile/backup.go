package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// backupError is a backup that was asked for and could not be made. The loss waits.
type backupError struct{ error }

// backUp reads the objects once more, and saves those that an accepted finding harms.
func (r *run) backUp(ctx context.Context, decision plan.Decision) error {
	found, inspection := r.observed.Inspections[decision.Part], decision.Inspection
	if r.Backups != nil && !r.DryRun {
		err := r.Schedule.Limit(ctx, BackupWork, func() (err error) {
			losses := r.newLosses()
			losses.backup.SetChange(inspection.Live, inspection.End)
			found, _, err = r.scan(ctx, decision, losses)
			switch {
			case err != nil || len(found.Harm) > 0:
				return err
			case inspection.OnlyTries:
				return asBackupError(ctx, r.Backups.Try(ctx, losses.backup))
			}
			return r.save(ctx, losses)
		})
		if err != nil {
			return err
		}
		if len(found.Harm) > 0 {
			r.observed.Inspections = nil // an object has come to hold the update
			return nil
		}
	}
	found.CanSave, found.Saved = true, !inspection.OnlyTries
	r.inspected(decision.Part, found)
	return nil
}

func asBackupError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), error(backupError{err}))
}

// harmID identifies one harm to one value of one object.
type harmID [sha256.Size]byte

// losses is a backup that is being made, and the harms that are in it.
type losses struct {
	backup *backup.Backup
	harms  sets.Set[harmID]
}

func (r *run) newLosses() *losses {
	return &losses{backup: backup.New(r.stored.Name, r.stored.UID, r.Desired.Source.Digest()), harms: sets.New[harmID]()}
}

// add takes in one object, in the forms that restore it.
func (l *losses) add(forms []harm.Object, accepted []harm.Harm) {
	l.harms.Insert(harmIDs(forms[0], accepted)...)
	l.backup.Add(accepted, forms...)
}

func harmIDs(object harm.Object, harms []harm.Harm) (ids []harmID) {
	uid := (&unstructured.Unstructured{Object: object}).GetUID()
	for _, line := range harm.Keys(harms) {
		ids = append(ids, sha256.Sum256(fmt.Append(nil, uid, " ", line)))
	}
	return ids
}

// save returns once the harmed objects are safe. It passes over harms that this run has saved already.
func (r *run) save(ctx context.Context, l *losses) error {
	where, err := "", l.backup.Err
	if err == nil && r.saved.IsSuperset(l.harms) {
		return nil
	}
	if err == nil {
		where, err = r.Backups.Save(ctx, l.backup)
	}
	if err != nil {
		return asBackupError(ctx, err)
	}
	r.saved = r.saved.Union(l.harms)
	if !slices.Contains(r.result.Backups, where) {
		r.result.Backups = append(r.result.Backups, where)
	}
	return nil
}

// tellLoss reports the accepted harm that a step has done.
func (r *run) tellLoss(loss harm.Report) {
	if len(loss) > 0 && !r.DryRun {
		r.Policy.Lost(Loss{CRD: r.Desired.Name, Report: loss, Backups: r.result.Backups})
	}
}
