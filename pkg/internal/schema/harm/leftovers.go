package harm

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Many webhooks leave an old field in the converted object, for the new schema to prune. Our borrowed field
// keeps that field, so it looks like a value that the removal of the borrowed field would lose.

// borrowedPaths returns the paths of each version's borrowed fields, if a webhook converts between the versions.
func borrowedPaths(live *compat.Spec) map[string][]fieldpath.Path {
	if !compat.HasWebhook(live) {
		return nil
	}
	borrowed := map[string][]fieldpath.Path{}
	for _, version := range compat.VersionNames(live) {
		fieldpath.Walk(compat.RootSchema(live, version), fieldpath.Root, func(path fieldpath.Path, schema *compat.Schema) {
			if schema.Description == string(compat.Kept) {
				borrowed[version] = append(borrowed[version], path)
			}
		})
	}
	return borrowed
}

// withoutBorrowed returns a view as it would read without our borrowed fields.
func (j *Judge) withoutBorrowed(views Views, version string) Object {
	object := runtime.DeepCopyJSON(views[version])
	for _, path := range j.borrowed[version] {
		editAt(object, path.Steps(), remove)
	}
	return object
}

// WithoutLeftovers takes out the harms that only lose what a webhook left behind in a borrowed field: a default
// of the old version, or a value that it has also put into a field of the new one.
func (j *Judge) WithoutLeftovers(harms []Harm, views Views, prober Prober) (remaining []Harm, err error) {
	found := map[conversion]strays{}
	for _, harm := range harms {
		origins := j.originsOf(harm, views)
		isLost := len(origins) == 0
		for _, from := range origins {
			way := conversion{from, harm.View}
			if found[way] == nil {
				found[way] = straysOf(views[from], j.withoutBorrowed(views, harm.View), j.shapes[from])
			}
			under := maps.Clone(found[way])
			maps.DeleteFunc(under, func(path fieldpath.Path, _ []stray) bool { return !harm.Path.Covers(path) })
			// A probe cannot clear a value that shows nowhere else: the fence on this path may refuse the next one.
			if isLost = under.anyVanished(); isLost {
				break
			}
			dropped, err := j.dropped(views, way, under, prober)
			if err != nil {
				return nil, err
			}
			if isLost = len(dropped) > 0; isLost {
				break
			}
		}
		if isLost {
			remaining = append(remaining, harm)
		}
	}
	return remaining, nil
}

// originsOf returns the versions that have the same value in a field of their own, if the harm is the loss of a borrowed field.
func (j *Judge) originsOf(harm Harm, views Views) []string {
	if harm.Effect != LosesValue || !slices.Contains(j.borrowed[harm.View], harm.Path) {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(views)), func(version string) bool {
		hasValue := false
		valuesAt(views[version], harm.Path.Steps(), func(value any) { hasValue = hasValue || reflect.DeepEqual(value, harm.Value) })
		return !hasValue || slices.Contains(j.borrowed[version], harm.Path) || fieldpath.Find(j.change.liveSchema(version), harm.Path) == nil
	})
}
