package display_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestLastLineOfARun(t *testing.T) {
	behind := inState(widgets, v1alpha1.StateForeign)
	behind.Behind, behind.Degraded = true, true
	required := inState(widgets, v1alpha1.StateForeign)
	required.Mode = v1alpha1.ModeRequire
	ownerGone := required
	ownerGone.Degraded = true
	created, keeping, untried := current(widgets), current(gadgets), current(widgets)
	created.Steps, keeping.Steps = []plan.Action{plan.Create}, []plan.Action{plan.Expand}
	keeping.Kept, untried.WebhookUntried = []v1alpha1.Kept{{ID: "FieldRemoved:spec.colour"}}, true
	for want, report := range map[string]*oneshot.Report{
		"2 CRDs: 2 unchanged. All in order.":            applied(current(widgets), current(gadgets)),
		"1 CRD: 1 unchanged. All in order.":             applied(required),
		"1 CRD: 1 unchanged. 1 in need of attention.":   applied(ownerGone),
		"2 CRDs: 1 unchanged. 1 held.":                  applied(blocked(widgets), current(gadgets)),
		"1 CRD: 1 unchanged. 1 ahead of the source.":    applied(inState(widgets, v1alpha1.StateAhead)),
		"1 CRD: 1 unchanged. 1 not checked.":            applied(untried),
		"0 CRDs; 1 other object skipped. All in order.": {Skipped: 1},
		"0 CRDs. 2 in need of attention.":               {Unmatched: []string{"*.org", "*.net"}},

		"1 CRD: 1 to create. All in order. Nothing was written.":                   {DryRun: true, CRDs: []oneshot.CRD{created}},
		"2 CRDs: 1 created, 1 updated, 1 with parts kept for later. All in order.": applied(created, keeping),
		"1 CRD: 1 unchanged. 1 behind the source, 1 not checked.":                  applied(behind),
	} {
		assert.Equal(t, want, lastLine(brief(report)))
	}
}

func TestAHeldCRDNamesItsObjectsOnceInFifteenLines(t *testing.T) {
	for _, count := range []int{1, 4, 30} {
		var findings []plan.Finding
		for _, path := range numbered("spec.item-%d", count) {
			findings = append(findings, removal(path, "default/a", "default/b"))
		}
		text := brief(applied(blocked(widgets, findings...)))
		assert.Equal(t, 1, strings.Count(text, "default/a"), text)
		assert.LessOrEqual(t, strings.Count(text, "\n")-strings.Count(brief(applied(current(widgets))), "\n"), 20, text)
		assert.Equal(t, count <= 4, strings.Contains(text, "--accept"), "nobody is to accept what was not shown")
		assert.Equal(t, count, strings.Count(inFull(applied(blocked(widgets, findings...))), "--accept"))
	}
}

func TestARunAsMarkdown(t *testing.T) {
	foreign := inState(gadgets, v1alpha1.StateForeign)
	foreign.Owner, foreign.Message = "a|b @c", "``` is text"
	text := display.NewRun(applied(blocked(widgets, removal("spec.colour", "default/a")), foreign), display.View{}).Markdown()
	assert.Contains(t, text, "### CRD plan: needs attention\n")
	assert.Contains(t, text, "| `widgets.example.com` | Blocked | 1 held |\n")
	assert.Contains(t, text, "`left to a\\|b @c`")
	assert.Contains(t, text, "\n````text\nwidgets.example.com\n  ! FieldRemoved:spec.colour")
}

func TestNamedCRDsAreShownInDetail(t *testing.T) {
	changed := current(widgets)
	changed.Additions = []string{"adds spec.shape"}
	text := render(display.NewRun(applied(changed, blocked(gadgets)), display.View{Only: []string{"wid*"}}))
	assert.Equal(t, lines(widgets+": Current", "  + adds spec.shape", "", "2 CRDs: 1 unchanged. 1 held."), text)
}

func change(kind compat.Kind, subject string) plan.Finding {
	return plan.Finding{Finding: compat.Finding{Kind: kind, Subject: subject}}
}

