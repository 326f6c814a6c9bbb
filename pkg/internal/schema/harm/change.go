// Package harm judges whether a change to a CRD would hurt a stored object. It asks one question,
// with the API server's own code: if a client reads the object at a served version and writes it
// back, does the write succeed, and does every value remain? It does no I/O.
package harm

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// RetiredSign is the deprecation warning of a dropped version whose objects have been judged and
// rewritten. It is stored, so it must never change.
const RetiredSign = "crd-manager has moved this version's objects, and is about to remove it"

// Change is the contracting half of an update.
type Change struct {
	// Live has been expanded already.
	Live, Desired  *compat.Spec
	StoredVersions []string
	// FormerStorage are versions from which objects were migrated, and through which an old operator may still write.
	FormerStorage []string
	// Findings lie between the two. They name a harm, and do not decide what is looked at.
	Findings []compat.Finding
	Accepted compat.Accepted
	// Migrated means that every object has just been stored at the desired storage version.
	Migrated bool
	// Rewrite asks for a migration that no finding forces: to pin defaults, or because storage has moved.
	Rewrite bool
	// Server is the API server that validates the objects.
	Server validate.Server
}

// MayHideValues reports whether a write at the storage version could take a value from an object
// that is stored at another.
func MayHideValues(live *compat.Spec, storedAt []string) bool {
	storage := compat.StorageVersion(live)
	return slices.ContainsFunc(Migration(live, storedAt).StoredAt(), func(name string) bool {
		return name != storage && (compat.HasWebhook(live) || !shows(live, storage, name))
	})
}

// Migration is the rewrite of a CRD's objects, which are thought to be stored at the given versions.
// People trim that list by hand, so any version counts where its schema tells what is at stake.
func Migration(live *compat.Spec, storedAt []string) Change {
	if !compat.HasWebhook(live) {
		storedAt = compat.VersionNames(live)
	}
	return Change{Live: live, Desired: live, StoredVersions: storedAt, Rewrite: true}
}

// DroppedVersions are the live versions that the desired spec lacks.
func (c Change) DroppedVersions() (dropped []string) {
	for _, version := range c.Live.Versions {
		if compat.FindVersion(c.Desired, version.Name) == nil {
			dropped = append(dropped, version.Name)
		}
	}
	return dropped
}

// IsRetired reports whether we have stopped serving a version, and are about to remove it.
func (c Change) IsRetired(version string) bool {
	found := compat.FindVersion(c.Live, version)
	return !found.Served && found.DeprecationWarning != nil && *found.DeprecationWarning == RetiredSign
}

// StoredAt are the versions at which objects are known to be stored.
func (c Change) StoredAt() []string {
	return slices.DeleteFunc(compat.VersionNames(c.Live), func(name string) bool {
		return name != compat.StorageVersion(c.Live) && !slices.Contains(c.StoredVersions, name)
	})
}

// NeedsMigration reports whether objects must be stored anew before the desired spec is written.
// A version that goes counts even if storedVersions lacks it, since people edit that list by hand.
func (c Change) NeedsMigration() bool {
	if c.Migrated {
		return false
	}
	dropped := c.DroppedVersions()
	switch {
	case c.Rewrite:
		return true
	case len(dropped) > 0:
		return slices.ContainsFunc(dropped, func(version string) bool { return !c.IsRetired(version) || slices.Contains(c.StoredAt(), version) })
	case c.retiresWebhook():
		return len(c.Live.Versions) > 1
	}
	return slices.ContainsFunc(c.Desired.Versions, c.strandsValues)
}

func (c Change) retiresWebhook() bool {
	return compat.HasWebhook(c.Live) && !compat.HasWebhook(c.Desired)
}

