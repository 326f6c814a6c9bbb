// Package schedule runs package reconcile for many CRDs at once. It bounds their memory and their
// requests, and lets the CRDs of a release wait for each other. It decides nothing about any CRD.
package schedule

import (
	"context"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

const (
	// retryFor is how long a command retries failing requests, and waits for a CRD to be served.
	retryFor = 30 * time.Second
	// maxResumes is how often a command takes a CRD up again: once for each standing that its release may reach.
	maxResumes = int(plan.ReadyToRemove)
)

// Scheduler is shared by all the CRDs of one process. It is safe for concurrent use.
type Scheduler struct {
	reconciler *reconcile.Reconciler
	limits     limits
}

// New returns a Scheduler for a Reconciler's runs.
func New(reconciler *reconcile.Reconciler) *Scheduler {
	return &Scheduler{reconciler: reconciler, limits: newLimits()}
}

// Reconcile makes one run, for a caller that will make another when the result asks for it.
// Releases may be nil for a CRD that stands alone.
func (s *Scheduler) Reconcile(ctx context.Context, request reconcile.Request, releases *Releases) reconcile.Result {
	member := releases.member(request.Desired)
	result := s.run(ctx, request, member)
	if ctx.Err() == nil {
		// A failure can last, and the others must not wait for it behind their fences.
		member.rest(result.Status, result.IsProvisional() && !result.Degraded)
	}
	if result.Awaits != plan.CannotStart {
		result.RequeueOn(member.onChange(result.Status))
	}
	return result
}

// Finish makes runs until neither a retry nor the rest of its release would change the result, and keeps one account of them all.
func (s *Scheduler) Finish(ctx context.Context, request reconcile.Request, releases *Releases) reconcile.Result {
	member := releases.member(request.Desired)
	result := s.run(ctx, request, member)
	deadline := time.Now().Add(retryFor)
	for resumed := 0; ; {
		if result.IsProvisional() && time.Now().Before(deadline) && ctx.Err() == nil {
			result.AwaitRequeue(ctx)
		} else if resumed++; !member.finish(ctx, result.Status, resumed <= maxResumes) {
			return result
		}
		if !s.reconciler.DryRun { // which starts from the same CRD each time
			request.Earlier = result.Account
		}
		result = s.run(ctx, request, member)
	}
}

func (s *Scheduler) run(ctx context.Context, request reconcile.Request, member member) reconcile.Result {
	turn := &turn{limits: &s.limits, member: member, source: request.Desired.Source, isDryRun: s.reconciler.DryRun}
	turn.begin(ctx)
	defer turn.end()
	member.begin()
	request.Schedule = turn
	return s.reconciler.Reconcile(ctx, request)
}
