package reconcile

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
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

// noteUntried records what only the real write would show, where a dry run has pretended one.
func (r *run) noteUntried(ctx context.Context) {
	obstacle, _ := plan.WhyNotServed(r.stored)
	r.result.Unserved = obstacle != "" && !apihelpers.IsCRDConditionTrue(r.stored, apiextv1.Established)
	now, then := &r.stored.Spec, &r.observed.Live.Spec
	if r.result.Unserved || !compat.HasWebhook(then) || len(compat.ServedVersions(then)) < 2 {
		return
	}
	isAsTried := compat.HasWebhook(now) && compat.SameAddress(now, then) &&
		sets.New(compat.ServedVersions(now)...).HasAll(compat.ServedVersions(then)...)
	if !isAsTried {
		isEmpty, err := objects.Of(r.clients, r.stored).IsEmpty(ctx)
		r.result.WebhookUntried = err != nil || !isEmpty
	}
}
