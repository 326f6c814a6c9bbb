package display

import (
	"fmt"
	"slices"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Run is the result of the plan and apply commands.
type Run struct {
	DryRun bool `json:"dryRun"`
	// OK means that every required CRD is, or would be, ready, and none is in trouble.
	OK   bool     `json:"ok"`
	CRDs []CRDRun `json:"crds"`
	// UnmatchedRules are globs that match nothing.
	UnmatchedRules []string        `json:"unmatchedRules,omitempty"`
	Skipped        int             `json:"skipped"`
	Notes          []v1alpha1.Note `json:"notes,omitempty"`
	// Helm is what Helm itself would do.
	Helm []helm.Effect `json:"helm,omitempty"`

	origin plan.Origin
	view   View
	// hidden are the CRDs that the view leaves out.
	hidden []CRDRun
}

// View says how much of a run is shown, and to whom.
type View struct {
	// All gives every CRD in detail, and lifts the limits on lists.
	All bool
	// Only are the names or globs of the only CRDs to show, in detail.
	Only []string
	// Command is the one to which flags have to be added. It is "apply" if empty.
	Command string
	// TakesCRDs means that the command which was run takes Only as its arguments.
	TakesCRDs bool
	// Upgrading is a Helm release that Helm has yet to upgrade in this command.
	Upgrading string
	// HelmEndsHolds means that its upgrade changes all the objects that hold an update.
	HelmEndsHolds bool
}

// CRDRun is what was, or would be, done about one CRD, and where that leaves it.
type CRDRun struct {
	Name     string         `json:"name"`
	Policy   string         `json:"policy"`
	State    v1alpha1.State `json:"state"`
	Ready    bool           `json:"ready"`
	OK       bool           `json:"ok"`
	Degraded bool           `json:"degraded,omitempty"`
	Behind   bool           `json:"behind,omitempty"`
	// FromManager means that the result is the one that the policy's manager published.
	FromManager bool          `json:"fromManager,omitempty"`
	Owner       string        `json:"owner,omitempty"`
	Reason      string        `json:"reason"`
	Message     string        `json:"message,omitempty"`
	Steps       []plan.Action `json:"steps,omitempty"`
	Additions   []string      `json:"additions,omitempty"`
	Notes       []string      `json:"notes,omitempty"`
	Findings    []Finding     `json:"findings,omitempty"`
	// Direction is how the source was judged against the live CRD, and DirectionSign the evidence.
	Direction     v1alpha1.Direction `json:"direction,omitempty"`
	DirectionSign string             `json:"directionSign,omitempty"`
	// Kept is what the CRD keeps beyond its source, and RemoveAt when the wait for removing that ends.
	Kept     []v1alpha1.Kept `json:"kept,omitempty"`
	RemoveAt time.Time       `json:"removeAt,omitzero"`
	// Spent are the accepts that have been used, and no longer count.
	Spent []string `json:"spent,omitempty"`
	// Backups say where harmed objects were saved.
	Backups []string `json:"backups,omitempty"`
	// Missing are the versions and fields that the source has and the CRD lacks.
	Missing []string `json:"missing,omitempty"`
	// UncheckedVersions are not served yet, so a plan cannot read objects at them.
	UncheckedVersions []string `json:"uncheckedVersions,omitempty"`

	// NotChecked says what a real run could find that this one could not.
	NotChecked string `json:"notChecked,omitempty"`

	isUnread, mayAssumeNewer, mayRollBack bool
	// isUnjudged is true of a managed source that was not held against the objects, since the CRD is another's.
	isUnjudged bool
}

// NewRun words a report, with the gravest CRDs first.
func NewRun(report *oneshot.Report, view View) Run {
	run := Run{
		DryRun: report.DryRun, OK: report.OK(), UnmatchedRules: report.Unmatched, Skipped: report.Skipped, Notes: report.Notes,
		origin: report.Origin, view: view,
	}
	for _, result := range report.CRDs {
		crd := CRDRun{
			Name: result.Name, Policy: result.Policy, State: result.State, Ready: result.Ready, Owner: result.Owner,
			OK: result.OK, Degraded: result.Degraded, Behind: result.Behind, FromManager: result.Published != nil,
			Reason: result.Reason, Message: result.Message, Steps: result.Steps, Additions: result.Additions, Notes: result.Notes,
			UncheckedVersions: slices.Compact(slices.Sorted(slices.Values(result.Unchecked))), Backups: result.Backups,
			Direction: result.Judged.Direction, DirectionSign: result.Judged.Sign, mayAssumeNewer: result.MayAssumeNewer,
			mayRollBack: result.MayRollBack, Spent: result.Spent, Kept: result.Kept, RemoveAt: result.RemoveAt.UTC().Truncate(time.Second),
		}
		crd.isUnread = result.Unread || len(result.Unchecked) > 0
		crd.isUnjudged = result.State == v1alpha1.StateForeign && result.Mode == v1alpha1.ModeManage
		crd.NotChecked = crd.whyUnchecked(result)
		if result.Published != nil && len(result.Changes) == 0 {
			crd.addPublished(result.Published.Findings)
		}
		for _, finding := range result.Changes {
			shown := newFinding(finding)
			shown.isLeft = slices.ContainsFunc(result.Findings, func(f plan.Finding) bool { return f.ID() == shown.ID })
			if finding.Kind == compat.VersionRemoved || finding.Kind == compat.VersionUnserved {
				shown.Strands = sets.List(result.HelmReleases[finding.Subject].Clone().Delete(view.Upgrading))
			}
			shown.later = crd.whenApplied(shown)
			crd.Findings = append(crd.Findings, shown)
		}
		for _, gap := range result.Gaps {
			crd.Missing = append(crd.Missing, gap.String())
		}
		if len(view.Only) == 0 || len(kube.Matching(view.Only, crd.Name)) > 0 {
			run.CRDs = append(run.CRDs, crd)
		} else {
			run.hidden = append(run.hidden, crd)
		}
	}
	slices.SortStableFunc(run.CRDs, func(a, b CRDRun) int { return a.rank() - b.rank() })
	return run
}

func (c CRDRun) whyUnchecked(result oneshot.CRD) string {
	switch {
	case result.Unserved:
		return "The API server does not serve the CRD now, and only a real write shows whether it then will."
	case result.Unread:
		return "The objects could not be read."
	case len(c.UncheckedVersions) > 0:
		return fmt.Sprintf("Objects can be inspected at %s only once that is served.", prose.Few(c.UncheckedVersions))
	case result.WebhookUntried:
		return "The objects could not be sent through the conversion webhook."
	}
	return ""
}

// WithHelm adds what Helm itself would do.
func (r Run) WithHelm(effects []helm.Effect, isStrict bool) Run {
	r.Helm = effects
	r.OK = r.OK && !slices.ContainsFunc(effects, func(effect helm.Effect) bool { return isStrict || !effect.Advisory })
	return r
}

// addPublished takes in the findings of a status, which tell what holds the update and no more.
func (c *CRDRun) addPublished(findings []v1alpha1.Finding) {
	for _, finding := range findings {
		if finding.Count > 0 {
			c.Findings = append(c.Findings,
				Finding{ID: finding.ID, Accept: finding.Accept, Message: finding.Message, Count: finding.Count, Objects: finding.Objects})
		}
	}
}

func (c CRDRun) isUnchanged() bool {
	return c.OK && !c.Degraded && !c.Behind && c.State == v1alpha1.StateCurrent && len(c.Steps)+len(c.Notes)+len(c.Kept) == 0 &&
		c.Message == ""
}

// waitsForRelease reports whether all that is in the CRD's way lies in other CRDs.
func (c CRDRun) waitsForRelease() bool { return c.Reason == v1alpha1.ReasonReleaseNotReady }

func (c CRDRun) isHeld() bool {
	return (c.State == v1alpha1.StateBlocked || c.State == v1alpha1.StateRejected) && !c.waitsForRelease()
}

// isWritten is false where only our own record has changed.
func (c CRDRun) isWritten() bool {
	return slices.ContainsFunc(c.Steps, func(step plan.Action) bool { return step != plan.Record })
}

func (c CRDRun) isCreated() bool { return slices.Contains(c.Steps, plan.Create) }

func (c CRDRun) needsAttention() bool {
	return (!c.OK || c.Degraded && !c.Behind) && !c.waitsForRelease()
}

func (c CRDRun) rank() int {
	return slices.Index([]bool{
		!c.OK && !c.waitsForRelease(), !c.OK, c.State != v1alpha1.StateCurrent, len(c.Findings) > 0, !c.isUnchanged(), true,
	}, true)
}

// count goes over all CRDs, shown or not.
func (r Run) count(holds func(CRDRun) bool) (count int) {
	for _, crd := range slices.Concat(r.CRDs, r.hidden) {
		if holds(crd) {
			count++
		}
	}
	return count
}

// whenApplied is empty for a finding that the run has not left, and where the finding's own line tells why it has.
func (c CRDRun) whenApplied(finding Finding) string {
	var reason v1alpha1.KeptReason
	if i := slices.IndexFunc(c.Kept, func(kept v1alpha1.Kept) bool { return kept.ID == finding.ID }); i >= 0 {
		reason = c.Kept[i].Reason
	}
	switch {
	case reason == v1alpha1.KeptWaiting:
		return "later, at " + c.RemoveAt.Format(time.RFC3339)
	case reason == v1alpha1.KeptReleaseHeld:
		return "later, when nothing in the release is held"
	case reason == v1alpha1.KeptFreeForm:
		return "kept until it is accepted, since no fence can refuse an undeclared key"
	case reason == v1alpha1.KeptByRule:
		return "kept, as the rule asks"
	case finding.holds() || !finding.isLeft:
		return ""
	case c.waitsForRelease():
		return "later, when every CRD of the release can be made ready"
	case c.Reason == v1alpha1.ReasonObjectsHarmed:
		return "later, with what is held"
	case c.Reason == v1alpha1.ReasonRemovalPending:
		return "later, when what is kept is removed"
	default:
		return ""
	}
}
