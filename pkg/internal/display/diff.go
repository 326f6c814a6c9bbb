package display

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"github.com/crd-manager/crd-manager/pkg/internal/diff"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// screenful is the most lines that diff prints unasked.
const screenful = 40

// Diff is the result of the diff command.
type Diff struct {
	// Safe means that nothing is removed or tightened.
	Safe bool `json:"safe"`
	// OK means that the command exits 0.
	OK   bool      `json:"ok"`
	CRDs []CRDDiff `json:"crds"`
	// Skipped counts the objects of other kinds, on both sides.
	Skipped int `json:"skipped"`
	// Objects is set if manifests were judged.
	Objects  *diff.Judged `json:"objects,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
	// All lifts the limits of the text.
	All bool `json:"-"`
}

// CRDDiff is how one CRD differs.
type CRDDiff struct {
	Name   string      `json:"name"`
	Change diff.Change `json:"change"`
	// Severity is the gravest of what is not accepted.
	Severity  compat.Severity `json:"severity,omitempty"`
	Findings  []Finding       `json:"findings,omitempty"`
	Additions []string        `json:"additions,omitempty"`
	Notes     []string        `json:"notes,omitempty"`
	// Helm is what Helm would do, if the CRD moves into a chart's templates or out of them.
	Helm *helm.Effect `json:"helm,omitempty"`
	// Objects are the manifests of a CRD that is removed.
	Objects []string `json:"objects,omitempty"`
	// Invalid is why an API server would refuse the new CRD.
	Invalid string `json:"invalid,omitempty"`
	// Refused are the manifests that could not be applied under the new CRD.
	Refused []diff.Refused `json:"refused,omitempty"`
}

// NewDiff words the differences between two sets of CRDs.
func NewDiff(result *diff.Result, ok bool) Diff {
	d := Diff{Safe: result.IsSafe(), OK: ok, Objects: result.Objects}
	for _, from := range result.CRDs {
		crd := CRDDiff{
			Name: from.Name, Change: from.Change, Severity: from.Severity(), Additions: from.Additions, Notes: from.Notes,
			Objects: from.Orphans,
		}
		crd.Helm, crd.Invalid, crd.Refused = from.Helm, from.Invalid, from.Refused
		for _, f := range from.Findings {
			finding := newFinding(f.Finding)
			finding.Severity = f.Severity
			crd.Findings = append(crd.Findings, finding)
		}
		d.CRDs = append(d.CRDs, crd)
	}
	return d
}

var severityTitles = map[compat.Severity]string{
	compat.Loss: "Can lose values", compat.Breaking: "Breaks clients", compat.Tightening: "Only tightens",
}

// Render writes the diff for people: CRD by CRD if that fits a screen, and else with repeats folded.
func (d Diff) Render(p *Page) {
	p.all = d.All
	if d.renderEach(p); !d.All && strings.Count(p.String(), "\n") > screenful-2 {
		p.Reset()
		d.renderFolded(p)
	}
	tint := red
	if d.OK {
		tint = green
	}
	p.line("%s %s", d.compared(), p.paint(tint, d.conclusion()))
	if !d.Safe && d.Objects == nil {
		p.line(`--objects tells whether your manifests would be harmed, and "crd-manager plan" a cluster's objects.`)
	}
}

func (d Diff) renderEach(p *Page) {
	for _, crd := range d.CRDs {
		if crd.Change == diff.Unchanged && len(crd.Notes) == 0 {
			continue
		}
		tint := green
		if crd.Severity != "" {
			tint = red
		}
		p.line("%s: %s", p.paint(bold, crd.Name), p.paint(tint, string(crd.Change)))
		if crd.Invalid != "" {
			p.line("  %s an API server would refuse it: %s", p.paint(red, "!"), oneLine(crd.Invalid))
		}
		for _, refused := range crd.Refused {
			p.line("  %s %s would be refused: %s", p.paint(red, "!"), refused.Object, refused.Reason)
		}
		for _, object := range crd.Objects {
			p.line("  %s %s would be left without its CRD", p.paint(red, "!"), object)
		}
		p.findings(crd.Findings)
		p.additions(crd.Additions)
		p.notes(crd.Notes)
		p.line("")
	}
}

func (d Diff) renderFolded(p *Page) {
	sections := d.fold(screenful - 4)
	for _, section := range sections {
		p.line("%s", p.paint(bold, section.title))
		for _, item := range section.items {
			p.line("  %s", item.words(func(name string) string { return name }))
		}
	}
	p.line("--all lists everything.\n")
}

func (d Diff) count(change diff.Change) int {
	return len(slices.DeleteFunc(slices.Clone(d.CRDs), func(crd CRDDiff) bool { return crd.Change != change }))
}

func (d Diff) compared() string {
	return fmt.Sprintf("%s compared, %d unchanged%s.", prose.Count(len(d.CRDs), "CRD"), d.count(diff.Unchanged), skippedNote(d.Skipped))
}

func (d Diff) conclusion() string {
	counts, accepted := map[compat.Severity]int{}, 0
	for _, crd := range d.CRDs {
		if crd.Change == diff.Removed && crd.Severity == "" {
			accepted++
		} else if crd.Change == diff.Removed {
			counts[compat.Loss]++
		}
		if crd.Helm != nil {
			counts[map[helm.Outcome]compat.Severity{helm.Deleted: compat.Loss, helm.Refused: compat.Breaking}[crd.Helm.Outcome]]++
		}
		for _, f := range crd.Findings {
			if f.Accepted {
				accepted++
			} else {
				counts[f.Severity]++
			}
		}
	}
	text := "Nothing is removed or tightened."
	if !d.Safe {
		text = fmt.Sprintf("Removed or tightened: %d can lose values, %d can break clients, %d can only refuse more",
			counts[compat.Loss], counts[compat.Breaking], counts[compat.Tightening])
		if accepted > 0 {
			text += fmt.Sprintf(", %d accepted", accepted)
		}
		text += "."
	}
	if invalid := d.count(diff.Invalid); invalid > 0 {
		text = fmt.Sprintf("%d invalid. %s", invalid, text)
	}
	if d.Objects != nil {
		text += fmt.Sprintf(" %d of %s would be harmed.", d.Objects.Harmed, prose.Count(d.Objects.Count, "manifest"))
	}
	return text
}

func skippedNote(skipped int) string {
	if skipped == 0 {
		return ""
	}
	return "; " + prose.Count(skipped, "other object") + " skipped"
}
