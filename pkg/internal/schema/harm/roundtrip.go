package harm

import (
	"maps"
	"reflect"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Once storage has moved, the API server shows exactly what a conversion webhook drops:
// a dry run at the old version answers with the object converted there and back.

// RoundTrips are the versions at which to try that before objects are migrated.
func (c Change) RoundTrips() []string {
	storage := compat.StorageVersion(c.Desired)
	if !compat.HasWebhook(c.Live) || compat.StorageVersion(c.Live) != storage || !c.NeedsMigration() {
		return nil
	}
	storedAt := append(c.StoredAt(), c.DroppedVersions()...)
	return slices.DeleteFunc(compat.ServedVersions(c.Live),
		func(name string) bool { return name == storage || !slices.Contains(storedAt, name) })
}

// RoundTripHarms returns the values of one view that did not come back, and that the storage version does not
// hold either. Webhooks respell values, omit zero ones and know nothing of defaults, so none of those counts.
func (j *Judge) RoundTripHarms(views Views, version string, returned Object, prober Prober) ([]Harm, error) {
	count := func(object Object, path fieldpath.Path) (n int) {
		valuesAt(object, path.Steps(), func(value any) {
			if !isZero(value) {
				n++
			}
		})
		return n
	}
	missing := straysOf(views[version], returned, j.shapes[version])
	maps.DeleteFunc(missing, func(path fieldpath.Path, _ []stray) bool { return count(returned, path) >= count(views[version], path) })
	return j.lostInConversion(views, conversion{version, compat.StorageVersion(j.change.Live)}, missing, prober)
}

func isZero(value any) bool { return isEmpty(value) || reflect.ValueOf(value).IsZero() }
