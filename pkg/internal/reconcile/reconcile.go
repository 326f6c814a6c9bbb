// Package reconcile brings one CRD to what its policy desires. It observes the CRD, asks package
// plan for the next action, takes it, and goes on until there is none. Each action has a file.
// The controller and the commands all use it; Reconciler.Reconcile is the place to start reading.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const (
	concurrentRequests = 16
	// Scans and rewrites each have a limit of their own, so that neither delays a repair, and no
	// migration keeps a fence waiting for its inspection.
	concurrentScans = 4
	// The longest update takes about forty steps. The rest is room for conflicts.
	maxSteps = 80
)

var (
	errKeepsChanging = errors.New("the CRD keeps changing under us")
	errBackingOff    = errors.New("backing off from another writer")
)

// Reconciler is what all the CRDs of one process share. It is safe for concurrent use.
type Reconciler struct {
	// DryRun has the server judge each write without making it, and rewrites no object.
	DryRun bool
	// Detail is how much is kept of the harm that holds an update.
	Detail harm.Detail
	// Backups, if set, gets the objects that an accepted change harms. With BackupRequired, such a
	// change also waits if they may not be read.
	Backups        backup.Store
	BackupRequired bool
	// SearchesCluster looks for owner references in every resource, once. Otherwise only a CRD's own
	// API group is searched, which is all that a manager has rights to.
	SearchesCluster bool

	clusterSearch     sync.Once
	clusterDependents map[schema.GroupVersionKind]objects.Dependents

	clients                         *kube.Clients
	dropsSelectableFields           bool
	requests, scans, rewrites       *semaphore.Weighted
	weights, updateRoom, repairRoom *semaphore.Weighted
}

// New returns a Reconciler for the API server of the given version.
func New(clients *kube.Clients, gitVersion string) *Reconciler {
	parsed, err := utilversion.ParseGeneric(gitVersion)
	return &Reconciler{
		clients:               clients,
		dropsSelectableFields: err == nil && parsed.Major() == 1 && parsed.Minor() < 31,
		requests:              semaphore.NewWeighted(concurrentRequests),
		weights:               semaphore.NewWeighted(sourceBytes),
		updateRoom:            semaphore.NewWeighted(updateBytes),
		repairRoom:            semaphore.NewWeighted(repairBytes),
		scans:                 semaphore.NewWeighted(concurrentScans),
		rewrites:              semaphore.NewWeighted(concurrentScans),
	}
}

// run is one call of Reconcile.
type run struct {
	*Reconciler
	Request
	observed plan.Observation
	result   Result

	// stored is the CRD in the cluster. observed.Live is the same, except that a dry run applies
	// its writes to that.
	stored *plan.CRD
	// passedDryRun has the parts of the update whose final spec the server would take.
	passedDryRun sets.Set[string]
	// scan is the last inspection.
	scan scan
	// hasAwaitedRelease means that nothing but the other CRDs of the source held the update.
	hasAwaitedRelease bool
	// sentFence means that the CRD may have a fence of this run's.
	sentFence bool
	// drains end with the requests that began under the specs which this run replaced.
	drains []objects.Drain
	// renamed means that the server has yet to judge names that this run changed.
	renamed bool
	// altered is the last action, if the server stored something other than what was sent.
	altered plan.Action
	// sourceSpec is only held, or it might be unpacked at every step.
	sourceSpec *compat.Spec
	// isRepairing means that the run has met another writer's change.
	isRepairing bool
	// heldRoom is where the run has been given room for long work, if anywhere.
	heldRoom       *semaphore.Weighted
	giveBackWeight func()
}

// Reconcile takes the CRD as near to what is desired as is safe. The result says how the CRD
// stands, and when to call again.
func (r *Reconciler) Reconcile(ctx context.Context, request Request) Result {
	request.Release = cmp.Or(request.Release, &Release{})
	run := &run{Reconciler: r, Request: request, passedDryRun: sets.New[string](), giveBackWeight: r.admit(ctx, request)}
	defer run.giveBackWeight()
	defer run.endUpdate()
	defer run.closeDrains()
	decision, err := run.steps(ctx)
	err = cmp.Or(err, run.windUp(ctx, decision))
	run.finish(ctx, decision, err)
	request.Memory.remember(&run.result, err != nil || run.result.IsProvisional() && run.stored != nil)
	request.Release.report(request.Desired, run.result.Status, ctx.Err() == nil && (!run.result.IsProvisional() || run.result.Degraded), false)
	return run.result
}

