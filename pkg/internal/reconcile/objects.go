package reconcile

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// withObjects runs work on the CRD's objects, in one of the slots, and reports its progress.
func (r *run) withObjects(ctx context.Context, decision plan.Decision, slots *semaphore.Weighted, work func(context.Context, *objects.Kind, objects.Progress) error) error {
	return r.whileUnchanged(ctx, func(ctx context.Context) error {
		progress, err := r.announce(ctx, decision, decision.Action)
		if err != nil {
			return err
		}
		kind := objects.Of(r.clients, r.stored)
		if !r.DryRun && (decision.Inspection == nil || decision.Inspection.Settled) {
			kind.Admission = r.clients.AdmissionOf(ctx, r.stored.Name)
			if err := r.settle(ctx, kind.LongestWrite()); err != nil {
				return err
			}
		}
		return withSlot(ctx, slots, func() error { return work(ctx, kind, progress) })
	})
}

// announce tells how the CRD stands during long work, and returns the way to tell of its progress.
func (r *run) announce(ctx context.Context, decision plan.Decision, action plan.Action) (objects.Progress, error) {
	served, err := r.servedVersions(ctx)
	if err != nil {
		return nil, err
	}
	status := plan.Assess(r.Desired, r.observed, decision, served)
	r.Release.report(r.Desired, status, false, r.hasAwaitedRelease)
	progress := func(done, total int) { r.Policy.Progressed(ctx, Progress{status, action, done, total}) }
	progress(0, 0)
	return progress, nil
}

// settle returns when no write that began under an earlier spec can still be stored. Our own API
// server tells that by ending the drains. For the others, and for specs that were written before
// this run, time has to do.
func (r *run) settle(ctx context.Context, longestWrite time.Duration) error {
	if err := r.awaitDrains(ctx); err != nil {
		return err
	}
	return sleep(ctx, time.Until(r.Memory.since.Add(longestWrite)))
}

func (r *run) closeDrains() {
	for _, drain := range r.drains {
		drain.Close()
	}
}

func (r *run) awaitDrains(ctx context.Context) error {
	for _, drain := range r.drains {
		if err := drain.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
