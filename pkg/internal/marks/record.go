package marks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

const (
	recordFormat = 1
	maxSources   = 64
	// The record leaves this much of the annotations' limit for others.
	annotationReserve = 2 << 10
	// The server stamps a create's managedFields before admission, and the object after it.
	longestCreate = time.Minute
)

// Record is what crd-manager remembers on a CRD. The zero Record knows nothing, which makes
// everything in the CRD someone else's.
type Record struct {
	// UID is the CRD that the record was written for. A create cannot know it, and leaves it empty.
	UID types.UID `json:"uid,omitempty"`
	// Sources are the digests of the specs applied, in the order of their first time.
	Sources []string `json:"sources,omitempty"`
	// Labels and Annotations are the keys that came from the source.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// CA is the digest of the CA bundle, if that came from a source.
	CA compat.Element `json:"ca,omitempty"`
	// Types is the digest of the types that the source gives to Elements, or zero if not known.
	Types compat.Element `json:"types,omitempty"`
	// Webhook means that a source declared the conversion webhook.
	Webhook bool `json:"webhook,omitempty"`
	// Judged is the direction of the present source, which is asked only once.
	Judged Judgement `json:"judged,omitzero"`
	// Assumed means that the rule had assumeNewer then, so that it is not applied to later drift.
	Assumed bool `json:"assumed,omitempty"`
	// Hidden are elements of ours that another writer removed, while a version waits to be dropped.
	Hidden compat.Elements `json:"hidden,omitempty"`
	// Before is the judgement that an older source replaced. It counts again when its own source is back.
	Before Judgement `json:"before,omitzero"`
	// Once means that the owner is a command or a call of ensure.CRDs, which no CRDPolicy stands for.
	Once bool `json:"once,omitempty"`
	// Restored means that parts were put back, in a new CRD or from a backup, for objects that may be yet to come.
	Restored bool `json:"restored,omitempty"`
	// Spent are the accepts that have been used, each with its pin.
	Spent []string `json:"spent,omitempty"`
	// RolledBack means that the rule's rollback has been used.
	RolledBack bool `json:"rolledBack,omitempty"`
	// SwitchedAt is when the present source's release switched, from which the wait for Remove counts.
	SwitchedAt time.Time `json:"switchedAt,omitzero"`
	// Caution is the one under which the API server took the spec that we composed for the present source.
	Caution compat.Caution `json:"caution,omitempty"`
	// FormerStorage are the versions at which objects were stored, and that wait to be removed.
	FormerStorage []string `json:"formerStorage,omitempty"`
	// Kept is what the CRD has beyond its source, to put back after an overwrite.
	Kept PackedSpec `json:"kept,omitempty"`
	// Pending is the work that a write of ours has made due.
	Pending Pending `json:"pending,omitzero"`
	// IsShort means that the annotations had no room for the packed specs.
	IsShort bool `json:"short,omitempty"`
	// BeyondSource means that Elements leaves out the source's own, as the copy in a policy's status does.
	BeyondSource bool `json:"beyondSource,omitempty"`
	// Elements are the parts of the spec that came from a source.
	Elements compat.Elements `json:"-"`
}

// Pending is work on the objects that has to follow a write to the spec. That very write stores it.
type Pending struct {
	// OldValues are the paths at which values of a type that has changed are to be removed.
	OldValues []fieldpath.Path `json:"oldValues,omitempty"`
	// Rewrite means that the store holds values of removed fields, which would show again if a field returned.
	Rewrite bool `json:"rewrite,omitempty"`
	// Dropped has the versions that were removed, until the objects have been listed without them.
	Dropped PackedSpec `json:"dropped,omitempty"`
}

// IsZero reports whether no work is pending.
func (p Pending) IsZero() bool { return len(p.OldValues)+len(p.Dropped) == 0 && !p.Rewrite }

// Judgement is how a source stood to the live CRD, and by what sign. A CRD that was created from
// the source has no direction.
type Judgement struct {
	Source    string             `json:"source"`
	Direction v1alpha1.Direction `json:"direction,omitempty"`
	Sign      string             `json:"sign,omitempty"`
	// IsRollback means that a person asked for exactly this source, although it is not the newer.
	IsRollback bool `json:"rollback,omitempty"`
	// WasReached means that the CRD has come to equal the source with no direction known. A later difference is drift.
	WasReached bool `json:"reached,omitempty"`
}

type storedRecord struct {
	Format int `json:"format"`
	Record
	Packed []byte `json:"elements,omitempty"`
}

// ReadRecord returns the CRD's record. One that cannot be read, or that came with a copy of
// another CRD, as in a restore, is not found.
func ReadRecord(meta *metav1.ObjectMeta) (record Record, found bool) {
	record, found = ParseRecord(meta.Annotations[v1alpha1.AnnotationRecord])
	if !found || record.UID != meta.UID && (record.UID != "" || !createdWithRecord(meta)) {
		return Record{}, false
	}
	return record, true
}

