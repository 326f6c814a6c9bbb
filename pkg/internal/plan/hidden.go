package plan

import (
	"fmt"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// The source no longer describes a version that it drops, so expanding cannot repair that version
// when another writer narrows it. Objects stored at it then hide values, and rewriting them would
// destroy those. So what was lost is put back where that can be done, and holds the update where not.

// hidden returns what was ours and is in neither the live spec nor the next, for as long as a
// version has yet to be dropped.
func hidden(desired Desired, observed Observation, wasOurs compat.Elements, next *compat.Spec) compat.Elements {
	if !slices.ContainsFunc(next.Versions, func(v compat.Version) bool { return compat.FindVersion(desired.Source.Spec(), v.Name) == nil }) {
		return nil
	}
	// A version that is merely not served hides nothing: it is served again before it is read.
	allServed := compat.WithVersions(next, func(v *compat.Version) { v.Served = true })
	present := compat.NewElements(compat.ElementsOf(&observed.Live.Spec), compat.ElementsOf(allServed))
	return slices.DeleteFunc(slices.Clone(wasOurs), func(e compat.Element) bool { return present.Has(e) })
}

// unhide gives each dropped version back the fields that it had, and the desired spec still has.
func (u update) unhide(expanded *compat.Spec) *compat.Spec {
	if compat.HasWebhook(expanded) {
		return expanded // a path need not mean the same in two versions
	}
	for _, version := range u.DroppedVersions() {
		expanded = compat.WithFields(expanded, version, compat.RootSchema(u.Desired, compat.StorageVersion(u.Desired)), u.record.Ever().Has)
	}
	return expanded
}

// heldByHidden returns the status on an update that would rewrite objects with hidden values.
func (u update) heldByHidden() (status Status, isHeld bool) {
	i := slices.IndexFunc(u.findings, func(f Finding) bool { return f.Kind == compat.VersionRemoved && !f.Accepted })
	if i < 0 || len(u.record.Hidden) == 0 {
		return Status{}, false
	}
	return u.status.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed, fmt.Sprintf(
		"Another writer removed fields that the source cannot bring back, so objects may hold values that cannot be read, "+
			"and that a rewrite would destroy. Put the fields back, or %s.", u.crd.toAccept(u.findings[i].Accept))), true
}
