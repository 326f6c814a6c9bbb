package compat

import (
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Borrowed is why a version has a field that no source gave it. It is the field's description, by
// which it is found again, so it must never change.
type Borrowed string

const (
	// Kept is a stored field in a new version, through which a write would prune it.
	Kept Borrowed = "Kept by crd-manager until it is known that no object would lose a value here."
	// Carried is a field of the source in an old version, so that it can be written during an update.
	Carried Borrowed = "Carried by crd-manager from a newer version, until the update is through."
)

// Into returns spec with one version changed so that it prunes nothing that the donor keeps. New
// fields have only their types, so that the API server takes them wherever they stand. Unless
// loosen is set, fields that the version has stay as they are, and may still prune.
func (g Borrowed) Into(spec *Spec, version string, donor *Schema, loosen bool) *Spec {
	return borrower{Borrowed: g, loosen: loosen}.into(spec, version, donor)
}

// KeepOpen returns spec, changed so that none of its versions prunes a key that the same version of
// live keeps. Types, defaults and validation stay those of spec. A change of type that is accepted may prune.
func KeepOpen(live, spec *Spec, accepted Accepted) *Spec {
	g := borrower{Borrowed: Kept, keepsOpen: true, accepted: accepted}
	for _, name := range VersionNames(live) {
		donor := RootSchema(live, name)
		if live.PreserveUnknownFields {
			donor = &Schema{Type: "object", XPreserveUnknownFields: new(true)}
		}
		if !spec.PreserveUnknownFields {
			spec = g.into(spec, name, donor)
		}
	}
	return spec
}

func (g borrower) into(spec *Spec, version string, donor *Schema) *Spec {
	return WithVersions(spec, func(v *Version) {
		if v.Name == version && v.Schema != nil && v.Schema.OpenAPIV3Schema != donor {
			v.Schema = v.Schema.DeepCopy()
			g.borrow(v.Schema.OpenAPIV3Schema, donor, fieldpath.Root, true)
		}
	})
}

// keepOpen leaves an int-or-string as it is, since the API server lets none keep unknown fields.
func keepOpen(node, donor *Schema) {
	if emptiesObjects(node) && (!emptiesObjects(donor) || len(donor.Properties) > 0) {
		node.AdditionalProperties, node.XPreserveUnknownFields = nil, new(true)
	}
	staysList := node.Type == "array" && donor.Type == "array" // its items are kept open instead
	if needsFreeForm(node, donor) && !node.XIntOrString && !staysList {
		node.XPreserveUnknownFields = new(true)
	}
}

func (g borrower) mayPrune(path fieldpath.Path) bool {
	return g.accepted.Has(Finding{Kind: TypeChanged, Subject: path.String()}) ||
		g.accepted.Has(Finding{Kind: FieldTyped, Subject: path.String()})
}

type borrower struct {
	Borrowed
	loosen, keepsOpen bool
	accepted          Accepted
}

// borrow may not make a node nullable that is an item or a key of a set or map list. It reports whether the
// node, or one below it, has lost its type. A CEL rule that reads such a node would not compile, and so goes too.
func (g borrower) borrow(node, donor *Schema, path fieldpath.Path, mayBeNull bool, keys ...string) (isUntyped bool) {
	if node == nil || donor == nil || g.mayPrune(path) {
		return false
	}
	if g.keepsOpen {
		keepOpen(node, donor)
	}
	if g.loosen {
		node.Nullable = node.Nullable || donor.Nullable && mayBeNull
		if node.XEmbeddedResource && !donor.XEmbeddedResource {
			// An embedded resource's metadata is pruned to the keys that Kubernetes knows.
			node.XEmbeddedResource, node.XPreserveUnknownFields = false, ptr.To(true)
		}
		if emptiesObjects(node) && (!emptiesObjects(donor) || len(donor.Properties) > 0) {
			node.AdditionalProperties, node.XPreserveUnknownFields = nil, ptr.To(true)
		}
		if needsFreeForm(node, donor) && (!node.XIntOrString || mayBeNull) {
			if node.XIntOrString { // which cannot keep unknown fields
				node.XIntOrString, node.AnyOf, node.AllOf, node.XValidations = false, nil, nil, nil
				isUntyped = true
			}
			node.XPreserveUnknownFields = ptr.To(true)
		}
	}
	isMeta := func(name string) bool {
		return fieldpath.IsMeta(name) && (path == fieldpath.Root || node.XEmbeddedResource)
	}
	for name, property := range node.Properties {
		if !isMeta(name) && g.borrow(&property, keeperOf(donor, fieldpath.Step{Name: name}), path.Field(name), !slices.Contains(keys, name)) {
			node.XValidations = slices.DeleteFunc(node.XValidations, func(rule apiextv1.ValidationRule) bool { return mentions(rule, name) })
			isUntyped = true
		}
		node.Properties[name] = property
	}
	hasUntypedMembers := false
	for name, given := range donor.Properties {
		_, isDeclared := node.Properties[name]
		switch {
		case isDeclared || isMeta(name):
		case mapValues(node) != nil:
			hasUntypedMembers = g.borrow(mapValues(node), &given, path.Values(), true) || hasUntypedMembers
		case node.Type == "object" && node.AdditionalProperties == nil && !fieldpath.Preserves(node):
			field := typesOnly(&given)
			field.Description = string(g.Borrowed)
			if node.Properties == nil {
				node.Properties = map[string]Schema{}
			}
			node.Properties[name] = *field
		}
	}
	items, values := fieldpath.Step{Kind: fieldpath.Items}, fieldpath.Step{Kind: fieldpath.Values}
	isAtomic := ptr.Deref(node.XListType, "atomic") == "atomic"
	hasUntypedItems := g.borrow(fieldpath.Child(node, items), keeperOf(donor, items), path.Items(), isAtomic, node.XListMapKeys...)
	if g.borrow(mapValues(node), keeperOf(donor, values), path.Values(), true) || hasUntypedItems || hasUntypedMembers {
		node.XValidations, isUntyped = nil, true
	}
	return isUntyped
}

// keeperOf is nullable where nothing is declared, since a null is then kept like any value.
func keeperOf(donor *Schema, step fieldpath.Step) *Schema {
	keeper := fieldpath.Keeper(donor, step)
	if keeper == nil || fieldpath.Child(donor, step) != nil || mapValues(donor) != nil {
		return keeper
	}
	return &Schema{XPreserveUnknownFields: keeper.XPreserveUnknownFields, Nullable: true}
}

// emptiesObjects is true of "additionalProperties: true", which keeps any key and prunes all below it.
func emptiesObjects(node *Schema) bool {
	return node.AdditionalProperties != nil && node.AdditionalProperties.Allows && mapValues(node) == nil
}

// needsFreeForm reports whether the donor holds keys that declaring fields in node cannot keep.
func needsFreeForm(node, donor *Schema) bool {
	switch donor.Type {
	case "":
		return fieldpath.Preserves(donor) // a value of another shape would be emptied, whatever the type
	case "object":
		return node.Type != "object" || mapValues(node) == nil && (fieldpath.Preserves(donor) || donor.AdditionalProperties != nil)
	case "array":
		return node.Type != "array" || fieldpath.Preserves(donor)
	}
	return false
}

func typesOnly(schema *Schema) *Schema {
	out := &Schema{
		Type: schema.Type, Nullable: schema.Nullable,
		XIntOrString: schema.XIntOrString, XEmbeddedResource: schema.XEmbeddedResource, XPreserveUnknownFields: schema.XPreserveUnknownFields,
	}
	for name, property := range schema.Properties {
		if out.Properties == nil {
			out.Properties = map[string]Schema{}
		}
		out.Properties[name] = *typesOnly(&property)
	}
	if items := fieldpath.Child(schema, fieldpath.Step{Kind: fieldpath.Items}); items != nil {
		out.Items = &apiextv1.JSONSchemaPropsOrArray{Schema: typesOnly(items)}
	}
	if out.AdditionalProperties = schema.AdditionalProperties.DeepCopy(); mapValues(schema) != nil {
		out.AdditionalProperties.Schema = typesOnly(mapValues(schema))
	}
	return out
}

// RemovedFrom returns a root schema without these fields. If it has none, that is the schema itself.
func (g Borrowed) RemovedFrom(root *Schema) *Schema {
	hasAny := false
	fieldpath.Walk(root, fieldpath.Root, func(_ fieldpath.Path, node *Schema) { hasAny = hasAny || node.Description == string(g) })
	if !hasAny {
		return root
	}
	out := root.DeepCopy()
	fieldpath.Edit(out, fieldpath.Root, func(_ fieldpath.Path, node *Schema) {
		for name, property := range node.Properties {
			if property.Description == string(g) {
				delete(node.Properties, name)
			}
		}
	})
	return out
}

// IsRemovedBy reports whether a finding about live does no more than remove such a field.
func (g Borrowed) IsRemovedBy(finding Finding, live *Spec) bool {
	return finding.Kind == FieldRemoved && len(finding.Versions) > 0 && !slices.ContainsFunc(finding.Versions, func(version string) bool {
		node := fieldpath.Find(RootSchema(live, version), finding.Path())
		return node == nil || node.Description != string(g)
	})
}

// IsBorrowed reports whether a finding does no more than remove a borrowed field of either kind.
func IsBorrowed(finding Finding, live *Spec) bool {
	return Kept.IsRemovedBy(finding, live) || Carried.IsRemovedBy(finding, live)
}
