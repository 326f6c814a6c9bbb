package harm

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// defaults tell a value that someone set from one that is only a default, without a webhook.
type defaults struct {
	versions []declaration
	// next is the desired storage version, whose defaults objects will read.
	next      *compat.Schema
	nextShape *validate.Schema
}

// declaration is what one live version has of its own, without our borrowed fields.
type declaration struct {
	own        *compat.Schema
	shape      *node
	hasObjects bool
}

func newDefaults(change Change, shapes map[string]*node, next *validate.Schema) defaults {
	d := defaults{next: compat.RootSchema(change.Desired, compat.StorageVersion(change.Desired)), nextShape: next}
	for _, name := range compat.VersionNames(change.Live) {
		own := compat.Kept.RemovedFrom(compat.Carried.RemovedFrom(change.liveSchema(name)))
		d.versions = append(d.versions, declaration{own, shapes[name], slices.Contains(change.StoredAt(), name)})
	}
	return d
}

// explain reports whether a value is the default wherever its object may be stored, and will not
// read as another. If those versions have the field only as a borrowed field, a migration has brought the
// value from one of the others.
func (d defaults) explain(at fieldpath.Path, value any) bool {
	if fieldpath.Keeps(d.next, at) && !isDefault(value, nodeAt(d.nextShape.Structural, at)) {
		return false
	}
	declaring := slices.DeleteFunc(slices.Clone(d.versions), func(v declaration) bool { return !fieldpath.Keeps(v.own, at) })
	if slices.ContainsFunc(declaring, func(v declaration) bool { return v.hasObjects }) {
		declaring = slices.DeleteFunc(declaring, func(v declaration) bool { return !v.hasObjects })
	}
	return len(declaring) > 0 && !slices.ContainsFunc(declaring, func(v declaration) bool { return !isDefault(value, nodeAt(v.shape, at)) })
}
