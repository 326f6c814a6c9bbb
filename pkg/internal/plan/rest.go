package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// nothing is what a CRD awaits of its release, if the other CRDs have no part in how it stands.
const nothing = CannotStart

// rest ends a run on an update that goes no further for now. It first stores the time of the Switch,
// and moves objects to the storage version.
func (u update) rest(standing, awaits Standing) Decision {
	if u.whole != nil {
		u = *u.whole
	}
	status := u.restingStatus(awaits)
	status.Standing, status.Awaits, status.HeldBy = standing, awaits, u.observed.Release.Holding(awaits)
	status.Kept = u.kept()
	if len(u.staying()) < len(u.Findings) && len(u.helmUsers()) == 0 {
		status.RemoveAt = u.removeAt()
	}
	if d := u.mark(status); d.Action != NoOp || u.holdsMoves(u.held) || u.isBackward() {
		return d
	}
	return u.migrateOrRest(status)
}

func (u update) restingStatus(awaits Standing) Status {
	waiting := u.switchFindings()
	var status Status
	switch why := u.whyOldValuesRemain(); {
	case len(u.held) > 0 && u.isOlder() && len(u.Accepted) == 0, len(u.held) == 0 && u.isBackward():
		status = u.ahead() // under an older source, even a borrowed field of ours that an object uses is no trouble
	case len(u.held) > 0:
		status = u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed, harmMessage(u.crd, u.findings))
		if unused := u.unusedAccepts(); len(unused) > 0 {
			status.Message += " Note that " + unused[0] + "."
		}
	case awaits == CanSwitch:
		status = u.status.with(v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady, fmt.Sprintf(
			"The CRD is only expanded, so that the running operator keeps working, until every CRD of its release can be made ready. Not ready: %s.",
			prose.Few(u.observed.Release.Holding(ReadyToSwitch))))
	case len(waiting) > 0:
		status = u.status.with(v1alpha1.StateBlocked, v1alpha1.ReasonRemovalPending, fmt.Sprintf(
			"%s cannot be applied beside what the CRD still keeps, and follows when that is removed.", prose.Few(sets.List(waiting))))
	case why != "":
		status = u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonOldValuesRemain,
			"The update is through, but values of the old type stay, and fail typed clients until you correct them: "+why+".")
	case len(u.helmUsers()) > 0:
		status = u.current()
		status.Message = u.helmUsersMessage()
	default:
		status = u.current()
	}
	failsClients := slices.ContainsFunc(u.findings, func(f Finding) bool { return u.failsClients(f.Tally()) })
	status.Unusable = status.Unusable || failsClients || u.hasDisruption
	return status
}

func (u update) whyKept(f Finding, backward sets.Set[string]) v1alpha1.KeptReason {
	switch {
	case backward.Has(f.ID()):
		return v1alpha1.KeptAhead
	case u.held.Has(f.ID()):
		return v1alpha1.KeptObjectsHarmed
	case u.staysFreeForm(f.Finding):
		return v1alpha1.KeptFreeForm
	case u.crd.RemoveAfter == Never:
		return v1alpha1.KeptByRule
	case len(u.helmUsers()) > 0:
		return v1alpha1.KeptHelmRelease
	case len(u.held) == 0 && u.crd.Hold.By != "":
		return u.crd.Hold.Reason
	case len(u.held) > 0 || u.releaseIsHeldAt(CanRemove):
		return v1alpha1.KeptReleaseHeld
	}
	return v1alpha1.KeptWaiting
}

// kept lists what the CRD has beyond its source. What lies below a free-form node goes with that node.
func (u update) kept() (kept []v1alpha1.Kept) {
	backward := u.backwardFindings()
	for _, f := range u.findings {
		isCovered := f.Kind == compat.UnknownFieldsPruned && slices.ContainsFunc(u.Findings, func(above compat.Finding) bool {
			return above.Kind == f.Kind && above.Subject != f.Subject && above.Path().Covers(f.Path())
		})
		if f.Kind.Removes() && !isCovered && !u.isBorrowed(f.Finding) {
			kept = append(kept, v1alpha1.Kept{ID: f.ID(), Reason: u.whyKept(f, backward)})
		}
	}
	for _, f := range u.forOthers {
		if one := (v1alpha1.Kept{ID: f.ID(), Reason: v1alpha1.KeptOtherSource}); !slices.Contains(kept, one) {
			kept = append(kept, one)
		}
	}
	for _, version := range u.keptVersions() {
		kept = append(kept, v1alpha1.Kept{ID: compat.Finding{Kind: compat.VersionRemoved, Subject: version}.ID(), Reason: v1alpha1.KeptByRule})
	}
	return kept
}

func (u update) current() Status {
	return u.status.with(v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate, "")
}

func (u update) writing() Status {
	return u.status.with(v1alpha1.StatePending, v1alpha1.ReasonWriting, "The CRD is being updated.")
}

// working is the status during a step that may well change nothing.
func (u update) working(message string) Status {
	if fenced := compat.Fenced(&u.observed.Live.Spec); len(fenced) > 0 {
		message += fmt.Sprintf(" Meanwhile a fence refuses new values at %s.", prose.Few(fenced))
	}
	status := u.status.with(v1alpha1.StatePending, v1alpha1.ReasonInspecting, message)
	status.InProgress, status.Unusable = true, u.hasDisruption
	return status
}

func (u update) ahead() Status {
	const foreign = "The CRD has parts that none of our sources brought, so nothing is taken away. "
	const restored = "The CRD has parts that were put back for objects that are restored, so nothing is taken away. "
	var status Status
	switch {
	case u.isOlder():
		status = u.status.with(
			v1alpha1.StateAhead,
			v1alpha1.ReasonOlderSource,
			fmt.Sprintf("The source is older (%s), so nothing is taken away. %s",
				cmp.Or(u.record.Judged.Sign, "it was applied before the current one"), rollbackAdvice(u.crd, u.findings)),
		)
		status.MayRollBack = true
	case u.record.Restored && u.crd.AssumeNewer:
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, restored+backwardAdvice(u.crd, u.findings))
	case u.crd.AssumeNewer:
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, foreign+backwardAdvice(u.crd, u.findings))
	default:
		cause, condition, held := foreign, "If the source is the newer one", holding(u.findings)
		if u.record.Restored {
			cause, condition = restored, "Once the objects no longer need those parts"
		} else if u.isDirectionNeeded() {
			number := "ensure.Version"
			if u.crd.Source.FromParent {
				number = "version of the chart"
			}
			cause = fmt.Sprintf("No higher %s shows that this release is the newer (%s), so nothing is taken away. ",
				number, u.record.Judged.Sign)
		}
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, fmt.Sprintf(
			"%sThe source %s.%s %s, %s; what would harm an object is still held.",
			cause, held[0].Sentence(), andOthers(held), condition, u.crd.toAssumeNewer()))
		status.MayAssumeNewer = true
	}
	if stored := u.StoredAt(); len(stored) > 1 {
		status.Message += fmt.Sprintf(` Objects may be stored at %s; "crd-manager migrate" moves them to one.`, prose.Few(stored))
	}
	if storesAtUnknownVersion(u.crd, u.observed) {
		status = status.Troubled(status.State, status.Reason, fmt.Sprintf(
			"Objects are stored at %s, which the source's conversion webhook need not know, so writes may fail. %s",
			compat.StorageVersion(u.Live), status.Message))
		status.Unusable = true
	}
	return status
}
