package display

import (
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

var directions = map[v1alpha1.Direction]string{
	v1alpha1.DirectionNewer: "The source is newer", v1alpha1.DirectionOlder: "The source is older",
	v1alpha1.DirectionUnknown: "It is not known whether the source is newer",
}

// renderDetails gives all that is known of a CRD.
func (c CRDRun) renderDetails(p *Page) {
	p.paragraph()
	p.line("%s: %s", p.paint(bold, c.Name), p.paint(stateColour(c.State, !c.OK), c.describeState()))
	if c.Direction != "" && c.Reason != v1alpha1.ReasonOlderSource && len(c.Findings)+len(c.Additions) > 0 {
		p.line("  %s: %s.", directions[c.Direction], c.DirectionSign)
	}
	if c.Message != "" && !c.findingsSayAll() {
		p.line("  %s", c.Message)
	}
	p.findings(c.Findings)
	for _, text := range c.strandings() {
		p.line("  %s", text)
	}
	p.additions(c.Additions)
	p.notes(c.Notes)
	if len(c.Missing) > 0 && !strings.HasPrefix(c.Message, "The live CRD lacks") {
		p.line("  The live CRD lacks %s.", prose.Few(c.Missing))
	}
	if c.NotChecked != "" {
		p.line("  %s %s", p.paint(yellow, "Not checked:"), c.NotChecked)
	}
}

func (c CRDRun) describeState() string {
	state := string(c.State)
	if !c.Ready {
		state += ", not ready"
	}
	if c.FromManager {
		state += ", says its manager"
	}
	return state
}

// findingsSayAll reports whether the message would only repeat them.
func (c CRDRun) findingsSayAll() bool {
	isStuck := func(f Finding) bool { return f.Effect == harm.CannotBeRewritten }
	return c.Reason == v1alpha1.ReasonObjectsHarmed && len(c.Findings) > 0 && !slices.ContainsFunc(c.Findings, isStuck)
}
