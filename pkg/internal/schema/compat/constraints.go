package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// constraints loosens out, a copy of desired, until it allows all that live does at this one node.
// It returns the node's new CEL rules, if those are held.
func (c *comparer) constraints(at site, live, desired, out *Schema) (heldRules apiextv1.ValidationRules) {
	heldRules = c.rules(at, live, desired, out)
	c.valueKeywords(at, live, desired, out, heldRules)
	c.topology(at, live, desired, out)

	if live.Nullable && !desired.Nullable && c.findAt(at, NullableRemoved, "") {
		out.Nullable = true
	}
	c.relaxed(at, desired.Nullable && !live.Nullable)

	if fieldpath.Preserves(live) && !fieldpath.Preserves(desired) && c.findAt(at, UnknownFieldsPruned, "") {
		out.XPreserveUnknownFields = live.XPreserveUnknownFields
	}
	c.relaxed(at, fieldpath.Preserves(desired) && !fieldpath.Preserves(live))

	if before, after := defaultText(live), defaultText(desired); before != after && c.findAt(at, DefaultChanged, changed(before, after)) {
		out.Default = live.Default
	}
	c.unclassified(at, live, desired, out)
	return heldRules
}

func (c *comparer) relaxed(at site, isRelaxed bool) {
	if isRelaxed {
		c.add("relaxes " + at.path.String())
	}
}

func defaultText(schema *Schema) string {
	return string(ptr.Deref(schema.Default, apiextv1.JSON{}).Raw)
}

func (c *comparer) required(at site, live, desired, out *Schema) {
	held := slices.DeleteFunc(without(desired.Required, live.Required), func(name string) bool {
		return !c.findAt(at.down(at.path.Field(name)), RequiredAdded, "")
	})
	out.Required = without(desired.Required, held)
	for _, name := range without(live.Required, desired.Required) {
		if anyMentions(at.heldRules, name) {
			out.Required = append(out.Required, name) // until the rule that replaces it applies
		} else {
			c.relaxed(at.down(at.path.Field(name)), true)
		}
	}
}

func (c *comparer) enum(at site, live, desired, out *Schema) {
	if len(desired.Enum) == 0 {
		c.relaxed(at, len(live.Enum) > 0)
		return
	}
	if len(live.Enum) == 0 {
		if c.findAt(at, EnumAdded, "") {
			out.Enum = nil
		}
		return
	}
	spell := func(values []apiextv1.JSON) (texts []string) {
		for _, value := range values {
			texts = append(texts, string(value.Raw))
		}
		return texts
	}
	before, after := spell(live.Enum), spell(desired.Enum)
	for _, value := range without(after, before) {
		c.add(fmt.Sprintf("adds the value %s to %s", value, at.path))
	}
	for _, value := range without(before, after) {
		if !c.findAt(at, EnumValueRemoved, value, enumElement(at.version, at.path, []byte(value))) {
			return
		}
	}
	out.Enum = nil
	for _, value := range union(before, after) {
		out.Enum = append(out.Enum, apiextv1.JSON{Raw: []byte(value)})
	}
}

// bound is one limit. Sign is 1 for a maximum and -1 for a minimum.
type bound[N int64 | float64] struct {
	limit     *N
	exclusive bool
	sign      N
}

func (b bound[N]) tighterThan(other bound[N]) bool {
	switch {
	case b.limit == nil || other.limit == nil:
		return b.limit != nil
	case *b.limit == *other.limit:
		return b.exclusive && !other.exclusive
	}
	return *b.limit*b.sign < *other.limit*b.sign
}

func (b bound[N]) String() string {
	switch {
	case b.limit == nil:
		return ""
	case b.exclusive:
		return fmt.Sprint(*b.limit, " exclusive")
	}
	return fmt.Sprint(*b.limit)
}

func looser[N int64 | float64](c *comparer, at site, keyword string, live, desired bound[N]) (limit *N, exclusive bool) {
	if desired.tighterThan(live) && c.findAt(at, BoundTightened, keyword+" "+changed(live.String(), desired.String())) {
		return live.limit, live.exclusive
	}
	c.relaxed(at, live.tighterThan(desired))
	return desired.limit, desired.exclusive
}

func (c *comparer) bounds(at site, live, desired, out *Schema) {
	count := func(keyword string, sign int64, live, desired *int64) *int64 {
		if sign < 0 && ptr.Deref(live, 0) == ptr.Deref(desired, 0) {
			return desired // a minimum count of zero is no bound
		}
		limit, _ := looser(c, at, keyword, bound[int64]{limit: live, sign: sign}, bound[int64]{limit: desired, sign: sign})
		return limit
	}
	out.MaxLength = count("maxLength", 1, live.MaxLength, desired.MaxLength)
	out.MinLength = count("minLength", -1, live.MinLength, desired.MinLength)
	out.MaxItems = count("maxItems", 1, live.MaxItems, desired.MaxItems)
	out.MinItems = count("minItems", -1, live.MinItems, desired.MinItems)
	out.MaxProperties = count("maxProperties", 1, live.MaxProperties, desired.MaxProperties)
	out.MinProperties = count("minProperties", -1, live.MinProperties, desired.MinProperties)
	out.Maximum, out.ExclusiveMaximum = looser(c, at, "maximum",
		bound[float64]{live.Maximum, live.ExclusiveMaximum, 1}, bound[float64]{desired.Maximum, desired.ExclusiveMaximum, 1})
	out.Minimum, out.ExclusiveMinimum = looser(c, at, "minimum",
		bound[float64]{live.Minimum, live.ExclusiveMinimum, -1}, bound[float64]{desired.Minimum, desired.ExclusiveMinimum, -1})

	if desired.MultipleOf != nil && !ptr.Equal(live.MultipleOf, desired.MultipleOf) &&
		c.findAt(at, BoundTightened, fmt.Sprint("multipleOf ", *desired.MultipleOf)) {
		out.MultipleOf = nil
	}
	c.relaxed(at, live.MultipleOf != nil && out.MultipleOf == nil)
}

