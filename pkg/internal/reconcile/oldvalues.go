package reconcile

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// removeOldValues takes out the values whose change of type was accepted, so that typed clients can
// list. It follows the contraction, since the old schema may require them or give them a default.
// A value that this run has not saved is left for its next step, and saved first.
func (r *run) removeOldValues(ctx context.Context, decision plan.Decision) error {
	if r.DryRun {
		r.done(plan.RemoveOldValues)
		return nil
	}
	spec := &r.stored.Spec
	remove, err := harm.WrongTypeRemover(compat.RootSchema(spec, compat.StorageVersion(spec)), decision.Rewrite.OldValues)
	if err != nil {
		return objects.SchemaError{Err: err}
	}
	return r.Schedule.Limit(ctx, BackupWork, func() error { return r.removeSaved(ctx, decision, remove) })
}

func (r *run) removeSaved(ctx context.Context, decision plan.Decision, remove func(harm.Object) []harm.Harm) error {
	unsaved, loss := r.newLosses(), harm.Report{}
	edit := func(object harm.Object) (changed bool) {
		before := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(object)}
		removed := remove(object)
		if r.Backups == nil || r.saved.HasAll(harmIDs(object, removed)...) {
			return len(removed) > 0
		}
		unsaved.add([]harm.Object{before.Object}, removed)
		loss.Add(cache.MetaObjectToName(before).String(), before.Object, removed, harm.Full)
		return false
	}
	err := r.withObjects(ctx, decision, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
		return kind.Edit(ctx, harm.VersionsToRead(&r.stored.Spec), edit, progress)
	})
	switch {
	case len(loss) > 0 && !errors.Is(err, objects.ErrCRDChanged):
		if err = r.save(ctx, unsaved); err == nil {
			r.tellLoss(loss)
		}
	case err == nil:
		r.done(plan.RemoveOldValues)
	}
	return err
}
