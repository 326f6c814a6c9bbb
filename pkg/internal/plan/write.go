package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// record returns the live CRD's record, or else the one remembered for that very CRD.
func (observed Observation) record() marks.Record {
	record, found := marks.ReadRecord(&observed.Live.ObjectMeta)
	switch isRemembered := observed.Record.UID == observed.Live.UID; {
	case found && isRemembered:
		record = record.Completed(observed.Record)
	case isRemembered:
		record = observed.Record
	case !found:
		return marks.Record{UID: observed.Live.UID}
	}
	if len(record.Elements) != 1 {
		return record
	}
	return record.Expanded(harm.Unfence(&observed.Live.Spec))
}

// sourceSpec is the source as this API server can store it.
func sourceSpec(desired Desired, observed Observation) *compat.Spec {
	if !observed.DropsSelectableFields {
		return desired.Source.Spec()
	}
	return compat.WithVersions(desired.Source.Spec(), func(version *compat.Version) {
		version.SelectableFields = nil
		if observed.Live == nil {
			return
		}
		if live := compat.FindVersion(&observed.Live.Spec, version.Name); live != nil {
			version.SelectableFields = live.SelectableFields
		}
	})
}

// sourceInCluster is the source's spec, with the conversion settings that are not the source's to change.
func (u update) sourceInCluster() *compat.Spec {
	meta := &u.observed.Live.ObjectMeta
	origin := compat.Conversion{CAFromSource: u.record.CA == compat.CAElement(u.Live)}
	if compat.HasWebhook(u.Live) {
		origin.AddressSetAtRunTime = marks.AddressWriter(meta) != ""
		// Under a newer source the webhook is ours to remove, and with one version it has no work left.
		isWanted := u.record.Judged.Direction == v1alpha1.DirectionNewer || u.record.Judged.IsRollback
		isIdle := isWanted && len(u.crd.Source.Spec().Versions) == 1 && !origin.AddressSetAtRunTime
		origin.WebhookFromSource = u.record.Webhook || marks.SetByUs(meta, "spec", "conversion", "strategy") || isIdle
	}
	spec := compat.DesiredSpec(u.Live, sourceSpec(u.crd, u.observed), origin)
	if u.keepsConversion() {
		spec.Conversion = u.Live.Conversion
	}
	return spec
}

// keepsConversion is true of an older source whose webhook no version needs. It may be long gone.
func (u update) keepsConversion() bool {
	return u.isOlder() && len(u.Accepted) == 0 && compat.HasWebhook(u.crd.Source.Spec()) &&
		sets.New(compat.ServedVersions(u.Live)...).HasAll(compat.ServedVersions(u.crd.Source.Spec())...)
}

func (u update) write(action Action, spec *compat.Spec) Decision {
	return Decision{Status: u.writing(), Action: action, Part: u.part, Write: u.written(spec), Continues: !compat.Equal(spec, u.source)}
}

// mark rests on the status once the CRD carries our marks.
func (u update) mark(status Status) Decision {
	return marked(u.observed.Live, u.written(&u.observed.Live.Spec), status)
}

func marked(live, next *CRD, status Status) Decision {
	_, hasRecord := marks.ReadRecord(&live.ObjectMeta)
	switch {
	case marks.Same(&next.ObjectMeta, &live.ObjectMeta):
		return Decision{Status: status}
	case hasRecord && marks.SameBesidesRecord(&next.ObjectMeta, &live.ObjectMeta):
		return Decision{Status: status, Action: Record, Write: next}
	}
	return Decision{Status: status, Action: Mark, Write: next}
}

// claimed returns the live CRD with a new spec, as the policy's. It keeps the resourceVersion, so
// the write fails if the CRD is no longer the one that was decided on.
func claimed(desired Desired, live *CRD, spec *compat.Spec) *CRD {
	crd := &CRD{ObjectMeta: *live.ObjectMeta.DeepCopy(), Spec: *spec, Status: live.Status}
	crd.ManagedFields = nil // the server keeps its own
	// First, since a tool's claim shows that its marker is needed.
	claim(desired, &crd.ObjectMeta)
	if desired.Adopt == v1alpha1.AdoptAlways {
		marks.DropClaims(&crd.ObjectMeta)
	}
	return crd
}

// written is claimed, with the source's labels and annotations, and the record that goes with the spec.
func (u update) written(spec *compat.Spec) *CRD {
	crd := claimed(u.crd, u.observed.Live, spec)
	meta, specChanges := &crd.ObjectMeta, !compat.Equal(spec, &u.observed.Live.Spec)
	if u.crd.Source.FromCluster {
		// The record goes on describing the real source, which will be back.
		record := u.record
		record.BeyondSource = false
		record.Write(meta)
		return crd
	}
	spec = harm.Unfence(spec)
	isSource := compat.Equal(spec, u.source)

	record := u.recordOf(spec)
	// An older source must not become the current one, or the real one would count as applied before it.
	if (specChanges || isSource) && !u.isOlder() {
		record = record.WithSource(u.crd.Source.Digest())
	}
	isAhead := !isSource && !record.Elements.Has(compat.ElementsOf(spec)...) || record.Judged.Sign == sameSpecSign
	wentBack := isSource && len(u.Accepted) > 0
	record = carrySourceMarks(u.crd, meta, record, u.isOlder() && !wentBack, isAhead)
	claim(u.crd, meta)
	record.Write(meta)

	if specChanges || !marks.Same(meta, &u.observed.Live.ObjectMeta) {
		// These are not worth a write of their own.
		record.Webhook = compat.HasWebhook(spec) && (record.Webhook || compat.HasWebhook(u.crd.Source.Spec()))
		if !u.crd.Shared {
			record.Judged.Source, record.Once = sourceID(u.crd.Source), u.crd.Once
		}
		record.UID, record.Types = meta.UID, typesOf(record.Elements, spec, u.crd.Source.Spec())
		record.Write(meta)
	}
	return crd
}

