package display_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/diff"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func tightened(name string, findings ...plan.Finding) diff.Difference {
	difference := diff.Difference{Name: name, Change: diff.Tightened}
	for _, finding := range findings {
		difference.Findings = append(difference.Findings, diff.Finding{Finding: finding, Severity: finding.Severity()})
	}
	return difference
}

func ofKind(kind compat.Kind, subject string) plan.Finding {
	finding := removal(subject)
	finding.Kind = kind
	return finding
}

func diffOf(crds ...diff.Difference) display.Diff {
	result := &diff.Result{CRDs: crds}
	return display.NewDiff(result, result.IsSafe())
}

func TestHarmlessDiff(t *testing.T) {
	d := diffOf(
		diff.Difference{Name: widgets, Change: diff.Expanded, Additions: []string{"adds spec.shape"}},
		diff.Difference{Name: gadgets, Change: diff.Unchanged},
	)
	d.Skipped = 2
	assert.Equal(t, lines(
		"widgets.example.com: Expanded",
		"  + adds spec.shape",
		"",
		"2 CRDs compared, 1 unchanged; 2 other objects skipped. Nothing is removed or tightened.",
	), render(d))
}

func TestDiffCountsBySeverity(t *testing.T) {
	d := diffOf(
		diff.Difference{Name: gadgets, Change: diff.Removed},
		diff.Difference{Name: "olds.example.com", Change: diff.Removed, Accepted: true},
		tightened(widgets, removal("spec.colour"), ofKind(compat.VersionRemoved, "v1"),
			ofKind(compat.RequiredAdded, "spec.size"), accepted(removal("spec.shape"))),
	)
	assert.Equal(t, lines(
		"gadgets.example.com: Removed",
		"",
		"olds.example.com: Removed",
		"",
		"widgets.example.com: Tightened",
		"  - FieldRemoved:spec.colour: can lose values",
		"  - VersionRemoved:v1: breaks clients",
		"  - RequiredAdded:spec.size: only tightens",
		"  - FieldRemoved:spec.shape: accepted",
		"",
		"3 CRDs compared, 0 unchanged. Removed or tightened: "+
			"2 can lose values, 1 can break clients, 1 can only refuse more, 2 accepted.",
		`--objects tells whether your manifests would be harmed, and "crd-manager plan" a cluster's objects.`,
	), render(d))
}

func TestDiffNamesHarmedManifests(t *testing.T) {
	d := diffOf(
		diff.Difference{Name: gadgets, Change: diff.Removed, Orphans: []string{"g.yaml"}},
		tightened(widgets, removal("spec.colour", "a.yaml"), accepted(removal("spec.shape", "b.yaml"))),
	)
	d.Objects = &diff.Judged{Count: 5, Harmed: 2}
	text := render(d)
	assert.Contains(t, text, "  ! g.yaml would be left without its CRD\n")
	assert.Contains(t, text, lines("    spec.colour: lost in 1 object", "      a.yaml"))
	assert.Contains(t, lastLine(text), " 2 of 5 manifests would be harmed.")
	assert.Contains(t, d.Markdown(), lines(
		"#### Harmed manifests",
		"",
		"- `g.yaml` would be left without `gadgets.example.com`",
		"- `a.yaml`: `spec.colour`, lost, by `FieldRemoved:spec.colour`",
		"- `b.yaml`: `spec.shape`, lost, by `FieldRemoved:spec.shape` (accepted)",
	))
}

func TestLargeDiffIsFoldedToAScreen(t *testing.T) {
	var findings []plan.Finding
	for _, path := range numbered("spec.item%d.colour", 50) {
		findings = append(findings, removal(path))
	}
	for _, path := range numbered("spec.field%d", 50) {
		findings = append(findings, ofKind(compat.RequiredAdded, path))
	}
	d := diffOf(tightened(widgets, findings...), diff.Difference{Name: gadgets, Change: diff.Added})
	d.CRDs[0].Additions, d.CRDs[0].Notes = numbered("adds %d", 3), []string{"look"}
	text := render(d)
	assert.LessOrEqual(t, strings.Count(text, "\n"), 40)
	for _, fact := range []string{
		"FieldRemoved:spec.item0.colour in widgets, and 49 like it", "RequiredAdded:spec.field0 in widgets",
		"widgets.example.com: look", "1 new CRD: gadgets.example.com", "3 additions to 1 CRD", "--all",
	} {
		assert.Contains(t, text, fact)
	}
	assert.Less(t, strings.Index(text, "FieldRemoved"), strings.Index(text, "RequiredAdded"), "losses come first")
	assert.Contains(t, text, fmt.Sprintf("and %d more", 50-strings.Count(text, "RequiredAdded:")))

	d.All = true
	assert.Equal(t, len(findings), strings.Count(render(d), "\n  - "))
}

func TestMarkdown(t *testing.T) {
	assert.Equal(t, lines(
		"### CRD changes: passed",
		"",
		"0 CRDs compared, 0 unchanged. Nothing is removed or tightened.",
	), diffOf().Markdown())

	marked := removal("spec.`@all`")
	marked.Detail = "a\n# b"
	d := diffOf(tightened(widgets, marked), tightened("widgets.example.org", removal("spec.size")))
	d.Warnings = []string{"<b>\nlook"}
	assert.Equal(t, lines(
		"### CRD changes: failed",
		"",
		"2 CRDs compared, 0 unchanged. Removed or tightened: "+
			"2 can lose values, 0 can break clients, 0 can only refuse more.",
		"",
		"> Warning: `<b> look`",
		"",
		"#### Can lose values",
		"",
		"- `` FieldRemoved:spec.`@all` `` in `widgets.example.com` (`a # b`)",
		"- `FieldRemoved:spec.size` in `widgets.example.org`",
	), d.Markdown())
}
