package plan

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// next names the stage that a CRD is in, and the next step of it. An update goes down this list,
// and begins at the top again after each step.
func (u update) next() Decision {
	if u.crd.Shared {
		return u.expandShared()
	}
	for _, stage := range []func() (d Decision, applies bool){
		u.followUp,      // work on the objects that our last write made due
		u.expandStage,   // Expand: add, and put back what was kept
		u.markIfNeeded,  // claim and protect the CRD
		u.acceptNames,   // correct what the API server leaves stale
		u.stopIfAhead,   // never go backward
		u.lookForHarm,   // judge the objects under the whole update, at once
		u.stopIfUnready, // a release that cannot start switches nothing
		u.switchStage,   // Switch: types, defaults, validation, storage
		u.removeAtOnce,  // the removals without which the new release cannot work
		u.removeStage,   // Remove: the rest, when nothing is held and the wait is over
	} {
		if d, applies := stage(); applies {
			return d
		}
	}
	return u.rest(ReadyToRemove, nothing)
}

func (u update) markIfNeeded() (Decision, bool) {
	status := u.current()
	if u.isBackward() {
		status = u.ahead()
	} else if len(u.findings) > 0 {
		status = u.writing()
	}
	d := u.mark(status)
	return d, d.Action != NoOp
}

// stopIfAhead lets only the accepted findings through. It reads the objects all the same, so that
// nobody accepts one without knowing its harm.
func (u update) stopIfAhead() (Decision, bool) {
	if !u.isBackward() || len(u.backwardFindings()) < len(u.Findings) {
		return Decision{}, false
	}
	d := Decision{Status: u.ahead()}
	d.Kept = u.kept()
	if !u.isOlder() {
		d.Standing = ReadyToRemove // someone's additions to this CRD say nothing about the others
	}
	if !u.inspected().Done && u.NeedsInspection() {
		d.Action, d.Inspection, d.InProgress = Inspect, &Inspection{Change: u.Change, OnlyInforms: true}, true
	}
	return d, true
}

func (u update) lookForHarm() (Decision, bool) {
	if len(u.findings) == 0 {
		return Decision{}, false
	}
	if status, isHeld := u.heldByHidden(); isHeld {
		return Decision{Status: status}, true
	}
	if hiding := u.VersionsToServe(); len(hiding) > 0 {
		served := compat.WithVersions(u.Live, func(v *compat.Version) { v.Served = v.Served || slices.Contains(hiding, v.Name) })
		return u.afterDryRun(u.write(Expand, u.expand(served))), true
	}
	switch inspected := u.inspected(); {
	case !inspected.Done && u.NeedsInspection():
		d := u.inspect()
		d.mayBeUnusable = u.mayFailClients()
		return d, true
	case inspected.WebhookIsDead:
		// Nothing stored changes by this. What it leaves hidden is judged next, without that webhook.
		spec := *u.Live
		spec.Conversion = u.Desired.Conversion
		return u.afterDryRun(u.apply(Contract, u.expand(&spec))), true
	}
	return Decision{}, false
}

// mayFailClients reports whether only an inspection can tell that the objects are usable at the source's versions.
func (u update) mayFailClients() bool {
	return len(u.goingVersions()) > 0 && !compat.HasWebhook(u.Live) && u.record.SwitchedAt.IsZero() && !u.isFenced()
}

func (u update) stopIfUnready() (Decision, bool) {
	isNeededHeld := slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Needed && u.held.Has(f.ID()) })
	if !isNeededHeld {
		return Decision{}, false
	}
	return u.rest(CannotStart, nothing), true
}
