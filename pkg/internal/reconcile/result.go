package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Result is how a CRD stands after Reconcile, what was done to it, and when to call again.
type Result struct {
	plan.Status
	// Steps are the actions taken. Additions and Changes are what they set out to add and take away.
	Steps            []plan.Action
	Additions, Notes []string
	Changes          []plan.Finding
	// Backups say where harmed objects were saved.
	Backups []string
	// Unread means that the objects could not be read at all, and that this held nothing.
	Unread bool
	// Unchecked are versions at which a dry run could not read objects, as they are not served yet.
	Unchecked []string
	// Err is a transient failure.
	Err error
	// Unknown means that the failure left no way to tell whether the CRD is served.
	Unknown bool
	// RequeueAfter is zero if time alone cannot alter the result.
	RequeueAfter time.Duration

	// metadata is the CRD that the result is about.
	metadata Metadata
	// scan is the last inspection of the whole update, if objects hold that.
	scan scan
	// awaitRelease, if set, returns when the other CRDs of the source are ready.
	awaitRelease func(context.Context)
}

// describe keeps an account of the whole update, since what is left of it shrinks with each step.
func (r *Result) describe(decision plan.Decision, observed plan.Observation) {
	if r.Additions == nil {
		r.Additions = decision.Additions
	}
	for _, note := range decision.Notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	r.Unread = r.Unread || observed.Unreadable != ""
	earlier := r.Changes
	if !slices.ContainsFunc(r.Steps, plan.Action.Contracts) {
		r.Changes = decision.Findings
	} else if observed.Done {
		r.Changes = slices.Concat(decision.Findings, slices.DeleteFunc(slices.Clone(earlier), func(done plan.Finding) bool {
			return slices.ContainsFunc(decision.Findings, func(f plan.Finding) bool { return f.ID() == done.ID() })
		}))
	}
	// A loss that has been taken is no longer found, nor in a dry run what a webhook would drop.
	hasMoved := slices.Contains(r.Steps, plan.MoveStorage) || slices.Contains(r.Steps, plan.Migrate)
	for _, done := range earlier {
		if i := slices.IndexFunc(r.Changes, func(f plan.Finding) bool { return f.ID() == done.ID() }); i >= 0 && hasMoved {
			r.Changes[i].Loss = r.Changes[i].Loss.With(done.Loss)
		}
	}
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

// AwaitRequeue returns when it is time to call again although the CRD has not changed: after
// RequeueAfter, or when the objects or CRDs that hold the update have changed. It also returns when ctx ends.
func (r Result) AwaitRequeue(ctx context.Context) {
	if r.RequeueAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.RequeueAfter)
		defer cancel()
	}
	if r.awaitRelease != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		go func(ctx context.Context) {
			r.awaitRelease(ctx)
			cancel()
		}(ctx)
	}
	if r.Reason != v1alpha1.ReasonObjectsHarmed {
		<-ctx.Done()
		return
	}
	r.scan.awaitOtherVerdict(ctx)
}
