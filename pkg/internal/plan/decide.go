package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Decide returns the next step for a CRD. Deciding again after each step ends in NoOp.
func Decide(desired Desired, observed Observation) Decision {
	d := decide(desired, observed)
	switch {
	case desired.Suspend && d.Action != NoOp && d.Action != Inspect:
		d = suspended(desired, observed, d)
	case d.Write != nil && d.Owned && d.Action != DryRun:
		d.Withdraws = d.Withdraws || lostForGood(desired, observed, &d.Write.Spec)
	}
	if d.Action == NoOp && (observed.Unlisted || d.Owned && observed.DroppedVersions() != nil) {
		d.Action = Verify
	}
	return d
}

// lostForGood reports whether a delete or an overwrite may have taken something that another
// source of ours brought, and that the next spec does not bring back.
func lostForGood(desired Desired, observed Observation, next *compat.Spec) bool {
	if observed.OwnedUID == "" || desired.Source == nil {
		return false
	}
	known := observed.Record
	if observed.Live != nil && observed.Live.UID == observed.OwnedUID {
		known = observed.record()
	}
	beyondSource := slices.DeleteFunc(slices.Clone(known.Elements), func(e compat.Element) bool { return desired.Source.Elements().Has(e) })
	if len(beyondSource) == 0 {
		return len(known.Elements) == 0
	}
	present := compat.ElementsOf(harm.Unfence(next))
	if observed.Live != nil {
		present = compat.NewElements(present, compat.ElementsOf(harm.Unfence(&observed.Live.Spec)))
	}
	return !present.Has(beyondSource...)
}

func decide(desired Desired, observed Observation) Decision {
	if distribution := distributionOf(desired, observed.Live); distribution != "" {
		return Decision{Status: orTerminating(decideDistributions(desired, observed, distribution), observed.Live)}
	}
	if observed.Live == nil {
		return decideMissing(desired, observed)
	}
	if desired.Adopt == v1alpha1.AdoptIfUnclaimed && observed.hasOnlyStaleClaim() {
		desired.Adopt = v1alpha1.AdoptAlways // which takes that claim off
	}
	status, takes := ownership(desired, observed)
	switch {
	case observed.Live.DeletionTimestamp != nil:
		return Decision{Status: orTerminating(status, observed.Live)}
	case !takes:
		return decideForeign(desired, observed, status)
	case desired.Source == nil:
		return Decision{Status: sourceless(desired, status, v1alpha1.StateBlocked)}
	case desired.Mode == v1alpha1.ModeCreateOnly:
		next := claimed(desired, observed.Live, &observed.Live.Spec)
		return marked(observed.Live, next, status.with(v1alpha1.StateCurrent, v1alpha1.ReasonPresent, ""))
	case flaw(desired.Source.Spec()) != "":
		return Decision{Status: status.Troubled(v1alpha1.StateRejected, v1alpha1.ReasonInvalid,
			fmt.Sprintf("%s: %s. Correct the source.", desired.Source.Origin, flaw(desired.Source.Spec())))}
	}
	return decideUpdate(desired, observed, status)
}

func decideMissing(desired Desired, observed Observation) Decision {
	status := Status{Mode: desired.Mode, Owned: observed.OwnedUID != "" && desired.Mode != v1alpha1.ModeRequire && observed.Peer.Name == ""}
	switch {
	case desired.Mode == v1alpha1.ModeRequire:
		return Decision{
			Status: status.with(v1alpha1.StateMissing, v1alpha1.ReasonRequired, "The CRD does not exist. Install whatever provides it."),
		}
	case desired.Source == nil:
		return Decision{Status: sourceless(desired, status, v1alpha1.StateMissing)}
	case desired.LeftTo != "" && !status.Owned:
		return Decision{Status: leftToHelm(desired, status)}
	case observed.Peer.Name != "":
		status.Owner = policyOwner(observed.Peer.Name)
		return Decision{
			Status: status.with(v1alpha1.StateMissing, v1alpha1.ReasonClaimed, fmt.Sprintf("The CRD is left for %s to create.", status.Owner)),
		}
	}
	status = status.with(v1alpha1.StatePending, v1alpha1.ReasonWriting, "The CRD is being created.")
	return Decision{Status: status, Action: Create, Write: created(desired, observed)}
}

