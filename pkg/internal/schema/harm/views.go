package harm

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Merged returns all that the views show of an object. Without a webhook, each view is the stored
// object less what its version prunes.
func (v Views) Merged() (whole Object) {
	for _, version := range slices.Sorted(maps.Keys(v)) {
		if whole == nil {
			whole = v[version]
		} else {
			whole = merge(whole, v[version]).(Object)
		}
	}
	return whole
}

// merge changes neither argument. Where the two disagree, the first counts.
func merge(a, b any) any {
	switch a := a.(type) {
	case Object:
		other, _ := b.(Object)
		merged := maps.Clone(a)
		for key, value := range other {
			if ours, has := a[key]; has {
				value = merge(ours, value)
			}
			merged[key] = value
		}
		return merged
	case []any:
		other, _ := b.([]any)
		merged := slices.Clone(a)
		for i := range min(len(a), len(other)) {
			merged[i] = merge(a[i], other[i])
		}
		return merged
	}
	return a
}

// Values counts what the views hold outside their metadata.
func (v Views) Values() (count int) {
	for _, object := range v {
		count += valuesIn(object) - valuesIn(object["metadata"])
	}
	return count
}

func valuesIn(value any) int {
	count := 1
	switch value := value.(type) {
	case Object:
		for _, child := range value {
			count += valuesIn(child)
		}
	case []any:
		for _, child := range value {
			count += valuesIn(child)
		}
	}
	return count
}

// Restorable returns the forms of an object to back up, in the order to restore them. Without a
// webhook, one holds every value.
func (v Views) Restorable(versions []string, harms []Harm) []Object {
	if harms[0].View != "" {
		return v.showing(harms)
	}
	whole := maps.Clone(v.Merged())
	for _, version := range versions {
		if whole["apiVersion"] = v[version]["apiVersion"]; reflect.DeepEqual(whole, v[version]) {
			break
		}
	}
	return []Object{whole}
}

// showing returns views that together show every harmed value. The fullest comes last, since a
// write through another may drop what only it shows.
func (v Views) showing(harms []Harm) (forms []Object) {
	byView, fullestFirst := map[string]sets.Set[string]{}, []string(nil)
	for _, harm := range slices.Backward(harms) {
		if byView[harm.View] == nil {
			byView[harm.View], fullestFirst = sets.New[string](), append(fullestFirst, harm.View)
		}
		byView[harm.View].Insert(harm.Key())
	}
	slices.SortStableFunc(fullestFirst, func(a, b string) int { return valuesIn(Content(v[b])) - valuesIn(Content(v[a])) })
	shown := sets.New[string]()
	for _, view := range fullestFirst {
		if !shown.IsSuperset(byView[view]) {
			shown, forms = shown.Union(byView[view]), append(forms, v[view])
		}
	}
	slices.Reverse(forms)
	return forms
}
