package restore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// declaredSign is the description of a field whose schema no backup told. It is found again by that, so it must never change.
const declaredSign = "Put back by crd-manager for the values in a backup."

// schemaFor returns the live spec with a place for each lost value, and the findings which that undoes.
// Loss may be nil.
func schemaFor(live *compat.Spec, loss *backup.Loss, forms []*form) (spec *compat.Spec, undone []compat.Finding, err error) {
	spec = live
	var saved *compat.Spec
	if loss != nil {
		saved = loss.Schema.Unpack()
	}
	if saved != nil && slices.ContainsFunc(forms, func(f *form) bool { return len(f.lost) > 0 }) {
		spec, undone = compat.Options{Holds: tookFrom(loss, forms, saved)}.Restore(saved, live)
	}
	spec = spec.DeepCopy()
	storage, served := compat.StorageVersion(spec), compat.ServedVersions(spec)
	for _, f := range forms {
		if len(f.lost) == 0 || spec.PreserveUnknownFields {
			continue
		}
		if compat.HasWebhook(spec) && !slices.Contains(served, f.version()) {
			return nil, nil, fmt.Errorf("the objects were saved at %s, which is no longer served, and the backup lacks its schema: "+
				"apply the release that has %[1]s, and restore again", f.version())
		}
		for _, version := range spec.Versions {
			// Without a webhook, a write through any version that came since would prune the values again.
			isNew := saved == nil || compat.FindVersion(saved, version.Name) == nil
			if version.Name == f.version() || !compat.HasWebhook(spec) && (version.Storage || isNew) {
				mustFit := version.Name == f.version() || version.Storage && !slices.Contains(served, f.version())
				undone = declareAll(undone, compat.RootSchema(spec, version.Name), f, mustFit)
			}
		}
	}
	for _, version := range served {
		isWritten := slices.ContainsFunc(forms, func(f *form) bool { return len(f.lost) > 0 && f.version() == version })
		if isWritten && version != storage && !compat.HasWebhook(spec) && !spec.PreserveUnknownFields {
			spec = compat.Carried.Into(spec, version, compat.RootSchema(spec, storage), true) // or our own write would prune later edits
		}
	}
	return spec, undone, nil
}

// tookFrom picks the findings that took the lost values away. What else the update changed stays.
func tookFrom(loss *backup.Loss, forms []*form, saved *compat.Spec) func(compat.Finding) bool {
	needsVersion := func(name string) bool {
		isNamed := slices.ContainsFunc(loss.Findings,
			func(id string) bool { return strings.HasPrefix(id, "Version") && strings.HasSuffix(id, ":"+name) })
		return isNamed || slices.ContainsFunc(forms, func(f *form) bool { return len(f.lost) > 0 && f.version() == name })
	}
	return func(f compat.Finding) bool {
		switch {
		case f.Kind == compat.VersionRemoved || f.Kind == compat.VersionUnserved:
			return needsVersion(f.Subject)
		case f.Kind == compat.ConversionChanged:
			return compat.HasWebhook(saved)
		case f.Kind == compat.TypeChanged || f.Kind == compat.FieldTyped:
			return false // the old type would prune what has been set since, so declare gives the field both
		case f.Kind.Prunes() || f.Kind == compat.NullableRemoved:
			return slices.ContainsFunc(loss.Paths, func(path fieldpath.Path) bool { return f.Path().Covers(path) || path.Covers(f.Path()) })
		}
		return false
	}
}

func declareAll(undone []compat.Finding, root *compat.Schema, f *form, mustFit bool) []compat.Finding {
	for _, location := range f.lost {
		for _, finding := range declare(root, f.Object, location, fieldpath.Root, mustFit) {
			if !slices.ContainsFunc(undone, func(known compat.Finding) bool { return known.ID() == finding.ID() }) {
				undone = append(undone, finding)
			}
		}
	}
	return undone
}

// declare changes a node so that it keeps the value at a location in value, going by the values alone. With
// mustFit, it also takes a value of another type.
func declare(node *compat.Schema, value any, location backup.Location, path fieldpath.Path, mustFit bool) []compat.Finding {
	wouldBePruned := len(keysOf(value)) > 0
	if (mustFit || wouldBePruned) && !fits(value, node) {
		kind := compat.TypeChanged
		if value == nil {
			node.Nullable, kind = true, compat.NullableRemoved
		} else {
			*node = *withAnyType(node, value)
		}
		return []compat.Finding{{Kind: kind, Subject: path.String()}}
	}
	if len(location) == 0 {
		return nil
	}
	child, found := childOf(value, location[0])
	step := stepTo(node, value, location[0])
	declared := fieldpath.Child(node, step)
	switch {
	case !found:
		return nil
	case declared != nil:
		undone := declare(declared, child, location[1:], extend(path, step), mustFit)
		if step.Kind == fieldpath.Field {
			node.Properties[step.Name] = *declared
		}
		return undone
	case fieldpath.Keeper(node, step) != nil || step.Kind != fieldpath.Field || node.Type != "object":
		return nil
	case node.Properties == nil:
		node.Properties = map[string]compat.Schema{}
	}
	node.Properties[step.Name] = *anyValue(typeOf(child))
	return []compat.Finding{{Kind: compat.FieldRemoved, Subject: extend(path, step).String()}}
}

// withAnyType returns a node that takes a value of another type too, and gives the defaults that it gave.
func withAnyType(node *compat.Schema, other any) *compat.Schema {
	wide := anyValue("")
	wide.Default = node.Default
	if typeOf(other) != "object" {
		wide.Properties, wide.AdditionalProperties = node.Properties, node.AdditionalProperties
	}
	if typeOf(other) != "array" {
		wide.Items = node.Items
	}
	return wide
}

// anyValue keeps whatever has the type, or with none, everything.
func anyValue(typeName string) *compat.Schema {
	node := &compat.Schema{Type: typeName, Description: declaredSign, Nullable: typeName == ""}
	if typeName == "" || typeName == "object" {
		node.XPreserveUnknownFields = new(true)
	}
	if typeName == "array" {
		node.Items = &apiextv1.JSONSchemaPropsOrArray{Schema: &compat.Schema{XPreserveUnknownFields: new(true), Nullable: true}}
	}
	return node
}

func typeOf(value any) string {
	switch value.(type) {
	case harm.Object:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64:
		return "integer"
	case float64:
		return "number"
	}
	return ""
}

func fits(value any, node *compat.Schema) bool {
	switch has := typeOf(value); {
	case value == nil:
		return node.Nullable
	case node.XIntOrString:
		return has == "integer" || has == "string"
	default:
		return node.Type == "" || node.Type == has || node.Type == "number" && has == "integer"
	}
}

func childOf(value any, key string) (child any, found bool) {
	if items, isList := value.([]any); isList {
		i, err := strconv.Atoi(key)
		if err != nil || i < 0 || i >= len(items) {
			return nil, false
		}
		return items[i], true
	}
	fields, _ := value.(harm.Object)
	child, found = fields[key]
	return child, found
}

// stepTo returns the step in the schema that goes with a key of a value. Node may be nil.
func stepTo(node *compat.Schema, value any, key string) fieldpath.Step {
	if _, isList := value.([]any); isList {
		return fieldpath.Step{Kind: fieldpath.Items}
	}
	if values := (fieldpath.Step{Kind: fieldpath.Values}); fieldpath.Child(node, values) != nil {
		return values
	}
	return fieldpath.Step{Name: key}
}

func extend(path fieldpath.Path, step fieldpath.Step) fieldpath.Path {
	return fieldpath.Join(append(path.Steps(), step))
}