// steps decides and acts until the decision is NoOp or an action fails. It returns the last decision.
func (r *run) steps(ctx context.Context) (decision plan.Decision, err error) {
	err = r.observeFirst(ctx)
	for step := 0; err == nil; step++ {
		if step == maxSteps {
			return decision, errKeepsChanging
		}
		if r.Memory.guard != nil {
			err = r.finishGuard(ctx)
			continue
		}
		if r.Desired.Source != nil {
			r.sourceSpec = r.Desired.Source.Spec()
		}
		decision = plan.Decide(r.Desired, r.observed)
		r.result.describe(decision, r.observed)
		r.Memory.decided(r.Desired, decision)
		r.isRepairing = r.isRepairing || r.Memory.isRepair(r.Desired, decision)
		r.hasAwaitedRelease = r.hasAwaitedRelease && !decision.CannotGetReady()
		r.nameUsers(ctx, decision.Going)
		if decision.Action == plan.NoOp && !r.renamed && !r.Memory.unverified && len(r.Memory.misfits) == 0 {
			break
		}
		switch {
		case decision.Action == plan.AwaitRelease:
			err = r.awaitRelease(ctx, &decision)
		case decision.Action.TouchesObjects() && !r.tryBeginUpdate():
			err = r.awaitUpdate(ctx, &decision)
		default:
			err = r.act(ctx, decision)
		}
		switch {
		case errors.Is(err, objects.ErrCRDChanged):
			err = r.fetch(ctx)
		case err != nil && decision.Optional && ctx.Err() == nil:
			r.postponeMigration(err)
			err = nil
		}
	}
	return decision, err
}

func (r *run) act(ctx context.Context, decision plan.Decision) error {
	if decision.Action.TouchesObjects() {
		r.giveBackWeight()
	}
	switch decision.Action {
	case plan.NoOp:
		if r.renamed {
			return r.awaitNames(ctx)
		}
		if r.Memory.unverified {
			return r.verify(ctx)
		}
		return r.removeMisfits(ctx, decision)
	case plan.Inspect:
		return r.inspect(ctx, decision)
	}
	if r.Memory.isRepair(r.Desired, decision) && time.Now().Before(r.Memory.repairs.next()) {
		return errBackingOff
	}
	if passed, err := r.dryRunFinal(ctx, decision); !passed {
		return err
	}
	if err := r.beforeWrite(ctx, decision); err != nil {
		return err
	}
	switch {
	case decision.Action == plan.Migrate:
		return r.migrate(ctx, decision)
	case decision.Action == plan.CleanManagedFields:
		return r.cleanManagedFields(ctx, decision)
	case decision.Guarded && !r.DryRun:
		return r.guardedWrite(ctx, decision)
	default:
		return r.write(ctx, decision)
	}
}

// dryRunFinal sees that no step is taken toward a spec that the server refuses. If that is only
// a part of the update, plan tries a smaller one.
func (r *run) dryRunFinal(ctx context.Context, decision plan.Decision) (passed bool, err error) {
	if decision.DryRun == nil || r.passedDryRun.Has(decision.Part) {
		return true, nil
	}
	_, err = r.send(ctx, plan.Contract, decision.DryRun, true)
	if decision.Part != "" && refusal.Of(err).IsAboutContent() {
		r.record(decision.Part, plan.Inspected{Done: true, Refused: true})
		return false, nil
	}
	if err == nil {
		r.passedDryRun.Insert(decision.Part)
	}
	return err == nil, err
}

// beforeWrite saves what the write would lose, and shuts the gates of revisions that it could break.
func (r *run) beforeWrite(ctx context.Context, decision plan.Decision) error {
	if decision.Loses {
		if err := r.saveBackup(ctx, r.scan.losses.backup); err != nil {
			return err
		}
	}
	if decision.Withdraws {
		if err := r.Policy.WithdrawRevisions(ctx); err != nil {
			// Whatever the cause, it is not the server's answer about the CRD.
			return refusal.Refusal{Cause: refusal.Transient, Reason: "withdrawing earlier revisions: " + err.Error()}
		}
	}
	return nil
}

func withSlot(ctx context.Context, slots *semaphore.Weighted, work func() error) error {
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	return work()
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err()
}
