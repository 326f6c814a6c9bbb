package harm

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Keys is the same for the same harms in any order.
func Keys(harms []Harm) (keys []string) {
	for _, h := range harms {
		keys = append(keys, h.Key())
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Locations returns the keys and list positions at which an object holds the harmed value.
func (h Harm) Locations(object Object) (locations [][]string) {
	var walk func(value any, steps []fieldpath.Step, at []string)
	walk = func(value any, steps []fieldpath.Step, at []string) {
		if len(steps) == 0 {
			// A value of the wrong type is reported as the next schema prunes it.
			if reflect.DeepEqual(value, h.Value) || h.WrongType && reflect.TypeOf(value) == reflect.TypeOf(h.Value) {
				locations = append(locations, at)
			}
			return
		}
		fields, _ := value.(Object)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if steps[0].Kind == fieldpath.Values || steps[0].Kind == fieldpath.Field && steps[0].Name == key {
				walk(fields[key], steps[1:], append(slices.Clip(at), key))
			}
		}
		if items, isList := value.([]any); isList && steps[0].Kind == fieldpath.Items {
			for i, item := range items {
				walk(item, steps[1:], append(slices.Clip(at), strconv.Itoa(i)))
			}
		}
	}
	walk(object, h.Path.Steps(), nil)
	return locations
}
