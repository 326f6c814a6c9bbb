package display

import (
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/restore"
)

// Restore is the result of the restore command.
type Restore struct {
	*restore.Report
	All bool `json:"-"`
}

// Render names the objects that did not get their values back.
func (r Restore) Render(p *Page) {
	p.all = r.All
	verb, gains := "restored", "The CRD has got back"
	if r.DryRun {
		verb, gains = "would be restored", "The CRD would get back"
	}
	for _, outcome := range r.Backups {
		title := p.paint(bold, outcome.CRD)
		if len(r.Backups) > 1 {
			title += ", backup " + outcome.ID
		}
		p.line("%s: %d of %s %s.", title, outcome.Restored, prose.Count(outcome.Objects, "object"), verb)
		if len(outcome.PutBack) > 0 {
			p.line("  %s %s.", gains, prose.List(firstFew(p, outcome.PutBack, maxPlaces), len(outcome.PutBack), len(outcome.PutBack)))
		}
		p.problems(yellow, "Left as it is:", outcome.Left)
		p.problems(red, "Not restored:", outcome.Failed)
		if outcome.Error != "" {
			p.line("  %s %s.", p.paint(red, "Stopped:"), outcome.Error)
		}
	}
	summary := p.paint(green, "Every lost value is back, unless it has been edited since.")
	switch {
	case !r.OK:
		summary = p.paint(red, "Some values are not back. They are still in the backup, and restore can be run again.")
	case r.DryRun:
		summary = p.paint(green, "Nothing is known to be in the way.")
	}
	if r.DryRun {
		summary += " Nothing was written."
	}
	p.line("%s", summary)
}

func (p *Page) problems(c colour, title string, problems []restore.Problem) {
	shown := firstFew(p, problems, refusalsShown)
	for _, problem := range shown {
		p.line("  %s %s: %s.", p.paint(c, title), strings.TrimSpace(problem.Object+" "+problem.Path), problem.Reason)
	}
	if more := len(problems) - len(shown); more > 0 {
		p.line("  and %d more; --all shows them", more)
	}
}
