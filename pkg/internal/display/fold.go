package display

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/diff"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// A finding is shown without its detail, if the line would have more than this in names.
const lineWidth = 90

// section is a titled part of a folded diff.
type section struct {
	title string
	items []item
}

// item is a line. Its names come from schemas and files, and each %s of the format takes one.
type item struct {
	format string
	names  []string
	// kind and count say what the line stands for, if it is left out.
	kind  string
	count int
}

func (i item) words(quote func(string) string) string {
	quoted := make([]any, len(i.names))
	for n, name := range i.names {
		quoted[n] = quote(oneLine(name))
	}
	return fmt.Sprintf(i.format, quoted...)
}

// fold returns the diff in at most so many lines, titles included. The graver a section, the more it gets.
func (d Diff) fold(lines int) []section {
	all := []section{{"Invalid CRDs", d.invalid()}, {"Harmed manifests", d.harmed()}}
	for _, severity := range compat.Severities {
		all = append(all, section{severityTitles[severity], d.folded(severity)})
	}
	all = slices.DeleteFunc(append(all, section{"Notes", d.notes()}, section{"Also", d.rest()}),
		func(s section) bool { return len(s.items) == 0 })
	const leastItems = 3
	for _, s := range all {
		lines -= 1 + min(len(s.items), leastItems)
	}
	for i, s := range all {
		shown := min(len(s.items), leastItems+max(lines, 0))
		if lines -= max(shown-leastItems, 0); shown < len(s.items) {
			all[i].items = append(slices.Clone(s.items[:shown-1]), leftOut(s.items[shown-1:]))
		}
	}
	return all
}

func leftOut(items []item) item {
	var kinds []string
	counts, total := map[string]int{}, 0
	for _, i := range items {
		if counts[i.kind] == 0 && i.kind != "" {
			kinds = append(kinds, i.kind)
		}
		counts[i.kind], total = counts[i.kind]+max(i.count, 1), total+max(i.count, 1)
	}
	slices.SortStableFunc(kinds, func(a, b string) int { return counts[b] - counts[a] })
	for i, kind := range kinds {
		kinds[i] = fmt.Sprint(counts[kind], " ", kind)
	}
	return item{format: strings.TrimSuffix(fmt.Sprintf("and %d more: %s", total, strings.Join(kinds, ", ")), ": ")}
}

func (d Diff) invalid() (items []item) {
	for _, crd := range d.CRDs {
		if crd.Invalid != "" {
			items = append(items, item{format: "%s: %s", names: []string{crd.Name, crd.Invalid}})
		}
	}
	return items
}

func (d Diff) harmed() (items []item) {
	for _, crd := range d.CRDs {
		for _, refused := range crd.Refused {
			items = append(items, item{format: "%s would be refused: %s", names: []string{refused.Object, refused.Reason}})
		}
		for _, object := range crd.Objects {
			items = append(items, item{format: "%s would be left without %s", names: []string{object, crd.Name}})
		}
		for _, f := range crd.Findings {
			for _, place := range f.Places {
				for _, object := range place.Objects {
					format := "%s: %s, " + effects[place.Effect] + ", by %s"
					if f.isLoss {
						format += " (accepted)"
					}
					items = append(items, item{format: format, names: []string{object, place.Path.String(), f.ID}})
				}
			}
		}
	}
	return items
}

// folded makes one line of the findings that make the same change to fields of the same name.
func (d Diff) folded(severity compat.Severity) (items []item) {
	type repeats struct {
		first Finding
		crds  []string
	}
	var groups []*repeats
	byKey, plurals := map[string]*repeats{}, map[string]int{}
	for _, crd := range d.CRDs {
		plural, _, _ := strings.Cut(crd.Name, ".")
		plurals[plural]++
		if crd.Change == diff.Removed && crd.Severity == severity {
			items = append(items, item{format: "%s is removed", names: []string{crd.Name}, kind: "Removed"})
		}
		for _, f := range crd.Findings {
			if f.Accepted || f.Severity != severity {
				continue
			}
			kind, subject, _ := strings.Cut(f.ID, ":")
			key := kind + " " + subject[strings.LastIndex(subject, ".")+1:] + " " + f.Detail
			if byKey[key] == nil {
				byKey[key] = &repeats{first: f}
				groups = append(groups, byKey[key])
			}
			byKey[key].crds = append(byKey[key].crds, crd.Name)
		}
	}
	for _, g := range groups {
		kind, _, _ := strings.Cut(g.first.ID, ":")
		crd, _, _ := strings.Cut(g.crds[0], ".")
		if plurals[crd] > 1 {
			crd = g.crds[0]
		}
		line := item{format: "%s in %s", names: []string{g.first.ID, crd}, kind: kind, count: len(g.crds)}
		if detail := g.first.Detail; detail != "" && len(g.first.ID+crd+detail) <= lineWidth {
			line.format, line.names = line.format+" (%s)", append(line.names, detail)
		}
		if line.count > 1 {
			line.format += fmt.Sprintf(", and %d like it", line.count-1)
		}
		items = append(items, line)
	}
	return items
}

func (d Diff) notes() (items []item) {
	for _, crd := range d.CRDs {
		for _, note := range crd.Notes {
			items = append(items, item{format: "%s: %s", names: []string{crd.Name, note}})
		}
	}
	return items
}

func (d Diff) rest() (items []item) {
	var added []string
	additions, expanded := 0, 0
	for _, crd := range d.CRDs {
		if additions, expanded = additions+len(crd.Additions), expanded+min(len(crd.Additions), 1); crd.Change == diff.Added {
			added = append(added, crd.Name)
		}
	}
	if len(added) > 0 {
		items = append(items, item{format: prose.Count(len(added), "new CRD") + ": %s", names: []string{prose.Few(added)}})
	}
	if additions > 0 {
		items = append(items, item{format: prose.Count(additions, "addition") + " to " + prose.Count(expanded, "CRD")})
	}
	return items
}
