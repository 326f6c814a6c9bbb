package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Result is how a CRD stands after Reconcile, what was done to it, and when to call again.
type Result struct {
	plan.Status
	Account
	// Err is a transient failure.
	Err error
	// Unknown means that the failure left no way to tell whether the CRD is served.
	Unknown bool
	// RequeueAfter is zero if time alone cannot alter the result.
	RequeueAfter time.Duration

	// metadata is the CRD that the result is about.
	metadata Metadata
	// triggers each return when something other than the CRD has changed in a way that matters.
	triggers []func(context.Context)
}

// IsProvisional reports whether another run is due soon, and likely to give a different status.
func (r Result) IsProvisional() bool {
	return r.Err != nil || r.Reason == v1alpha1.ReasonNotServed && !r.Degraded || r.State == v1alpha1.StateMissing && r.Peer != ""
}

// IsOutdatedBy reports whether the CRD has since changed in a way that matters. A change to its
// status matters only while the CRD is in trouble.
func (r Result) IsOutdatedBy(cached Metadata) bool {
	return cached.outdates(r.metadata) || (!r.Ready || r.Degraded) && cached.UID != "" && cached.isAfter(r.metadata)
}

// RequeueOn adds a function that returns when it is time to call again, or when its context ends.
func (r *Result) RequeueOn(trigger func(context.Context)) { r.triggers = append(r.triggers, trigger) }

// requeueWithin brings the next call forward, if it is due any later.
func (r *Result) requeueWithin(wait time.Duration) {
	r.RequeueAfter = min(cmp.Or(r.RequeueAfter, wait), wait)
}

// AwaitRequeue returns when it is time to call again although the CRD has not changed: after
// RequeueAfter, or when the objects, the webhook or the other CRDs have changed. It also returns when ctx ends.
func (r Result) AwaitRequeue(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.RequeueAfter > 0 {
		defer time.AfterFunc(r.RequeueAfter, cancel).Stop()
	}
	for _, trigger := range r.triggers {
		go func() {
			trigger(ctx)
			cancel()
		}()
	}
	<-ctx.Done()
}
