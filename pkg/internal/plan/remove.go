package plan

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	// DefaultRemoveAfter gives the old operator time to go, and a failed rollout time to be undone.
	DefaultRemoveAfter = time.Hour
	// Never is the RemoveAfter that keeps things for ever.
	Never = time.Duration(math.MaxInt64)
)

// ParseRemoveAfter reads a duration, or "never".
func ParseRemoveAfter(text string) (time.Duration, error) {
	if text == "never" {
		return Never, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 {
		return 0, fmt.Errorf("%q is no time to wait: write a duration such as 0s, 30m or 24h, or never", text)
	}
	return wait, nil
}

// FormatRemoveAfter is the inverse of ParseRemoveAfter.
func FormatRemoveAfter(wait time.Duration) string {
	if wait == Never {
		return "never"
	}
	return wait.String()
}

// isRemoval reports whether a finding belongs to Remove. A CRD of the v1beta1 era begins to prune at
// Switch, since it can have no defaults until then; it keeps its undeclared keys by its schema.
func (u update) isRemoval(f compat.Finding) bool {
	return f.Kind.Removes() && (f.Kind != compat.UnknownFieldsPruned || !u.Live.PreserveUnknownFields)
}

// staysFreeForm reports whether a removal would prune keys that no fence can refuse, and is not accepted.
func (u update) staysFreeForm(f compat.Finding) bool {
	return u.isRemoval(f) && !u.Accepted.Has(f) && compat.PrunesUndeclared(f, u.Live, u.Desired)
}

// staying are the findings that no wait would let through.
func (u update) staying() sets.Set[string] {
	return u.findingIDs(u.staysFreeForm).Union(u.backwardFindings())
}

// removeAtOnce applies the removals that the new release cannot wait for, as part of its Switch.
func (u update) removeAtOnce() (Decision, bool) {
	urgent := u.urgentFindings().Difference(u.staying())
	if len(urgent) == 0 {
		return Decision{}, false
	}
	waiting := u.findingIDs(func(f compat.Finding) bool { return !urgent.Has(f.ID()) })
	part, next := u.harmlessPart(waiting, nil)
	switch {
	case next != nil:
		return *next, true
	case part == nil:
		return Decision{}, false
	}
	return part.step(switchRounds), true
}

func (u update) urgentFindings() sets.Set[string] {
	urgent := sets.New[string]()
	for _, f := range u.findings {
		switch {
		case !f.Needed || f.Backward:
		case f.Kind.Moves():
			urgent = urgent.Union(u.moveIDs())
		case u.isRemoval(f.Finding):
			urgent.Insert(f.ID())
		default:
			// Switch could not apply it beside what is kept.
			return u.findingIDs(func(compat.Finding) bool { return true }).Difference(u.held)
		}
	}
	// Nothing would see the old webhook go if it converts no served version, or if an operator ensures its own CRDs.
	retiresWebhook := compat.HasWebhook(u.Live) && !compat.HasWebhook(u.Desired)
	isUnwatched := retiresWebhook && (len(compat.ServedVersions(u.Live)) == 1 || u.crd.Origin == FromGo)
	if u.inspected().WebhookHasGone || isUnwatched || slices.ContainsFunc(u.DroppedVersions(), u.IsRetired) {
		urgent = urgent.Union(u.moveIDs())
	}
	return urgent.Difference(u.held)
}

// removeStage takes away what the source has dropped, once nothing in the release is held and the wait is over.
func (u update) removeStage() (Decision, bool) {
	staying := u.staying()
	if len(staying) == len(u.Findings) && len(u.held) == 0 {
		return Decision{}, false
	}
	standing := CanRemove
	if len(u.held) > 0 {
		standing = CannotStart // a CRD that is ready stands at ReadyToSwitch all the same
	}
	if u.record.SwitchedAt.IsZero() {
		if d, applies := u.beginWait(standing); applies {
			return d, true
		}
		u.record.SwitchedAt = u.now()
	}
	switch search, isDue := u.findHelmUsers(); {
	case len(u.held) > 0:
		return u.rest(standing, nothing), true
	case u.crd.RemoveAfter == Never || len(u.helmUsers()) > 0:
		return u.rest(ReadyToRemove, nothing), true
	case isDue:
		return search, true
	case u.observed.Now.Before(u.removeAt()):
		return u.rest(ReadyToRemove, CanRemove), true
	}
	if len(u.goingVersions()) > 0 {
		// A version that goes may let through what the others refuse by their types.
		staying = staying.Union(u.findingIDs(func(f compat.Finding) bool { return f.Kind == compat.UnknownFieldsPruned && !u.Accepted.Has(f) }))
	}
	part, next := u.harmlessPart(staying, nil)
	switch {
	case next != nil:
		return *next, true
	case part == nil:
		return u.rest(ReadyToRemove, nothing), true
	}
	return part.step(removeRounds), true
}

// beginWait is for a CRD that has had nothing to switch. Its wait begins when its release switches.
func (u update) beginWait(standing Standing) (Decision, bool) {
	switch {
	case u.releaseIsHeldAt(ReadyToSwitch):
		return u.rest(standing, ReadyToSwitch), true
	case !u.releaseHasReached(ReadyToSwitch):
		return u.awaitRelease(ReadyToSwitch, switchRounds), true
	case len(u.held) == 0 && !u.isBackward() && u.needsDryRun():
		return u.dryRun(), true
	}
	return Decision{}, false
}

// removeAt is zero unless the wait has begun, and ends.
func (u update) removeAt() time.Time {
	if u.record.SwitchedAt.IsZero() || u.crd.RemoveAfter == Never {
		return time.Time{}
	}
	return u.record.SwitchedAt.Add(u.crd.RemoveAfter)
}

// now is as exact as the record stores it.
func (u update) now() time.Time { return u.observed.Now.UTC().Truncate(time.Millisecond) }
