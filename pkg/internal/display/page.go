// Package display shapes the commands' results: as text for people, and as the documents of -o json.
package display

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// Page collects text, with colour only if it is bound for a terminal.
type Page struct {
	strings.Builder
	coloured bool
	// all lifts the limits on lists.
	all bool
}

// NewPage returns an empty page for out.
func NewPage(out io.Writer) *Page {
	return &Page{coloured: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (p *Page) paint(c colour, text string) string {
	if !p.coloured || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (p *Page) line(format string, args ...any) { fmt.Fprintf(&p.Builder, format+"\n", args...) }

func stateColour(state v1alpha1.State, inTrouble bool) colour {
	switch {
	case inTrouble:
		return red
	case state == v1alpha1.StateCurrent:
		return green
	case state == v1alpha1.StateForeign:
		return plain
	}
	return yellow
}

// oneLine folds text that a schema's author wrote, such as a CEL rule.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// paragraph leaves one empty line, unless the page is empty.
func (p *Page) paragraph() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.line("")
	}
}

type cell struct {
	text   string
	colour colour
}

// table aligns by the text alone, which a tabwriter cannot do once cells have colours.
func (p *Page) table(rows [][]cell) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell.text))
		}
	}
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			line += p.paint(cell.colour, cell.text) + strings.Repeat(" ", widths[i]-len(cell.text)+3)
		}
		p.line("%s", strings.TrimRight(line, " "))
	}
}
