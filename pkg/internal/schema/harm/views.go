package harm

import (
	"maps"
	"reflect"
	"slices"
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

// Restorable returns the object to back up, at one of the versions that it was read at. What a
// webhook drops is found last, and at the version that shows the most.
func (v Views) Restorable(versions []string, harms []Harm) Object {
	if view := v[harms[len(harms)-1].View]; view != nil {
		return view
	}
	whole := maps.Clone(v.Merged())
	for _, version := range versions {
		if whole["apiVersion"] = v[version]["apiVersion"]; reflect.DeepEqual(whole, v[version]) {
			break
		}
	}
	return whole
}
