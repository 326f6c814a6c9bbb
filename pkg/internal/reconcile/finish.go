package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	// probeInterval is how often a conversion webhook is tried, and anything else that no watch shows.
	probeInterval = time.Minute
	// leaseInterval is how often the lease is read of another manager that holds the CRD.
	leaseInterval = 20 * time.Second
	// creatorInterval is how often a missing CRD is checked while another policy is to create it.
	creatorInterval = 200 * time.Millisecond
)

// finish turns the decision on which the run stopped into its result.
func (r *run) finish(ctx context.Context, decision plan.Decision, err error) {
	result, wasObserved := &r.result, decision.Mode != ""
	if !wasObserved {
		decision.Status = plan.Status{Mode: r.Desired.Mode, Owned: r.Memory.ownedUID != ""}
	}
	served, servedErr := r.awaitServed(ctx)
	switch {
	case err != nil:
		decision.Status, result.RequeueAfter, result.Err = r.failed(ctx, decision, err)
	case servedErr == nil:
		decision.Status, result.RequeueAfter = r.afterNoOp(ctx, decision.Status)
	}
	result.Status, result.metadata = plan.Assess(r.Desired, r.observed, decision, served), r.Memory.last
	result.Err = cmp.Or(result.Err, servedErr)
	result.Unknown = result.Err != nil && (servedErr != nil || !wasObserved)
	if r.DryRun && r.stored != nil && r.observed.Live != r.stored {
		r.noteUntried(ctx)
	}
	r.planRequeue(err)
}

// planRequeue adds the reasons to run again that no event on the CRD would show.
func (r *run) planRequeue(failure error) {
	result := &r.result
	if result.IsProvisional() && r.observed.Live != nil && failure == nil {
		result.RequeueAfter = r.Memory.retryAfter(likelyToPass)
	}
	if len(result.Fenced) > 0 && result.RequeueAfter == 0 {
		result.RequeueAfter = leaseInterval // until it counts as abandoned
	}
	for _, postponed := range r.Memory.postponed {
		result.requeueWithin(until(postponed.until))
	}
	isWaiting := failure == nil && r.observed.Now.Before(result.RemoveAt)
	if isWaiting {
		result.requeueWithin(until(result.RemoveAt))
	}
	// Harm that arises during the wait is told at once, and so is harm that has gone.
	if r.scanResult != nil && (result.Reason == v1alpha1.ReasonObjectsHarmed || isWaiting || result.Awaits != plan.CannotStart) {
		result.RequeueOn(r.scanResult.awaitChange)
	}
}

// afterNoOp adds to the status what no event on the CRD would show, such as a conflicting manager
// or a dead webhook, and says when to check that again.
func (r *run) afterNoOp(ctx context.Context, status plan.Status) (plan.Status, time.Duration) {
	live, repairs := r.stored, r.Memory.repairs
	switch {
	case live == nil && r.observed.Peer.Name != "":
		return status, creatorInterval
	case live == nil:
		return status, 0
	case r.observed.Peer.Name != "":
		return status, leaseInterval
	case status.Degraded && status.State != v1alpha1.StateTerminating:
		return status, 0
	case time.Now().Before(repairs.contestedUntil()) && !status.Degraded:
		return plan.Contested(r.Desired, status, repairs.manager), until(repairs.contestedUntil())
	case compat.HasWebhook(&live.Spec):
		return r.probeWebhook(ctx, status), 0
	case r.observed.LeaveWording:
		return status, until(r.Memory.rewordings.next())
	}
	return status, 0
}

// until is never zero, which as a RequeueAfter would mean never.
func until(moment time.Time) time.Duration { return max(time.Until(moment), time.Millisecond) }
