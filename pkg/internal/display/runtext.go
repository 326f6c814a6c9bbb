package display

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// Render writes the run for people: a row for each CRD that changes, what needs a person, and a line of counts.
func (r Run) Render(p *Page) {
	if !r.isDetailed() {
		r.renderTable(p)
	}
	r.renderRest(p)
	p.paragraph()
	p.line("%s", r.summary(p))
}

func (r Run) isDetailed() bool { return r.view.All || len(r.view.Only) > 0 }

// toSeeMore names the way to the details of a CRD.
func (r Run) toSeeMore(crd string) string {
	if r.view.TakesCRDs {
		return `"plan ` + crd + `"`
	}
	return "--all"
}

// renderRest writes all that lies between the table and the last line.
func (r Run) renderRest(p *Page) {
	if p.all = r.isDetailed(); p.all {
		for _, crd := range r.CRDs {
			if !crd.isUnchanged() || len(r.view.Only) > 0 {
				crd.renderDetails(p)
			}
		}
	} else {
		r.renderAttention(p)
	}
	r.renderBackups(p)
	mayAssumeNewer, mayRollBack := func(c CRDRun) bool { return c.mayAssumeNewer }, func(c CRDRun) bool { return c.mayRollBack }
	r.renderDirection(p, mayAssumeNewer, "If the source is the newer one, and to go ahead", "--assume-newer", "assumeNewer")
	r.renderDirection(p, mayRollBack, "To go back to exactly this source", "--rollback", "rollback")
	r.renderAccepts(p)
	for _, effect := range r.Helm {
		p.paragraph()
		p.line("%s: %s\n  %s", p.paint(bold, effect.CRD), p.paint(red, string(effect.Outcome)), effect.Message)
		if effect.Command != "" {
			p.line("    %s", effect.Command)
		}
	}
	if len(r.UnmatchedRules)+len(r.Notes) > 0 {
		p.paragraph()
	}
	for _, rule := range r.UnmatchedRules {
		p.line("%s The rule %q matches no CRD.", p.paint(red, "!"), rule)
	}
	for _, note := range r.Notes {
		p.line("%s %s", p.paint(yellow, "Note:"), note.Message)
	}
}

func (r Run) renderBackups(p *Page) {
	var files []string
	for _, crd := range r.CRDs {
		files = append(files, crd.Backups...)
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		p.paragraph()
		p.line("The harmed objects were saved. To undo the loss: crd-manager restore %s", prose.ShellQuote(file))
	}
}

// counts are the parts of the last line. One of zero is left out.
type counts []string

func (c *counts) add(count int, what string) {
	if count > 0 {
		*c = append(*c, fmt.Sprint(count, " ", what))
	}
}

// summary says "All in order" only if no CRD is left different from its source, or unchecked.
func (r Run) summary(p *Page) string {
	created, updated := "created", "updated"
	if r.DryRun {
		created, updated = "to create", "to update"
	}
	var done counts
	done.add(r.count(CRDRun.isCreated), created)
	done.add(r.count(func(c CRDRun) bool { return c.isWritten() && !c.isCreated() }), updated)
	done.add(r.count(func(c CRDRun) bool { return !c.isWritten() && !c.isHeld() && !c.waitsForRelease() }), "unchanged")
	done.add(r.count(func(c CRDRun) bool { return c.State == v1alpha1.StateCurrent && len(c.Kept) > 0 }), "with parts kept for later")
	summary := strings.TrimSuffix(prose.Count(len(r.CRDs)+len(r.hidden), "CRD")+": "+strings.Join(done, ", "), ": ")
	summary += skippedNote(r.Skipped) + ". "

	switch open := strings.Join(r.openCounts(), ", "); {
	case open == "":
		summary += p.paint(green, "All in order.")
	case r.OK:
		summary += p.paint(yellow, open+".")
	default:
		summary += p.paint(red, open+".")
	}
	if r.DryRun {
		summary += " Nothing was written."
	}
	return summary
}

// openCounts count all that keeps a run from being all in order.
func (r Run) openCounts() (open counts) {
	isUnchecked := func(c CRDRun) bool { return c.NotChecked != "" || c.isUnjudged }
	open.add(r.count(CRDRun.isHeld), "held")
	open.add(r.count(CRDRun.waitsForRelease), "waiting for the rest of the release")
	open.add(len(r.UnmatchedRules)+r.count(func(c CRDRun) bool {
		return c.needsAttention() && !c.isHeld() && !isUnchecked(c) && !c.Behind && c.State != v1alpha1.StateAhead
	}), "in need of attention")
	open.add(r.count(func(c CRDRun) bool { return c.Behind && !c.isHeld() && !c.waitsForRelease() }), "behind the source")
	open.add(r.count(func(c CRDRun) bool { return c.State == v1alpha1.StateAhead }), "ahead of the source")
	open.add(r.count(isUnchecked), "not checked")
	open.add(r.count(func(c CRDRun) bool { return slices.ContainsFunc(c.Findings, Finding.hasStranded) }), "with a Helm release to repair")
	outcomes := map[helm.Outcome]int{}
	for _, effect := range r.Helm {
		outcomes[effect.Outcome]++
	}
	open.add(outcomes[helm.Deleted], "that Helm would delete")
	open.add(outcomes[helm.Refused], "that Helm would refuse")
	if slices.ContainsFunc(r.Notes, func(note v1alpha1.Note) bool { return note.Reason == v1alpha1.NoteReleaseIncomplete }) {
		open = append(open, "Not every Helm release could be checked")
	}
	if len(open) == 0 && !r.OK {
		open = append(open, "The policy needs attention")
	}
	return open
}
