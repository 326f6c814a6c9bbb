package plan

import (
	"cmp"
	"maps"
	"slices"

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
	if !found {
		record = observed.Record
	}
	if !found && record.UID != observed.Live.UID {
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

func desiredSpec(desired Desired, observed Observation, record marks.Record) *compat.Spec {
	live, meta := &observed.Live.Spec, &observed.Live.ObjectMeta
	origin := compat.Conversion{CAFromSource: record.CA == compat.CAElement(live)}
	if compat.HasWebhook(live) {
		origin.WebhookFromSource = record.Webhook || marks.SetByUs(meta, "spec", "conversion", "strategy")
		origin.AddressSetAtRunTime = marks.AddressWriter(meta) != ""
		// Under a newer source the webhook is ours to remove, and with one version it has no work left.
		origin.WebhookFromSource = origin.WebhookFromSource ||
			record.Judged.Direction == v1alpha1.DirectionNewer && len(desired.Source.Spec().Versions) == 1 && !origin.AddressSetAtRunTime
	}
	spec := compat.DesiredSpec(live, sourceSpec(desired, observed), origin)
	if keepsConversion(desired, live, record) {
		spec.Conversion = live.Conversion
	}
	return spec
}

// keepsConversion is true of an older source whose webhook no version needs. It may be long gone.
func keepsConversion(desired Desired, live *compat.Spec, record marks.Record) bool {
	return isOlder(desired, record) && len(desired.Accepted) == 0 && compat.HasWebhook(desired.Source.Spec()) &&
		sets.New(compat.ServedVersions(live)...).HasAll(compat.ServedVersions(desired.Source.Spec())...)
}

func created(desired Desired, observed Observation) *CRD {
	crd := &CRD{ObjectMeta: metav1.ObjectMeta{Name: desired.Name}, Spec: *sourceSpec(desired, observed)}
	record := marks.Record{Elements: desired.Source.Elements(), CA: compat.CAElement(desired.Source.Spec())}.WithSource(desired.Source.Digest())
	record.Types, record.Webhook = compat.TypesOf(record.Elements, desired.Source.Spec()), compat.HasWebhook(desired.Source.Spec())
	if !desired.Shared {
		record.Judged.Source, record.Assumed = sourceID(desired.Source), desired.AssumeNewer
	}
	record = carrySourceMarks(desired, &crd.ObjectMeta, record, false, false)
	claim(desired, &crd.ObjectMeta)
	record.Write(&crd.ObjectMeta)
	return crd
}

// updated returns the live CRD with a new spec and our marks. It keeps the resourceVersion, so
// the write fails if the CRD is no longer the one that was decided on.
func updated(desired Desired, observed Observation, spec *compat.Spec) *CRD {
	crd := &CRD{ObjectMeta: *observed.Live.ObjectMeta.DeepCopy(), Spec: *spec, Status: observed.Live.Status}
	crd.ManagedFields = nil // the server keeps its own
	meta := &crd.ObjectMeta
	if desired.Adopt == v1alpha1.AdoptAlways {
		marks.DropClaims(meta)
	}
	if desired.Mode == v1alpha1.ModeCreateOnly {
		claim(desired, meta)
		return crd
	}

	record := judgedRecord(desired, observed)
	specChanges, older := spec != &observed.Live.Spec, isOlder(desired, record)
	isDesired := compat.Equal(spec, desiredSpec(desired, observed, record))
	// An older source must not become the current one, or the real one would count as applied before it.
	if (specChanges || isDesired) && !older {
		record = record.WithSource(desired.Source.Digest())
	}
	wasOurs := record.Ever()
	record.Hidden = hidden(desired, observed, wasOurs, spec)
	if isDesired {
		record.Elements = desired.Source.Elements()
	} else {
		record.Elements = ourElements(desired, observed, wasOurs, spec)
	}
	if ca := compat.CAElement(spec); ca == compat.CAElement(desired.Source.Spec()) {
		record.CA = ca
	}
	isAhead := !isDesired && !record.Elements.Has(compat.ElementsOf(harm.Unfence(spec))...) || record.Judged.Sign == sameSpecSign
	wentBack := isDesired && len(desired.Accepted) > 0
	record = carrySourceMarks(desired, meta, record, older && !wentBack, isAhead)
	claim(desired, meta)
	record.Write(meta)
	if specChanges || !marks.Same(meta, &observed.Live.ObjectMeta) {
		// These are not worth a write of their own.
		record.Webhook = compat.HasWebhook(spec) && (record.Webhook || compat.HasWebhook(desired.Source.Spec()))
		if !desired.Shared {
			record.Judged.Source = sourceID(desired.Source)
		}
		record.UID, record.Types = meta.UID, compat.TypesOf(record.Elements, spec, desired.Source.Spec())
		record.Write(meta)
	}
	return crd
}

// ourElements returns the parts of spec that were ours, that the source has, or that this write adds.
func ourElements(desired Desired, observed Observation, wasOurs compat.Elements, spec *compat.Spec) compat.Elements {
	live, source := compat.ElementsOf(harm.Unfence(&observed.Live.Spec)), desired.Source.Elements()
	return slices.DeleteFunc(compat.ElementsOf(harm.Unfence(spec)), func(e compat.Element) bool {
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

// DecideRestore returns the decision that brings back the versions which we dropped from a spec, with
// its conversion. They are no longer retired, so their objects are judged again.
func DecideRestore(desired Desired, observed Observation, before *compat.Spec) Decision {
	spec := *compat.WithVersions(&observed.Live.Spec, func(*compat.Version) {})
	for _, version := range before.Versions {
		if compat.FindVersion(&spec, version.Name) == nil {
			version.Storage, version.Deprecated, version.DeprecationWarning = false, false, nil
			spec.Versions, spec.Conversion = append(spec.Versions, version), before.Conversion
		}
	}
	return Decision{Action: Restore, Write: updated(desired, observed, &spec), Continues: true}
}