// strandsValues reports whether objects that stay stored at a version could no longer show all
// their values. A read prunes to the version that the object is stored at.
func (c Change) strandsValues(wanted compat.Version) bool {
	name, storage := wanted.Name, compat.StorageVersion(c.Desired)
	live := compat.FindVersion(c.Live, name)
	if wanted.Storage || live == nil || wanted.Served && !slices.Contains(c.StoredAt(), name) {
		return false
	}
	before := compat.Kept.RemovedFrom(compat.Carried.RemovedFrom(compat.RootSchema(c.Live, name)))
	lost := fieldpath.Lacking(compat.RootSchema(c.Desired, name), before)
	if compat.HasWebhook(c.Live) {
		return len(lost) > 0
	}
	if slices.Contains(c.StoredAt(), name) {
		lost = fieldpath.Lacking(compat.RootSchema(c.Desired, name), compat.RootSchema(c.Live, name))
	}
	return slices.ContainsFunc(lost, func(path fieldpath.Path) bool { return fieldpath.Keeps(compat.RootSchema(c.Desired, storage), path) }) ||
		live.Served && !wanted.Served && slices.Contains(c.StoredAt(), name) && !shows(c.Desired, storage, name)
}

// CanDoWithout reports whether objects can be judged although the webhook cannot convert them to a
// version. One that is stored at that version cannot be rewritten either, which holds the update.
func (c Change) CanDoWithout(version string) bool {
	if version == compat.StorageVersion(c.Live) || compat.StorageVersion(c.Live) != compat.StorageVersion(c.Desired) {
		return false
	}
	wanted := compat.FindVersion(c.Desired, version)
	return !slices.Contains(c.StoredAt(), version) && (wanted == nil || !wanted.Served || c.retiresWebhook())
}

// NeedsInspection is false of a change that can harm no object, whatever is stored.
func (c Change) NeedsInspection() bool {
	_, convertedTo := c.conversion()
	return convertedTo != "" || len(c.writePaths()) > 0
}

// MayPrune reports whether an object that is written from now on could lose a value.
func (c Change) MayPrune(inMigration bool) bool {
	return slices.ContainsFunc(c.writePaths(), func(w writePath) bool { return w.inMigration == inMigration && w.mayPrune() })
}

// VersionsToServe are those that are not served, and may hide values that the change would lose,
// or that objects have to move to.
func (c Change) VersionsToServe() []string {
	visible := compat.ServedVersions(c.Live)
	return slices.DeleteFunc(compat.VersionNames(c.Live), func(name string) bool {
		wanted, hasObjects := compat.FindVersion(c.Desired, name), slices.Contains(c.StoredAt(), name)
		switch {
		case !slices.Contains(visible, name) && wanted != nil && wanted.Storage && c.NeedsMigration():
			return false // objects are rewritten through it
		case slices.Contains(visible, name) || c.IsRetired(name) || !hasObjects && (wanted != nil || compat.HasWebhook(c.Live)):
			return true
		case wanted != nil && !c.NeedsMigration() && len(compat.CompareSchemas(c.liveSchema(name), compat.RootSchema(c.Desired, name))) == 0:
			return true // nothing happens to what it holds
		case compat.HasWebhook(c.Live):
			return (wanted == nil || !wanted.Served && c.NeedsMigration()) && len(visible) > 0
		}
		return slices.ContainsFunc(visible, func(other string) bool { return shows(c.Live, other, name) })
	})
}

// shows reports whether a read at one version shows every value that a read at another does.
func shows(spec *compat.Spec, version, other string) bool {
	return spec.PreserveUnknownFields ||
		!slices.ContainsFunc(compat.CompareSchemas(compat.RootSchema(spec, other), compat.RootSchema(spec, version)), prunes)
}

// VersionsToRead returns the fewest served versions that together show every value, storage first.
func VersionsToRead(spec *compat.Spec) (versions []string) {
	served := compat.ServedVersions(spec)
	if i := slices.Index(served, compat.StorageVersion(spec)); i > 0 {
		served[0], served[i] = served[i], served[0]
	}
	for _, name := range served {
		if compat.HasWebhook(spec) || !slices.ContainsFunc(versions, func(chosen string) bool { return shows(spec, chosen, name) }) {
			versions = append(versions, name)
		}
	}
	return versions
}

func prunes(difference compat.Finding) bool {
	return difference.Kind.Prunes() || difference.Kind == compat.NullableRemoved
}
