package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// findLost leaves each form with the locations to restore. Backups of earlier releases do not tell them.
func (j *job) findLost(ctx context.Context) error {
	isNamed := func(path fieldpath.Path) bool {
		return slices.ContainsFunc(j.Fields, func(field fieldpath.Path) bool { return field.Covers(path) })
	}
	switch {
	case j.loss != nil && len(j.Fields) > 0:
		for _, f := range j.forms {
			f.lost = slices.DeleteFunc(slices.Clone(f.lost), func(location backup.Location) bool { return !isNamed(j.pathOf(f, location)) })
		}
	case j.loss != nil:
	case len(j.Fields) > 0:
		j.pick(func(path fieldpath.Path, _ any, _ *compat.Schema) bool { return isNamed(path) })
	case !j.pick(hasNoPlace):
		return j.findAbsent(ctx)
	}
	return nil
}

// hasNoPlace is true of a value that the schema does not take, or takes only since an earlier restore.
func hasNoPlace(_ fieldpath.Path, value any, node *compat.Schema) bool {
	return node == nil || node.Description == declaredSign || !fits(value, node) && (node.Type != "" || node.XIntOrString)
}

// pick takes the topmost values that match to be the lost ones, and reports whether there are any.
// The node is nil if the live schema prunes the value.
func (j *job) pick(matches func(path fieldpath.Path, value any, node *compat.Schema) bool) (found bool) {
	for _, f := range j.forms {
		f.lost = nil
		var walk func(value any, node *compat.Schema, path fieldpath.Path, at backup.Location)
		walk = func(value any, node *compat.Schema, path fieldpath.Path, at backup.Location) {
			if len(at) > 0 && matches(path, value, node) {
				f.lost = append(f.lost, at)
				return
			}
			for _, key := range keysOf(value) {
				child, _ := childOf(value, key)
				step := stepTo(node, value, key)
				var keeper *compat.Schema
				if node != nil {
					keeper = fieldpath.Keeper(node, step)
				}
				if !fieldpath.IsMeta(key) || len(at) > 0 && (node == nil || !node.XEmbeddedResource) {
					walk(child, keeper, extend(path, step), append(slices.Clip(at), key))
				}
			}
		}
		walk(f.Object, j.schemaOf(f), fieldpath.Root, nil)
		found = found || len(f.lost) > 0
	}
	return found
}

func keysOf(value any) (keys []string) {
	items, _ := value.([]any)
	for i := range items {
		keys = append(keys, strconv.Itoa(i))
	}
	fields, _ := value.(harm.Object)
	return append(keys, slices.Sorted(maps.Keys(fields))...)
}

func (j *job) schemaOf(f *form) *compat.Schema {
	return cmp.Or(compat.RootSchema(&j.crd.Spec, j.versionFor(f)), compat.RootSchema(&j.crd.Spec, compat.StorageVersion(&j.crd.Spec)))
}

func (j *job) pathOf(f *form, location backup.Location) (path fieldpath.Path) {
	var value any = f.Object
	node := j.schemaOf(f)
	for _, key := range location {
		step := stepTo(node, value, key)
		value, _ = childOf(value, key)
		node, path = fieldpath.Child(node, step), extend(path, step)
	}
	return path
}

// findAbsent is for a CRD that has its fields back already, from an older source. A loss takes a field
// from every object, and an edit seldom does. Where some objects have the field, or one is all that tells, it asks.
func (j *job) findAbsent(ctx context.Context) error {
	saved, lacking := map[fieldpath.Path]int{}, map[fieldpath.Path]int{}
	for _, f := range j.forms {
		live, err := objects.Of(j.clients, j.stored).Get(ctx, j.versionFor(f), f.name())
		if objects.IsDeleted(err) {
			continue
		}
		if err != nil {
			return err
		}
		present := pathsIn(harm.Content(live.Object), j.schemaOf(f), fieldpath.Root)
		for path := range pathsIn(harm.Content(f.Object), j.schemaOf(f), fieldpath.Root) {
			saved[path]++
			if !present.Has(path) {
				lacking[path]++
			}
		}
	}
	absent := sets.List(sets.KeySet(lacking))
	absent = slices.DeleteFunc(slices.Clone(absent), func(path fieldpath.Path) bool {
		return slices.ContainsFunc(absent, func(above fieldpath.Path) bool { return above != path && above.Covers(path) })
	})
	isUnsure := func(path fieldpath.Path) bool {
		return lacking[path] < saved[path] || len(absent) > 1 && saved[path] == 1
	}
	if slices.ContainsFunc(absent, isUnsure) {
		return fmt.Errorf("objects lack %s, and this backup does not tell what was lost and what removed since: name the lost paths with --field",
			prose.Few(absent))
	}
	j.pick(func(path fieldpath.Path, _ any, _ *compat.Schema) bool { return slices.Contains(absent, path) })
	return nil
}

func pathsIn(value any, node *compat.Schema, path fieldpath.Path) sets.Set[fieldpath.Path] {
	paths := sets.New(path)
	for _, key := range keysOf(value) {
		child, _ := childOf(value, key)
		step := stepTo(node, value, key)
		paths.Insert(pathsIn(child, fieldpath.Child(node, step), extend(path, step)).UnsortedList()...)
	}
	return paths
}
