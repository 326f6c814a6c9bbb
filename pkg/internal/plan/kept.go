package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// What a CRD has beyond its source is in its record, and in a copy of that in the policy's status.
// So it can be put back after an overwrite, and after a delete.

// withKept returns the live spec with what it has lost of that, and those losses.
func withKept(live *compat.Spec, record marks.Record) (*compat.Spec, []compat.Finding) {
	kept := record.Kept.Unpack()
	if kept == nil {
		return live, nil
	}
	return compat.Options{Caution: record.Caution}.Restore(kept, live)
}

// withHeldStorage undoes another writer's move of storage to the source's version, while we hold that move. Without a
// conversion webhook, the kept fields protect the values at either version. Behind one, nothing else would.
func (u update) withHeldStorage() (*compat.Spec, []compat.Finding) {
	kept, storage := u.record.Kept.Unpack(), compat.StorageVersion(u.Live)
	if kept == nil || u.record.IsShort || !compat.HasWebhook(u.Live) || storage != compat.StorageVersion(u.crd.Source.Spec()) {
		return u.Live, u.lost
	}
	held := compat.StorageVersion(kept)
	if held == storage || !slices.Contains(u.observed.Live.Status.StoredVersions, held) {
		return u.Live, u.lost
	}
	spec := compat.WithVersions(u.Live, func(v *compat.Version) { v.Storage = v.Name == held })
	return spec, append(u.lost, compat.Finding{Kind: compat.StorageChanged, Subject: held})
}

// putBack describes those losses as additions.
func (u update) putBack() (additions []string) {
	for _, f := range u.lost {
		additions = append(additions, "puts back what was kept of "+f.Subject)
	}
	return additions
}

// packKept returns what the record has to hold of a spec that is not the source's.
func (u update) packKept(spec *compat.Spec) marks.PackedSpec {
	switch {
	case u.crd.Shared:
		return nil
	case metav1.HasAnnotation(u.observed.Live.ObjectMeta, marks.RecoveryKey):
		return u.record.Kept // the migrate command has added a version for a moment
	}
	return marks.Pack(compat.Beyond(spec, u.source))
}

// recordCopy is what a policy's status holds of a CRD's record. It is empty where the source alone
// is enough for a repair.
func recordCopy(desired Desired, observed Observation) string {
	record := observed.Record
	if observed.Live != nil {
		record = observed.record()
	}
	if desired.Source != nil {
		if record.IsShort && observed.Live != nil && flaw(desired.Source.Spec()) == "" {
			u := newUpdate(desired, observed, Status{})
			record.Kept = u.packKept(u.Live)
		}
		isOfSource := func(e compat.Element) bool { return desired.Source.Elements().Has(e) }
		record.Elements, record.BeyondSource = slices.DeleteFunc(slices.Clone(record.Elements), isOfSource), true
	}
	if len(record.Kept)+len(record.Spent) == 0 && record.Pending.IsZero() && !record.RolledBack {
		return ""
	}
	record.IsShort = false
	return record.String()
}

// StandIn returns a live CRD as a source, or nil if it has lost something since our last write.
func StandIn(live *CRD) *manifest.CRD {
	spec := harm.Unfence(&live.Spec).DeepCopy()
	record, found := marks.ReadRecord(&live.ObjectMeta)
	if !found || !record.Expanded(spec).Describes(spec) {
		return nil
	}
	if compat.HasWebhook(spec) && record.CA != compat.CAElement(spec) {
		spec.Conversion.Webhook.ClientConfig.CABundle = nil // whoever injects it may renew it
	}
	standIn, err := manifest.New(&CRD{ObjectMeta: metav1.ObjectMeta{Name: live.Name}, Spec: *spec}, "the cluster")
	if err != nil {
		return nil
	}
	standIn.FromCluster = true
	return standIn
}
