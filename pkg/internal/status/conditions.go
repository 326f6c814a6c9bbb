package status

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

func condition(kind string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

func named(entries []v1alpha1.CRDStatus, include func(v1alpha1.CRDStatus) bool) string {
	var names []string
	for _, entry := range entries {
		if include(entry) {
			names = append(names, fmt.Sprintf("%s (%s)", entry.Name, entry.State))
		}
	}
	return prose.List(names, 5, len(names))
}

func sourceMessage(in Input) string {
	return "Nothing is written from a source that cannot be read: " + prose.Few(in.SourceFailures)
}

func unmatchedMessage(rule v1alpha1.Rule) string {
	return fmt.Sprintf("The rule %q matches no CRD. Check it against the CRDs' full names, or remove it.", rule.Name)
}

func readyCondition(in Input, entries []v1alpha1.CRDStatus) metav1.Condition {
	const kind = v1alpha1.ConditionReady
	// CRDs stay usable when their source breaks. But if this spec was never read whole,
	// nobody knows which CRDs it means.
	last := meta.FindStatusCondition(in.Policy.Status.Conditions, kind)
	wasKnown := last != nil && last.ObservedGeneration == in.Policy.Generation && last.Reason != v1alpha1.ReasonSourceFailed
	if len(in.SourceFailures) > 0 && !wasKnown {
		return condition(kind, false, v1alpha1.ReasonSourceFailed, sourceMessage(in))
	}
	if names := named(entries, func(e v1alpha1.CRDStatus) bool { return !e.Ready && !e.Optional }); names != "" {
		return condition(kind, false, v1alpha1.ReasonCRDsNotReady, "Not ready: "+names+".")
	}
	if i := slices.IndexFunc(
		in.Unmatched, func(r v1alpha1.Rule) bool { return plan.ReadsCluster(r) && !ptr.Deref(r.Optional, false) },
	); i >= 0 {
		return condition(kind, false, v1alpha1.ReasonRuleMatchesNothing, unmatchedMessage(in.Unmatched[i]))
	}
	return condition(kind, true, v1alpha1.ReasonAllReady, "Every required CRD is usable.")
}

func syncedCondition(in Input, entries []v1alpha1.CRDStatus) metav1.Condition {
	const kind = v1alpha1.ConditionSynced
	if len(in.SourceFailures) > 0 {
		return condition(kind, false, v1alpha1.ReasonSourceFailed, sourceMessage(in))
	}
	isBehind := func(e v1alpha1.CRDStatus) bool {
		return e.Mode != v1alpha1.ModeRequire && e.State != v1alpha1.StateCurrent &&
			(e.State != v1alpha1.StateForeign || e.Behind || e.Reason == v1alpha1.ReasonOwnerGone)
	}
	if names := named(entries, isBehind); names != "" {
		return condition(kind, false, v1alpha1.ReasonCRDsNotCurrent, "Not current: "+names+".")
	}
	if releases := incompleteReleases(in.Notes); len(releases) > 0 {
		return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: v1alpha1.NoteReleaseIncomplete,
			Message: "The known CRDs are current, but these Helm releases may have more: " + prose.Few(releases) + ". The notes say why."}
	}
	return condition(kind, true, v1alpha1.ReasonAllCurrent, "Every managed CRD has all of its source.")
}

func degradedCondition(in Input, entries []v1alpha1.CRDStatus) metav1.Condition {
	const kind = v1alpha1.ConditionDegraded
	if len(in.SourceFailures) > 0 {
		return condition(kind, true, v1alpha1.ReasonSourceFailed, sourceMessage(in))
	}
	isDegraded := func(e v1alpha1.CRDStatus) bool { return e.Degraded }
	if i := slices.IndexFunc(entries, isDegraded); i >= 0 {
		message := entries[i].Name + ": " + prose.Clip(entries[i].Message, 2*maxText)
		if others := named(entries[i+1:], isDegraded); others != "" {
			message += " Also: " + others + "."
		}
		return condition(kind, true, entries[i].Reason, message)
	}
	if len(in.Unmatched) > 0 {
		return condition(kind, true, v1alpha1.ReasonRuleMatchesNothing, unmatchedMessage(in.Unmatched[0]))
	}
	if in.OtherRevision != "" {
		return condition(
			kind,
			true,
			v1alpha1.ReasonRevisionMismatch,
			fmt.Sprintf("The policy or a source belongs to revision %s, and the manager at work does not, "+
				"so gates that wait for a new revision stay shut. If no rollout is under way, check the manager's Deployment.", in.OtherRevision),
		)
	}
	return condition(kind, false, v1alpha1.ReasonHealthy, "Nothing needs attention.")
}

// IsAboutPolicy reports whether a reason for Degraded is the whole policy's, and no one CRD's.
func IsAboutPolicy(reason string) bool {
	return slices.Contains(
		[]string{v1alpha1.ReasonSourceFailed, v1alpha1.ReasonRuleMatchesNothing, v1alpha1.ReasonRevisionMismatch, v1alpha1.ReasonTooLarge},
		reason,
	)
}

func incompleteReleases(notes []v1alpha1.Note) (releases []string) {
	for _, note := range notes {
		if note.Reason == v1alpha1.NoteReleaseIncomplete && note.Subject != "" {
			releases = append(releases, note.Subject)
		}
	}
	return releases
}
