package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// followUpPart is the Part of the work on objects that no finding forces.
const followUpPart = "follow-up"

// followUp does the work that our last write stored in the record. It comes ahead of a new source,
// which might bring back a field whose old values are still stored. It gives way to a repair: under
// a narrower schema, a rewrite would destroy values.
func (u update) followUp() (Decision, bool) {
	pending := u.record.Pending
	if pending.IsZero() || u.crd.Suspend || len(u.lost) > 0 || !compat.ElementsOf(u.Live).Has(u.record.Elements...) {
		return Decision{}, false
	}
	if paths := u.oldValuePaths(); len(paths) > 0 && u.whyOldValuesRemain() == "" {
		status := u.status.with(v1alpha1.StateMigrating, v1alpha1.ReasonRewritingObjects,
			"Values of the old type are being removed from the objects.")
		return Decision{Action: RemoveOldValues, Part: followUpPart, Rewrite: Rewrite{OldValues: paths}, Status: status}, true
	}
	if pending.Rewrite && len(u.StoredAt()) == 1 {
		d, _ := u.migration()
		return d, d.Action != NoOp
	}
	return Decision{}, false
}

// stillPending returns the record's pending work, less what this run has done.
func (u update) stillPending() marks.Pending {
	pending, done := u.record.Pending, u.observed.Done
	if done.Has(RemoveOldValues) {
		removed := u.oldValuePaths()
		pending.OldValues = slices.DeleteFunc(slices.Clone(pending.OldValues),
			func(path fieldpath.Path) bool { return slices.Contains(removed, path) })
	}
	if done.HasAny(Migrate, CleanManagedFields) {
		pending.Rewrite = false
	}
	if done.Has(Verify) {
		pending.Dropped = nil
	}
	return pending
}

// pendingAfterContract adds the work that the part's Contract makes due.
func (u update) pendingAfterContract() marks.Pending {
	pending, inspected := u.record.Pending, u.inspected()
	for _, tally := range inspected.Loss {
		pending.OldValues = slices.Concat(pending.OldValues, tally.WrongTypes)
		pending.Rewrite = pending.Rewrite || tally.Effect == harm.LosesValue && len(tally.WrongTypes) == 0
	}
	pending.OldValues = slices.Compact(slices.Sorted(slices.Values(pending.OldValues)))
	// A default is no loss, but is stored like any value.
	pending.Rewrite = pending.Rewrite || inspected.Objects > 0 && slices.ContainsFunc(u.Findings, u.removesDefault)
	// Clients may have written at an old version during the wait. Without its carried fields, their entries fail server-side apply.
	dropsCarried := slices.ContainsFunc(u.Findings, func(f compat.Finding) bool { return compat.Carried.IsRemovedBy(f, u.Live) })
	pending.Rewrite = pending.Rewrite || dropsCarried && len(harm.VersionsThatFailApply(u.Desired)) > 0
	return pending
}

func (u update) removesDefault(f compat.Finding) (found bool) {
	if f.Kind == compat.FieldRemoved {
		field := fieldpath.Find(compat.RootSchema(u.Live, compat.StorageVersion(u.Live)), f.Path())
		fieldpath.Walk(field, f.Path(), func(_ fieldpath.Path, node *compat.Schema) { found = found || node.Default != nil })
	}
	return found
}

// oldValuePaths are the pending paths that have the source's type. Under any other, the wrong values would go.
func (u update) oldValuePaths() []fieldpath.Path {
	typeAt := func(spec *compat.Spec, path fieldpath.Path) string {
		if node := fieldpath.Find(compat.RootSchema(spec, compat.StorageVersion(spec)), path); node != nil {
			return fieldpath.TypeName(node)
		}
		return ""
	}
	return slices.DeleteFunc(slices.Clone(u.record.Pending.OldValues), func(path fieldpath.Path) bool {
		return typeAt(u.Live, path) != typeAt(u.source, path)
	})
}

