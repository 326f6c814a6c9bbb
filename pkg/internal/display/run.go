package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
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
	all    bool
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

	isUnread, mayAssumeNewer, mayRollBack bool
	// isUnjudged is true of a managed source that was not held against the objects, since the CRD is another's.
	isUnjudged bool
}

// NewRun words a report, with the gravest CRDs first.
func NewRun(report *oneshot.Report, all bool) Run {
	run := Run{DryRun: report.DryRun, OK: report.OK(), UnmatchedRules: report.Unmatched, Skipped: report.Skipped, Notes: report.Notes, origin: report.Origin, all: all}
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
		if result.Published != nil && len(result.Changes) == 0 {
			crd.addPublished(result.Published.Findings)
		}
		for _, finding := range result.Changes {
			shown := newFinding(finding)
			shown.later = crd.whenApplied(shown, result.Findings)
			crd.Findings = append(crd.Findings, shown)
		}
		for _, gap := range result.Gaps {
			crd.Missing = append(crd.Missing, gap.String())
		}
		run.CRDs = append(run.CRDs, crd)
	}
	slices.SortStableFunc(run.CRDs, func(a, b CRDRun) int { return a.rank() - b.rank() })
	return run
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
			c.Findings = append(c.Findings, Finding{ID: finding.ID, Accept: finding.Accept, Message: finding.Message, Count: finding.Count, Objects: finding.Objects})
		}
	}
}

func (c CRDRun) isUnchanged() bool {
	return c.OK && !c.Degraded && !c.Behind && c.State == v1alpha1.StateCurrent && len(c.Steps)+len(c.Notes)+len(c.Kept) == 0 && c.Message == ""
}

// waitsForRelease reports whether all that is in the CRD's way lies in other CRDs.
func (c CRDRun) waitsForRelease() bool { return c.Reason == v1alpha1.ReasonReleaseNotReady }

func (c CRDRun) needsAttention() bool {
	return (!c.OK || c.Degraded && !c.Behind) && !c.waitsForRelease()
}

func (c CRDRun) rank() int {
	return slices.Index([]bool{
		!c.OK && !c.waitsForRelease(), !c.OK, c.State != v1alpha1.StateCurrent, len(c.Findings) > 0, !c.isUnchanged(), true,
	}, true)
}

// Render writes the run for people.
func (r Run) Render(p *Page) {
	p.all = r.all
	for _, crd := range r.CRDs {
		if !crd.isUnchanged() {
			crd.render(p)
		}
	}
	r.renderDirection(p, func(c CRDRun) bool { return c.mayAssumeNewer }, "If the source is the newer one, and to go ahead", "--assume-newer", "assumeNewer")
	r.renderDirection(p, func(c CRDRun) bool { return c.mayRollBack }, "To go back to exactly this source", "--rollback", "rollback")
	r.renderAccepts(p)
	for _, effect := range r.Helm {
		p.line("%s: %s\n  %s\n    %s", p.paint(bold, effect.CRD), p.paint(red, string(effect.Outcome)), effect.Message, effect.Command)
	}
	for _, rule := range r.UnmatchedRules {
		p.line("%s The rule %q matches no CRD.", p.paint(red, "!"), rule)
	}
	for _, note := range r.Notes {
		p.line("%s %s", p.paint(yellow, "Note:"), note.Message)
	}
	p.line("%s, %d unchanged%s. %s", prose.Count(len(r.CRDs), "CRD"), r.count(CRDRun.isUnchanged), skippedNote(r.Skipped), r.summary(p))
}

// summary says "All in order" only if no CRD is left different from its source, or unchecked.
func (r Run) summary(p *Page) string {
	var parts []string
	if troubled := r.count(CRDRun.needsAttention); !r.OK || troubled > 0 {
		parts = append(parts, p.paint(red, fmt.Sprintf("%d in need of attention.", max(1, troubled+len(r.UnmatchedRules)))))
	}
	mention := func(what string, holds func(CRDRun) bool) {
		if count := r.count(holds); count > 0 {
			parts = append(parts, p.paint(yellow, fmt.Sprint(count, " ", what)))
		}
	}
	mention("waiting for the rest of the release.", CRDRun.waitsForRelease)
	mention("behind the source.", func(c CRDRun) bool { return c.Behind })
	mention("ahead of the source.", func(c CRDRun) bool { return c.State == v1alpha1.StateAhead })
	mention("left to another owner, with no object checked.", func(c CRDRun) bool { return c.isUnjudged })
	if slices.ContainsFunc(r.Notes, func(note v1alpha1.Note) bool { return note.Reason == v1alpha1.NoteReleaseIncomplete }) {
		parts = append(parts, p.paint(yellow, "Not every Helm release could be checked."))
	}
	summary := cmp.Or(strings.Join(parts, " "), p.paint(green, "All in order."))
	if count := r.count(func(c CRDRun) bool { return c.State == v1alpha1.StateCurrent && len(c.Kept) > 0 }); count > 0 {
		summary += fmt.Sprintf(" %d with parts kept for later.", count)
	}
	if r.DryRun {
		summary += " Nothing was written."
	}
	return summary
}

