package compat

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Element is the short digest of one thing that somebody can put into a CRD: a field, an enum
// value, a version, its being served, a subresource, or a CA bundle. Digests are stored on CRDs,
// so how they are made must never change.
type Element uint32

func element(parts ...string) Element {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return Element(binary.BigEndian.Uint32(sum[:]))
}

// Elements is a sorted set.
type Elements []Element

// NewElements makes a set of the elements in all the lists.
func NewElements(lists ...[]Element) Elements {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Has reports whether the set holds all the given elements.
func (s Elements) Has(elements ...Element) bool {
	for _, e := range elements {
		if _, found := slices.BinarySearch(s, e); !found {
			return false
		}
	}
	return true
}

// Sum is one element that stands for the whole set.
func (s Elements) Sum() Element { return element("sum", fmt.Sprint([]Element(s))) }

// TypesOf is a digest of what elements do not show: the types of their fields, and which of their
// versions have the status subresource. Where several specs have an element, the last one counts.
func TypesOf(elements Elements, specs ...*Spec) Element {
	return digestOf(elements, specs, func(node *Schema) string {
		return fieldpath.TypeName(node) + strconv.FormatBool(fieldpath.Preserves(node))
	})
}

// ValidationOf is TypesOf with every other keyword of the fields too, but for their wording.
func ValidationOf(elements Elements, spec *Spec) Element {
	return digestOf(elements, []*Spec{spec}, func(node *Schema) string {
		own := *node
		own.Description, own.Title, own.Example, own.Enum = "", "", nil, nil // enum values are elements
		own.Properties, own.Items, own.AdditionalProperties = nil, nil, nil
		keywords, _ := json.Marshal(own) // it was decoded from JSON
		return fieldpath.TypeName(node) + strconv.FormatBool(len(node.Enum) > 0) + string(keywords)
	})
}

func digestOf(elements Elements, specs []*Spec, describe func(*Schema) string) Element {
	descriptions := map[Element]string{}
	for _, spec := range specs {
		for _, version := range spec.Versions {
			descriptions[element("version", version.Name)] = strconv.FormatBool(Subresources(spec, version.Name).Status != nil)
			fieldpath.Walk(RootSchema(spec, version.Name), fieldpath.Root, func(path fieldpath.Path, node *Schema) {
				descriptions[fieldElement(version.Name, path)] = describe(node)
			})
		}
	}
	parts := make([]string, len(elements))
	for i, e := range elements {
		parts[i] = descriptions[e]
	}
	return element(parts...)
}

// ElementsOf returns all that is in a spec, its CA bundle aside.
func ElementsOf(spec *Spec) Elements {
	var all []Element
	for i := range spec.Versions {
		all = append(all, versionElements(&spec.Versions[i])...)
	}
	return NewElements(all)
}

// CAElement is the digest of the spec's CA bundle, or zero if it has none.
func CAElement(spec *Spec) Element {
	if bundle := CABundle(spec); len(bundle) > 0 {
		return element("caBundle", string(bundle))
	}
	return 0
}

func servedElement(version string) Element { return element("served", version) }

func subresourceElement(version, name string) Element { return element("subresource", version, name) }

func fieldElement(version string, path fieldpath.Path) Element {
	return element("field", version, string(path))
}

func enumElement(version string, path fieldpath.Path, value []byte) Element {
	return element("enum", version, string(path), string(value))
}

func versionElements(version *Version) []Element {
	all := []Element{element("version", version.Name)}
	if version.Served {
		all = append(all, servedElement(version.Name))
	}
	if sub := version.Subresources; sub != nil {
		if sub.Status != nil {
			all = append(all, subresourceElement(version.Name, "status"))
		}
		if sub.Scale != nil {
			all = append(all, subresourceElement(version.Name, "scale"))
		}
	}
	if version.Schema != nil {
		all = append(all, schemaElements(version.Name, fieldpath.Root, version.Schema.OpenAPIV3Schema)...)
	}
	return all
}

func schemaElements(version string, at fieldpath.Path, schema *Schema) []Element {
	var all []Element
	fieldpath.Walk(schema, at, func(path fieldpath.Path, node *Schema) {
		all = append(all, fieldElement(version, path))
		for _, value := range node.Enum {
			all = append(all, enumElement(version, path, value.Raw))
		}
	})
	return all
}

// WithFields returns spec with the fields of donor that one version lacks, as far as they are wanted.
func WithFields(spec *Spec, version string, donor *Schema, wanted func(...Element) bool) *Spec {
	return WithVersions(spec, func(v *Version) {
		if v.Name != version || v.Schema == nil {
			return
		}
		v.Schema = v.Schema.DeepCopy()
		fieldpath.Edit(v.Schema.OpenAPIV3Schema, fieldpath.Root, func(path fieldpath.Path, node *Schema) {
			given := fieldpath.Find(donor, path)
			if given == nil || !sameShape(node, given) || fieldpath.Preserves(node) || node.AdditionalProperties != nil {
				return
			}
			for name, property := range given.Properties {
				if _, has := node.Properties[name]; has || path == fieldpath.Root && fieldpath.IsMeta(name) ||
					!wanted(fieldElement(version, path.Field(name))) {
					continue
				}
				if node.Properties == nil {
					node.Properties = map[string]Schema{}
				}
				node.Properties[name] = *property.DeepCopy()
			}
		})
	})
}
