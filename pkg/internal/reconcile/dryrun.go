package reconcile

import (
	"context"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// dryRun asks whether the API server would take the spec that an update ends on. If it refuses only
// a part of the update, plan tries a smaller one.
func (r *run) dryRun(ctx context.Context, decision plan.Decision) error {
	_, err := r.send(ctx, plan.DryRun, decision.Write)
	if err != nil && (decision.Part == "" || !refusal.Of(err).IsAboutContent()) {
		return err
	}
	r.observed.DryRuns[decision.Part] = err == nil
	return nil
}
