package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// ReasonRecreated is the reason of the Event for a CRD that came back under a new UID.
const ReasonRecreated = "Recreated"

// Event is a transition worth telling.
type Event struct {
	Warning bool
	Reason  string
	// CRD is empty for an event about the whole policy.
	CRD     string
	Message string
}

// Events returns the transitions from one status to the next.
func Events(last, next v1alpha1.CRDPolicyStatus) []Event {
	var events []Event
	lastEntries := last.ByName()
	for _, entry := range next.CRDs {
		was := lastEntries[entry.Name]
		if was.UID != "" && was.UID != entry.UID {
			events = append(events, Event{true, ReasonRecreated, entry.Name,
				entry.Name + " was deleted and has been created again. Its objects are gone; restore them from a backup."})
		}
		if entry.Reason == v1alpha1.ReasonOldValuesRemain && entry.Reason != was.Reason {
			events = append(events, CheckObjectsEvent(entry.Name, entry.Message))
		} else if isNews(was, entry) {
			events = append(events, Event{needsPerson(entry), string(entry.State), entry.Name,
				strings.TrimSpace(fmt.Sprintf("%s is %s. %s", entry.Name, entry.State, entry.Message))})
		}
	}

	for _, note := range next.Notes {
		if !slices.Contains(last.Notes, note) {
			events = append(events, Event{Warning: true, Reason: note.Reason, CRD: note.Subject, Message: note.Message})
		}
	}

	ready, wasReady := meta.FindStatusCondition(next.Conditions, v1alpha1.ConditionReady), meta.IsStatusConditionTrue(
		last.Conditions,
		v1alpha1.ConditionReady,
	)
	if isReady := ready.Status == metav1.ConditionTrue; isReady && !wasReady {
		events = append(events, Event{Reason: "Ready", Message: ready.Message})
	} else if !isReady && wasReady {
		isTrouble := ready.Reason != v1alpha1.ReasonCRDsNotReady || slices.ContainsFunc(next.CRDs, needsPerson)
		events = append(events, Event{Warning: isTrouble, Reason: "NotReady", Message: ready.Message})
	}

	// A CRD's trouble has had its own event.
	degraded, was := meta.FindStatusCondition(next.Conditions, v1alpha1.ConditionDegraded), meta.FindStatusCondition(
		last.Conditions,
		v1alpha1.ConditionDegraded,
	)
	if (degraded.Reason == v1alpha1.ReasonSourceFailed || degraded.Reason == v1alpha1.ReasonRuleMatchesNothing) &&
		(was == nil || was.Message != degraded.Message) {
		events = append(events, Event{Warning: true, Reason: degraded.Reason, Message: degraded.Message})
	}
	return events
}

func needsPerson(entry v1alpha1.CRDStatus) bool {
	isWorking := entry.State == v1alpha1.StatePending || entry.State == v1alpha1.StateMigrating
	return entry.Degraded || !entry.Ready && !entry.Optional && !isWorking
}

// isNews is false of work in progress, of its good end, and of a wait for a CRD that has an Event of its own.
func isNews(was, entry v1alpha1.CRDStatus) bool {
	switch {
	case entry.State == was.State && entry.Reason == was.Reason:
		return false
	case entry.State == v1alpha1.StatePending || entry.Reason == v1alpha1.ReasonReleaseNotReady:
		return false
	case entry.State == v1alpha1.StateCurrent || entry.State == v1alpha1.StateForeign && entry.Mode != v1alpha1.ModeManage:
		return needsPerson(entry) || was.State != "" && needsPerson(was)
	}
	return true
}

// WriteEvent tells of the writes that leave no transition in the status.
func WriteEvent(crd string, action plan.Action, isRepair bool, conflictingManager string) (event Event, hasEvent bool) {
	switch {
	case isRepair && action != plan.Create:
		return Event{
			true, "Repaired", crd,
			fmt.Sprintf("%s was changed by %s, and has been repaired.", crd, cmp.Or(conflictingManager, "another writer")),
		}, true
	case action == plan.Expand:
		return Event{false, "Expanded", crd, crd + " now has what its source adds."}, true
	case action == plan.Contract:
		return Event{false, "Contracted", crd, crd + " no longer has what its source removes or tightens."}, true
	}
	return Event{}, false
}

// LossEvent tells what an accepted change took, as far as fits. The log has all.
func LossEvent(crd string, loss harm.Report, backups []string, unreadable string) Event {
	if unreadable != "" {
		return Event{
			true, "Lost", crd,
			crd + ": an accepted change was made unseen, and with no backup, since the objects could not be read: " + unreadable + ".",
		}
	}
	var parts []string
	for _, id := range slices.Sorted(maps.Keys(loss)) {
		for _, place := range loss[id].Places {
			parts = append(parts, fmt.Sprintf("%s at %s of %s", place.Effect, place.Path, prose.List(place.Objects, 3, place.Count)))
		}
	}
	saved := "Backups are turned off."
	if len(backups) > 0 {
		saved = "The backup is " + strings.Join(backups, ", ") + `, which "crd-manager restore" takes.`
	}
	return Event{
		true, "Lost", crd,
		fmt.Sprintf("%s: an accepted change harmed objects: %s. %s", crd, prose.Clip(strings.Join(parts, "; "), maxText*3/4), saved),
	}
}

// VersionInUseEvent tells who uses a version that goes.
func VersionInUseEvent(crd, note string) Event {
	return Event{true, "VersionInUse", crd, prose.Clip(crd+": "+note+".", maxText)}
}

// PreventedEvent tells of another writer's update that the webhook kept from narrowing a CRD.
func PreventedEvent(crd, writer, kept string) Event {
	return Event{
		Warning: true, Reason: "NarrowingPrevented", CRD: crd,
		Message: fmt.Sprintf("%q wrote %s, and crd-manager kept %s.", writer, crd, kept),
	}
}

// CheckObjectsEvent tells what an update that has gone through leaves to a person.
func CheckObjectsEvent(crd, message string) Event {
	return Event{true, "CheckObjects", crd, prose.Clip(crd+": "+message, maxText)}
}
