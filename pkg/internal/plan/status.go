package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Status is how a CRD stands. Decide gives its state, and Assess adds whether it can be used.
type Status struct {
	Mode     v1alpha1.Mode
	State    v1alpha1.State
	Reason   string
	Message  string
	Degraded bool
	// Advisory means that plan and apply succeed although the CRD is Degraded.
	Advisory bool
	Owned    bool
	Owner    string

	Name       string
	UID        types.UID
	Generation int64
	Ready      bool
	Optional   bool
	Versions   []string
	Fields     []string
	// Gaps are what the source has and the live CRD lacks.
	Gaps     []compat.Gap
	Findings []Finding
	// Kept is what the CRD has beyond its source, and RemoveAt when the wait for removing that ends.
	Kept     []v1alpha1.Kept
	RemoveAt time.Time
	// Spent are the rule's accepts that have been used.
	Spent []string
	// Record is the copy of the CRD's record for the policy's status.
	Record string
	// Standing is how far the CRD lets its release go. Awaits is how far the others have to come for it to go on.
	Standing, Awaits Standing
	// HeldBy are those of them that have stopped short of that.
	HeldBy []string
	// Judged is the direction of the source.
	Judged marks.Judgement
	// MayAssumeNewer means that the update waits only because its direction is unknown.
	MayAssumeNewer bool
	// MayRollBack means that it waits because the source is older.
	MayRollBack bool
	// Unusable means that objects cannot be written, although the CRD has all of its source.
	Unusable bool
	// mayBeUnusable means that an inspection is to tell that.
	mayBeUnusable bool
	// Fenced are the paths at which a fence refuses new values.
	Fenced []fieldpath.Path
	// InProgress means that an inspection is under way, which may change the status.
	InProgress bool
	Migration  *v1alpha1.Migration

	// Peer is the other policy that the CRD was left to.
	Peer string

	// Provided is what the distribution last wrote, for a CRD of its own.
	Provided marks.Record

	HasMarkers  bool
	IsLocked    bool
	HelmRelease string
	Schema      SchemaProtection
}

func (s Status) with(state v1alpha1.State, reason, message string) Status {
	s.State, s.Reason, s.Message = state, reason, message
	s.Degraded, s.Advisory, s.InProgress, s.mayBeUnusable = false, false, false, false
	return s
}

// Troubled returns the status in a state that a person should look at.
func (s Status) Troubled(state v1alpha1.State, reason, message string) Status {
	s = s.with(state, reason, message)
	s.Degraded, s.Standing, s.Awaits = true, CannotStart, nothing
	return s
}

// Assess adds readiness to a decision. Served are the versions that the API server serves now.
func Assess(desired Desired, observed Observation, d Decision, served []string) Status {
	out := withReadiness(desired, observed, d, served)
	isUpdated := out.Owned && out.Mode == v1alpha1.ModeManage
	if isUpdated {
		out.Record = recordCopy(desired, observed)
	}
	switch isUsable := out.Ready && !out.IsBehind(); {
	case isUsable && !isUpdated:
		out.Standing = ReadyToRemove
	case isUsable:
		out.Standing = max(out.Standing, ReadyToSwitch)
	case out.Standing > ReadyToSwitch || !canMeetRule(desired):
		out.Standing = CannotStart
	}
	return out
}

// canMeetRule reports whether the source has the fields that the rule needs.
func canMeetRule(desired Desired) bool {
	return desired.Source != nil && len(compat.FieldGaps(desired.Source.Spec(), nil, desired.Fields)) == 0
}