func policyOwner(name string) string { return "policy " + name }

// ownership says whose the live CRD is, and whether the policy has it or may take it.
func ownership(desired Desired, observed Observation) (status Status, takes bool) {
	meta := &observed.Live.ObjectMeta
	ours := Status{Mode: desired.Mode, Owned: true, Owner: policyOwner(desired.Policy)}
	theirs := func(owner, reason, message string) (Status, bool) {
		return Status{Mode: desired.Mode, Owner: owner}.with(v1alpha1.StateForeign, reason, message), false
	}
	label, installer, distribution := meta.Labels[v1alpha1.LabelPolicy], marks.Installer(meta), marks.DistributionWriter(meta)
	if desired.OverrideDistribution {
		distribution = ""
	}
	lastWriter := marks.SpecWriter(meta)
	if label != "" {
		lastWriter = policyOwner(label)
	}
	canAdopt := desired.Source != nil

	switch {
	case desired.Shared:
		return ours, true
	case desired.Mode == v1alpha1.ModeRequire:
		return theirs(cmp.Or(distribution, installer, lastWriter), v1alpha1.ReasonRequired, "")
	case label == desired.Policy:
		return ours, true
	case observed.Peer.Name != "" && (observed.Peer.Manager != Gone || !canAdopt || desired.Adopt != v1alpha1.AdoptAlways):
		return heldByPeer(desired, observed), false
	case distribution != "":
		return theirs(distribution, v1alpha1.ReasonProvidedByDistribution, "The distribution provides this CRD, so it gets no write.")
	case observed.OwnedUID == meta.UID && !marks.IsReclaimed(meta), canAdopt && desired.Adopt == v1alpha1.AdoptAlways:
		return ours, true
	case observed.hasOnlyStaleClaim():
		return theirs(
			lastWriter,
			v1alpha1.ReasonNotAdopted,
			fmt.Sprintf("The CRD %s, so nothing updates it. To manage it, %s.", observed.describeStaleClaim(),
				desired.toAdopt(v1alpha1.AdoptIfUnclaimed)),
		)
	case installer != "":
		return theirs(installer, v1alpha1.ReasonClaimed,
			fmt.Sprintf("%s claims the CRD, so it is not updated. To take it over, %s.", installer, desired.toAdopt(v1alpha1.AdoptAlways)))
	case desired.Once && label != "" && label != ManualPolicy && observed.record().Once:
		// No CRDPolicy would show that such an owner is still there.
		return theirs(lastWriter, v1alpha1.ReasonClaimed,
			fmt.Sprintf("The CRD belongs to %s, so it is not updated. To take it over, %s.", label, desired.toAdopt(v1alpha1.AdoptAlways)))
	case canAdopt && desired.Adopt == v1alpha1.AdoptIfUnclaimed:
		return ours, true
	}
	return theirs(lastWriter, v1alpha1.ReasonNotAdopted,
		"The CRD was here before, so it is not updated. To manage it, "+desired.toAdopt(v1alpha1.AdoptIfUnclaimed)+".")
}

func heldByPeer(desired Desired, observed Observation) Status {
	status := Status{Mode: desired.Mode, Owner: policyOwner(observed.Peer.Name)}
	if observed.Peer.Manager == Running {
		return status.with(v1alpha1.StateForeign, v1alpha1.ReasonClaimed,
			fmt.Sprintf("The CRD belongs to policy %s, which lists it too.", observed.Peer.Name))
	}
	step := "kubectl delete crdpolicy " + observed.Peer.Name
	if desired.Adopt == v1alpha1.AdoptNever {
		step = desired.toAdopt(v1alpha1.AdoptIfUnclaimed) + ", and run: " + step
	}
	status = status.Troubled(v1alpha1.StateForeign, v1alpha1.ReasonOwnerGone, fmt.Sprintf(
		"The CRD belongs to policy %s, whose manager is not running, so nothing updates or repairs it. If that manager is gone for good: %s",
		observed.Peer.Name, step,
	))
	status.Advisory = true
	return status
}

