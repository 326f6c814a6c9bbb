package reconcile

import (
	"context"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// migrate writes every object again, which stores it at the storage version, and then trims storedVersions.
func (r *run) migrate(ctx context.Context, decision plan.Decision) error {
	if err := r.rewrite(ctx, decision); err != nil {
		return err
	}
	switch {
	case r.DryRun:
		r.observed.Live = objects.Trimmed(r.observed.Live)
	case len(r.stored.Status.StoredVersions) > 1:
		written, err := objects.TrimStoredVersions(ctx, r.clients, r.stored)
		if err != nil {
			return err
		}
		if err := r.wrote(ctx, plan.Decision{Action: plan.Migrate, Write: r.stored}, written); err != nil {
			return err
		}
	}
	r.result.Steps, r.observed.Migrated = append(r.result.Steps, plan.Migrate), true
	r.done(plan.Migrate)
	return nil
}

// cleanManagedFields rewrites the objects whose managedFields name a version that is about to go.
// Server-side apply would fail on them once it has. It is also the last check that none is stored there.
func (r *run) cleanManagedFields(ctx context.Context, decision plan.Decision) error {
	if err := r.rewrite(ctx, decision); err != nil {
		return err
	}
	r.result.Steps = append(r.result.Steps, plan.CleanManagedFields)
	r.done(plan.CleanManagedFields)
	return nil
}

// rewrite goes on from where it last stopped.
func (r *run) rewrite(ctx context.Context, decision plan.Decision) error {
	if r.DryRun {
		return nil
	}
	// An object that was rewritten for an earlier source may show a default that came since.
	checkpoint := &r.Memory.rewritten
	if digest := r.Desired.Source.Digest(); r.Memory.rewrittenFor != digest {
		*checkpoint, r.Memory.rewrittenFor = objects.Checkpoint{}, digest
	}
	moved := checkpoint.Moved()
	err := r.withObjects(ctx, decision, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
		return kind.Migrate(ctx, objects.Migration{Dropped: decision.Rewrite.Dropped, Going: decision.Rewrite.Going}, checkpoint, progress)
	})
	// One object can stop a migration that has already taken the values of the others.
	if decision.Action == plan.Migrate && (err == nil || checkpoint.Moved() != moved) {
		r.tellLoss(decision.Loss)
	}
	return err
}
