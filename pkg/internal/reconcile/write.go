package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const noDryRun = "this account is not allowed a dry run of the write, so it is not known whether the API server would take it"

var errAltered = errors.New("the API server does not keep what is written")

// write carries out the actions that are one write to the CRD: Create, Mark, Expand, Fence,
// Unfence, Restore, MoveStorage, Contract and DropVersions. They differ only in what plan composed.
func (r *run) write(ctx context.Context, decision plan.Decision) error {
	if decision.Action == r.altered {
		return errAltered
	}
	// A repair cannot spare the time to open a drain.
	if (decision.Continues || decision.Action == plan.DropVersions) && !r.DryRun && !r.Memory.isRepair(r.Desired, decision) {
		r.drains = append(r.drains, objects.Of(r.clients, r.stored).OpenDrain(ctx))
	}
	r.sentFence = r.sentFence || decision.Action == plan.Fence

	written, err := r.send(ctx, decision.Action, decision.Write, r.DryRun)
	switch {
	case decision.Action == plan.Expand && decision.Continues && r.observed.RulesRefused < 2 && isAboutRules(err):
		r.observed.RulesRefused++ // plan then leaves rules for the contraction
		return nil
	case decision.Action == plan.Fence && refusal.Of(err).Cause == refusal.Invalid:
		r.observed.FenceRefused = true // the write is still guarded
		return nil
	case err != nil:
		return err
	}
	r.result.Steps = append(r.result.Steps, decision.Action)
	if r.DryRun {
		// The managedFields tell whose the conversion settings are.
		pretended := *decision.Write
		if r.stored != nil {
			pretended.ManagedFields = r.stored.ManagedFields
		}
		r.observed.Migrated = r.observed.Migrated && decision.Action != plan.MoveStorage
		r.observed.Live = &pretended
		return nil
	}
	if decision.Loses {
		r.tellLoss(decision.Action, decision.Inspected.Loss)
	} else if decision.Action == plan.Contract && r.observed.Unreadable != "" {
		r.Policy.Lost(Loss{CRD: r.Desired.Name, Unreadable: r.observed.Unreadable})
	}
	return r.wrote(ctx, decision, written)
}

func isAboutRules(err error) bool {
	return refusal.Of(err).Cause == refusal.Invalid && strings.Contains(err.Error(), "x-kubernetes-validations")
}

// send is the one place that creates or updates a CRD. Each update names the resourceVersion that
// was decided on.
func (r *run) send(ctx context.Context, action plan.Action, crd *plan.CRD, dryRun bool) (written *plan.CRD, err error) {
	if dryRun && action == plan.DropVersions {
		return crd, nil // the server would refuse it, since nothing was migrated
	}
	var stages []string
	if dryRun {
		stages = []string{metav1.DryRunAll}
	}
	err = withSlot(ctx, r.requests, func() (err error) {
		switch action {
		case plan.Create:
			written, err = r.clients.CRDs.Create(ctx, crd, metav1.CreateOptions{FieldManager: marks.FieldManager, DryRun: stages})
		case plan.Mark:
			written, err = r.clients.PatchMetadata(ctx, &r.stored.ObjectMeta, &crd.ObjectMeta, metav1.PatchOptions{FieldManager: marks.FieldManager, DryRun: stages})
		default:
			written, err = r.clients.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: marks.FieldManager, DryRun: stages})
		}
		return err
	})
	if r.DryRun && refusal.Of(err).Cause == refusal.Forbidden {
		// A dry run needs the right to write, and judging the objects does not.
		if !slices.Contains(r.result.Notes, noDryRun) {
			r.result.Notes = append(r.result.Notes, noDryRun)
		}
		return crd, nil
	}
	return written, conflictAsChange(err)
}

func conflictAsChange(err error) error {
	if refusal.Of(err).Cause == refusal.Transient && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)) {
		return objects.ErrCRDChanged
	}
	return err
}

// wrote counts and reports a write that was made, and observes its result.
func (r *run) wrote(ctx context.Context, decision plan.Decision, written *plan.CRD) error {
	write := Write{CRD: written.Name, Action: decision.Action, IsRepair: r.Memory.isRepair(r.Desired, decision)}
	if write.IsRepair {
		write.ConflictingManager = r.conflictingManager()
		r.Memory.repairs.add(time.Now(), write.ConflictingManager)
	} else if r.Memory.hasDrifted(r.Desired) {
		r.Memory.rewordings.add(time.Now(), "")
	}
	r.Policy.Wrote(write)

	if decision.Owned || decision.Action == plan.Create {
		r.Memory.ownedUID = written.UID
	}
	if r.altered = plan.NoOp; decision.Action != plan.Create {
		r.renamed = r.renamed || !equality.Semantic.DeepEqual(r.stored.Spec.Names, written.Spec.Names)
		if !compat.Equal(&written.Spec, &decision.Write.Spec) || !marks.Same(&written.ObjectMeta, &decision.Write.ObjectMeta) {
			r.altered = decision.Action
		}
	}
	if decision.Action == plan.DropVersions {
		r.Memory.beforeDrop = &r.stored.Spec
	}
	r.Memory.unverified = r.Memory.unverified || decision.Action == plan.Expand || decision.Action.Contracts()
	migrated := r.observed.Migrated && decision.Action != plan.Restore && compat.StorageVersion(&written.Spec) == compat.StorageVersion(&r.stored.Spec)
	err := r.observe(ctx, written)
	r.observed.Migrated = migrated
	r.Memory.baseline.state, r.Memory.baseline.desired = r.Memory.last.state, r.Desired
	return err
}

func (r *run) conflictingManager() string {
	if r.stored == nil {
		return ""
	}
	return marks.ConflictingManager(&r.stored.ObjectMeta)
}