func (observed Observation) hasTaken(desired Desired) bool {
	return observed.Live.Labels[v1alpha1.LabelPolicy] == desired.Policy || observed.OwnedUID == observed.Live.UID
}

// decideForeign writes nothing but the protection that a rule asks for by name.
func decideForeign(desired Desired, observed Observation, status Status) Decision {
	if desired.Source == nil && desired.Mode != v1alpha1.ModeRequire {
		status = sourceless(desired, status, v1alpha1.StateForeign)
	}
	meta := observed.Live.ObjectMeta.DeepCopy()
	marks.Protect(meta, desired.Protect)
	offLimits := observed.Peer.Name != "" || desired.SourceFailed && desired.Mode != v1alpha1.ModeRequire ||
		!desired.OverrideDistribution && marks.DistributionWriter(meta) != ""
	if offLimits || marks.Same(meta, &observed.Live.ObjectMeta) {
		return Decision{Status: status}
	}
	return Decision{Status: status, Action: Mark, Write: &CRD{ObjectMeta: *meta, Spec: observed.Live.Spec, Status: observed.Live.Status}}
}

func sourceless(desired Desired, status Status, state v1alpha1.State) Status {
	if desired.SourceFailed {
		return status.Troubled(state, v1alpha1.ReasonSourceFailed, "A source cannot be read, so the CRD is left as it is.")
	}
	return status.Troubled(
		state,
		v1alpha1.ReasonNoSource,
		fmt.Sprintf("The rule's mode is %s, but no source defines this CRD. Check the name, add a source, or %s.", desired.Mode,
			desired.toSet("mode: Require")),
	)
}

// flaw finds what makes a source unfit even to compare. The API server judges the rest.
func flaw(spec *compat.Spec) string {
	storages := 0
	for i, version := range spec.Versions {
		switch {
		case version.Schema == nil || version.Schema.OpenAPIV3Schema == nil:
			return fmt.Sprintf("version %s has no schema", version.Name)
		case compat.FindVersion(spec, version.Name) != &spec.Versions[i]:
			return fmt.Sprintf("version %s is listed twice", version.Name)
		case version.Storage:
			storages++
		}
	}
	if storages != 1 {
		return "exactly one version must have storage: true"
	}
	return ""
}

// suspended says what a write that is due would have done.
func suspended(desired Desired, observed Observation, d Decision) Decision {
	const until = " until suspend is lifted."
	status := d.Status
	switch {
	case d.Action == Create:
		status = status.with(v1alpha1.StateMissing, v1alpha1.ReasonSuspended, "The CRD is not created"+until)
	case status.Owned && !observed.hasTaken(desired):
		status = Status{
			Mode:  desired.Mode,
			Owner: cmp.Or(marks.Installer(&observed.Live.ObjectMeta), marks.SpecWriter(&observed.Live.ObjectMeta)),
		}.
			with(v1alpha1.StateForeign, v1alpha1.ReasonSuspended, "The CRD is not adopted"+until)
	case d.Action != Mark && d.Action != Record || status.State == v1alpha1.StatePending:
		status = status.with(v1alpha1.StateBlocked, v1alpha1.ReasonSuspended, "The CRD differs from its source, and is not updated"+until)
	}
	status.Findings, status.Standing, status.Awaits = d.Findings, CannotStart, nothing
	return Decision{Status: status, Difference: Difference{Additions: d.Additions, Notes: d.Notes}}
}
