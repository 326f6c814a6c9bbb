package display

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// Run is the result of the plan and apply commands.
type Run struct {
	DryRun bool `json:"dryRun"`
	// OK means that every required CRD is, or would be, ready, and none is in trouble.
	OK   bool     `json:"ok"`
	CRDs []CRDRun `json:"crds"`
	// UnmatchedRules are globs that match nothing.
	UnmatchedRules []string `json:"unmatchedRules,omitempty"`
	Skipped        int      `json:"skipped"`

	// AcceptByFlag has the advice name --accept rather than a policy's rules.
	AcceptByFlag bool `json:"-"`
}

// CRDRun is what was, or would be, done about one CRD, and where that leaves it.
type CRDRun struct {
	Name      string         `json:"name"`
	Policy    string         `json:"policy"`
	State     v1alpha1.State `json:"state"`
	Ready     bool           `json:"ready"`
	OK        bool           `json:"ok"`
	Owner     string         `json:"owner,omitempty"`
	Reason    string         `json:"reason"`
	Message   string         `json:"message,omitempty"`
	Steps     []plan.Action  `json:"steps,omitempty"`
	Additions []string       `json:"additions,omitempty"`
	Findings  []Finding      `json:"findings,omitempty"`
	// Missing are the versions and fields that the source has and the CRD lacks.
	Missing []string `json:"missing,omitempty"`
	// UncheckedVersions are not served yet, so a plan cannot read objects at them.
	UncheckedVersions []string `json:"uncheckedVersions,omitempty"`
}

// Add takes in one policy's results, and keeps the gravest CRDs first.
func (r *Run) Add(policy string, results []install.Result, unmatched []v1alpha1.Rule) {
	for _, result := range results {
		crd := CRDRun{
			Name: result.Name, Policy: policy, State: result.State, Ready: result.Ready, Owner: result.Owner,
			Reason: result.Reason, Message: result.Message, Steps: result.Steps, Additions: result.Additions,
			OK:                (result.Ready || result.Optional) && !result.Degraded && result.State != v1alpha1.StateBlocked,
			UncheckedVersions: slices.Compact(result.Unchecked),
		}
		for _, finding := range result.Changes {
			crd.Findings = append(crd.Findings, newFinding(finding))
		}
		for _, gap := range result.Gaps {
			crd.Missing = append(crd.Missing, gap.String())
		}
		r.CRDs = append(r.CRDs, crd)
	}
	for _, rule := range unmatched {
		r.UnmatchedRules = append(r.UnmatchedRules, rule.Name)
	}
	slices.SortStableFunc(r.CRDs, func(a, b CRDRun) int { return a.rank() - b.rank() })
	r.OK = len(r.UnmatchedRules) == 0 && !slices.ContainsFunc(r.CRDs, func(crd CRDRun) bool { return !crd.OK })
}

func (c CRDRun) isUnchanged() bool {
	return c.OK && c.State == v1alpha1.StateCurrent && len(c.Steps) == 0
}

func (c CRDRun) rank() int {
	return slices.Index([]bool{!c.OK, c.State != v1alpha1.StateCurrent, len(c.Findings) > 0, !c.isUnchanged(), true}, true)
}

// Render writes the run for people.
func (r Run) Render(p *Page) {
	unchanged, troubled := 0, 0
	for _, crd := range r.CRDs {
		if crd.isUnchanged() {
			unchanged++
			continue
		}
		if !crd.OK {
			troubled++
		}
		crd.render(p)
	}
	r.renderAccepts(p)
	for _, rule := range r.UnmatchedRules {
		p.line("%s The rule %q matches no CRD.", p.paint(red, "!"), rule)
	}
	verdict := p.paint(green, "All in order.")
	if !r.OK {
		verdict = p.paint(red, fmt.Sprintf("%d in need of attention.", troubled+len(r.UnmatchedRules)))
	}
	if r.DryRun {
		verdict += " Nothing was written."
	}
	p.line("%s, %d unchanged%s. %s", prose.Count(len(r.CRDs), "CRD"), unchanged, skippedNote(r.Skipped), verdict)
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
	p.line("%s: %s%s", p.paint(bold, c.Name), p.paint(stateColour(c.State, !c.OK), state), steps)
	if c.Message != "" && !slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Count > 0 }) {
		p.line("  %s", c.Message)
	}
	p.findings(c.Findings, maxHarmless)
	p.additions(c.Additions)
	if len(c.Missing) > 0 {
		p.line("  The live CRD lacks %s.", prose.Few(c.Missing))
	}
	if len(c.UncheckedVersions) > 0 {
		p.line("  Objects can be inspected at %s only once that is served.", prose.Few(c.UncheckedVersions))
	}
	if len(c.Findings)+len(c.Additions) > 0 || c.Message != "" {
		p.line("")
	}
}

func (r Run) renderAccepts(p *Page) {
	header := "To go ahead all the same, and lose what is listed, add to the policy's rules:\n"
	if r.AcceptByFlag {
		header = "To go ahead all the same, and lose what is listed, add:\n"
	}
	for _, crd := range r.CRDs {
		ids, needed := acceptIDs(crd.Findings)
		if !needed {
			continue
		}
		if header != "" {
			p.line("%s", header)
			header = ""
		}
		if !r.AcceptByFlag {
			p.line("    - name: %s\n      accept:", crd.Name)
		}
		for _, id := range ids {
			if r.AcceptByFlag {
				p.line("    --accept %s", shellQuote(crd.Name+"="+id))
			} else {
				quoted, _ := json.Marshal(id) // a JSON string is a YAML string
				p.line("        - %s", quoted)
			}
		}
	}
	if header == "" {
		p.line("")
	}
}