// whyOldValuesRemain is empty if there are none, or nothing is known to be in the way of removing them.
func (u update) whyOldValuesRemain() string {
	switch {
	case len(u.oldValuePaths()) == 0:
		return ""
	case len(u.StoredAt()) > 1:
		return "a write would move objects to the storage version, which is held"
	}
	return u.observed.Postponed[RemoveOldValues]
}

// migrateOrRest moves objects to the storage version now, while this release's webhook lives. A
// later release may drop both. Nothing depends on it yet, so whatever stops it is only a note.
func (u update) migrateOrRest(rest Status) Decision {
	storage := compat.StorageVersion(u.Live)
	old := slices.DeleteFunc(u.StoredAt(), func(name string) bool { return name == storage })
	if len(old) == 0 || u.crd.Suspend || u.observed.Migrated || storage != compat.StorageVersion(u.Desired) {
		return Decision{Status: rest}
	}
	d, obstacle := u.migration()
	if d.Action != NoOp {
		d.Standing, d.Unusable = rest.Standing, rest.Unusable
		return d
	}
	if rest.Message == "" {
		rest.Message = fmt.Sprintf("Objects may still be stored at %s, and were not moved to %s: %s.", prose.Few(old), storage, obstacle)
	}
	return Decision{Status: rest}
}

// migration returns the next step of storing every object anew under the live spec, or what is in its way.
func (u update) migration() (d Decision, obstacle string) {
	m := u.toward(u.Live)
	m.part, m.Rewrite, m.Migrated, m.Findings, m.Accepted = followUpPart, true, false, nil, nil
	inspected := m.inspected()
	d = Decision{Part: m.part, Status: u.status.with(v1alpha1.StateMigrating, v1alpha1.ReasonRewritingObjects,
		fmt.Sprintf("Stored objects are being rewritten at %s.", compat.StorageVersion(u.Live)))}
	obstacle = cmp.Or(u.observed.Postponed[Inspect], u.observed.Postponed[Migrate])
	switch hiding := m.VersionsToServe(); {
	case obstacle != "":
	case len(hiding) > 0:
		obstacle = prose.Few(hiding) + " is not served, and the objects have to be read there"
	case !inspected.Done:
		d.Action, d.Inspection = Inspect, &Inspection{Change: m.Change}
	case len(inspected.Harm) > 0:
		tally := inspected.Harm[slices.Min(slices.Collect(maps.Keys(inspected.Harm)))]
		obstacle = fmt.Sprintf("%s %s at %s", prose.List(tally.Objects, 1, tally.Count), consequences[tally.Effect], prose.Few(tally.Paths()))
	default:
		d.Action, d.Rewrite = Migrate, u.managedFieldsRewrite(nil)
	}
	return d, obstacle
}

// packDropped returns the versions that DropVersions removes, with their conversion.
func (u update) packDropped() marks.PackedSpec {
	dropped := compat.Spec{Conversion: u.Live.Conversion}
	for _, name := range u.DroppedVersions() {
		dropped.Versions = append(dropped.Versions, *compat.FindVersion(u.Live, name))
	}
	return marks.Pack(&dropped)
}

// DroppedVersions returns the versions that we removed, for as long as the objects have not been listed without them.
func (observed Observation) DroppedVersions() *compat.Spec {
	if observed.Live == nil || observed.Done.Has(Verify) {
		return nil
	}
	return observed.record().Pending.Dropped.Unpack()
}

// DecideRestore returns the decision that brings back those versions, with their conversion. They are
// no longer retired, so their objects are judged again.
func DecideRestore(desired Desired, observed Observation) Decision {
	u, dropped := newUpdate(desired, observed, Status{}), observed.DroppedVersions()
	spec := *compat.WithVersions(u.Live, func(*compat.Version) {})
	for _, version := range dropped.Versions {
		if compat.FindVersion(&spec, version.Name) == nil {
			version.Storage, version.Deprecated, version.DeprecationWarning = false, false, nil
			spec.Versions, spec.Conversion = append(spec.Versions, version), dropped.Conversion
		}
	}
	u.record.Pending.Dropped = nil
	return Decision{Action: Restore, Write: u.written(&spec), Continues: true}
}
