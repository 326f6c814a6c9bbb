package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	// probeInterval is how often a conversion webhook is tried, and anything else that no watch shows.
	probeInterval = time.Minute
	probeTimeout  = 5 * time.Second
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
	if result.scan.losses = (losses{}); result.Reason != v1alpha1.ReasonObjectsHarmed {
		result.scan = scan{} // a result is kept for as long as its worker idles
	}
	if len(result.Fenced) > 0 && result.RequeueAfter == 0 {
		result.RequeueAfter = leaseInterval // until it counts as abandoned
	}
	if r.observed.NotMigrated != "" && (result.RequeueAfter == 0 || result.RequeueAfter > until(r.Memory.migrateAt)) {
		result.RequeueAfter = until(r.Memory.migrateAt)
	}
	if len(r.observed.Unready) > 0 {
		release, desired := r.Release, r.Desired
		result.awaitRelease = func(ctx context.Context) { _, _ = release.await(ctx, desired, false) }
	}
	if result.IsProvisional() && r.observed.Live != nil {
		result.RequeueAfter = doubled(firstRetry, r.Memory.failures, maxQuickRetry)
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
		return r.probeWebhook(ctx, status)
	case r.observed.LeaveWording:
		return status, until(r.Memory.rewordings.next())
	}
	return status, 0
}

// leaveToCheck tells of what the CRD's state will not show.
func (r *run) leaveToCheck(note string) {
	r.result.Notes = append(r.result.Notes, note)
	r.Policy.LeftToCheck(r.Desired.Name, note)
}

// until is never zero, which as a RequeueAfter would mean never.
func until(moment time.Time) time.Duration { return max(time.Until(moment), time.Millisecond) }

func (r *run) probeWebhook(ctx context.Context, status plan.Status) (plan.Status, time.Duration) {
	r.giveBackWeight() // the webhook may hang
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	switch failure := refusal.OfObject(objects.Of(r.clients, r.stored).ProbeConversion(ctx)); {
	case failure.Cause == refusal.ConversionFailed:
		return plan.WithDeadWebhook(status, r.stored, failure.Reason), maxQuickRetry
	case ctx.Err() != nil:
		return plan.WithDeadWebhook(status, r.stored, fmt.Sprint("reading one takes more than ", probeTimeout)), maxQuickRetry
	case failure.Cause == refusal.Forbidden && !status.Owned:
		return status, 0 // nobody meant us to read these objects
	}
	return status, probeInterval
}
