package harm

import (
	"path"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// Server-side apply converts an object to each version that its managedFields name, and prunes
// nothing on the way. Without a webhook, it therefore fails on a value that such a version cannot hold.

// VersionsThatFailApply lack a field of the storage version, or give it another type. A field that
// is only carried counts as lacking, since it will go.
func VersionsThatFailApply(spec *compat.Spec) []string {
	return versionsThatFailApply(spec, compat.Carried.RemovedFrom)
}

// VersionsThatFailApplyNow are those of them that do so even with their carried fields.
func VersionsThatFailApplyNow(spec *compat.Spec) []string {
	return versionsThatFailApply(spec, func(root *compat.Schema) *compat.Schema { return root })
}

func versionsThatFailApply(spec *compat.Spec, view func(*compat.Schema) *compat.Schema) []string {
	if compat.HasWebhook(spec) || spec.PreserveUnknownFields {
		return nil
	}
	storage := compat.RootSchema(spec, compat.StorageVersion(spec))
	return slices.DeleteFunc(compat.VersionNames(spec), func(name string) bool {
		if name == compat.StorageVersion(spec) {
			return true
		}
		root := view(compat.RootSchema(spec, name))
		retypes := func(f compat.Finding) bool {
			typed := fieldpath.Find(root, f.Path())
			return (f.Kind == compat.TypeChanged || f.Kind == compat.FieldTyped) && typed != nil && typed.Type != ""
		}
		return len(fieldpath.Lacking(root, storage)) == 0 && !slices.ContainsFunc(compat.CompareSchemas(storage, root), retypes)
	})
}

// ApplyFailure is an entry of managedFields whose version cannot hold the object's values at Paths.
type ApplyFailure struct {
	Manager, Version string
	Paths            []fieldpath.Path
}

// ApplyChecker returns a function that tells why server-side apply fails on an object, at the version of that object.
func ApplyChecker(spec *compat.Spec) func(Object) []ApplyFailure {
	if compat.HasWebhook(spec) || spec.PreserveUnknownFields {
		return func(Object) []ApplyFailure { return nil }
	}
	compiled := map[string]*validate.Schema{}
	return func(object Object) (failures []ApplyFailure) {
		for _, written := range entriesOf(object) {
			version := path.Base(written.apiVersion)
			if written.apiVersion == object["apiVersion"] || compat.FindVersion(spec, version) == nil {
				continue
			}
			if _, isKnown := compiled[version]; !isKnown {
				compiled[version], _ = validate.New(compat.RootSchema(spec, version)) // the API server has compiled it too
			}
			if compiled[version] == nil {
				continue
			}
			if paths := unfitForApply(object, compiled[version].Structural, fieldpath.Root, true); len(paths) > 0 {
				slices.Sort(paths)
				failures = append(failures, ApplyFailure{written.manager, version, slices.Compact(paths)})
			}
		}
		return failures
	}
}

// unfitForApply follows server-side apply, which is laxer than pruning. It takes undeclared keys at any
// depth of a free-form field and in an object with no properties, and knows one type for all numbers.
func unfitForApply(value any, schema *node, at fieldpath.Path, isClosed bool) (paths []fieldpath.Path) {
	if _, isFraction := value.(float64); isFraction {
		value = int64(0)
	}
	if schema == nil {
		return nil
	}
	if !fitsType(value, schema) {
		return []fieldpath.Path{at}
	}
	isClosed = isClosed && !schema.XPreserveUnknownFields
	object, _ := value.(Object)
	for key, child := range object {
		switch childSchema, childPath := member(schema, at, key); {
		case fieldpath.IsMeta(key) && (at == fieldpath.Root || schema.XEmbeddedResource):
		case childSchema == nil && isClosed && len(schema.Properties) > 0 && schema.AdditionalProperties == nil:
			paths = append(paths, childPath)
		default:
			paths = append(paths, unfitForApply(child, childSchema, childPath, isClosed)...)
		}
	}
	list, _ := value.([]any)
	for _, child := range list {
		paths = append(paths, unfitForApply(child, schema.Items, at.Items(), isClosed)...)
	}
	return paths
}
