package harm

import (
	"math"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// The API server keeps a value of the wrong type, and one such value fails a typed client's whole list.

func fitsType(value any, schema *node) bool {
	if schema == nil || schema.Type == "" && !schema.XIntOrString {
		return true
	}
	switch value := value.(type) {
	case Object:
		return schema.Type == "object"
	case []any:
		return schema.Type == "array"
	case string:
		return schema.Type == "string" || schema.XIntOrString
	case bool:
		return schema.Type == "boolean"
	case int64:
		return schema.Type == "integer" || schema.Type == "number" || schema.XIntOrString
	case float64:
		return schema.Type == "number" || value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 && fitsType(int64(0), schema)
	}
	return true
}

// dropWrongTypes visits each value of the wrong type, and takes out those for which drop returns true.
func dropWrongTypes(value any, schema *node, path fieldpath.Path, drop func(fieldpath.Path, any) bool) any {
	switch value := value.(type) {
	case Object:
		for key, child := range value {
			switch childSchema, childPath := member(schema, path, key); {
			case childSchema == nil || path == fieldpath.Root && fieldpath.IsMeta(key):
			case fitsType(child, childSchema):
				value[key] = dropWrongTypes(child, childSchema, childPath, drop)
			case drop(childPath, child):
				delete(value, key)
			}
		}
	case []any:
		itemSchema, itemPath := item(schema, path)
		value = slices.DeleteFunc(value, func(child any) bool { return !fitsType(child, itemSchema) && drop(itemPath, child) })
		for i, child := range value {
			if fitsType(child, itemSchema) {
				value[i] = dropWrongTypes(child, itemSchema, itemPath, drop)
			}
		}
		return value
	}
	return value
}

// reportWrongTypes leaves out a value that the storage version still takes, and one that is not this path's.
func reportWrongTypes(object Object, path compiledPath, storage *node, report reporter) {
	dropWrongTypes(object, path.next.Structural, fieldpath.Root, func(at fieldpath.Path, value any) bool {
		fitted := fieldpath.Keeps(path.validToday, at) && fitsType(value, nodeAt(path.valid.Structural, at))
		if fitted && (path.next.Structural == storage || !fitsType(value, nodeAt(storage, at))) {
			report(Harm{Effect: LosesValue, Path: at, Value: value, WrongType: true},
				func(kind compat.Kind) bool { return kind == compat.TypeChanged || kind == compat.FieldTyped })
		}
		return false
	})
}

// WrongTypeRemover returns a function that takes the values of the wrong type out of an object, at
// the given paths only, and returns them as accepted harms.
func WrongTypeRemover(root *compat.Schema, paths []fieldpath.Path) (func(Object) []Harm, error) {
	schema, err := validate.New(root)
	return func(object Object) (removed []Harm) {
		dropWrongTypes(object, schema.Structural, fieldpath.Root, func(at fieldpath.Path, value any) bool {
			if !slices.Contains(paths, at) {
				return false
			}
			finding := compat.Finding{Kind: compat.TypeChanged, Subject: at.String()}
			removed = append(removed, Harm{Finding: finding, Accepted: true, Effect: LosesValue, Path: at, Value: value, WrongType: true})
			return true
		})
		return removed
	}, err
}
