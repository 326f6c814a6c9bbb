// Package schedule runs package reconcile for many CRDs at once. It bounds their memory and their
// requests, and lets the CRDs of a release wait for each other. It decides nothing about any CRD.
package schedule

import (
	"context"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

// retryFor is how long a command retries failing requests, and waits for a CRD to be served.
const retryFor = 30 * time.Second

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

// Finish makes runs until the result is no longer provisional, and keeps one account of them all.
func (s *Scheduler) Finish(ctx context.Context, request reconcile.Request, releases *Releases) reconcile.Result {
	member := releases.member(request.Desired)
	result := s.run(ctx, request, member)
	for deadline := time.Now().Add(retryFor); result.IsProvisional() && time.Now().Before(deadline) && ctx.Err() == nil; {
		result.AwaitRequeue(ctx)
		if !s.reconciler.DryRun { // which starts from the same CRD each time
			request.Earlier = result.Account
		}
		result = s.run(ctx, request, member)
	}
	member.rest(result.Status, false)
	return result
}

func (s *Scheduler) run(ctx context.Context, request reconcile.Request, member member) reconcile.Result {
	turn := &turn{limits: &s.limits, member: member, source: request.Desired.Source, isDryRun: s.reconciler.DryRun}
	turn.begin(ctx)
	defer turn.end()
	member.begin()
	request.Schedule = turn
	return s.reconciler.Reconcile(ctx, request)
}
