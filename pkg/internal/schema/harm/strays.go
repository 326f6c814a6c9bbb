package harm

import (
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// leaf is a scalar or an empty container, with the keys that lead to it.
type leaf struct {
	path  fieldpath.Path
	keys  []string
	value any
}

// stray is a value that another form of its object does not show under the same name.
type stray struct {
	leaf
	// hasVanished means that the other form has fewer such values, under any name.
	hasVanished bool
}

// strays are those of one object, by path.
type strays map[fieldpath.Path][]stray

func (s strays) anyVanished() bool {
	for _, atPath := range s {
		if slices.ContainsFunc(atPath, func(one stray) bool { return one.hasVanished }) {
			return true
		}
	}
	return false
}

// straysOf leaves out defaults.
func straysOf(stored, converted Object, shape *node) strays {
	byValue := func(object Object, shape *node) map[string][]leaf {
		leaves := map[string][]leaf{}
		eachLeaf(leaf{fieldpath.Root, nil, Content(object)}, shape, func(l leaf) {
			value := spellJSON(l.value)
			leaves[value] = append(leaves[value], l)
		})
		return leaves
	}
	found, shown := strays{}, byValue(converted, nil)
	for value, leaves := range byValue(stored, shape) {
		hasVanished := len(leaves) > len(shown[value])
		for _, l := range unmatched(leaves, shown[value]) {
			if !isUnderDefault(stored, shape, l) {
				found[l.path] = append(found[l.path], stray{l, hasVanished})
			}
		}
	}
	return found
}

// unmatched pairs equal values off by the keys that lead to them, the longest common ending first.
func unmatched(stored, converted []leaf) []leaf {
	longest := slices.MaxFunc(stored, func(a, b leaf) int { return len(a.keys) - len(b.keys) })
	for length := len(longest.keys); length > 0 && len(stored) > 0; length-- {
		ending := func(l leaf) string { return strings.Join(l.keys[max(0, len(l.keys)-length):], "\x00") }
		spare, used := map[string]int{}, map[string]int{}
		for _, l := range converted {
			spare[ending(l)]++
		}
		stored = slices.DeleteFunc(stored, func(l leaf) bool {
			used[ending(l)]++
			return used[ending(l)] <= spare[ending(l)]
		})
		converted = slices.DeleteFunc(converted, func(l leaf) bool {
			used[ending(l)]--
			return used[ending(l)] >= 0
		})
	}
	return stored
}

// isUnderDefault reports whether a leaf is a default, or part of one.
func isUnderDefault(object Object, shape *node, l leaf) bool {
	steps, found := l.path.Steps(), isDefault(l.value, nodeAt(shape, l.path))
	for depth := range steps {
		valuesAt(object, steps[:depth], func(value any) { found = found || isDefault(value, nodeAt(shape, fieldpath.Join(steps[:depth]))) })
	}
	return found
}

func eachLeaf(at leaf, schema *node, visit func(leaf)) {
	object, _ := at.value.(Object)
	list, _ := at.value.([]any)
	for key, child := range object {
		childSchema, childPath := member(schema, at.path, key)
		eachLeaf(leaf{childPath, append(slices.Clip(at.keys), key), child}, childSchema, visit)
	}
	for _, child := range list {
		childSchema, childPath := item(schema, at.path)
		eachLeaf(leaf{childPath, at.keys, child}, childSchema, visit)
	}
	if len(object)+len(list) == 0 && len(at.keys) > 0 {
		visit(at)
	}
}
