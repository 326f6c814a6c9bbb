package compat

import (
	"maps"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// site is a place in one version's schema, with what the nodes above it imply.
type site struct {
	version string
	path    fieldpath.Path
	// freeForm: the live schema keeps undeclared fields here, by a list above that says so.
	freeForm bool
	// underRules: a CEL rule that stays can see this node, so its CEL type must not change.
	underRules bool
	// underEnum: an enum above lists whole values, which a new default would no longer match.
	underEnum bool
	// selected are the fields that stay selectable, and so must keep their types.
	selected []fieldpath.Path
	// heldRules are the new CEL rules above this node that are not applied yet.
	heldRules apiextv1.ValidationRules
}

func (at site) down(path fieldpath.Path) site {
	at.path, at.freeForm = path, false
	return at
}

func (at site) mustKeepType() bool {
	return at.underRules || slices.ContainsFunc(at.selected, at.path.Covers)
}

func (c *comparer) findAt(at site, kind Kind, detail string, removes ...Element) (isHeld bool) {
	return c.find(kind, at.path.String(), at.version, detail, removes...)
}

// frees reports whether a live node may become free-form at once. Its defaults would vanish.
func (c *comparer) frees(at site, live *Schema) bool {
	isFree := !c.KeepsTypes && !at.mustKeepType()
	fieldpath.Walk(live, at.path, func(_ fieldpath.Path, node *Schema) { isFree = isFree && node.Default == nil })
	return isFree
}

func isAny(schema *Schema) bool {
	return schema.Type == "" && !schema.XIntOrString && fieldpath.Preserves(schema) && len(schema.Properties) == 0 &&
		schema.Items == nil && schema.AdditionalProperties == nil
}

// schema returns the node that has all that desired adds or relaxes, and keeps all that live holds.
func (c *comparer) schema(at site, live, desired *Schema) Schema {
	at.underRules = at.underRules || len(live.XValidations) > 0 && (len(desired.XValidations) > 0 || c.Caution > EitherRule)
	if !sameShape(live, desired) {
		if (at.mustKeepType() || !widens(live, desired)) && (!isAny(desired) || !c.frees(at, live)) {
			removes := without(schemaElements(at.version, at.path, live), schemaElements(at.version, at.path, desired))
			if c.findAt(at, TypeChanged, changed(fieldpath.TypeName(live), fieldpath.TypeName(desired)), removes...) {
				return *live
			}
			return *desired
		}
		c.add("widens the type of " + at.path.String())
		live = withTypeAsBounds(live, desired)
	}
	out := *desired
	above := at
	heldRules := c.constraints(at, live, desired, &out)
	at.heldRules = slices.Concat(at.heldRules, heldRules)
	at.underEnum = at.underEnum || len(out.Enum) > 0
	at.freeForm = at.freeForm || fieldpath.Preserves(live)
	c.properties(at, live, desired, &out)
	c.mapValues(at, live, desired, &out)
	if !isAny(desired) {
		c.listItems(at, live, desired, &out)
	}
	if len(heldRules) == 0 {
		c.droppedRules(above, live, desired, &out)
	}
	return out
}

func mapValues(schema *Schema) *Schema {
	return fieldpath.Child(schema, fieldpath.Step{Kind: fieldpath.Values})
}

// sameShape reports whether one node can describe both: it cannot have fields and map values.
func sameShape(live, desired *Schema) bool {
	return live.Type == desired.Type && live.XIntOrString == desired.XIntOrString &&
		live.XEmbeddedResource == desired.XEmbeddedResource &&
		(len(live.Properties) == 0 || mapValues(desired) == nil) &&
		(len(desired.Properties) == 0 || mapValues(live) == nil)
}

func widens(live, desired *Schema) bool {
	if desired.Format != "" {
		return false
	}
	return live.Type == "integer" && desired.Type == "number" ||
		desired.XIntOrString && (live.Type == "integer" || live.Type == "string")
}

func (c *comparer) properties(at site, live, desired, out *Schema) {
	isResource := at.path == fieldpath.Root || live.XEmbeddedResource
	freeForm := at.freeForm || live.AdditionalProperties != nil && live.AdditionalProperties.Allows
	out.Properties = make(map[string]Schema, len(desired.Properties))
	for name, wanted := range desired.Properties {
		child := at.down(at.path.Field(name))
		existing, declared := live.Properties[name]
		switch {
		case isResource && fieldpath.IsMeta(name):
			out.Properties[name] = c.metaField(child, existing, wanted)
		case declared:
			out.Properties[name] = c.schema(child, &existing, &wanted)
		case freeForm:
			if !c.findAt(child, FieldTyped, fieldpath.TypeName(&wanted)) {
				out.Properties[name] = wanted
			}
		default:
			c.add("adds " + child.path.String())
			if wanted.Default != nil && (at.underEnum || out.MaxProperties != nil) &&
				c.findAt(child, DefaultChanged, changed("", string(wanted.Default.Raw))) {
				wanted.Default = nil
			}
			out.Properties[name] = wanted
		}
	}
	for name, existing := range live.Properties {
		if _, stays := desired.Properties[name]; stays || isResource && fieldpath.IsMeta(name) {
			continue
		}
		child := at.down(at.path.Field(name))
		if fieldpath.Preserves(desired) && desired.AdditionalProperties == nil && c.frees(child, &existing) {
			c.relaxed(child, true)
		} else if c.findAt(child, FieldRemoved, "", schemaElements(at.version, child.path, &existing)...) {
			out.Properties[name] = existing
		}
	}
}

// metaField compares apiVersion, kind or metadata. They are never pruned, so declaring one of
// them, or a name inside metadata, matters only for the constraints that come with it.
func (c *comparer) metaField(at site, live, desired Schema) Schema {
	live.Type = desired.Type
	out := desired
	c.constraints(at, &live, &desired, &out)
	out.Properties = make(map[string]Schema, len(desired.Properties))
	for name, wanted := range desired.Properties {
		out.Properties[name] = c.metaField(at.down(at.path.Field(name)), live.Properties[name], wanted)
	}
	return out
}

func (c *comparer) mapValues(at site, live, desired, out *Schema) {
	child := at.down(at.path.Values())
	before, after := live.AdditionalProperties, desired.AdditionalProperties
	switch {
	case before == nil && after == nil:
	case mapValues(live) != nil && mapValues(desired) != nil:
		out.AdditionalProperties = &apiextv1.JSONSchemaPropsOrBool{Allows: true, Schema: ptr.To(c.schema(child, before.Schema, after.Schema))}
	case before == nil && after.Allows && !at.freeForm:
		c.add("adds " + child.path.String())
	case before != nil && after != nil && Equal(before, after):
	case before != nil && !before.Allows,
		after == nil && fieldpath.Preserves(desired) && len(desired.Properties) == 0 && c.frees(child, before.Schema):
		c.add("relaxes " + at.path.String())
	case mapValues(live) != nil || after == nil:
		if c.findAt(child, FieldRemoved, "", schemaElements(at.version, child.path, before.Schema)...) {
			out.AdditionalProperties = before
		}
	case c.findAt(child, FieldTyped, ""):
		out.AdditionalProperties = before
	}
}

func (c *comparer) listItems(at site, live, desired, out *Schema) {
	step := fieldpath.Step{Kind: fieldpath.Items}
	before, after := fieldpath.Child(live, step), fieldpath.Child(desired, step)
	if before == nil || after == nil {
		if !Equal(&Schema{Items: live.Items}, &Schema{Items: desired.Items}) && c.findAt(at, TypeChanged, "items") {
			out.Items = live.Items
		}
		return
	}
	child := at.down(at.path.Items())
	child.freeForm = at.freeForm
	items := c.schema(child, before, after)
	if ptr.Deref(out.XListType, "atomic") != "atomic" && ptr.Equal(out.XListType, live.XListType) {
		keepKeysValid(&items, before, out.XListMapKeys)
	}
	out.Items = &apiextv1.JSONSchemaPropsOrArray{Schema: &items}
}

// keepKeysValid takes back what a set or map list cannot allow: null items, and keys that may
// be null or absent.
func keepKeysValid(items, live *Schema, keys []string) {
	items.Nullable = live.Nullable
	items.Properties = maps.Clone(items.Properties)
	for _, name := range keys {
		key, declared := items.Properties[name]
		if !declared {
			continue
		}
		key.Nullable = live.Properties[name].Nullable
		items.Properties[name] = key
		if key.Default == nil && !slices.Contains(items.Required, name) {
			items.Required = append(slices.Clone(items.Required), name)
		}
	}
}
