package plan

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// contract takes the next step of the second half. A write makes a new generation, which has no
// Progress, so each step that could lose a value follows an inspection of its own.
func (u update) contract(findings []Finding) Decision {
	if status, isHeld := u.heldByHidden(findings); isHeld {
		return Decision{Status: status}
	}
	if hiding := u.VersionsToServe(); len(hiding) > 0 {
		served := compat.WithVersions(u.Live, func(v *compat.Version) { v.Served = v.Served || slices.Contains(hiding, v.Name) })
		return u.dryRunFirst(u.write(Expand, u.expand(served, false)))
	}
	if !u.observed.Done && u.NeedsInspection() {
		return u.inspect(u.isFenced())
	}
	if u.observed.WebhookIsDead {
		// Nothing stored changes by this. What it leaves hidden is judged next, without the webhook.
		spec := *u.Live
		spec.Conversion = u.Desired.Conversion
		return u.dryRunFirst(u.write(Contract, u.expand(&spec, false)))
	}

	held, rest := u.heldBy(u.observed.Harm), Status{}
	if len(held) > 0 && isOlder(u.crd, u.record) && len(u.Accepted) == 0 {
		rest = u.ahead(findings) // all that is left is a graft of ours, which an object uses
	} else if len(held) > 0 {
		rest = u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed, harmMessage(u.crd, findings))
	}
	if len(u.goingVersions()) > 0 && !u.holdsMoves(held) {
		// A CRD that cannot get ready must not wait: the others would take that for a promise.
		if !u.observed.ReleaseChecked && !keepsUnready(findings) {
			return Decision{Action: AwaitRelease, Status: u.status.with(v1alpha1.StateBlocked, v1alpha1.ReasonInspecting, u.waitMessage(nil))}
		}
		if len(u.observed.Unready) > 0 || keepsUnready(findings) {
			if len(held) == 0 {
				rest = u.status.with(v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady, u.waitMessage(u.observed.Unready))
			}
			held = held.Union(u.heldForOldOperator())
		}
	}
	if len(held) > 0 {
		return u.contractAround(held, rest)
	}
	return u.step()
}

func keepsUnready(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Needed && f.Holds() })
}

// CannotGetReady reports whether a finding is held that the source's clients need.
func (d Decision) CannotGetReady() bool { return keepsUnready(d.Findings) }

func (u update) inspected() Inspected {
	if u.part == "" {
		return u.observed.Inspected
	}
	return u.observed.Parts[u.part]
}

// step takes the next step toward a spec that harms no object, but as a rule accepts.
func (u update) step() Decision {
	d, inspected := u.nextStep(), u.inspected()
	inMigration := d.Action == MoveStorage || d.Action == Migrate
	if d.Write != nil && inspected.Unreadable == "" && u.MayPrune(inMigration) {
		// An object that is written after the inspection could lose its value. So close what can
		// be closed, wait for the writes that are under way, and inspect again.
		fenced, err := u.Fence(inMigration, inspected.Loss)
		switch {
		case err != nil:
			return Decision{Status: u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed, fmt.Sprintf("The update cannot be checked: %v.", err))}
		case !compat.Equal(fenced, u.Live) && !u.isFenced() && !u.observed.FenceRefused:
			return u.dryRunFirst(u.write(Fence, fenced))
		case !inspected.Settled:
			return u.inspect(true)
		}
		d.Guarded, d.Unfenced = true, u.GetsPastFence(inMigration, &u.observed.Live.Spec)
	}
	for _, loss := range inspected.Loss {
		d.Loses = d.Loses || !inMigration && d.Write != nil || loss.InMigration
	}
	d.Inspected = inspected
	return u.dryRunFirst(d)
}

// nextStep is the order of a contraction. The storage version has every stored field by now, so
// moving and rewriting objects comes first, and loses nothing.
func (u update) nextStep() Decision {
	storage, dropped := compat.StorageVersion(u.Desired), u.DroppedVersions()
	rewriting := func(action Action, message string) Decision {
		return Decision{Action: action, Part: u.part, Dropped: dropped, Status: u.status.with(v1alpha1.StateMigrating, v1alpha1.ReasonRewritingObjects, message)}
	}
	switch retired := u.desiredWithDropped(); {
	case u.NeedsMigration() && compat.StorageVersion(u.Live) != storage:
		return u.write(MoveStorage, compat.WithVersions(u.Live, func(v *compat.Version) { v.Storage = v.Name == storage }))
	case u.NeedsMigration():
		return rewriting(Migrate, fmt.Sprintf("Stored objects are being rewritten at %s, ahead of the rest of the update.", storage))
	case !compat.Equal(retired, u.Live):
		return u.write(Contract, retired)
	case !u.observed.ManagedFieldsClean:
		// Only now can no client write a dropped version back into managedFields.
		return rewriting(CleanManagedFields, "The versions that go are being taken out of the objects' managedFields.")
	}
	return u.write(DropVersions, u.Desired)
}

func (u update) isFenced() bool { return u.Live != &u.observed.Live.Spec }

func (u update) inspect(settled bool) Decision {
	message := "Stored objects are being read, to see whether the rest of the update would harm any."
	if fenced := compat.Fenced(&u.observed.Live.Spec); len(fenced) > 0 {
		message += fmt.Sprintf(" Meanwhile a fence refuses new values at %s.", prose.Few(fenced))
	}
	return Decision{
		Action: Inspect, Part: u.part, Inspection: &Inspection{Change: u.Change, Settled: settled},
		Status: u.status.with(v1alpha1.StateBlocked, v1alpha1.ReasonInspecting, message),
	}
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
	return newUpdate(desired, observed, Status{}).final()
}

func (u update) final() *CRD { return updated(u.crd, u.observed, u.desiredWithDropped()) }

func (u update) dryRunFirst(d Decision) Decision {
	d.DryRun = u.final()
	return d
}
