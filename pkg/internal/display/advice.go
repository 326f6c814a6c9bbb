package display

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

func (r Run) command() string { return cmp.Or(r.view.Command, "apply") }

// renderDirection offers a flag, or a rule's field, for the CRDs that are ahead.
func (r Run) renderDirection(p *Page, applies func(CRDRun) bool, purpose, flag, field string) {
	if !slices.ContainsFunc(r.CRDs, applies) {
		return
	}
	p.paragraph()
	if r.origin == plan.FromFlags {
		p.line("%s as far as harms no object, add to %s:\n\n    %s", purpose, r.command(), flag)
		return
	}
	p.line("%s as far as harms no object, add to the rules in %s:\n", purpose, r.origin.Place())
	for _, crd := range r.CRDs {
		if applies(crd) {
			p.line("    - name: %s\n      %s: true", crd.Name, field)
		}
	}
}

// strandings tell of the Helm releases that an accept strands, whether it is given or only offered.
func (c CRDRun) strandings() (texts []string) {
	for _, f := range c.Findings {
		_, version, _ := strings.Cut(f.ID, ":")
		var when string
		switch {
		case f.hasStranded():
			when = "Without " + version
		case len(f.Strands) > 0 && f.Accepted:
			when = "Once " + version + " is gone"
		case len(f.Strands) > 0 && f.holds():
			when = "If you accept " + f.ID
		default:
			continue
		}
		texts = append(texts, when+", "+plan.ToRepairReleases(c.Name, f.Strands)+".")
	}
	return texts
}

func (f Finding) hasStranded() bool { return len(f.Strands) > 0 && f.Accepted && !f.isLeft }

func (r Run) renderAccepts(p *Page) {
	anyCRD := func(has func(CRDRun) bool) bool { return slices.ContainsFunc(r.CRDs, has) }
	isHeldByObjects := anyCRD(func(c CRDRun) bool { return c.Reason == v1alpha1.ReasonObjectsHarmed })
	if isHeldByObjects && r.view.HelmEndsHolds {
		p.paragraph()
		p.line("Helm itself changes those objects in this upgrade, which ends the hold. There is nothing to accept.")
		return
	}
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
	if isHeldByObjects {
		header = "The hold ends once those objects are corrected. " + header
	}
	switch r.origin {
	case plan.FromFlags:
		header += ", add to " + r.command() + ":"
	case plan.FromPolicyFile:
		header += ", edit " + r.origin.Place() + ". Add to its rules:"
	default:
		header += ", add to the policy's rules:"
	}
	for _, crd := range r.CRDs {
		ids, needed := acceptIDs(crd.Findings, crd.mayAssumeNewer || crd.mayRollBack)
		if !needed {
			continue
		}
		if header != "" {
			p.paragraph()
			p.line("%s\n", header)
			header = ""
		}
		if len(ids) > maxHeldFindings && !r.isDetailed() { // nobody is to accept what was not shown
			p.line("    # %s needs %d accepts; %s lists them", crd.Name, len(ids), r.toSeeMore(crd.Name))
			continue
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
	if header == "" && isHarmful {
		p.line("\nThe harmed objects are saved first, and \"crd-manager restore\" undoes the loss.")
	}
}
