package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// step returns the next step toward a spec that harms no object, but as a rule accepts. A write makes
// a new generation, which has no Progress, so each step that can lose a value follows an inspection of its own.
func (u update) step(stage rounds) Decision {
	if u.needsDryRun() {
		return u.dryRun()
	}
	d := u.nextStep()
	d.Loss = u.lossOf(d)
	preparation, isNeeded := u.prepare(d)
	switch {
	case isNeeded && preparation.Action == NoOp:
		return preparation
	case isNeeded && !u.releaseHasReached(stage.prepare):
		return u.awaitRelease(stage.prepare, stage)
	case isNeeded:
		preparation.Standing = stage.prepare
		return preparation
	case !u.releaseHasReached(stage.write):
		return u.awaitRelease(stage.write, stage)
	}
	d.Standing = stage.write
	return d
}

// nextStep is the order in which findings are applied. The storage version has every stored field by
// now, so moving and rewriting objects comes first, and loses nothing.
func (u update) nextStep() Decision {
	u.record.SwitchedAt = cmp.Or(u.switchesAt, u.record.SwitchedAt)
	storage := compat.StorageVersion(u.Desired)
	rewriting := func(action Action, message string) Decision {
		status := u.status.with(v1alpha1.StateMigrating, v1alpha1.ReasonRewritingObjects, message)
		return Decision{Action: action, Part: u.part, Rewrite: u.managedFieldsRewrite(u.DroppedVersions()), Status: status}
	}
	switch retired := u.desiredWithDropped(); {
	case u.NeedsMigration() && compat.StorageVersion(u.Live) != storage:
		return u.apply(MoveStorage, compat.WithVersions(u.Live, func(v *compat.Version) { v.Storage = v.Name == storage }))
	case u.NeedsMigration():
		return rewriting(Migrate, fmt.Sprintf("Stored objects are being rewritten at %s, ahead of the rest of the update.", storage))
	case !compat.Equal(retired, u.Live):
		u.record.Pending = u.pendingAfterContract()
		d := u.apply(Contract, retired)
		d.Withdraws = !u.migrates && slices.ContainsFunc(u.Findings, u.isRemoval)
		d.KeepsStoredForm = u.Live.PreserveUnknownFields == retired.PreserveUnknownFields &&
			compat.Equal(compat.RootSchema(u.Live, storage), compat.RootSchema(retired, storage))
		return d
	case !u.observed.Done.Has(CleanManagedFields):
		// Only now can no client write a dropped version back into managedFields.
		return rewriting(CleanManagedFields, "The versions that go are being taken out of the objects' managedFields.")
	}
	u.record.Pending.Dropped = u.packDropped()
	return u.apply(DropVersions, u.Desired)
}

// apply is a write that applies findings, and so spends their accepts.
func (u update) apply(action Action, spec *compat.Spec) Decision {
	u.record.Spent = u.spentAfter(spec)
	return u.write(action, spec)
}

func isMigration(d Decision) bool { return d.Action == MoveStorage || d.Action == Migrate }

// lossOf returns the accepted harm if the step does any of it.
func (u update) lossOf(d Decision) harm.Report {
	loss := u.inspected().Loss
	for _, tally := range loss {
		if tally.InMigration || !isMigration(d) && d.Write != nil {
			return loss
		}
	}
	return nil
}

// prepare returns what has to come before a step. An object that is written after the inspection could
// lose its value, so: close the fields at risk, wait for the writes that are under way, and inspect again.
func (u update) prepare(d Decision) (preparation Decision, isNeeded bool) {
	inspected := u.inspected()
	if d.Write != nil && inspected.Unreadable == "" && u.MayPrune(isMigration(d)) {
		fenced, err := u.Fence(isMigration(d), inspected.Loss)
		if err != nil {
			return u.cannotCheck(err.Error()), true
		}
		isOpen := !sets.New(compat.Fenced(&u.observed.Live.Spec)...).HasAll(compat.Fenced(fenced)...)
		switch refused := u.observed.FenceRefused; {
		case isOpen && refused == "" && len(d.Loss) > 0 && !inspected.CanSave:
			// A loss that cannot be saved must not get a fence at each try.
			preparation = u.inspect()
			preparation.Action, preparation.Inspection.OnlyTries = BackUp, true
			return preparation, true
		case isOpen && refused == "":
			return u.write(Fence, fenced), true
		case isOpen && !u.AcceptsAll():
			return u.cannotCheck("the API server refuses the fence that would keep new values out meanwhile: " + refused), true
		case !inspected.Settled:
			preparation = u.inspect()
			preparation.Inspection.Settled = true
			return preparation, true
		}
	}
	if len(d.Loss) > 0 && !inspected.Saved {
		preparation = u.inspect()
		preparation.Action, preparation.Inspection.Settled = BackUp, inspected.Settled
		return preparation, true
	}
	return Decision{}, false
}

func (u update) cannotCheck(why string) Decision {
	message := fmt.Sprintf("The update cannot be checked: %s.", why)
	if len(u.Findings) > 0 {
		message += " To apply it all the same, " + u.crd.toAccept(u.pinned(u.Findings[0]).String()) + "."
	}
	return Decision{Status: u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed, message)}
}

func (u update) isFenced() bool { return len(compat.Fenced(&u.observed.Live.Spec)) > 0 }

func (u update) inspected() Inspected { return u.observed.Inspections[u.part] }

func (u update) inspect() Decision {
	return Decision{
		Action: Inspect, Part: u.part, Inspection: &Inspection{Change: u.Change, End: u.end, Settled: u.isFenced()},
		Status: u.working("Stored objects are being read, to see whether the rest of the update would harm any."),
	}
}

func (u update) needsDryRun() bool {
	_, isKnown := u.observed.DryRuns[u.part]
	return !isKnown
}

// dryRun sees that no step is taken toward a spec that the API server refuses.
func (u update) dryRun() Decision {
	return Decision{Action: DryRun, Part: u.part, Status: u.writing(), Write: u.written(u.desiredWithDropped())}
}

func (u update) afterDryRun(d Decision) Decision {
	if u.needsDryRun() {
		return u.dryRun()
	}
	return d
}

// desiredWithDropped is the desired spec with the versions that it drops still there, but not
// served. Their webhook stays with them, for an object that is stored at one after all.
func (u update) desiredWithDropped() *compat.Spec {
	dropped := u.DroppedVersions()
	spec := *compat.WithVersions(u.Desired, func(v *compat.Version) {
		// Objects are rewritten through the storage version, so it stays served until then.
		v.Served = v.Served || v.Storage && len(dropped) > 0 && slices.Contains(compat.ServedVersions(u.Live), v.Name)
	})
	for _, name := range dropped {
		version := *compat.FindVersion(u.Live, name)
		version.Served, version.Storage = false, false
		version.Deprecated, version.DeprecationWarning = true, ptr.To(harm.RetiredSign)
		if spec.Versions = append(spec.Versions, version); !compat.HasWebhook(u.Desired) {
			spec.Conversion = u.Live.Conversion
		}
	}
	return &spec
}

// Final returns the spec that an update ends on, as far as the API server can judge it now.
func Final(desired Desired, observed Observation) *CRD {
	return newUpdate(desired, observed, Status{}).dryRun().Write
}