func TestAHeldReleaseTellsWhatComesLater(t *testing.T) {
	storage, done := change(compat.StorageChanged, "v2"), change(compat.RequiredAdded, "spec.size")
	waiting := blocked(gadgets, storage, change(compat.VersionRemoved, "v1"))
	waiting.Reason, waiting.Degraded, waiting.Findings = v1alpha1.ReasonReleaseNotReady, false, waiting.Changes
	waiting.Kept = []v1alpha1.Kept{{ID: "VersionRemoved:v1", Reason: v1alpha1.KeptReleaseHeld}}
	held := blocked(widgets, removal("spec.colour", "default/a"), storage, done)
	held.Findings = held.Changes[:2]

	text := inFull(applied(waiting, held))

	ofHeld, ofWaiting, _ := strings.Cut(text, gadgets)
	assert.Contains(t, ofHeld, "FieldRemoved:spec.colour: removes")
	assert.Contains(t, ofHeld, "StorageChanged:v2: later, with what is held\n")
	assert.Contains(t, ofHeld, "RequiredAdded:spec.size\n")
	assert.Contains(t, ofWaiting, "StorageChanged:v2: later, when every CRD of the release can be made ready\n")
	assert.Contains(t, ofWaiting, "VersionRemoved:v1: later, when nothing in the release is held\n")
	assert.Equal(t, "2 CRDs. 1 held, 1 waiting for the rest of the release.", lastLine(text))
}

func TestTheTableTellsThatAnotherCRDIsTheCause(t *testing.T) {
	kept := []v1alpha1.Kept{{ID: "VersionRemoved:v1", Reason: v1alpha1.KeptReleaseHeld}}
	sibling := current(gadgets)
	sibling.Changes, sibling.Kept = []plan.Finding{change(compat.VersionRemoved, "v1")}, kept
	held := blocked(widgets, removal("spec.colour", "default/a"), change(compat.VersionRemoved, "v1"))
	held.Kept = kept

	text := brief(applied(sibling, held))

	assert.Regexp(t, gadgets+" +Current +1 kept while another CRD is held\n", text)
	assert.Regexp(t, widgets+" +Blocked +1 kept for later, 1 held\n", text)
}

func TestGravestCRDsComeFirst(t *testing.T) {
	noted, contracted := current("noted"), current("contracted")
	noted.Notes = []string{"look"}
	contracted.Changes = []plan.Finding{removal("spec.colour")}
	ahead := inState("ahead", v1alpha1.StateAhead)
	report := applied(current("unchanged"), noted, contracted, ahead, blocked("blocked"))
	var order []string
	for _, crd := range display.NewRun(report, display.View{}).CRDs {
		order = append(order, crd.Name)
	}
	assert.Equal(t, []string{"blocked", "ahead", "contracted", "noted", "unchanged"}, order)
	assert.NotContains(t, brief(report), "\nunchanged")
}

// These look for the facts alone, so that the layout is free to change.
func TestWhatARunNames(t *testing.T) {
	crd := blocked(widgets, removal("spec.colour", "default/a"), accepted(removal("spec.shape", "default/b")))
	crd.Changes[0].Harm.Places[0].Managers = []string{"flux"}
	crd.Changes[0].Harm.Places[0].Values = map[string][]any{"default/a": {"red\n"}}
	crd.Judged.Direction, crd.Judged.Sign = v1alpha1.DirectionNewer, "the version goes from 1.0 to 2.0"
	crd.Gaps, crd.Backups = []compat.Gap{{Field: "spec.new"}}, []string{"saved.yaml"}
	published := blocked(gadgets)
	published.Published = &v1alpha1.CRDStatus{Findings: []v1alpha1.Finding{
		{ID: "FieldRemoved:spec.size", Count: 7, Objects: []string{"default/c"}},
	}}
	report := applied(crd, published)
	report.Unmatched, report.Notes = []string{"*.org"}, []v1alpha1.Note{{Message: "A CRD has left."}}
	text := inFull(report)
	for _, fact := range []string{
		"FieldRemoved:spec.colour", "default/a", "flux", `"red\n"`, "FieldRemoved:spec.shape", "default/b",
		"the version goes from 1.0 to 2.0", "spec.new", "saved.yaml",
		"says its manager", "FieldRemoved:spec.size", "default/c", "6 more",
		`"*.org" matches no CRD`, "A CRD has left.",
	} {
		assert.Contains(t, text, fact)
	}
}

func TestLongListsAreCutUnlessAskedForAll(t *testing.T) {
	var harmless []plan.Finding
	for _, path := range numbered("spec.item-%d", 30) {
		harmless = append(harmless, removal(path))
	}
	manyAdditions := blocked(widgets)
	manyAdditions.Additions = numbered("adds item-%d", 30)
	for name, crd := range map[string]oneshot.CRD{
		"objects":           blocked(widgets, removal("spec.a", numbered("item-%d", 30)...)),
		"harmless findings": blocked(widgets, harmless...),
		"additions":         manyAdditions,
	} {
		assert.NotContains(t, brief(applied(crd)), "item-29", name)
		assert.Contains(t, inFull(applied(crd)), "item-29", name)
	}
}
