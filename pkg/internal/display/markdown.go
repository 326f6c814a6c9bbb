package display

import (
	"fmt"
	"math"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// A pull request's comment holds 65,536 characters.
const (
	markdownLines = 60
	maxCodeSpan   = 300
	maxBlock      = 50_000
)

// Markdown is the diff as a pull request's comment.
func (d Diff) Markdown() string {
	outcome, lines := "failed", markdownLines
	if d.OK {
		outcome = "passed"
	}
	if d.All {
		lines = math.MaxInt
	}
	var text strings.Builder
	fmt.Fprintf(&text, "### CRD changes: %s\n\n%s %s\n", outcome, d.compared(), d.conclusion())
	for _, warning := range d.Warnings[:min(len(d.Warnings), 10)] {
		fmt.Fprintf(&text, "\n> Warning: %s\n", codeSpan(oneLine(warning)))
	}
	for _, section := range d.fold(lines) {
		fmt.Fprintf(&text, "\n#### %s\n\n", section.title)
		for _, item := range section.items {
			fmt.Fprintf(&text, "- %s\n", item.words(codeSpan))
		}
	}
	return text.String()
}

// Markdown is the run as a pull request's comment. What needs a person stands in a block, so that it can be pasted.
func (r Run) Markdown() string {
	outcome, rest := "needs attention", &Page{}
	if r.OK {
		outcome = "passed"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "### CRD plan: %s\n\n%s\n", outcome, r.summary(rest))
	rows, more := r.rows()
	if len(rows) > 0 {
		text.WriteString("\n| CRD | State | Change |\n|---|---|---|\n")
	}
	for _, crd := range rows {
		change := crd.change()
		if crd.State == v1alpha1.StateForeign { // it names the owner, which is anybody's text
			change = strings.ReplaceAll(codeSpan(oneLine(change)), "|", `\|`)
		}
		fmt.Fprintf(&text, "| %s | %s | %s |\n", codeSpan(crd.Name), crd.describeState(), change)
	}
	if more > 0 {
		fmt.Fprintf(&text, "| and %d more | | |\n", more)
	}
	if r.renderRest(rest); rest.Len() > 0 {
		block, fence := strings.TrimSpace(prose.Clip(rest.String(), maxBlock)), "```"
		for strings.Contains(block, fence) {
			fence += "`"
		}
		fmt.Fprintf(&text, "\n%stext\n%s\n%s\n", fence, block, fence)
	}
	return text.String()
}

// codeSpan makes one line of text show as it is: no link, mention, tag or emphasis.
func codeSpan(text string) string {
	text, fence := prose.Clip(text, maxCodeSpan), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
