package harm

import (
	"encoding/json"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// Fence returns the live spec with the fields that the change prunes closed to new values. A write
// that sets one is then refused, where it would have lost the value in silence. Any other write
// passes, and a fence prunes nothing. So it leaves open what no schema can close that precisely:
// undeclared keys, nulls, and accepted values that ratcheting would not let stand.
func (c Change) Fence(inMigration bool, accepted Report) (*compat.Spec, error) {
	var roots []*node
	for _, version := range c.Live.Versions {
		compiled, err := validate.New(compat.RootSchema(c.Live, version.Name))
		if err != nil {
			return nil, err
		}
		roots = append(roots, compiled.Structural)
	}
	paths := slices.DeleteFunc(c.writePaths(), func(w writePath) bool { return w.inMigration != inMigration || !w.mayPrune() })
	out := c.Live.DeepCopy()
	for _, version := range compat.ServedVersions(out) {
		fieldpath.Edit(compat.RootSchema(out, version), fieldpath.Root, func(path fieldpath.Path, schema *compat.Schema) {
			// A webhook may pass a value on from any version, so each one that has the path is closed.
			isAtRisk := slices.ContainsFunc(paths, func(w writePath) bool { return w.endangers(path) || w.retypes(path, schema) })
			if !isAtRisk || accepted.holdsUnratcheted(path) {
				return
			}
			enum := append([]apiextv1.JSON{{Raw: []byte(compat.FenceSign)}}, defaultsAt(roots, path)...)
			if len(schema.Enum) == 0 {
				schema.Enum = enum
			} else {
				schema.AllOf = append(schema.AllOf, compat.Schema{Enum: enum})
			}
		})
	}
	return out, nil
}

// retypes reports whether the field at path gets a type that none of its present values has.
func (w writePath) retypes(path fieldpath.Path, today *compat.Schema) bool {
	next := fieldpath.Find(w.schema, path)
	if next == nil || w.prunedToday == nil || today.Nullable {
		return false
	}
	before := fieldpath.Find(w.prunedToday, path)
	isNumber := func(schema *compat.Schema) bool { return schema.Type == "integer" || schema.Type == "number" }
	isOther := next.Type != "" && today.Type != next.Type && (!isNumber(today) || !isNumber(next)) ||
		next.XIntOrString && today.Type != "string" && !isNumber(today)
	return before != nil && before.Type == today.Type && today.Type != "" && isOther
}

// endangers reports whether path is a topmost field all of whose values are newly pruned.
func (w writePath) endangers(path fieldpath.Path) bool {
	steps := path.Steps()
	if len(steps) == 0 || fieldpath.Keeps(w.schema, path) || w.prunedToday != nil && !fieldpath.Keeps(w.prunedToday, path) {
		return false
	}
	parent := fieldpath.Join(steps[:len(steps)-1])
	switch steps[len(steps)-1].Kind {
	case fieldpath.Items:
		return false // a list's own items are never pruned
	case fieldpath.Values:
		if node := fieldpath.Find(w.schema, parent); node == nil || len(node.Properties) > 0 {
			return false // some keys stay
		}
	}
	return fieldpath.Keeps(w.schema, parent)
}

// holdsUnratcheted reports whether objects hold a value at path that a fence would refuse even
// unchanged: in a list, or in a status, which Kubernetes 1.30 does not ratchet.
func (r Report) holdsUnratcheted(path fieldpath.Path) bool {
	if !fieldpath.Path("status").Covers(path) && !slices.Contains(path.Steps(), fieldpath.Step{Kind: fieldpath.Items}) {
		return false
	}
	for _, tally := range r {
		if slices.ContainsFunc(tally.Places, func(place *Place) bool { return path.Covers(place.Path) || place.Path.Covers(path) }) {
			return true
		}
	}
	return false
}

// defaultsAt returns the values that any version's defaulting puts at path, which a fence has to let through.
func defaultsAt(roots []*node, path fieldpath.Path) []apiextv1.JSON {
	var spellings []string
	steps := path.Steps()
	for _, root := range roots {
		for depth := range len(steps) + 1 {
			ancestor := nodeAt(root, fieldpath.Join(steps[:depth]))
			filledIn, found := validate.DefaultOf(ancestor)
			if !found {
				continue
			}
			for _, value := range []any{ancestor.Default.Object, filledIn} {
				valuesAt(value, steps[depth:], func(value any) {
					if raw, err := json.Marshal(value); err == nil && value != nil {
						spellings = append(spellings, string(raw))
					}
				})
			}
		}
	}
	slices.Sort(spellings)
	var values []apiextv1.JSON
	for _, raw := range slices.Compact(spellings) {
		values = append(values, apiextv1.JSON{Raw: []byte(raw)})
	}
	return values
}

// Unfence returns the spec without fences, which is the same pointer if it has none.
func Unfence(spec *compat.Spec) *compat.Spec {
	if len(compat.Fenced(spec)) == 0 {
		return spec
	}
	out := spec.DeepCopy()
	for _, version := range out.Versions {
		fieldpath.Edit(compat.RootSchema(out, version.Name), fieldpath.Root, func(_ fieldpath.Path, schema *compat.Schema) {
			if compat.IsFence(*schema) {
				schema.Enum = nil
			}
			schema.AllOf = slices.DeleteFunc(schema.AllOf, compat.IsFence)
		})
	}
	return out
}
