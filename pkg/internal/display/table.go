package display

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// maxRows is for the CRDs that need nobody. With the lines around it, such a table fits a screen.
const maxRows = 28

// rows are the CRDs of the table, and more counts those that have no room in it.
func (r Run) rows() (rows []CRDRun, more int) {
	calm := 0
	for _, crd := range r.CRDs {
		if crd.isUnchanged() {
			continue
		}
		if !crd.needsAttention() {
			calm++
		}
		if crd.needsAttention() || calm <= maxRows {
			rows = append(rows, crd)
		}
	}
	return rows, max(calm-maxRows, 0)
}

func (r Run) renderTable(p *Page) {
	rows, more := r.rows()
	if len(rows) == 0 {
		return
	}
	cells := [][]cell{{{text: "CRD"}, {text: "STATE"}, {text: "CHANGE"}}}
	for _, crd := range rows {
		cells = append(cells, []cell{{text: crd.Name}, {crd.describeState(), stateColour(crd.State, !crd.OK)}, {text: crd.change()}})
	}
	p.table(cells)
	if more > 0 {
		p.line("and %d more; --all shows them", more)
	}
}

// change says in a few words what happens to the CRD now, and what later.
func (c CRDRun) change() string {
	var applied, tightened, lost, later, held, backward int
	for _, f := range c.Findings {
		kind, _, _ := strings.Cut(f.ID, ":")
		switch {
		case f.Backward:
			backward++
		case f.holds():
			held++
		case f.later != "" || f.isLeft:
			later++
		case f.isLoss:
			lost++
		case compat.Kind(kind).Removes():
			applied++
		case compat.Kind(kind) != compat.StorageChanged:
			tightened++
		}
	}
	var parts counts
	switch {
	case c.isCreated():
		return "new"
	case c.State == v1alpha1.StateForeign:
		return "left to " + cmp.Or(c.Owner, "its owner")
	}
	parts.add(len(c.Additions), "added")
	parts.add(tightened, "tightened")
	parts.add(applied, "removed")
	parts.add(lost, "applied with a loss")
	if slices.Contains(c.Steps, plan.Migrate) {
		parts = append(parts, "objects rewritten")
	}
	parts.add(later, c.whenLater())
	parts.add(backward, "kept beyond the source")
	parts.add(held, "held")
	switch {
	case len(parts) > 0:
		return strings.Join(parts, ", ")
	case slices.Contains(c.Steps, plan.Expand):
		return "descriptions or metadata"
	case c.isWritten():
		return "labels and annotations"
	}
	return "none"
}

func (c CRDRun) whenLater() string {
	keepsFor := func(reason v1alpha1.KeptReason) bool {
		return slices.ContainsFunc(c.Kept, func(kept v1alpha1.Kept) bool { return kept.Reason == reason })
	}
	switch {
	case keepsFor(v1alpha1.KeptWaiting):
		return "kept until " + c.RemoveAt.Format(time.RFC3339)
	case keepsFor(v1alpha1.KeptReleaseHeld) && !c.isHeld():
		return "kept while another CRD is held"
	}
	return "kept for later"
}
