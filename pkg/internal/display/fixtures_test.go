package display_test

import (
	"fmt"
	"io"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const widgets, gadgets = "widgets.example.com", "gadgets.example.com"

func render(result interface{ Render(*display.Page) }) string {
	page := display.NewPage(io.Discard)
	result.Render(page)
	return page.String()
}

func lines(all ...string) string { return strings.Join(all, "\n") + "\n" }

func lastLine(text string) string {
	text = strings.TrimSuffix(text, "\n")
	return text[strings.LastIndex(text, "\n")+1:]
}

// numbered returns count texts, each with its number in the place of %d.
func numbered(format string, count int) []string {
	var texts []string
	for i := range count {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

// inState is a managed CRD that is ready, and in no trouble.
func inState(name string, state v1alpha1.State) oneshot.CRD {
	crd := oneshot.CRD{OK: true}
	crd.Name, crd.State, crd.Mode, crd.Ready = name, state, v1alpha1.ModeManage, true
	return crd
}

func current(name string) oneshot.CRD { return inState(name, v1alpha1.StateCurrent) }

// blocked is a CRD whose update these findings hold.
func blocked(name string, findings ...plan.Finding) oneshot.CRD {
	crd := inState(name, v1alpha1.StateBlocked)
	crd.OK, crd.Degraded, crd.Reason, crd.Changes = false, true, v1alpha1.ReasonObjectsHarmed, findings
	crd.Message = "The update is held."
	return crd
}

// ofUnknownAge is a CRD with a field that its source lacks, where nothing tells which is newer.
func ofUnknownAge(name string, finding plan.Finding) oneshot.CRD {
	crd := inState(name, v1alpha1.StateAhead)
	crd.MayAssumeNewer, crd.Changes = true, []plan.Finding{backward(finding)}
	return crd
}

// removal removes a field in which these objects have a value.
func removal(path string, objects ...string) plan.Finding {
	finding := plan.Finding{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: path}}
	if len(objects) > 0 {
		finding.Harm = tally(place(path, harm.LosesValue, objects...))
	}
	return finding
}

func place(path string, effect harm.Effect, objects ...string) *harm.Place {
	return &harm.Place{Path: fieldpath.Path(path), Effect: effect, Count: len(objects), Objects: objects}
}

// tally takes its effect and its objects from the first place.
func tally(places ...*harm.Place) *harm.Tally {
	return &harm.Tally{Effect: places[0].Effect, Count: places[0].Count, Objects: places[0].Objects, Places: places}
}

func accepted(finding plan.Finding) plan.Finding {
	finding.Accepted, finding.Harm, finding.Loss = true, nil, finding.Harm
	return finding
}

func backward(finding plan.Finding) plan.Finding {
	finding.Backward = true
	return finding
}

// applied is the report of apply -f.
func applied(crds ...oneshot.CRD) *oneshot.Report {
	return &oneshot.Report{Origin: plan.FromFlags, CRDs: crds}
}

func brief(report *oneshot.Report) string { return render(display.NewRun(report, display.View{})) }

func inFull(report *oneshot.Report) string {
	return render(display.NewRun(report, display.View{All: true}))
}
