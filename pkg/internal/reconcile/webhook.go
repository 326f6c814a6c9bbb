package reconcile

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const probeTimeout = 5 * time.Second

// probeWebhook adds a dead conversion webhook to the status, and has the CRD reconciled again when
// that changes. No watch would show it.
func (r *run) probeWebhook(ctx context.Context, status plan.Status) plan.Status {
	kind := objects.Of(r.clients, r.stored)
	var failure refusal.Refusal
	_ = r.Schedule.Limit(ctx, ProbeWork, func() error {
		failure = probeConversion(ctx, kind)
		return nil
	})
	if failure.Cause == refusal.Forbidden && !status.Owned {
		return status // nobody meant us to read these objects
	}
	r.result.WebhookUntried = r.DryRun && failure.Cause == refusal.Forbidden
	interval := probeInterval
	if failure.Cause == refusal.ConversionFailed || !status.RemoveAt.IsZero() {
		interval = maxQuickRetry // a version whose webhook has gone is not kept
	}
	r.result.RequeueOn(func(ctx context.Context) {
		_ = wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) {
			return probeConversion(ctx, kind) != failure, nil
		})
	})
	if failure.Cause == refusal.ConversionFailed {
		return plan.WithDeadWebhook(status, r.stored, failure.Reason)
	}
	return status
}

func probeConversion(ctx context.Context, kind *objects.Kind) refusal.Refusal {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failure := refusal.OfObject(kind.ProbeConversion(ctx))
	if failure.Cause != refusal.ConversionFailed && ctx.Err() != nil {
		return refusal.Refusal{Cause: refusal.ConversionFailed, Reason: fmt.Sprint("reading one takes more than ", probeTimeout)}
	}
	return failure
}
