package display

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const (
	// A screen holds about this many results, at three lines each.
	auditResults   = 12
	auditUnchecked = 3
)

// Audit is the result of the audit command.
type Audit struct {
	*audit.Report
	// All shows every result as text.
	All bool `json:"-"`
}

// Render writes a summary, and then the worst results.
func (a Audit) Render(p *Page) {
	alike := map[string][]string{}
	if !a.All {
		a.Report, alike = foldCauses(*a.Report)
	}
	errors, warnings := a.Count(audit.Error), a.Count(audit.Warning)
	conclusion := fmt.Sprintf("%s, %s", prose.Count(errors, "error"), prose.Count(warnings, "warning"))
	if len(a.Results) == 0 {
		conclusion = "nothing found"
	}
	if len(a.Unchecked) > 0 {
		conclusion += ", but not all could be checked"
	}
	p.line("%s and %s: %s.", prose.Count(a.CRDs, "CRD"), prose.Count(a.Objects, "object"), p.paint(bold, conclusion))

	shown, hidden := a.choose()
	if len(shown) > 0 {
		p.line("")
	}
	for _, result := range shown {
		crds := alike[causeOf(result)]
		tint := map[audit.Severity]colour{audit.Error: red, audit.Warning: yellow}[result.Severity]
		p.line("%s %s: %s", p.paint(tint, string(result.Severity)), p.paint(bold, string(result.Check)),
			prose.List([]string{result.CRD}, 1, len(crds)))
		p.line("  %s", oneLine(result.Message))
		p.line("    %s", result.Command)
		if len(crds) > 1 {
			p.line("  The same cause is behind %s; --all shows each.", prose.Few(crds[1:]))
		}
	}
	if len(hidden) > 0 {
		p.line("\nNot shown: %s. --all shows every result.", prose.List(hidden, len(hidden), len(hidden)))
	}
	a.renderUnchecked(p)
	for _, note := range a.Notes {
		p.line("\nNote: %s", note)
	}
}

func causeOf(result audit.Result) string {
	return fmt.Sprint(result.Severity, " ", result.Check, " ", cmp.Or(result.Cause, result.CRD+" "+result.Message))
}

// foldCauses keeps the first result of each cause, and returns the CRDs of each.
func foldCauses(report audit.Report) (*audit.Report, map[string][]string) {
	crds := map[string][]string{}
	report.Results = slices.DeleteFunc(slices.Clone(report.Results), func(result audit.Result) bool {
		cause := causeOf(result)
		crds[cause] = append(crds[cause], result.CRD)
		return len(crds[cause]) > 1
	})
	return &report, crds
}

// choose takes the checks in turn, so that many results of one do not hide another. Errors go first.
func (a Audit) choose() (shown []audit.Result, hidden []string) {
	type group struct {
		severity audit.Severity
		check    audit.Check
	}
	seen, turns := map[group]int{}, make([]int, len(a.Results))
	order := make([]int, len(a.Results))
	for i, result := range a.Results {
		turns[i], order[i] = seen[group{result.Severity, result.Check}], i
		seen[group{result.Severity, result.Check}]++
		if result.Severity == audit.Warning && turns[i] > 0 {
			turns[i] += len(a.Results)
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return turns[i] - turns[j] })
	if !a.All {
		order = order[:min(len(order), auditResults)]
	}
	slices.Sort(order)
	for _, i := range order {
		shown = append(shown, a.Results[i])
		seen[group{a.Results[i].Severity, a.Results[i].Check}]--
	}
	for _, result := range a.Results {
		if g := (group{result.Severity, result.Check}); seen[g] > 0 {
			hidden, seen[g] = append(hidden, prose.Count(seen[g], string(g.check)+" "+string(g.severity))), 0
		}
	}
	return shown, hidden
}

func (a Audit) renderUnchecked(p *Page) {
	if len(a.Unchecked) > 0 {
		p.line("\nNot checked:")
	}
	for i, unchecked := range a.Unchecked {
		if i == auditUnchecked && !a.All {
			p.line("  and %d more", len(a.Unchecked)-i)
			break
		}
		what := "the objects of " + unchecked.CRD
		if unchecked.CRD == "" {
			what = prose.Few(unchecked.Checks)
		}
		p.line("  %s: %s", what, oneLine(unchecked.Reason))
	}
}

// AuditProgress keeps one line up to date on a terminal, and writes nothing elsewhere. End clears it.
func AuditProgress(out io.Writer) (progress func(done, total int), end func()) {
	if !isTerminal(out) {
		return func(int, int) {}, func() {}
	}
	const clearLine = "\r\x1b[K"
	return func(done, total int) { _, _ = fmt.Fprintf(out, clearLine+"Auditing: %d of %d CRDs", done, total) },
		func() { _, _ = fmt.Fprint(out, clearLine) }
}
