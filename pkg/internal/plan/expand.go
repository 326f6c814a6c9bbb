package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// expandStage adds what the source adds. Two additions change what the running release relies on,
// and so wait until the release can switch: see withoutDisruption.
func (u update) expandStage() (Decision, bool) {
	early := u.withoutDisruption(u.expanded)
	// Where nothing else is needed to make the CRD ready, that does not wait for its objects to be read.
	needsNoObjects := u.hasDisruption && !u.mayFailClients() && !slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Needed })
	switch {
	case needsNoObjects && u.releaseHasReached(ReadyToSwitch):
		return u.write(Expand, u.expanded), true
	case !compat.Equal(early, u.unfenced):
		return u.write(Expand, early), true
	case needsNoObjects && !u.releaseIsHeldAt(ReadyToSwitch):
		return u.awaitRelease(ReadyToSwitch, switchRounds), true
	}
	return Decision{}, false
}

// expandShared keeps managers of different versions from rewording their shared CRD in turn.
func (u update) expandShared() Decision {
	wasApplied := slices.Contains(u.record.Sources, u.crd.Source.Digest()) && compat.ElementsOf(u.Live).Has(u.crd.Source.Elements()...)
	if wasApplied || compat.Equal(u.expanded, u.Live) {
		return Decision{Status: u.current()}
	}
	return u.write(Expand, u.expanded)
}

// withoutDisruption takes out of an expanded spec what would break the running operator: a status
// subresource, behind which the status that it writes is ignored, and a conversion webhook that
// only the new operator serves, for versions that work without it.
func (u update) withoutDisruption(expanded *compat.Spec) *compat.Spec {
	if u.isBackward() || u.isOlder() {
		return expanded
	}
	spec := compat.WithVersions(expanded, func(v *compat.Version) {
		if !compat.IgnoresStatus(expanded, u.Live, v.Name) || !compat.FindVersion(u.Live, v.Name).Served || u.hadSource() {
			return
		}
		v.Subresources = compat.FindVersion(u.Live, v.Name).Subresources
	})
	servesMore := !sets.New(compat.ServedVersions(u.Live)...).HasAll(compat.ServedVersions(expanded)...)
	isNewWebhook := compat.HasWebhook(expanded) && !compat.HasWebhook(u.Live) && !u.record.Webhook && len(u.Live.Versions) > 1
	if isNewWebhook && !servesMore || !compat.SameAddress(u.Live, expanded) {
		spec.Conversion = u.Live.Conversion
	}
	return spec
}

// expand adds to the union of the live and the desired spec the borrowed fields that keep two invariants.
func (u update) expand(union *compat.Spec) *compat.Spec {
	if len(u.Findings) == 0 && compat.Equal(union, u.Live) || u.crd.Shared {
		return union
	}
	spec := u.unhide(union)
	if spec.PreserveUnknownFields {
		return spec
	}
	spec = u.keepHeldValues(spec)
	// An update that needs no objects switches as soon as its release can, and has no meantime to provide for.
	pending := u.Change
	pending.Live = spec
	if !compat.HasWebhook(spec) && !compat.Equal(spec, u.Desired) && (u.isBackward() || pending.NeedsInspection()) {
		spec = u.carrySource(spec)
	}
	return spec
}

// keepHeldValues sees that no write prunes a stored value. A write is pruned to the version that it
// names and to the storage version, so a version that is new to either role gets every stored field.
// Behind a webhook only the next storage version does, to show what the webhook passes on unchanged.
// A version that is merely served must not wait for a webhook that its own operator runs.
func (u update) keepHeldValues(spec *compat.Spec) *compat.Spec {
	storage := compat.StorageVersion(u.Desired)
	isLeft := func(stored string) bool {
		wanted := compat.FindVersion(u.Desired, stored)
		return stored == compat.StorageVersion(u.Live) || wanted == nil || !wanted.Served && compat.FindVersion(u.Live, stored).Served
	}
	for _, version := range spec.Versions {
		live := compat.FindVersion(u.Live, version.Name)
		isNewlyServed := version.Served && (live == nil || !live.Served) && !compat.HasWebhook(spec)
		for _, stored := range u.StoredAt() {
			if stored != version.Name && (isNewlyServed || version.Name == storage && isLeft(stored)) {
				spec = compat.Kept.Into(spec, version.Name, compat.RootSchema(u.Live, stored), true)
			}
		}
	}
	return spec
}

// carrySource sees that all of the source can be written. The storage version would prune its new
// fields, and server-side apply fails on them in the old versions that managedFields name.
func (u update) carrySource(spec *compat.Spec) *compat.Spec {
	storage, dropped := compat.StorageVersion(u.Desired), u.DroppedVersions()
	for _, version := range spec.Versions {
		if isDropped := slices.Contains(dropped, version.Name); version.Name != storage && (version.Storage || isDropped && version.Served) {
			spec = compat.Carried.Into(spec, version.Name, compat.RootSchema(u.Desired, storage), isDropped)
		}
	}
	return spec
}