func (r Run) count(holds func(CRDRun) bool) (count int) {
	for _, crd := range r.CRDs {
		if holds(crd) {
			count++
		}
	}
	return count
}

var directions = map[v1alpha1.Direction]string{
	v1alpha1.DirectionNewer: "The source is newer", v1alpha1.DirectionOlder: "The source is older", v1alpha1.DirectionUnknown: "It is not known whether the source is newer",
}

func (c CRDRun) render(p *Page) {
	state := string(c.State)
	if !c.Ready {
		state += ", not ready"
	}
	steps := ""
	if len(c.Steps) > 0 {
		steps = " after " + strings.ToLower(prose.List(c.Steps, len(c.Steps), len(c.Steps)))
	}
	if c.FromManager {
		steps = ", says its manager"
	}
	p.line("%s: %s%s", p.paint(bold, c.Name), p.paint(stateColour(c.State, !c.OK), state), steps)
	if c.Direction != "" && c.Reason != v1alpha1.ReasonOlderSource && len(c.Findings)+len(c.Additions) > 0 {
		p.line("  %s: %s.", directions[c.Direction], c.DirectionSign)
	}
	// The findings say all that this message would.
	if c.Message != "" && (c.Reason != v1alpha1.ReasonObjectsHarmed || len(c.Findings) == 0 || c.Findings[0].Effect == harm.CannotBeRewritten) {
		p.line("  %s", c.Message)
	}
	p.findings(c.Findings, maxHarmless)
	p.additions(c.Additions)
	p.notes(c.Notes)
	for _, where := range c.Backups {
		p.line("  The harmed objects were saved. To undo the loss: crd-manager restore %s", prose.ShellQuote(where))
	}
	if len(c.Missing) > 0 && !strings.HasPrefix(c.Message, "The live CRD lacks") {
		p.line("  The live CRD lacks %s.", prose.Few(c.Missing))
	}
	if len(c.UncheckedVersions) > 0 {
		p.line("  Objects can be inspected at %s only once that is served.", prose.Few(c.UncheckedVersions))
	}
	if len(c.Findings)+len(c.Additions) > 0 || c.Message != "" {
		p.line("")
	}
}

// renderDirection offers a flag, or a rule's field, for the CRDs that are ahead.
func (r Run) renderDirection(p *Page, applies func(CRDRun) bool, purpose, flag, field string) {
	if r.count(applies) == 0 {
		return
	}
	if r.origin == plan.FromFlags {
		p.line("%s as far as harms no object, add to apply:\n\n    %s\n", purpose, flag)
		return
	}
	p.line("%s as far as harms no object, add to the rules in %s:\n", purpose, r.origin.Place())
	for _, crd := range r.CRDs {
		if applies(crd) {
			p.line("    - name: %s\n      %s: true", crd.Name, field)
		}
	}
	p.line("")
}

func (r Run) renderAccepts(p *Page) {
	anyCRD := func(has func(CRDRun) bool) bool { return slices.ContainsFunc(r.CRDs, has) }
	isHarmful := anyCRD(func(c CRDRun) bool {
		return slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Count > 0 })
	})
	header := "No stored object would be harmed. To go ahead"
	if isHarmful {
		header = "To go ahead all the same, and lose what is listed"
	}
	if anyCRD(func(c CRDRun) bool { return c.isUnread }) {
		header, isHarmful = "Some objects could not be read. To go ahead all the same, and lose whatever they hold there", true
	}
	switch r.origin {
	case plan.FromFlags:
		header += ", add to apply:\n"
	case plan.FromPolicyFile:
		header += ", edit " + r.origin.Place() + ". Add to its rules:\n"
	default:
		header += ", add to the policy's rules:\n"
	}
	for _, crd := range r.CRDs {
		ids, needed := acceptIDs(crd.Findings, crd.mayAssumeNewer || crd.mayRollBack)
		if !needed {
			continue
		}
		if header != "" {
			p.line("%s", header)
			header = ""
		}
		if r.origin != plan.FromFlags {
			p.line("    - name: %s\n      accept:", crd.Name)
		}
		for _, id := range ids {
			if r.origin == plan.FromFlags {
				p.line("    --accept %s", prose.ShellQuote(crd.Name+"="+id))
			} else {
				quoted, _ := json.Marshal(id) // a JSON string is a YAML string
				p.line("        - %s", quoted)
			}
		}
	}
	if header != "" {
		return
	}
	if isHarmful {
		p.line("\nThe harmed objects are saved first, and \"crd-manager restore\" undoes the loss.")
	}
	p.line("")
}

// whenApplied is empty for a finding that the run has not left, and where the finding's own line tells why it has.
func (c CRDRun) whenApplied(finding Finding, left []plan.Finding) string {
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
	case finding.holds() || !slices.ContainsFunc(left, func(f plan.Finding) bool { return f.ID() == finding.ID }):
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