// typesOf is what a gate expects of a CRD that has changed since it was ready: the source's types,
// unless the spec serves the source's clients as it is.
func typesOf(elements compat.Elements, spec, source *compat.Spec) compat.Element {
	if len(compat.Gaps(spec, source)) == 0 {
		return compat.TypesOf(elements, spec)
	}
	return compat.TypesOf(elements, spec, source)
}

// recordOf returns the record with what it has to say of a spec.
func (u update) recordOf(spec *compat.Spec) marks.Record {
	record, wasOurs := u.record, u.record.Ever()
	record.BeyondSource, record.Hidden = false, hidden(u.crd, u.observed, wasOurs, spec)
	if ca := compat.CAElement(spec); ca == compat.CAElement(u.crd.Source.Spec()) {
		record.CA = ca
	}
	if compat.Equal(spec, u.end) {
		record.SwitchedAt, record.Restored, record.Caution = time.Time{}, false, compat.EitherRule
		record.Judged.WasReached = record.Judged.WasReached || u.isDirectionNeeded()
	}
	if compat.Equal(spec, u.source) {
		record.Elements, record.Kept, record.FormerStorage = u.crd.Source.Elements(), nil, nil
		return record
	}
	record.Elements, record.Kept = u.ourElements(wasOurs, spec), u.packKept(spec)
	record.FormerStorage = slices.DeleteFunc(compat.ServedVersions(spec), func(name string) bool {
		wasStorage := slices.Contains(u.StoredAt(), name) || slices.Contains(u.record.FormerStorage, name)
		return !wasStorage || slices.Contains(compat.ServedVersions(u.source), name)
	})
	return record
}

// ourElements returns the parts of spec that were ours, that the source has, or that this write adds.
func (u update) ourElements(wasOurs compat.Elements, spec *compat.Spec) compat.Elements {
	live, source := compat.ElementsOf(u.Live), compat.NewElements(u.crd.Source.Elements(), u.othersElements())
	return slices.DeleteFunc(compat.ElementsOf(spec), func(e compat.Element) bool {
		return live.Has(e) && !wasOurs.Has(e) && !source.Has(e)
	})
}

// carrySourceMarks puts the source's labels and annotations in the place of the last source's.
// An older source only fills in what is absent. A CRD that is ahead keeps its release versions.
func carrySourceMarks(desired Desired, meta *metav1.ObjectMeta, record marks.Record, isOlder, isAhead bool) marks.Record {
	carry := func(onCRD *map[string]string, source map[string]string, lastKeys []string) []string {
		if isAhead || isOlder {
			source = maps.Clone(source)
			maps.DeleteFunc(source, isVersion)
		}
		merged := map[string]string{}
		if isOlder {
			maps.Copy(merged, source)
			maps.Copy(merged, *onCRD)
			*onCRD = merged
			return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(lastKeys), maps.Keys(source)))))
		}
		maps.Copy(merged, *onCRD)
		staying := slices.DeleteFunc(slices.Clone(lastKeys), func(key string) bool { return !isAhead || !isVersion(key, merged[key]) })
		maps.DeleteFunc(merged, func(key, _ string) bool { return slices.Contains(lastKeys, key) && !slices.Contains(staying, key) })
		maps.Copy(merged, source)
		*onCRD = merged
		return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(staying, maps.Keys(source)))))
	}
	record.Labels = carry(&meta.Labels, desired.Source.Labels, record.Labels)
	record.Annotations = carry(&meta.Annotations, desired.Source.Annotations, record.Annotations)
	return record
}

func claim(desired Desired, meta *metav1.ObjectMeta) {
	level := cmp.Or(desired.Protect, v1alpha1.ProtectDelete)
	marks.Protect(meta, level)
	if !desired.Shared {
		marks.Unprotect(meta, level)
		metav1.SetMetaDataLabel(meta, v1alpha1.LabelPolicy, desired.Policy)
	}
	if level == v1alpha1.ProtectSchema {
		metav1.SetMetaDataLabel(meta, v1alpha1.LabelProtectSchema, "true")
	}
}

// DecideUnfence returns the decision that lifts a fence of ours, or NoOp if there is none. It needs no
// source, so that a fence does not outlast a source that broke.
func DecideUnfence(live *CRD) Decision {
	open := harm.Unfence(&live.Spec)
	if open == &live.Spec {
		return Decision{}
	}
	return Decision{Action: Unfence, Write: &CRD{ObjectMeta: live.ObjectMeta, Spec: *open, Status: live.Status}}
}
