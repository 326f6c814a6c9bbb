package reconcile

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// removeMisfits takes out the values whose change of type was accepted, so that typed clients can
// list. It follows the contraction, since the old schema may require them or give them a default.
func (r *run) removeMisfits(ctx context.Context, decision plan.Decision) error {
	if r.stored == nil || !decision.Owned || r.Desired.Source == nil || r.Desired.Suspend {
		clear(r.Memory.misfits)
		return nil
	}
	if len(r.stored.Status.StoredVersions) > 1 {
		r.leaveMisfits("a write would move objects to the storage version, which is held")
		return nil
	}
	r.scan = scan{}
	storage, late := compat.StorageVersion(&r.stored.Spec), r.newLosses(harm.Report{}, sets.New[harmID]())
	remove, err := r.Memory.misfits.Remover(compat.RootSchema(&r.stored.Spec, storage), func(object harm.Object, harms []harm.Harm) {
		late.addIfNew(harm.Views{storage: object}, harms)
	})
	if err != nil {
		return schemaError{err}
	}
	decision.Action, decision.State, decision.Reason = plan.Migrate, v1alpha1.StateMigrating, v1alpha1.ReasonRewritingObjects
	err = r.withObjects(ctx, decision, r.rewrites, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
		return kind.Edit(ctx, harm.VersionsToRead(&r.stored.Spec), remove, progress)
	})
	failure := refusal.OfObject(err)
	if err != nil && failure.Cause == refusal.Transient && !apierrors.IsNotFound(err) {
		return err
	}
	if len(late.report) > 0 {
		// These were written after the inspection. The next step removes them, once they are saved.
		if err = r.saveBackup(ctx, late.backup); err == nil {
			r.tellLoss(plan.Contract, late.report)
		}
		return err
	}
	if refused, isRefused := errors.AsType[objects.RewriteError](err); isRefused {
		failure.Reason = refused.Error()
	}
	if clear(r.Memory.misfits); err != nil {
		r.leaveMisfits(failure.Reason)
	}
	return nil
}

func (r *run) leaveMisfits(why string) {
	clear(r.Memory.misfits)
	r.leaveToCheck("values of the old type stay, and fail typed clients until you correct them: " + why)
}
