package reconcile

import (
	"context"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// withObjects runs work on the CRD's objects, and reports its progress.
func (r *run) withObjects(
	ctx context.Context, decision plan.Decision, work func(context.Context, *objects.Kind, objects.Progress) error,
) error {
	// The last CRD of a release to be ready writes without a pause, so the others first hear of it here.
	decision.Standing = max(decision.Standing, r.standing)
	return r.whileUnchanged(ctx, func(ctx context.Context) error {
		progress, err := r.announce(ctx, decision)
		if err != nil {
			return err
		}
		kind, limit := objects.Of(r.clients, r.stored), ScanWork
		if decision.Action.RewritesObjects() {
			limit = RewriteWork
		}
		if !r.DryRun && (decision.Action.RewritesObjects() || decision.Inspection.Settled) {
			kind.Admission = r.clients.AdmissionOf(ctx, r.stored.Name)
			if err := r.settler.Wait(ctx, r.Memory.since.Add(kind.LongestWrite())); err != nil {
				return err
			}
		} else if r.hasPutBack {
			if err := r.awaitNewSpec(ctx); err != nil {
				return err
			}
		}
		return r.Schedule.Limit(ctx, limit, func() error { return work(ctx, kind, progress) })
	})
}

// announce tells how the CRD stands during long work, and returns the way to tell of its progress.
func (r *run) announce(ctx context.Context, decision plan.Decision) (objects.Progress, error) {
	served, err := r.servedVersions(ctx)
	if err != nil {
		return nil, err
	}
	status, action := plan.Assess(r.Desired, r.observed, decision, served), decision.Action
	if !action.RewritesObjects() {
		action = plan.Inspect
	}
	r.Schedule.Report(status)
	progress := func(done, total int) { r.Policy.Progressed(ctx, Progress{status, action, done, total}) }
	progress(0, 0)
	return progress, nil
}
