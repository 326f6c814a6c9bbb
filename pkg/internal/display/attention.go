package display

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const (
	// maxHeldFindings, each with a line for its accept, keep a held CRD within 15 lines.
	maxHeldFindings = 4
	// maxRemarks is for the texts that need no step.
	maxRemarks     = 4
	objectsInBrief = 5
)

// renderAttention tells each thing that needs a person once, however many CRDs it concerns.
func (r Run) renderAttention(p *Page) {
	var troubles, others remarks
	for _, crd := range r.CRDs {
		r.renderHarm(p, crd)
		switch {
		case crd.Message == "" || crd.findingsSayAll():
		case crd.mayRollBack && crd.OK && !crd.Degraded:
			others.add(crd.Name, "The source is older, so nothing is taken away.")
		case crd.mayAssumeNewer && crd.OK && !crd.Degraded:
			others.add(crd.Name, firstSentence(crd.Message))
		case crd.needsAttention():
			troubles.add(crd.Name, crd.Message)
		default:
			others.add(crd.Name, crd.Message)
		}
		for _, text := range crd.strandings() {
			troubles.add(crd.Name, text)
		}
		if crd.NotChecked != "" {
			troubles.add(crd.Name, "Not checked: "+crd.NotChecked)
		}
	}
	for _, crd := range r.CRDs {
		for _, note := range crd.Notes {
			others.add(crd.Name, "Note: "+note)
		}
	}
	troubles.render(p, len(troubles))
	others.render(p, maxRemarks)
}

// firstSentence is the cause, where the rest would repeat the findings and the step.
func firstSentence(message string) string {
	cause, _, _ := strings.Cut(message, ". ")
	return strings.TrimSuffix(cause, ".") + "."
}

// renderHarm names what each finding does, and then the objects, once.
func (r Run) renderHarm(p *Page, crd CRDRun) {
	harmful := slices.DeleteFunc(slices.Clone(crd.Findings), func(f Finding) bool { return f.Count == 0 })
	if len(harmful) == 0 {
		return
	}
	accepted := slices.DeleteFunc(slices.Clone(harmful), Finding.holds)
	harmful = append(slices.DeleteFunc(harmful, func(f Finding) bool { return !f.holds() }), accepted...)
	p.paragraph()
	p.line("%s", p.paint(bold, crd.Name))
	objects, managers, most := sets.New[string](), sets.New[string](), 0
	for i, f := range harmful {
		if i < maxHeldFindings {
			p.harm(f)
		}
		objects.Insert(f.Objects...)
		most = max(most, f.Count)
		for _, place := range f.Places {
			objects.Insert(place.Objects...)
			managers.Insert(place.Managers...)
		}
	}
	if more := len(harmful) - maxHeldFindings; more > 0 {
		p.line("  and %d more; %s shows them", more, r.toSeeMore(crd.Name))
	}
	line := "  Objects: " + prose.List(sets.List(objects), objectsInBrief, max(most, objects.Len()))
	if managers.Len() > 0 {
		line += "; set by " + prose.Few(sets.List(managers))
	}
	p.line("%s", line)
}

// remarks are texts about CRDs. Each stands once, with all the CRDs that it is about.
type remarks []remark

type remark struct {
	text string
	crds []string
}

func (r *remarks) add(crd, text string) {
	i := slices.IndexFunc(*r, func(known remark) bool { return known.text == text })
	if i < 0 {
		i, *r = len(*r), append(*r, remark{text: text})
	}
	(*r)[i].crds = append((*r)[i].crds, crd)
}

func (r remarks) render(p *Page, limit int) {
	if len(r) > 0 {
		p.paragraph()
	}
	for _, remark := range r[:min(len(r), limit)] {
		p.line("%s: %s", p.paint(bold, prose.List(remark.crds, 1, len(remark.crds))), remark.text)
	}
	if more := len(r) - limit; more > 0 {
		p.line("and %s; --all shows them", prose.Count(more, "more note"))
	}
}
