// Package reconcile brings one CRD to what its policy desires. It observes the CRD, asks package
// plan for the next action, takes it, and goes on until there is none. Each action has a file.
// The controller and the commands all use it, by way of package schedule. Start reading at run.steps.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// The longest update takes about sixty steps. The rest is room for conflicts.
const maxSteps = 150

var errKeepsChanging = errors.New("the CRD keeps changing under us")

// Reconciler is what all the CRDs of one process share. It is safe for concurrent use.
type Reconciler struct {
	// DryRun has the server judge each write without making it, and rewrites no object.
	DryRun bool
	// Detail is how much is kept of the harm that holds an update.
	Detail harm.Detail
	// Backups, if set, gets the objects that an accepted change harms. Such a change then waits if they may not be read.
	Backups backup.Store
	// SavesAhead has a dry run make those backups, for a change that Helm is about to write.
	SavesAhead bool
	Helm       HelmRecords
	// SearchesCluster looks for owner references in every resource, once. Otherwise only a CRD's own
	// API group is searched, which is all that a manager has rights to.
	SearchesCluster   bool
	clusterSearch     sync.Once
	clusterDependents map[schema.GroupVersionKind]objects.Dependents

	clients               *kube.Clients
	dropsSelectableFields bool
}

// New returns a Reconciler for the API server of the given version.
func New(clients *kube.Clients, gitVersion string) *Reconciler {
	parsed, err := utilversion.ParseGeneric(gitVersion)
	return &Reconciler{
		Helm: NoHelmRecords{}, clients: clients, dropsSelectableFields: err == nil && parsed.Major() == 1 && parsed.Minor() < 31,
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
	stored  *plan.CRD
	settler objects.Settler
	// scanResult is that of the last inspection of the whole update, and saved the harms that are in a backup.
	scanResult *scanResult
	saved      sets.Set[harmID]
	// altered is the last action, if the server stored something other than what was sent.
	altered plan.Action
	// standing is the highest at which this run has applied findings.
	standing plan.Standing
	// sentFence means that the CRD may have a fence of this run's.
	sentFence bool
	// hasPutBack means that a read under the spec before this run's writes would miss values.
	hasPutBack bool
}

// Reconcile takes the CRD as near to what is desired as is safe. The result says how the CRD
// stands, and when to call again.
func (r *Reconciler) Reconcile(ctx context.Context, request Request) Result {
	run := &run{Reconciler: r, Request: request, result: Result{Account: request.Earlier}, saved: sets.New[harmID]()}
	defer run.settler.Close()

	decision, err := run.steps(ctx)
	err = cmp.Or(err, run.windUp(ctx, decision))
	run.finish(ctx, decision, err)
	request.Memory.remember(&run.result, err != nil || run.result.IsProvisional() && run.stored != nil)
	return run.result
}

// steps decides and acts until the decision is NoOp or an action fails. It returns the last decision.
func (r *run) steps(ctx context.Context) (decision plan.Decision, err error) {
	err = r.observeFirst(ctx)
	for step := 0; err == nil; step++ {
		if step == maxSteps {
			return decision, errKeepsChanging
		}
		decision = r.decide()
		r.nameUsers(ctx, decision.Going)
		if decision.Action == plan.NoOp {
			break
		}
		if wait := r.Schedule.Admit(decision, r.Memory.isRepair(r.Desired, decision)); wait != nil {
			err = r.pause(ctx, &decision, wait)
		} else {
			err = r.act(ctx, decision)
		}
		switch {
		case errors.Is(err, objects.ErrCRDChanged):
			err = r.fetch(ctx)
		case err != nil && ctx.Err() == nil && mayPostpone(decision, err):
			r.Memory.postpone(decision.Action, err)
			err = nil
		}
	}
	return decision, err
}

func (r *run) decide() plan.Decision {
	r.observed.Now, r.observed.Release = time.Now(), r.Schedule.Release()
	r.observed.Unlisted, r.observed.Postponed = r.Memory.unlisted, r.Memory.stillPostponed()
	decision := plan.Decide(r.Desired, r.observed)
	r.result.describe(decision, r.observed)
	r.Memory.decided(r.Desired, decision)
	return decision
}

func (r *run) act(ctx context.Context, decision plan.Decision) error {
	switch decision.Action {
	case plan.AwaitRelease:
		return nil // the release has moved on since the decision
	case plan.Inspect:
		return r.inspect(ctx, decision)
	case plan.DryRun:
		return r.dryRun(ctx, decision)
	case plan.FindHelmUsers:
		return r.findHelmUsers(ctx, decision)
	case plan.BackUp:
		return r.backUp(ctx, decision)
	case plan.Migrate:
		return r.migrate(ctx, decision)
	case plan.CleanManagedFields:
		return r.cleanManagedFields(ctx, decision)
	case plan.RemoveOldValues:
		return r.removeOldValues(ctx, decision)
	case plan.Verify:
		return r.verify(ctx)
	default:
		return r.write(ctx, decision)
	}
}

// pause waits for the scheduler. Many CRDs may wait at once, so it lets go of its copies of the CRD meanwhile.
func (r *run) pause(ctx context.Context, decision *plan.Decision, wait func(context.Context) error) error {
	if _, err := r.announce(ctx, *decision); err != nil {
		return err
	}
	if r.DryRun {
		return wait(ctx) // the CRD that it pretends cannot be read again
	}
	*decision, r.stored, r.observed.Live = plan.Decision{}, nil, nil
	_ = r.whileUnchanged(ctx, wait) // the fetch meets the same change, or the same end
	return r.fetch(ctx)
}

// done notes an action on the objects, which holds for the CRD's present generation.
func (r *run) done(action plan.Action) {
	r.observed.Done = r.observed.Done.Union(sets.New(action))
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err()
}
