package display

import (
	"fmt"
	"math"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// A pull request's comment holds 65,536 characters.
const (
	markdownLines = 60
	maxCodeSpan   = 300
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
	fmt.Fprintf(&text, "### CRD changes: %s\n\n%s %s\n", outcome, d.compared(), d.verdict())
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
