package install

import (
	"context"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const (
	// settleTime lets a new spec reach the API servers that we do not talk to.
	settleTime = 2 * time.Second
	maxNames   = 5
)

// pass runs work over the CRD's objects, first letting the spec settle if asked to.
func (r *run) pass(ctx context.Context, decision plan.Decision, settle bool, work func(context.Context, *objects.Kind, objects.Progress) error) error {
	return r.whileUnchanged(ctx, func(ctx context.Context) error {
		progress := func(int, int) {}
		if r.options.Working != nil {
			served, err := r.served(ctx)
			if err != nil {
				return err
			}
			outcome := plan.Assess(r.target, r.seen, decision, served)
			progress = func(done, total int) { r.options.Working(ctx, outcome, decision.Action, done, total) }
		}
		progress(0, 0)
		if settle {
			if err := sleep(ctx, time.Until(r.since.Add(settleTime))); err != nil {
				return err
			}
		}
		return r.engine.passes.do(ctx, func() error { return work(ctx, objects.Of(r.engine.clients, r.stored), progress) })
	})
}

func (r *run) inspect(ctx context.Context, decision plan.Decision) error {
	names, checks := maxNames, decision.Checks
	if r.options.AllNames {
		names = math.MaxInt
	}
	if r.options.DryRun {
		served := compat.ServedVersions(&r.stored.Spec)
		checks = slices.DeleteFunc(slices.Clone(checks), func(check harm.Check) bool {
			if slices.Contains(served, check.Version) {
				return false
			}
			r.result.Unchecked = append(r.result.Unchecked, check.Version)
			return true
		})
	}
	isLast := plan.Reopen(r.stored).Action != plan.Rest
	return r.pass(ctx, decision, isLast, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) (err error) {
		started := time.Now()
		if r.inspection, err = kind.Inspect(ctx, checks, names, progress); err == nil {
			r.seen.Inspected, r.seen.Harm, r.inspecting = true, r.inspection.Harm, time.Since(started)
		}
		return err
	})
}

// migrate trims storedVersions only after every object is rewritten, and only if the CRD is still
// at the resourceVersion under which that began.
func (r *run) migrate(ctx context.Context, decision plan.Decision) error {
	trimmed := *r.seen.Live
	trimmed.Status.StoredVersions = []string{compat.StorageVersion(&trimmed.Spec)}
	if r.options.DryRun {
		r.result.Steps, r.seen.Live = append(r.result.Steps, plan.Migrate), &trimmed
		return nil
	}
	err := r.pass(ctx, decision, true, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
		if r.seen.Rewritten {
			return nil // only the trim met a conflict, over the CRD's metadata or status
		}
		return kind.Migrate(ctx, decision.Dropped, progress)
	})
	if err != nil {
		return err
	}
	r.seen.Rewritten = true
	written, err := r.engine.clients.CRDs.UpdateStatus(ctx, &trimmed, metav1.UpdateOptions{FieldManager: marks.FieldManager})
	if err != nil {
		return orOutdated(err)
	}
	r.result.Steps = append(r.result.Steps, plan.Migrate)
	return r.wrote(ctx, plan.Decision{Action: plan.Migrate, Desired: &trimmed}, r.stored, written)
}

func (r *run) mend(ctx context.Context, decision plan.Decision) error {
	if !r.options.DryRun {
		err := r.pass(ctx, decision, true, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
			return kind.Mend(ctx, decision.Dropped, progress)
		})
		if err != nil {
			return err
		}
	}
	r.result.Steps, r.seen.Mended = append(r.result.Steps, plan.Mend), true
	return nil
}