func withReadiness(desired Desired, observed Observation, d Decision, served []string) Status {
	out := d.Status
	out.Name, out.Optional, out.Versions, out.Peer, out.Provided = desired.Name, desired.Optional, desired.NeededVersions(),
		observed.Peer.Name, provided(
			desired, observed,
		)
	for _, field := range desired.Fields {
		out.Fields = append(out.Fields, field.String())
	}
	live := observed.Live
	if live == nil {
		return out
	}
	out.UID, out.Generation = live.UID, live.Generation
	out.HasMarkers, out.IsLocked, out.HelmRelease = marks.HasMarkers(
		&live.ObjectMeta,
	), marks.IsLocked(
		&live.ObjectMeta,
	), marks.HelmRelease(
		&live.ObjectMeta,
	)
	if out.Schema = SchemaProtectionOf(desired, live); live.DeletionTimestamp != nil {
		return out
	}
	if out.Fenced = compat.Fenced(&live.Spec); len(out.Fenced) > 0 && !out.Owned && observed.Peer.Name == "" && !out.Degraded {
		out = out.Troubled(out.State, v1alpha1.ReasonFenced, fmt.Sprintf(
			"A fence refuses new values at %s. Unless the update that set it goes on, it is lifted when it is two minutes old.",
			prose.Few(out.Fenced),
		))
		out.Advisory = true
	}
	if desired.Source != nil && d.Reason != v1alpha1.ReasonUpToDate {
		out.Gaps = compat.Gaps(&live.Spec, desired.Source.Spec())
	}

	unmet := unmetNeeds(desired, live, out)
	isServed := !Awaited(desired, live, served)
	isBeingWritten := out.State == v1alpha1.StatePending && !out.InProgress
	out.Ready = isServed && len(unmet) == 0 && !isBeingWritten && !out.Unusable && !out.mayBeUnusable
	switch reason, why := WhyNotServed(live); {
	case reason != "" && (!isServed || out.Owned && reason == v1alpha1.ReasonNameConflict):
		state := v1alpha1.StateRejected
		if !out.Owned {
			state = out.State
		}
		out = out.Troubled(state, reason, why)
		out.Advisory = out.Optional && !out.Owned && reason == v1alpha1.ReasonNotServed
	case len(unmet) > 0:
		if !out.Degraded && out.State != v1alpha1.StatePending && out.State != v1alpha1.StateBlocked {
			out.Reason = v1alpha1.ReasonRequirementNotMet
		}
		out.Message = lacks(unmet, out.Message)
	case !isServed && !out.Degraded:
		if out.Owned {
			out.State = v1alpha1.StatePending
		}
		out.Reason, out.Message = v1alpha1.ReasonNotServed, "The API server does not serve the CRD yet."
	}
	// An operator waits on this CRD, and no work of ours will end that.
	if len(out.Gaps) > 0 && out.Mode == v1alpha1.ModeManage && (out.State == v1alpha1.StateForeign || out.State == v1alpha1.StateAhead) {
		out.Degraded, out.Advisory = true, out.Advisory || !out.Degraded
		if len(unmet) == 0 {
			out.Message = lacks(out.Gaps, out.Message)
		}
	}
	if len(out.Gaps) > 0 && out.Mode != v1alpha1.ModeManage && out.Message == "" {
		out.Message = lacks(out.Gaps, "")
	}
	if desired.Source == nil && out.Owned && !compat.ElementsOf(&live.Spec).Has(observed.record().Elements...) {
		out.Ready = false
		out.Message += " It has lost fields since our last write."
	}
	// The status is evidence of ownership, so an adoption that has not been written does not count.
	out.Owned = out.Owned && observed.hasTaken(desired)
	return out
}

// IsBehind reports whether a managed CRD lacks something that its source's operator needs.
func (s Status) IsBehind() bool {
	return s.Mode == v1alpha1.ModeManage && len(s.Gaps) > 0 && s.State != v1alpha1.StateAhead
}

func lacks(gaps []compat.Gap, message string) string {
	return strings.TrimSpace(fmt.Sprintf("The live CRD lacks %s. %s", prose.Few(gaps), message))
}

// unmetNeeds are the gaps that keep a CRD from being ready. A CRD that we do not update may lack
// fields that no rule names.
func unmetNeeds(desired Desired, live *CRD, out Status) []compat.Gap {
	var unmet []compat.Gap
	if out.Mode != v1alpha1.ModeRequire {
		isUpdated := out.Owned && out.Mode == v1alpha1.ModeManage
		unmet = slices.DeleteFunc(slices.Clone(out.Gaps), func(gap compat.Gap) bool { return !isUpdated && !gap.BreaksWrites() })
	}
	serves := compat.ServedVersions(&live.Spec)
	for _, version := range out.Versions {
		if gap := (compat.Gap{Version: version}); !slices.Contains(serves, version) && !slices.Contains(unmet, gap) {
			unmet = append(unmet, gap)
		}
	}
	if len(serves) == 0 && len(unmet) == 0 {
		unmet = append(unmet, compat.Gap{Version: "of any name"})
	}
	return append(unmet, compat.FieldGaps(&live.Spec, out.Versions, desired.Fields)...)
}

// VersionsToServe are the versions of the live spec that the policy needs to see in discovery.
func VersionsToServe(desired Desired, live *CRD) []string {
	needed := desired.NeededVersions()
	return slices.DeleteFunc(compat.ServedVersions(&live.Spec), func(version string) bool {
		return len(needed) > 0 && !slices.Contains(needed, version)
	})
}

// Awaited reports whether the API server has yet to serve what the live spec says.
func Awaited(desired Desired, live *CRD, served []string) bool {
	return slices.ContainsFunc(VersionsToServe(desired, live), func(version string) bool { return !slices.Contains(served, version) })
}
