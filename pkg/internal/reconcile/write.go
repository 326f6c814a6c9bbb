package reconcile

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const noDryRun = "this account is not allowed a dry run of the write, so it is not known whether the API server would take it"

var (
	errAltered    = errors.New("the API server does not keep what is written")
	errBackingOff = errors.New("backing off from another writer")
)

// write carries out the actions that are one write to the CRD: Create, Mark, Record, Expand, AcceptNames,
// Fence, Unfence, Restore, MoveStorage, Contract and DropVersions. They differ only in what plan composed.
func (r *run) write(ctx context.Context, decision plan.Decision) error {
	if err := r.beforeWrite(ctx, decision); err != nil {
		return err
	}
	var written *plan.CRD
	send := func() (err error) {
		written, err = r.send(ctx, decision.Action, decision.Write)
		return err
	}
	var err error
	// Work on the objects may follow, and must not meet the old spec. A repair cannot spare the time to watch for that.
	if (decision.Continues || decision.Action.Contracts()) && !r.DryRun && !r.Memory.isRepair(r.Desired, decision) {
		err = r.settler.Around(ctx, objects.Of(r.clients, r.stored), send)
	} else {
		err = send()
	}
	if err != nil {
		return r.refused(decision, err)
	}
	if decision.Action.Contracts() {
		r.standing = max(r.standing, decision.Standing)
	}
	if decision.Action != plan.Record {
		r.result.Steps = append(r.result.Steps, decision.Action)
	}
	if r.DryRun {
		r.pretend(decision)
		return nil
	}
	r.hasPutBack = r.hasPutBack || decision.PutsBack
	if decision.Action != plan.MoveStorage {
		r.tellLoss(decision.Loss)
	}
	if why := r.observed.Inspections[decision.Part].Unreadable; why != "" && decision.Action == plan.Contract {
		r.Policy.Lost(Loss{CRD: r.Desired.Name, Unreadable: why})
	}
	return r.wrote(ctx, decision, written)
}

// beforeWrite shuts the gates of the revisions that the write could break.
func (r *run) beforeWrite(ctx context.Context, decision plan.Decision) error {
	switch {
	case decision.Action == r.altered:
		return errAltered
	case r.Memory.isRepair(r.Desired, decision) && time.Now().Before(r.Memory.repairs.next()):
		return errBackingOff
	case decision.Withdraws:
		if err := r.Policy.WithdrawRevisions(ctx); err != nil {
			// Whatever the cause, it is not the server's answer about the CRD.
			return refusal.Refusal{Cause: refusal.Transient, Reason: "withdrawing earlier revisions: " + err.Error()}
		}
	}
	r.sentFence = r.sentFence || decision.Action == plan.Fence
	return nil
}

// refused returns the error of a write, unless plan has another spec to try.
func (r *run) refused(decision plan.Decision, err error) error {
	if refusal.Of(err).Cause != refusal.Invalid {
		return err
	}
	isComposed := decision.Action == plan.Expand && decision.Continues || decision.Action == plan.Create && len(r.observed.Record.Kept) > 0
	isAboutValidation := strings.Contains(err.Error(), "x-kubernetes-validations") || strings.Contains(err.Error(), "allOf")
	switch {
	case isComposed && isAboutValidation && r.observed.Caution < compat.LiveSizes:
		r.observed.Caution++
		return nil
	case decision.Action == plan.Fence:
		r.observed.FenceRefused = refusal.Of(err).Reason
		return nil
	}
	return err
}

// pretend has a dry run go on as if its write had been stored.
func (r *run) pretend(decision plan.Decision) {
	pretended := *decision.Write
	if r.stored != nil {
		pretended.ManagedFields = r.stored.ManagedFields // they tell whose the conversion settings are
	}
	r.observed.Migrated = r.observed.Migrated && decision.Action != plan.MoveStorage
	r.observed.Live = &pretended
}

// send is the one place that creates or updates a CRD. Each update names the resourceVersion that
// was decided on.
func (r *run) send(ctx context.Context, action plan.Action, crd *plan.CRD) (written *plan.CRD, err error) {
	if r.DryRun && (action == plan.Record || r.lacksStoredVersion(crd)) {
		return crd, nil
	}
	var dryRun []string
	if r.DryRun || action == plan.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	err = r.Schedule.Limit(ctx, RequestWork, func() (err error) {
		switch action {
		case plan.Create:
			written, err = r.clients.CRDs.Create(ctx, crd, metav1.CreateOptions{FieldManager: marks.FieldManager, DryRun: dryRun})
		case plan.AcceptNames:
			written, err = r.clients.CRDs.UpdateStatus(ctx, crd, metav1.UpdateOptions{FieldManager: marks.FieldManager, DryRun: dryRun})
		case plan.Mark, plan.Record:
			options := metav1.PatchOptions{FieldManager: marks.FieldManager, DryRun: dryRun}
			written, err = r.clients.PatchMetadata(ctx, &r.stored.ObjectMeta, &crd.ObjectMeta, options)
		default:
			written, err = r.clients.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: marks.FieldManager, DryRun: dryRun})
		}
		return err
	})
	if r.DryRun && refusal.Of(err).Cause == refusal.Forbidden {
		// A dry run needs the right to write, and judging the objects does not.
		r.result.note(noDryRun)
		return crd, nil
	}
	return written, objects.ConflictAsChange(err)
}

// lacksStoredVersion is true of the specs that the server refuses a dry run, because that has migrated nothing.
func (r *run) lacksStoredVersion(crd *plan.CRD) bool {
	return r.stored != nil && !sets.New(compat.VersionNames(&crd.Spec)...).HasAll(r.stored.Status.StoredVersions...)
}

// wrote counts and reports a write that was made, and observes its result.
func (r *run) wrote(ctx context.Context, decision plan.Decision, written *plan.CRD) error {
	write := Write{CRD: written.Name, Action: decision.Action, IsRepair: r.Memory.isRepair(r.Desired, decision)}
	if write.IsRepair {
		write.ConflictingManager = r.conflictingManager()
	}
	r.Policy.Wrote(write)

	before := cmp.Or(r.stored, written)
	r.altered = plan.NoOp
	isKept := compat.Equal(&written.Spec, &decision.Write.Spec) && marks.Same(&written.ObjectMeta, &decision.Write.ObjectMeta)
	if !isKept && decision.Action != plan.Create {
		r.altered = decision.Action
	}
	migrated := r.observed.Migrated && decision.Action != plan.Restore &&
		compat.StorageVersion(&written.Spec) == compat.StorageVersion(&before.Spec)
	r.Memory.wrote(r.Desired, decision, write, written)
	err := r.observe(ctx, written)
	r.observed.Migrated = migrated
	if err == nil && !compat.Equal(&before.Spec.Names, &written.Spec.Names) {
		err = r.awaitNames(ctx)
	}
	return err
}

func (r *run) conflictingManager() string {
	if r.stored == nil {
		return ""
	}
	return marks.ConflictingManager(&r.stored.ObjectMeta)
}
