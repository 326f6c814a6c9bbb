package plan

import (
	"cmp"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// keptVersions are served, and stay so only because the rule lists them.
func (u update) keptVersions() []string {
	return slices.DeleteFunc(compat.ServedVersions(u.Live), func(name string) bool {
		return !slices.Contains(u.crd.Versions, name) || slices.Contains(compat.ServedVersions(u.crd.Source.Spec()), name)
	})
}

// withNeededVersions returns spec with the kept versions as they are live, and with their webhook.
func (u update) withNeededVersions(spec *compat.Spec) *compat.Spec {
	kept := u.keptVersions()
	if len(kept) == 0 {
		return spec
	}
	spec = compat.WithVersions(spec, func(*compat.Version) {})
	for _, name := range kept {
		version := *compat.FindVersion(u.Live, name)
		if wanted := compat.FindVersion(spec, name); wanted != nil {
			version.Storage = wanted.Storage
			*wanted = version
		} else {
			version.Storage = false
			spec.Versions = append(spec.Versions, version)
		}
	}
	if !compat.HasWebhook(spec) {
		spec.Conversion = u.Live.Conversion
	}
	for _, name := range kept {
		// A write through it must not prune the source's fields.
		if !compat.HasWebhook(spec) && !spec.PreserveUnknownFields {
			spec = compat.Carried.Into(spec, name, compat.RootSchema(spec, compat.StorageVersion(spec)), true)
		}
	}
	return spec
}

// goingVersions are served now, and not after the update.
func (u update) goingVersions() []string {
	staying := compat.ServedVersions(u.Desired)
	return slices.DeleteFunc(compat.ServedVersions(u.Live), func(name string) bool { return slices.Contains(staying, name) })
}

// managedFieldsRewrite takes out of managedFields the dropped versions, and those that would fail server-side apply.
func (u update) managedFieldsRewrite(dropped []string) Rewrite {
	going := cmp.Or(u.whole, &u).goingVersions()
	rewrite := Rewrite{Dropped: slices.Concat(dropped, harm.VersionsThatFailApplyNow(u.Live)), Going: u.versionsAboutToGo()}
	for _, version := range harm.VersionsThatFailApply(u.Live) {
		if slices.Contains(going, version) {
			rewrite.Going = append(rewrite.Going, version)
		} else {
			rewrite.Dropped = append(rewrite.Dropped, version)
		}
	}
	return rewrite
}

// versionsAboutToGo are those that Remove drops right after this part. A migration that takes them out of managedFields
// spares each object a second write. Behind a webhook an entry's paths are its version's own, so it stays while that is served.
func (u update) versionsAboutToGo() []string {
	if u.whole == nil || u.crd.RemoveAfter > 0 || len(u.held) > 0 || compat.HasWebhook(u.Live) {
		return nil
	}
	return u.whole.DroppedVersions()
}

// storesAtUnknownVersion reports whether every write needs a conversion that the source's webhook
// has no reason to know.
func storesAtUnknownVersion(desired Desired, observed Observation) bool {
	return desired.Source != nil && observed.Live != nil && compat.HasWebhook(desired.Source.Spec()) &&
		compat.HasWebhook(&observed.Live.Spec) &&
		compat.FindVersion(desired.Source.Spec(), compat.StorageVersion(&observed.Live.Spec)) == nil
}
