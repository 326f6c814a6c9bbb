package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// At a glance means this many lines of a kind for one CRD. -o json has all.
const (
	maxAdditions = 8
	maxPlaces    = 10
	maxObjects   = 10
	maxDetail    = 100
)

// Finding is something that a change removes or tightens.
type Finding struct {
	ID string `json:"id"`
	// Accept is what accepts the finding for this source.
	Accept   string   `json:"accept,omitempty"`
	Message  string   `json:"message"`
	Detail   string   `json:"detail,omitempty"`
	Versions []string `json:"versions,omitempty"`
	// Severity is the worst that the change can do. Only diff gives it.
	Severity compat.Severity `json:"severity,omitempty"`
	Accepted bool            `json:"accepted,omitempty"`
	Backward bool            `json:"backward,omitempty"`
	Effect   harm.Effect     `json:"effect,omitempty"`
	Count    int             `json:"count,omitempty"`
	Objects  []string        `json:"objects,omitempty"`
	// Places are every path that is harmed, each with its own effect.
	Places []*harm.Place `json:"places,omitempty"`
	// AcceptedPlaces are those that a rule accepts already, where others still hold the finding.
	AcceptedPlaces []*harm.Place `json:"acceptedPlaces,omitempty"`
	// Strands are the Helm releases whose manifests name the version that the finding takes away.
	Strands []string `json:"strands,omitempty"`

	// isLoss means that a rule accepts the harm, maybe under another id.
	isLoss bool
	// later says when the finding is applied, if that is not now.
	later string
	// isLeft means that the run has not applied it.
	isLeft bool
}

func newFinding(from plan.Finding) Finding {
	finding := Finding{
		ID: from.ID(), Accept: from.Accept, Message: from.Sentence(), Detail: from.Detail, Versions: from.Versions,
		Accepted: from.Accepted, Backward: from.Backward,
	}
	if tally := from.Tally(); tally != nil {
		finding.Effect, finding.Count, finding.Objects, finding.Places = tally.Effect, tally.Count, tally.Objects, tally.Places
	}
	if finding.isLoss = from.Harm == nil && from.Loss != nil; from.Harm != nil && from.Loss != nil {
		finding.AcceptedPlaces = from.Loss.Places
	}
	return finding
}

func (f Finding) holds() bool { return f.Backward || f.Count > 0 && !f.isLoss }

func (f Finding) note() string {
	if f.Detail == "" {
		return ""
	}
	return "  (" + prose.Clip(oneLine(f.Detail), maxDetail) + ")"
}

func (p *Page) findings(findings []Finding) {
	var listed []string
	for _, f := range findings {
		switch {
		case f.Count > 0:
			p.harm(f)
			listed = p.places(f, listed)
		case f.Backward:
			p.line("  %s %s: held, as a step backward%s", p.paint(yellow, "<"), f.ID, f.note())
		default:
			p.line("  %s %s%s%s", p.paint(yellow, "-"), f.ID, f.outcome(), f.note())
		}
	}
}

// outcome is what follows the id of a finding that harms no object.
func (f Finding) outcome() string {
	switch {
	case f.later != "":
		return ": " + f.later
	case f.Accepted:
		return ": accepted"
	case f.Severity != "":
		return ": " + strings.ToLower(severityTitles[f.Severity])
	}
	return ""
}

func (p *Page) harm(f Finding) {
	prefix := ""
	if f.isLoss {
		prefix = "accepted; "
	}
	if f.later != "" {
		prefix += f.later + "; "
	}
	p.line("  %s %s: %s%s%s", p.paint(red, "!"), p.paint(red, f.ID), prefix, f.Message, f.note())
}

func firstFew[T any](p *Page, items []T, limit int) []T {
	if p.all {
		return items
	}
	return items[:min(len(items), limit)]
}

var effects = map[harm.Effect]string{
	harm.LosesValue: "lost", harm.ChangesValue: "may change", harm.BecomesInvalid: "invalid", harm.CannotBeRewritten: "refuses a rewrite",
}

// places does not repeat the objects that were listed last. It returns those.
func (p *Page) places(f Finding, listed []string) []string {
	all := slices.Concat(f.Places, f.AcceptedPlaces)
	if len(all) == 0 { // a status names objects alone
		p.objects(&harm.Place{Objects: f.Objects, Count: f.Count})
	}
	shown := firstFew(p, all, maxPlaces)
	for _, place := range shown {
		line := fmt.Sprintf("%s: %s in %s", place.Path, effects[place.Effect], prose.Count(place.Count, "object"))
		if place.Empty > 0 {
			line += fmt.Sprintf(", %d empty", place.Empty)
		}
		if len(place.Managers) > 0 {
			line += "; set by " + prose.List(firstFew(p, place.Managers, 3), len(place.Managers), len(place.Managers))
		}
		if slices.Equal(place.Objects, listed) && len(listed) > 1 && len(place.Values) == 0 {
			p.line("    %s; the same objects", line)
			continue
		}
		p.line("    %s", line)
		p.objects(place)
		listed = place.Objects
	}
	if more := len(all) - len(shown); more > 0 {
		p.line("    and %s; --all shows them", prose.Count(more, "more path"))
	}
	return listed
}

func (p *Page) objects(place *harm.Place) {
	shown := firstFew(p, place.Objects, maxObjects)
	for _, object := range shown {
		line := object
		for _, value := range place.Values[object] {
			text, _ := json.Marshal(value) // it was decoded from JSON
			line += "  " + string(text)
		}
		p.line("      %s", line)
	}
	if more := place.Count - len(shown); more > 0 && len(shown) < len(place.Objects) {
		p.line("      and %d more; --all shows them", more)
	} else if more > 0 {
		p.line("      and %d more", more)
	}
}

func (p *Page) additions(additions []string) {
	shown := firstFew(p, additions, maxAdditions)
	for _, addition := range shown {
		p.line("  %s %s", p.paint(green, "+"), addition)
	}
	if more := len(additions) - len(shown); more > 0 {
		p.line("  + and %d more", more)
	}
}

// acceptIDs are all that the rule has to list: a later rule's accept replaces an earlier one's.
// With onlyHarm, assumeNewer is the way past the other findings.
func acceptIDs(findings []Finding, onlyHarm bool) (ids []string, needed bool) {
	for _, f := range findings {
		f.Backward = f.Backward && !onlyHarm
		if f.holds() && f.Effect != harm.CannotBeRewritten || f.Accepted {
			ids, needed = append(ids, cmp.Or(f.Accept, f.ID)), needed || f.holds() && !f.Accepted
		}
	}
	return ids, needed
}

func (p *Page) notes(notes []string) {
	for _, note := range notes {
		p.line("  %s %s", p.paint(yellow, "Note:"), note)
	}
}
