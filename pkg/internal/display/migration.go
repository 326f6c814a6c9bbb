package display

import (
	"fmt"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const refusalsShown = 20

// Migration is the result of the migrate command.
type Migration struct{ *migrate.Report }

// Render leaves out the CRDs that needed nothing.
func (m Migration) Render(p *Page) {
	counts := map[migrate.State]int{}
	for _, crd := range m.CRDs {
		if counts[crd.State]++; crd.State == migrate.Unchanged && len(crd.Notes) == 0 {
			continue
		}
		state := string(crd.State)
		if m.DryRun {
			state = map[migrate.State]string{migrate.Migrated: "would be migrated", migrate.Failed: "would fail",
				migrate.Skipped: "would be skipped", migrate.Unchanged: state}[crd.State]
		}
		p.line("%s: %s", p.paint(bold, crd.Name),
			p.paint(map[migrate.State]colour{migrate.Migrated: green, migrate.Failed: red}[crd.State], state))
		for _, line := range changesOf(crd) {
			p.line("  %s", line)
		}
		renderRefusals(p, crd.Refused)
	}
	for _, note := range m.Notes {
		p.line("Note: %s", note)
	}
	summary := fmt.Sprintf("%s: %d migrated, %d unchanged, %d skipped, %d failed.", prose.Count(len(m.CRDs), "CRD"),
		counts[migrate.Migrated], counts[migrate.Unchanged], counts[migrate.Skipped], counts[migrate.Failed])
	if m.DryRun {
		summary += " This was a dry run, and nothing was written."
	}
	p.line("%s", summary)
}

func changesOf(crd migrate.Outcome) (lines []string) {
	for _, change := range []struct {
		count int
		text  string
	}{
		{len(crd.Recovered), "served meanwhile: " + strings.Join(crd.Recovered, ", ")},
		{crd.Moved, fmt.Sprintf("objects stored anew: %d of %d", crd.Moved, crd.Objects)},
		{crd.ManagedFields, "managedFields fixed: " + prose.Count(crd.ManagedFields, "object")},
		{len(crd.Trimmed), "out of storedVersions: " + strings.Join(crd.Trimmed, ", ")},
		{crd.OwnerReferences, fmt.Sprint("owner references fixed: ", crd.OwnerReferences)},
		{len(crd.Message), oneLine(crd.Message)},
	} {
		if change.count > 0 {
			lines = append(lines, change.text)
		}
	}
	for _, release := range crd.HelmReleases {
		lines = append(lines,
			fmt.Sprintf("Helm release %s: its stored manifest goes from %s to %s", release.Name, prose.Few(release.From), release.To))
		for _, file := range release.Saved {
			lines = append(lines,
				"  To undo that before its next upgrade: kubectl replace -f "+prose.ShellQuote(file)+" (the file holds the release's values)")
		}
	}
	return append(lines, crd.Notes...)
}

func renderRefusals(p *Page, refused []migrate.Refusal) {
	advised := map[string]bool{"": true}
	for i, object := range refused {
		if i == refusalsShown {
			p.line("  and %d more; -o json names all", len(refused)-i)
			break
		}
		p.line("  ! %s: %s", object.Object, oneLine(object.Reason))
		if !advised[object.Advice] {
			advised[object.Advice] = true
			p.line("    %s", object.Advice)
		}
	}
}