// ParseRecord is the inverse of Record.String.
func ParseRecord(text string) (record Record, found bool) {
	var stored storedRecord
	if json.Unmarshal([]byte(text), &stored) != nil || stored.Format != recordFormat || len(stored.Packed)%4 != 0 {
		return Record{}, false
	}
	elements := make([]compat.Element, len(stored.Packed)/4)
	for i := range elements {
		elements[i] = compat.Element(binary.BigEndian.Uint32(stored.Packed[4*i:]))
	}
	stored.Elements = compat.NewElements(elements)
	return stored.Record, true
}

// createdWithRecord tells our own create from a restore of it. Whoever restores a CRD becomes the
// manager of its fields, and managedFields that are put back afterwards predate the new CRD.
func createdWithRecord(meta *metav1.ObjectMeta) bool {
	return slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager && manages(entry, "metadata", "annotations", v1alpha1.AnnotationRecord) &&
			entry.Time != nil && entry.Time.Add(longestCreate).After(meta.CreationTimestamp.Time)
	})
}

// String is the record as it is stored.
func (r Record) String() string {
	stored := storedRecord{Format: recordFormat, Record: r}
	for _, element := range r.Elements {
		stored.Packed = binary.BigEndian.AppendUint32(stored.Packed, uint32(element))
	}
	text, _ := json.Marshal(stored) // strings and numbers always encode
	return string(text)
}

// Write stores the record in the CRD's annotations. If they have no room, it first leaves out the
// packed specs, and then stores the sum of the elements in their place. A reader that cannot expand
// the sum finds an element that the CRD lacks, and so neither removes anything nor opens a gate.
func (r Record) Write(meta *metav1.ObjectMeta) {
	fits := func() bool {
		setOrDelete(&meta.Annotations, v1alpha1.AnnotationRecord, r.String())
		size := annotationReserve
		for key, value := range meta.Annotations {
			size += len(key) + len(value)
		}
		return size <= validation.TotalAnnotationSizeLimitB
	}
	r.IsShort = false
	if fits() {
		return
	}
	r.IsShort, r.Kept, r.Pending.Dropped = len(r.Kept)+len(r.Pending.Dropped) > 0, nil, nil
	if fits() {
		return
	}
	r.Elements, r.Hidden = compat.Elements{r.Elements.Sum()}, r.Hidden[:min(len(r.Hidden), 1)]
	fits()
}

// Completed returns a short record with the packed specs of a fuller one.
func (r Record) Completed(full Record) Record {
	if r.IsShort {
		r.Kept, r.Pending.Dropped = full.Kept, full.Pending.Dropped
	}
	return r
}

// SameBesidesRecord is Same, but for the record's annotation.
func SameBesidesRecord(a, b *metav1.ObjectMeta) bool {
	other := *a
	other.Annotations = maps.Clone(a.Annotations)
	setOrDelete(&other.Annotations, v1alpha1.AnnotationRecord, b.Annotations[v1alpha1.AnnotationRecord])
	return Same(&other, b)
}

// Expanded returns the record with the elements of a spec in the place of their sum.
func (r Record) Expanded(spec *compat.Spec) Record {
	if len(r.Elements) == 1 {
		if all := compat.ElementsOf(spec); all.Sum() == r.Elements[0] {
			r.Elements = all
		}
	}
	return r
}

// Describes reports whether the spec has all the record's elements, with their types.
func (r Record) Describes(spec *compat.Spec) bool {
	return compat.ElementsOf(spec).Has(r.Elements...) && (r.Types == 0 || r.Types == compat.TypesOf(r.Elements, spec))
}

// Digest identifies a source's spec in Record.Sources. It is stored, so it must never change.
func Digest(spec *compat.Spec) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(spec) // it was decoded from JSON
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

// Ever returns all elements that are ours, hidden or not.
func (r Record) Ever() compat.Elements { return compat.NewElements(r.Elements, r.Hidden) }

// IsOlder reports whether the source was applied before the current one.
func (r Record) IsOlder(digest string) bool {
	i := slices.Index(r.Sources, digest)
	return i >= 0 && i < len(r.Sources)-1
}

// IsCurrent reports whether the source is the last one that was applied.
func (r Record) IsCurrent(digest string) bool {
	return len(r.Sources) > 0 && r.Sources[len(r.Sources)-1] == digest
}

// WithSource adds a source to the history. One that is there keeps its place, so that a rollback
// stays a rollback.
func (r Record) WithSource(digest string) Record {
	if !slices.Contains(r.Sources, digest) {
		r.Sources = append(slices.Clone(r.Sources[max(0, len(r.Sources)-maxSources+1):]), digest)
	}
	return r
}

// WithNewestSource makes a source the current one, even if an earlier release had the same spec.
func (r Record) WithNewestSource(digest string) Record {
	r.Sources = slices.DeleteFunc(slices.Clone(r.Sources), func(known string) bool { return known == digest })
	return r.WithSource(digest)
}

// WithOnlyEarlierSources makes a source the current one, and forgets those that came after it.
func (r Record) WithOnlyEarlierSources(digest string) Record {
	r.Sources = append(slices.Clone(r.Sources[:max(0, slices.Index(r.Sources, digest))]), digest)
	return r
}
