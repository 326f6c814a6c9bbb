package compat

import "github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"

// Caution is how much of the live validation a composed spec keeps. It rises each time that the API
// server refuses such a spec, mostly for the cost of its CEL rules. Records store it.
type Caution int

const (
	// EitherRule allows what the old or the new validation does.
	EitherRule Caution = iota
	// LiveRules keeps the old validation, and leaves out the rules of new fields, which can lean on a held bound.
	LiveRules
	// LiveSizes also keeps the old limits on lengths, from which the cost of a rule is estimated.
	LiveSizes
)

func (c Caution) apply(live, expanded *Spec) *Spec {
	if c == EitherRule {
		return expanded
	}
	out := WithoutRulesOnNewFields(live, expanded)
	if c == LiveRules {
		return out
	}
	editKnownVersions(live, out, func(known, node *Schema) {
		if known != nil && sameShape(known, node) {
			node.MaxLength = smaller(known.MaxLength, node.MaxLength)
			node.MaxItems = smaller(known.MaxItems, node.MaxItems)
			node.MaxProperties = smaller(known.MaxProperties, node.MaxProperties)
		}
	})
	return out
}

func smaller(a, b *int64) *int64 {
	if a == nil || b != nil && *b < *a {
		return b
	}
	return a
}

// WithoutRulesOnNewFields returns a copy of expanded, with no CEL rule on the fields that it adds to a live version.
func WithoutRulesOnNewFields(live, expanded *Spec) *Spec {
	out := expanded.DeepCopy()
	editKnownVersions(live, out, func(known, node *Schema) {
		if known == nil {
			node.XValidations = nil
		}
	})
	return out
}

// editKnownVersions visits each node of the versions that both specs have, with live's node or nil.
func editKnownVersions(live, spec *Spec, edit func(known, node *Schema)) {
	for _, version := range spec.Versions {
		if before := RootSchema(live, version.Name); before != nil {
			fieldpath.Edit(RootSchema(spec, version.Name), fieldpath.Root, func(path fieldpath.Path, node *Schema) {
				edit(fieldpath.Find(before, path), node)
			})
		}
	}
}
