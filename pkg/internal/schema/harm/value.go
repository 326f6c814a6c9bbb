package harm

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// Object is a custom resource as decoded from JSON.
type Object = validate.Object

type node = structuralschema.Structural

// Content returns an object without its apiVersion, kind and metadata.
func Content(object Object) Object {
	content := maps.Clone(object)
	maps.DeleteFunc(content, func(key string, _ any) bool { return fieldpath.IsMeta(key) })
	return content
}

// member returns the schema and the path of an object's key. Under a key that the schema does not
// declare there is no schema, and the path goes by the object's own keys.
func member(parent *node, path fieldpath.Path, key string) (*node, fieldpath.Path) {
	if parent == nil {
		return nil, path.Field(key)
	}
	if property, declared := parent.Properties[key]; declared {
		return &property, path.Field(key)
	}
	if parent.AdditionalProperties != nil {
		return parent.AdditionalProperties.Structural, path.Values()
	}
	return nil, path.Field(key)
}

func item(parent *node, path fieldpath.Path) (*node, fieldpath.Path) {
	if parent == nil {
		return nil, path.Items()
	}
	return parent.Items, path.Items()
}

func nodeAt(schema *node, path fieldpath.Path) *node {
	for _, step := range path.Steps() {
		switch {
		case schema == nil:
		case step.Kind == fieldpath.Items:
			schema = schema.Items
		case step.Kind == fieldpath.Field:
			schema, _ = member(schema, fieldpath.Root, step.Name)
		case schema.AdditionalProperties != nil:
			schema = schema.AdditionalProperties.Structural
		default:
			schema = nil
		}
	}
	return schema
}

// valuesAt visits all that value holds at the end of steps.
func valuesAt(value any, steps []fieldpath.Step, visit func(any)) {
	if len(steps) == 0 {
		visit(value)
		return
	}
	switch value := value.(type) {
	case Object:
		for key, child := range value {
			if steps[0].Kind == fieldpath.Values || steps[0].Kind == fieldpath.Field && steps[0].Name == key {
				valuesAt(child, steps[1:], visit)
			}
		}
	case []any:
		if steps[0].Kind == fieldpath.Items {
			for _, child := range value {
				valuesAt(child, steps[1:], visit)
			}
		}
	}
}

func isDefault(value any, schema *node) bool {
	byDefault, found := validate.DefaultOf(schema)
	return found && reflect.DeepEqual(value, byDefault)
}

// losses reports each topmost place where before has a value that after lacks, or holds another.
func losses(before, after any, schema *node, path fieldpath.Path, lost func(fieldpath.Path, any)) {
	switch before := before.(type) {
	case Object:
		kept, isObject := after.(Object)
		if !isObject {
			lost(path, before)
			return
		}
		for key, value := range before {
			if path == fieldpath.Root && fieldpath.IsMeta(key) {
				continue
			}
			child, childPath := member(schema, path, key)
			if keptValue, isKept := kept[key]; isKept {
				losses(value, keptValue, child, childPath, lost)
			} else {
				lost(childPath, value)
			}
		}
	case []any:
		kept, isList := after.([]any)
		if !isList || len(kept) < len(before) {
			lost(path, before)
			return
		}
		child, childPath := item(schema, path)
		for i := range before {
			losses(before[i], kept[i], child, childPath, lost)
		}
	default:
		if before != after {
			lost(path, before)
		}
	}
}

// changedDefaults reports each place that reads as a default, which the object may never have
// stored, and that would read otherwise under the next schema. So does a null that gets a default.
// Kept is the value as the next schema prunes it.
func changedDefaults(value, kept any, live, next *node, path fieldpath.Path, changed func(fieldpath.Path, any)) {
	byDefault, hasDefault := validate.DefaultOf(next)
	if isDefault(value, live) || value == nil && hasDefault && !next.Nullable {
		// An object that has stored the value goes on reading it, as the next schema prunes it and fills it in.
		if !hasDefault || !reflect.DeepEqual(validate.WithDefaults(kept, next), byDefault) {
			changed(path, value)
			return
		}
	}
	switch value := value.(type) {
	case Object:
		keptKeys, _ := kept.(Object)
		for key, keptChild := range keptKeys {
			liveChild, childPath := member(live, path, key)
			nextChild, _ := member(next, path, key)
			changedDefaults(value[key], keptChild, liveChild, nextChild, childPath, changed)
		}
	case []any:
		keptItems, _ := kept.([]any)
		for i, keptChild := range keptItems {
			liveChild, childPath := item(live, path)
			nextChild, _ := item(next, path)
			changedDefaults(value[i], keptChild, liveChild, nextChild, childPath, changed)
		}
	}
}

// Altered returns the places where a write that sent one object was answered with another: its
// values, and the labels, annotations, finalizers and owners that it no longer has.
func Altered(sent, answered Object) (paths []fieldpath.Path) {
	losses(sent, answered, nil, fieldpath.Root, func(path fieldpath.Path, _ any) { paths = append(paths, path) })
	before, after := unstructured.Unstructured{Object: sent}, unstructured.Unstructured{Object: answered}
	for name, isLost := range map[string]bool{
		"labels":          !sets.KeySet(after.GetLabels()).IsSuperset(sets.KeySet(before.GetLabels())),
		"annotations":     !sets.KeySet(after.GetAnnotations()).IsSuperset(sets.KeySet(before.GetAnnotations())),
		"finalizers":      !sets.New(after.GetFinalizers()...).HasAll(before.GetFinalizers()...),
		"ownerReferences": len(after.GetOwnerReferences()) < len(before.GetOwnerReferences()),
	} {
		if isLost {
			paths = append(paths, fieldpath.Path("metadata").Field(name))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// locate turns the place in a validation error, such as spec.env[a.b].ports[0], into a schema
// path. Keys may hold dots and brackets, so it follows the object instead of splitting the text.
func locate(place string, value any, schema *node, path fieldpath.Path) fieldpath.Path {
	switch value := value.(type) {
	case []any:
		if index, rest, found := strings.Cut(place, "]"); found {
			for i, child := range value {
				if index == "["+strconv.Itoa(i) {
					childSchema, childPath := item(schema, path)
					return locate(rest, child, childSchema, childPath)
				}
			}
		}
	case Object:
		place = strings.TrimPrefix(place, ".")
		key, rest, found := "", "", false
		for candidate := range value {
			for _, spelling := range []string{candidate, "[" + candidate + "]"} {
				after, matches := strings.CutPrefix(place, spelling)
				if matches && (after == "" || after[0] == '.' || after[0] == '[') && (!found || len(candidate) > len(key)) {
					key, rest, found = candidate, after, true
				}
			}
		}
		if found {
			childSchema, childPath := member(schema, path, key)
			return locate(rest, value[key], childSchema, childPath)
		}
		if schema != nil {
			if _, declared := schema.Properties[place]; declared {
				return path.Field(place) // required, and absent
			}
		}
	}
	return path
}
