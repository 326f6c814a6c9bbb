package harm

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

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

// dropMisfits visits each value of the wrong type, and takes out those for which drop returns true.
func dropMisfits(value any, schema *node, path fieldpath.Path, drop func(fieldpath.Path, any) bool) any {
	switch value := value.(type) {
	case Object:
		for key, child := range value {
			switch childSchema, childPath := member(schema, path, key); {
			case childSchema == nil || path == fieldpath.Root && fieldpath.IsMeta(key):
			case fitsType(child, childSchema):
				value[key] = dropMisfits(child, childSchema, childPath, drop)
			case drop(childPath, child):
				delete(value, key)
			}
		}
	case []any:
		itemSchema, itemPath := item(schema, path)
		value = slices.DeleteFunc(value, func(child any) bool { return !fitsType(child, itemSchema) && drop(itemPath, child) })
		for i, child := range value {
			if fitsType(child, itemSchema) {
				value[i] = dropMisfits(child, itemSchema, itemPath, drop)
			}
		}
		return value
	}
	return value
}

// reportMisfits leaves out a value that the storage version still takes, and one that is not this path's.
func reportMisfits(object Object, path compiledPath, storage *node, report reporter) {
	dropMisfits(object, path.next.Structural, fieldpath.Root, func(at fieldpath.Path, value any) bool {
		fitted := fieldpath.Keeps(path.validToday, at) && fitsType(value, nodeAt(path.valid.Structural, at))
		if fitted && (path.next.Structural == storage || !fitsType(value, nodeAt(storage, at))) {
			report(Harm{Effect: LosesValue, Path: at, Value: value, Misfit: true}, func(kind compat.Kind) bool { return kind == compat.TypeChanged || kind == compat.FieldTyped })
		}
		return false
	})
}

// Misfits are the values that were reported as no longer fitting their type.
type Misfits map[misfitPlace]*misfitValues

type misfit struct {
	place misfitPlace
	value valueDigest
}

type misfitPlace struct {
	object string
	path   fieldpath.Path
}

type misfitValues struct {
	finding compat.Finding
	digests sets.Set[valueDigest]
}

type valueDigest [sha256.Size]byte

func digestOf(value any) valueDigest { return sha256.Sum256(fmt.Appendf(nil, "%#v", value)) }

// Add takes in those of a report that has every name.
func (m Misfits) Add(report Report) {
	for _, tally := range report {
		for _, found := range tally.misfits {
			if m[found.place] == nil {
				m[found.place] = &misfitValues{tally.Finding, sets.New[valueDigest]()}
			}
			m[found.place].digests.Insert(found.value)
		}
	}
}

// Remover returns a function that takes those values out of an object, if their type is still not
// the schema's. An object that has another misfit in the place of one goes to unreported instead,
// unchanged: that value is in no backup. A misfit in any other place is left alone.
func (m Misfits) Remover(root *compat.Schema, unreported func(Object, []Harm)) (func(Object) (changed bool), error) {
	schema, err := validate.New(root)
	return func(object Object) (changed bool) {
		name, isReported := cache.MetaObjectToName(&unstructured.Unstructured{Object: object}).String(), true
		var harms []Harm
		dropMisfits(object, schema.Structural, fieldpath.Root, func(at fieldpath.Path, value any) bool {
			if reported := m[misfitPlace{name, at}]; reported != nil {
				isReported = isReported && reported.digests.Has(digestOf(value))
				harms = append(harms, Harm{Finding: reported.finding, Accepted: true, Effect: LosesValue, Path: at, Value: value, Misfit: true})
			}
			return false
		})
		if !isReported {
			unreported(object, harms)
			return false
		}
		dropMisfits(object, schema.Structural, fieldpath.Root, func(at fieldpath.Path, _ any) bool { return m[misfitPlace{name, at}] != nil })
		return len(harms) > 0
	}, err
}
