package compat

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// FenceSign is the first value of a fence's enum. The API server quotes it to the writers that it
// refuses. Fences are found by it after a restart, so it must never change.
const FenceSign = `"(no new value: crd-manager is about to remove or retype this field)"`

// IsFence reports whether a node's own enum is a fence.
func IsFence(schema Schema) bool {
	return len(schema.Enum) > 0 && string(schema.Enum[0].Raw) == FenceSign
}

func isClosed(node *Schema) bool { return IsFence(*node) || slices.ContainsFunc(node.AllOf, IsFence) }

// holdsFence is far quicker than a walk, which builds every path.
func holdsFence(node *Schema) bool {
	if node == nil {
		return false
	}
	var property Schema
	for _, property = range node.Properties {
		if holdsFence(&property) {
			return true
		}
	}
	return isClosed(node) || holdsFence(fieldpath.Child(node, fieldpath.Step{Kind: fieldpath.Items})) ||
		holdsFence(fieldpath.Child(node, fieldpath.Step{Kind: fieldpath.Values}))
}

// Fenced returns the paths that a fence closes in any version, sorted.
func Fenced(spec *Spec) (paths []fieldpath.Path) {
	for _, version := range spec.Versions {
		root := RootSchema(spec, version.Name)
		if !holdsFence(root) {
			continue
		}
		fieldpath.Walk(root, fieldpath.Root, func(path fieldpath.Path, node *Schema) {
			if isClosed(node) {
				paths = append(paths, path)
			}
		})
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// FenceGaps returns the fenced paths of live that a client needs: as one of its fields, or as a
// part of its manifest, which may be nil.
func FenceGaps(live, manifest *Spec, fields []fieldpath.Path) (gaps []Gap) {
	for _, path := range Fenced(live) {
		isDeclared := manifest != nil && slices.ContainsFunc(ServedVersions(manifest), func(version string) bool {
			return fieldpath.Find(RootSchema(manifest, version), path) != nil
		})
		if isDeclared || slices.ContainsFunc(fields, path.Covers) {
			gaps = append(gaps, Gap{Field: path.String() + " (it is fenced, and about to be removed)"})
		}
	}
	return gaps
}
