package histories

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// The ledger has paths and pruning of its own, so that it cannot share a mistake with the product.

// valuePath leads to a value by keys and list indexes.
type valuePath []any

func (p valuePath) String() string {
	var text strings.Builder
	for _, step := range p {
		if index, isIndex := step.(int); isIndex {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, "/%s", step)
		}
	}
	return text.String()
}

func (p valuePath) child(step any) valuePath { return append(slices.Clone(p), step) }

func (p valuePath) isInList() bool {
	return slices.ContainsFunc(p, func(step any) bool { _, isIndex := step.(int); return isIndex })
}

func (p valuePath) find(value any) (any, bool) {
	for _, step := range p {
		found := false
		switch step := step.(type) {
		case int:
			if items, _ := value.([]any); step < len(items) {
				value, found = items[step], true
			}
		case string:
			object, _ := value.(map[string]any)
			value, found = object[step]
		}
		if !found {
			return nil, false
		}
	}
	return value, true
}

// holds reports whether content has this leaf. An empty object may have gained defaults.
func (p valuePath) holds(content, leaf any) bool {
	value, found := p.find(content)
	if _, wasObject := leaf.(map[string]any); wasObject {
		_, isObject := value.(map[string]any)
		return isObject
	}
	return found && reflect.DeepEqual(leaf, value)
}

var printedStep = regexp.MustCompile(`"[^"]*"|\[\]|\{\}|[^.\[{"]+`)

// printedSteps leaves out the name of a version, under which a converted spec is nested.
func printedSteps(printed string) []string {
	return slices.DeleteFunc(printedStep.FindAllString(printed, -1), func(step string) bool { return slices.Contains(versionNames, step) })
}

func (p valuePath) isUnder(printed string) bool {
	return len(p) >= len(printedSteps(printed)) && p.overlaps(printed)
}

// overlaps reports whether a path as plan prints it lies above, at or below this one.
func (p valuePath) overlaps(printed string) bool {
	steps := printedSteps(printed)
	for i := range min(len(p), len(steps)) {
		key, isKey := p[i].(string)
		if isKey == (steps[i] == "[]") || isKey && steps[i] != "{}" && strings.Trim(steps[i], `"`) != key {
			return false
		}
	}
	return true
}

// eachLeaf visits scalars, nulls, and empty objects and lists.
func eachLeaf(path valuePath, value any, visit func(valuePath, any)) {
	object, _ := value.(map[string]any)
	for key, child := range object {
		eachLeaf(path.child(key), child, visit)
	}
	items, _ := value.([]any)
	for i, child := range items {
		eachLeaf(path.child(i), child, visit)
	}
	if len(path) > 0 && len(object)+len(items) == 0 {
		visit(path, value)
	}
}

// without returns the value less the parts that are unwanted.
func without(path valuePath, value any, unwanted func(valuePath, any) bool) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, child := range value {
			if !unwanted(path.child(key), child) {
				kept[key] = without(path.child(key), child, unwanted)
			}
		}
		return kept
	case []any:
		kept := []any{}
		for i, child := range value {
			if !unwanted(path.child(i), child) {
				kept = append(kept, without(path.child(i), child, unwanted))
			}
		}
		return kept
	}
	return value
}

// declared returns the nodes that a version declares along a path, the root first. If they end
// before the path does, freeForm says whether the rest is kept all the same.
func (p valuePath) declared(version crdVersion) (nodes []*schemaNode, freeForm bool) {
	node := version.Schema.OpenAPIV3Schema
	for _, step := range p {
		nodes = append(nodes, node)
		key, isKey := step.(string)
		property, isProperty := node.Properties[key]
		switch {
		case isKey && isProperty:
			node = &property
		case isKey && node.AdditionalProperties != nil && node.AdditionalProperties.Schema != nil:
			node = node.AdditionalProperties.Schema
		case !isKey && node.Items != nil:
			node = node.Items.Schema
		default:
			return nodes, ptr.Deref(node.XPreserveUnknownFields, false)
		}
	}
	return append(nodes, node), false
}

func (p valuePath) isFreeForm(version crdVersion) bool {
	_, freeForm := p.declared(version)
	return freeForm
}

// survives reports whether a version's pruning leaves this value at the path.
func (p valuePath) survives(version crdVersion, value any) bool {
	nodes, freeForm := p.declared(version)
	return freeForm || len(nodes) > len(p) && (value != nil || nodes[len(p)].Nullable)
}

// isDefault reports whether a version's defaults give this leaf.
func (p valuePath) isDefault(version crdVersion, leaf any) bool {
	nodes, _ := p.declared(version)
	for depth, node := range nodes {
		if node.Default != nil && p[depth:].holds(fixture.Content("value: " + string(node.Default.Raw))["value"], leaf) {
			return true
		}
	}
	return false
}

// isNear reports whether one of the paths lies under the other.
func (p valuePath) isNear(other valuePath) bool {
	shared := min(len(p), len(other))
	return slices.Equal(p[:shared], other[:shared])
}
