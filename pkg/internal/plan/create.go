package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// created returns the source as a new CRD. If one of ours was deleted, the new one has what that one
// kept, since its objects may be restored from a backup.
func created(desired Desired, observed Observation) *CRD {
	source := desired.Source
	crd := &CRD{ObjectMeta: metav1.ObjectMeta{Name: desired.Name}, Spec: *sourceSpec(desired, observed)}
	record := marks.Record{Elements: source.Elements(), CA: compat.CAElement(source.Spec())}
	if kept := observed.Record.Kept.Unpack(); kept != nil && desired.Mode == v1alpha1.ModeManage && flaw(&crd.Spec) == "" {
		record = recreate(&crd.Spec, kept, observed)
		record.Elements = compat.NewElements(record.Elements, source.Elements())
	}
	if !desired.Shared && record.Judged.Source != sourceID(source) {
		record.Judged = marks.Judgement{Source: sourceID(source)}
	}
	if record.Judged.Direction != v1alpha1.DirectionOlder {
		record = record.WithSource(source.Digest())
	}
	record.Assumed, record.Once = desired.AssumeNewer, desired.Once
	record.Spent, record.RolledBack = observed.Record.Spent, observed.Record.RolledBack
	record.Types, record.Webhook = typesOf(record.Elements, &crd.Spec, source.Spec()), record.Webhook || compat.HasWebhook(source.Spec())
	record = carrySourceMarks(desired, &crd.ObjectMeta, record, false, false)
	claim(desired, &crd.ObjectMeta)
	record.Write(&crd.ObjectMeta)
	return crd
}

// recreate adds to the source's spec what was kept, and returns the record of that.
func recreate(spec, kept *compat.Spec, observed Observation) marks.Record {
	was, source := observed.Record, *spec
	was.Caution = max(was.Caution, observed.Caution)
	restored, lost := withKept(&source, was)
	*spec = *restored
	if storage := compat.StorageVersion(kept); compat.FindVersion(spec, storage) != nil {
		*spec = *compat.WithVersions(spec, func(v *compat.Version) { v.Storage = v.Name == storage })
	}
	present := compat.ElementsOf(spec)
	return marks.Record{
		Sources:  was.Sources,
		Judged:   was.Judged,
		Before:   was.Before,
		Caution:  was.Caution,
		CA:       was.CA,
		Webhook:  was.Webhook && compat.HasWebhook(spec),
		Elements: slices.DeleteFunc(slices.Clone(was.Elements), func(e compat.Element) bool { return !present.Has(e) }),
		Kept:     marks.Pack(compat.Beyond(spec, &source)),
		// With no objects yet, an inspection would find nothing in the way of removing it all again.
		Restored: slices.ContainsFunc(lost, func(f compat.Finding) bool { return f.Kind != compat.UnknownFieldsPruned }),
	}
}
