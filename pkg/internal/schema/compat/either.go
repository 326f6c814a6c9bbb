package compat

import (
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Loosening each keyword on its own can let through a value that both releases refuse: between
// "0 to 10" and "20 to 30" lies 15. So such a node also gets an anyOf, with each release's keywords.

// eitherSign is the last alternative of such an anyOf. It is found by that, so it must never change.
var eitherSign = Schema{
	Enum: []apiextv1.JSON{{Raw: []byte(`"(crd-manager allows what either release does, until the update is through)"`)}},
}

// maxAlternatives drops the oldest release's, where many were held one after the other.
const maxAlternatives = 8

// valueKeywords compares the keywords, other than CEL rules, that say which values a node allows.
func (c *comparer) valueKeywords(at site, live, desired, out *Schema, heldRules apiextv1.ValidationRules) {
	live, liveAlternatives := splitAlternatives(live)
	desired, alternatives := splitAlternatives(desired)
	out.AllOf = desired.AllOf
	isReplacedByRule := len(heldRules) > 0 || len(at.heldRules) > 0 && anyMentions(at.heldRules, fieldName(at.path))
	at.heldRules = slices.Concat(at.heldRules, heldRules)

	heldBefore, additionsBefore := c.held, len(c.additions)
	c.required(at, live, desired, out)
	afterRequired := len(c.additions)
	c.enum(at, live, desired, out)
	c.bounds(at, live, desired, out)
	c.pattern(at, live, desired, out)
	c.format(at, live, desired, out)
	c.combinators(at, live, desired, out)
	isHeld, isRelaxed := c.held > heldBefore, len(c.additions) > additionsBefore
	lapses := isHeld && isRelaxed && !loosensExactly(live, desired)

	switch {
	case isReplacedByRule && len(c.additions) > afterRequired && (len(live.Enum) == 0 || len(desired.Enum) == 0):
		required := out.Required
		copyKeywords(live, out)
		out.Required, c.additions, alternatives = required, c.additions[:afterRequired], liveAlternatives
	case lapses && (c.Caution > EitherRule || at.path == fieldpath.Root): // a root with a status subresource may have no anyOf
		copyKeywords(live, out)
		c.additions, alternatives = c.additions[:additionsBefore], liveAlternatives
	case lapses || isHeld && liveAlternatives != nil:
		alternatives = unite(orOwn(liveAlternatives, live), orOwn(alternatives, desired))
	}
	if alternatives != nil {
		out.AllOf = append(slices.Clip(out.AllOf), Schema{AnyOf: append(slices.Clip(alternatives), eitherSign)})
	}
}

// withTypeAsBounds returns a node whose type is widened, with bounds that refuse what only the wider type
// has. Otherwise all such values would pass for as long as the validation that comes with them is held.
func withTypeAsBounds(live, desired *Schema) *Schema {
	if Equal(keywordsOf(desired), &Schema{}) && len(desired.XValidations) == 0 {
		return live
	}
	out := *live
	switch {
	case desired.Type == "number" && live.MultipleOf == nil:
		out.MultipleOf = new(1.0)
	case desired.XIntOrString && live.Type == "integer":
		out.MinLength, out.MaxLength = new(int64(1)), new(int64(0))
	case desired.XIntOrString && live.Type == "string":
		out.Minimum, out.Maximum = new(1.0), new(0.0)
	}
	return &out
}

// IsEither reports whether an item of allOf is our anyOf of two releases' keywords.
func IsEither(item Schema) bool {
	return len(item.AnyOf) > 0 && Equal(&item.AnyOf[len(item.AnyOf)-1], &eitherSign)
}

// splitAlternatives returns a node without our anyOf, and the alternatives in that.
func splitAlternatives(node *Schema) (own *Schema, alternatives []Schema) {
	i := slices.IndexFunc(node.AllOf, IsEither)
	if i < 0 {
		return node, nil
	}
	own = new(*node)
	own.AllOf = slices.Concat(node.AllOf[:i], node.AllOf[i+1:])
	anyOf := node.AllOf[i].AnyOf
	return own, anyOf[:len(anyOf)-1]
}

func orOwn(alternatives []Schema, node *Schema) []Schema {
	if alternatives != nil {
		return alternatives
	}
	return []Schema{*keywordsOf(node)}
}

func unite(live, desired []Schema) []Schema {
	all := slices.Clone(live)
	for _, alternative := range desired {
		if !slices.ContainsFunc(all, func(known Schema) bool { return Equal(&known, &alternative) }) {
			all = append(all, alternative)
		}
	}
	return all[max(0, len(all)-maxAlternatives):]
}

// loosensExactly is true if the two differ only in their enums, or only in their patterns.
func loosensExactly(live, desired *Schema) bool {
	otherEnum, otherPattern := keywordsOf(live), keywordsOf(live)
	otherEnum.Enum, otherPattern.Pattern = desired.Enum, desired.Pattern
	return Equal(otherEnum, keywordsOf(desired)) || Equal(otherPattern, keywordsOf(desired))
}

// keywordsOf returns a node's value keywords, in the form that an anyOf may hold.
func keywordsOf(node *Schema) *Schema {
	keywords := &Schema{}
	copyKeywords(node, keywords)
	// Types may stand in a combinator only where they spell out int-or-string.
	if Equal(&Schema{AnyOf: keywords.AnyOf}, intOrString) {
		keywords.AnyOf = nil
	}
	if len(keywords.AllOf) > 0 && Equal(&keywords.AllOf[0], intOrString) {
		keywords.AllOf = keywords.AllOf[1:]
	}
	return keywords
}

func copyKeywords(from, to *Schema) {
	to.Required, to.Enum, to.Pattern, to.Format, to.MultipleOf = from.Required, from.Enum, from.Pattern, from.Format, from.MultipleOf
	to.Maximum, to.ExclusiveMaximum, to.Minimum, to.ExclusiveMinimum = from.Maximum, from.ExclusiveMaximum, from.Minimum, from.ExclusiveMinimum
	to.MaxLength, to.MinLength, to.MaxItems, to.MinItems = from.MaxLength, from.MinLength, from.MaxItems, from.MinItems
	to.MaxProperties, to.MinProperties = from.MaxProperties, from.MinProperties
	to.AllOf, to.AnyOf, to.OneOf, to.Not = from.AllOf, from.AnyOf, from.OneOf, from.Not
}
