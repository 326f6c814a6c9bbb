package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const maxRevisions = 5

// Item is one CRD of a policy. Its Status is nil until it has been reconciled.
type Item struct {
	Desired plan.Desired
	Status  *plan.Status
}

// Input is all that a status is made from.
type Input struct {
	// Policy holds the last status.
	Policy         *v1alpha1.CRDPolicy
	Items          []Item
	SourceFailures []error
	Unmatched      []v1alpha1.Rule
	Notes          []v1alpha1.Note
	Sources        []v1alpha1.SourceStatus
	ServedBy       string
	LeaderElection bool
	Origin         plan.Origin
	Distribution   v1alpha1.Distribution
	RemoveAfter    time.Duration
	// Revision is empty unless the policy and its sources are that revision's.
	Revision string
	// OtherRevision is one that the policy or a source belongs to, and that is not the manager's.
	OtherRevision string
	// Guarded means that a delete guard is in force.
	Guarded bool
	// WebhookProblem is why the API server does not call the manager's webhook, or empty.
	WebhookProblem string
	Now            metav1.Time
}

// Next returns the policy's next status. While nothing changes it equals the last one.
func Next(in Input) v1alpha1.CRDPolicyStatus {
	last := in.Policy.Status
	status := v1alpha1.CRDPolicyStatus{
		ObservedGeneration: in.Policy.Generation, ServedBy: in.ServedBy, Distribution: in.Distribution, Revision: in.Revision,
		ReadyRevisions: last.ReadyRevisions, Conditions: slices.Clone(last.Conditions), Notes: in.Notes, Sources: in.Sources,
		LeaderElection: &in.LeaderElection, FromPolicyFile: in.Origin == plan.FromPolicyFile, RemoveAfter: plan.FormatRemoveAfter(in.RemoveAfter),
	}
	lastEntries := last.ByName()
	isSameSpec := last.ObservedGeneration == in.Policy.Generation && last.Revision == in.Revision
	for _, item := range in.Items {
		status.CRDs = append(status.CRDs, nextEntry(in, item, lastEntries[item.Desired.Name], isSameSpec))
	}
	status.Summary = summary(status.CRDs)
	ready, synced, degraded := readyCondition(in, status.CRDs), syncedCondition(in, status.CRDs), degradedCondition(in, status.CRDs)
	if !fit(in.Policy, &status) {
		const message = "The policy is too large to be stored with its status. Split it."
		ready = condition(v1alpha1.ConditionReady, false, v1alpha1.ReasonTooLarge, message)
		degraded = condition(v1alpha1.ConditionDegraded, true, v1alpha1.ReasonTooLarge, message)
	}

	set := func(condition metav1.Condition) {
		condition.ObservedGeneration, condition.LastTransitionTime = in.Policy.Generation, in.Now
		condition.Message = prose.Clip(condition.Message, 4*maxText)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	set(ready)
	set(synced)
	set(degraded)
	if degraded.Status == metav1.ConditionTrue {
		set(condition(v1alpha1.ConditionNeedsAttention, true, v1alpha1.ReasonError, degraded.Message))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionNeedsAttention)
	}
	if ready.Status == metav1.ConditionTrue {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionReconciling)
	} else {
		set(metav1.Condition{Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: ready.Reason, Message: ready.Message})
	}

	if in.Revision != "" && ready.Status == metav1.ConditionTrue && !slices.Contains(last.ReadyRevisions, in.Revision) &&
		!slices.ContainsFunc(in.Items, holdsRevisionBack) {
		kept := last.ReadyRevisions[max(0, len(last.ReadyRevisions)-maxRevisions+1):]
		status.ReadyRevisions = append(slices.Clone(kept), in.Revision)
	}
	if slices.ContainsFunc(in.Items, func(item Item) bool { return holdsRevisionBack(item) && item.Status != nil && !item.Status.Owned }) {
		// Its owner has taken the fields away again, and no gate can see that by itself.
		status.ReadyRevisions = slices.DeleteFunc(slices.Clone(status.ReadyRevisions),
			func(revision string) bool { return revision == in.Revision })
	}
	return status
}

// nextEntry keeps the last entry while an unchanged CRD is being reconciled again, as after a restart.
func nextEntry(in Input, item Item, last v1alpha1.CRDStatus, isSameSpec bool) v1alpha1.CRDStatus {
	crd := item.Status
	switch {
	case crd == nil && last.Name != "" && isSameSpec:
		return last
	case crd == nil:
		crd = &plan.Status{Name: item.Desired.Name, Optional: item.Desired.Optional, Versions: item.Desired.NeededVersions(),
			Mode: item.Desired.Mode, State: v1alpha1.StatePending, Reason: v1alpha1.ReasonWriting, Owned: last.Owned, Owner: last.Owner,
		}
	case crd.InProgress && isSameSpec && (last.State == crd.State || len(last.Kept) > 0) &&
		last.UID == crd.UID && last.Generation == crd.Generation && last.Ready == crd.Ready:
		return last
	}
	entry := Entry(*crd, in.Guarded)
	addSchemaProtection(&entry, crd.Schema, in.WebhookProblem)
	remember(&entry, last, in.Now)
	return entry
}

// holdsRevisionBack is true of a CRD that is ready for its rule, but not known to have the fields
// that this revision's operator writes.
func holdsRevisionBack(item Item) bool {
	return !item.Desired.Optional && (item.Status == nil || item.Status.Mode == v1alpha1.ModeManage && len(item.Status.Gaps) > 0)
}

func summary(entries []v1alpha1.CRDStatus) string {
	counts, ready, behind := map[v1alpha1.State]int{}, 0, 0
	for _, entry := range entries {
		counts[entry.State]++
		if entry.Ready {
			ready++
		}
		if entry.Behind && entry.State != v1alpha1.StatePending {
			behind++
		}
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[state], " ", state))
	}
	text := strings.TrimSuffix(fmt.Sprintf("%d/%d ready: %s", ready, len(entries), strings.Join(parts, ", ")), ": ")
	if behind > 0 {
		text += fmt.Sprintf("; %d behind the source", behind)
	}
	return text
}