// pattern allows both patterns for the meantime, or no value could be moved from one to the other.
func (c *comparer) pattern(at site, live, desired, out *Schema) {
	if desired.Pattern == "" || desired.Pattern == live.Pattern {
		c.relaxed(at, desired.Pattern != live.Pattern)
		return
	}
	if !c.findAt(at, PatternChanged, changed(live.Pattern, desired.Pattern)) {
		return
	}
	out.Pattern = live.Pattern
	wanted := "(?:" + desired.Pattern + ")"
	if live.Pattern == "" || strings.Contains(live.Pattern, wanted) {
		return
	}
	either := "(?:" + live.Pattern + ")|" + wanted
	if _, err := regexp.Compile(either); err == nil {
		out.Pattern = either
		c.relaxed(at, true)
	}
}

func (c *comparer) format(at site, live, desired, out *Schema) {
	setsCELType := slices.Contains([]string{"byte", "date", "date-time", "duration"}, live.Format)
	switch {
	case live.Format == desired.Format:
	case desired.Format == "" && (!at.underRules || !setsCELType),
		live.Format == "int32" && desired.Format == "int64",
		live.Format == "float" && desired.Format == "double":
		c.relaxed(at, true)
	case c.findAt(at, FormatChanged, changed(live.Format, desired.Format)):
		out.Format = live.Format
	}
}

// intOrString is how generators spell out x-kubernetes-int-or-string. It constrains nothing more.
var intOrString = &Schema{AnyOf: []Schema{{Type: "integer"}, {Type: "string"}}}

func (c *comparer) combinators(at site, live, desired, out *Schema) {
	// stays reports whether the desired spec's use of a keyword asks no more than the live one.
	stays := func(keyword string, before, after *Schema) bool {
		if Equal(before, after) || desired.XIntOrString && Equal(after, intOrString) {
			return true
		}
		c.relaxed(at, !Equal(before, &Schema{}))
		return Equal(after, &Schema{}) || !c.findAt(at, SchemaChanged, keyword)
	}
	if len(live.AllOf)+len(desired.AllOf) > 0 && !stays("allOf", &Schema{AllOf: live.AllOf}, &Schema{AllOf: desired.AllOf}) {
		out.AllOf = nil
	}
	if len(live.AnyOf)+len(desired.AnyOf) > 0 && !stays("anyOf", &Schema{AnyOf: live.AnyOf}, &Schema{AnyOf: desired.AnyOf}) {
		out.AnyOf = nil
	}
	if len(live.OneOf)+len(desired.OneOf) > 0 && !stays("oneOf", &Schema{OneOf: live.OneOf}, &Schema{OneOf: desired.OneOf}) {
		out.OneOf = nil
	}
	if (live.Not != nil || desired.Not != nil) && !stays("not", &Schema{Not: live.Not}, &Schema{Not: desired.Not}) {
		out.Not = nil
	}
}

// topology holds back any change of list or map type: even a looser one changes what
// server-side apply removes.
func (c *comparer) topology(at site, live, desired, out *Schema) {
	listType := func(s *Schema) string {
		return strings.Join(append([]string{ptr.Deref(s.XListType, "atomic")}, slices.Sorted(slices.Values(s.XListMapKeys))...), " ")
	}
	if before, after := listType(live), listType(desired); before != after && c.findAt(at, ListTypeChanged, changed(before, after)) {
		out.XListType, out.XListMapKeys = live.XListType, live.XListMapKeys
	}
	if before, after := ptr.Deref(live.XMapType, "granular"), ptr.Deref(
		desired.XMapType,
		"granular",
	); before != after &&
		c.findAt(at, MapTypeChanged, changed(before, after)) {
		out.XMapType = live.XMapType
	}
}

// unclassified counts a change to any other keyword as tightening.
func (c *comparer) unclassified(at site, live, desired, out *Schema) {
	others := func(from, into *Schema) *Schema {
		into.ID, into.Schema, into.Ref, into.UniqueItems = from.ID, from.Schema, from.Ref, from.UniqueItems
		into.PatternProperties, into.Dependencies = from.PatternProperties, from.Dependencies
		into.AdditionalItems, into.Definitions = from.AdditionalItems, from.Definitions
		return into
	}
	if !Equal(others(live, &Schema{}), others(desired, &Schema{})) && c.findAt(at, SchemaChanged, "") {
		others(live, out)
	}
}
