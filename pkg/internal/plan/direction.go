package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// A sign is stored in the record, and quotes labels.
const maxSign = 200

// sameSpecSign is that of an earlier release with the spec that was applied last. Drift from it is
// repaired, but the CRD keeps its release versions.
const sameSpecSign = "its spec is the one that was applied last"

// judgedRecord returns the CRD's record with the direction of the source. That is asked at adoption
// and when the source changes, and never for drift. Under a newer source, all that is live is ours.
func (u update) judgedRecord() marks.Record {
	desired, record := u.crd, u.record
	id, digest := sourceID(desired.Source), desired.Source.Digest()
	if desired.IsLastRead {
		return record
	}
	if owner := u.observed.Live.Labels[v1alpha1.LabelPolicy]; desired.Once && owner != "" && owner != desired.Policy {
		record.Elements = nil // what another owner brought is not ours to remove
	}
	isKnown := record.Judged.Source == id || record.Judged.Source == "" && record.IsCurrent(digest)
	isAssumedAnew := desired.AssumeNewer && !record.Assumed
	record.Assumed = desired.AssumeNewer
	if desired.Shared || isKnown && !isAssumedAnew {
		return record
	}

	last := record.Judged
	direction, sign := u.direction(record)
	record.Judged = marks.Judgement{Source: id, Direction: direction, Sign: prose.Clip(sign, maxSign)}
	isSameUpdate := record.IsCurrent(digest) && last.Direction != v1alpha1.DirectionOlder
	if !isSameUpdate {
		record.SwitchedAt, record.Caution = time.Time{}, compat.EitherRule
	}
	if !isSameUpdate || desired.AssumeNewer {
		record.Restored = false
	}
	switch {
	case direction != v1alpha1.DirectionOlder:
		record.Before = marks.Judgement{}
	case last.Direction != v1alpha1.DirectionOlder:
		record.Before = last
	}
	if direction == v1alpha1.DirectionNewer {
		record = record.WithNewestSource(digest)
		record.Elements = compat.NewElements(record.Elements, compat.ElementsOf(u.Live))
	}
	return record
}

func (u update) isOlder() bool {
	judged := u.record.Judged
	return !judged.IsRollback && (u.record.IsOlder(u.crd.Source.Digest()) || judged.Direction == v1alpha1.DirectionOlder)
}

// backwardFindings are all that are not accepted, if any is a step backward.
func (u update) backwardFindings() sets.Set[string] {
	if !u.isBackward() {
		return nil
	}
	backward := u.findingIDs(func(f compat.Finding) bool { return !u.Accepted.Has(f) })
	if !u.holdsMoves(backward) && slices.ContainsFunc(u.Findings, func(f compat.Finding) bool { return f.Kind.Moves() }) {
		return backward.Difference(u.moveIDs()) // the borrowed fields go with the moves
	}
	return backward.Union(u.moveIDs())
}

// isBackward reports whether any finding is a step backward.
func (u update) isBackward() bool {
	return slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Backward })
}

func (u update) goesBackward(f compat.Finding) bool {
	switch {
	case u.Accepted.Has(f) || u.isBorrowed(f):
		return false
	case u.isOlder() || !u.record.Elements.Has(f.Removes...):
		return true
	case u.record.Restored:
		return f.Kind != compat.UnknownFieldsPruned
	}
	// Without its own types and subresources, an operator could not start at all.
	return u.isDirectionNeeded() && f.Kind != compat.TypeChanged && f.Kind != compat.SubresourceChanged
}

// isDirectionNeeded is true where an operator or its chart brings the CRDs, and nothing tells which release
// is the newer. Any release may start at any time, and nobody has asked for a removal by installing it.
func (u update) isDirectionNeeded() bool {
	judged := u.record.Judged
	comesWithOperator := u.crd.Origin == FromGo || u.crd.Source.FromParent
	isSettled := judged.Sign == sameSpecSign || judged.WasReached || judged.IsRollback
	return comesWithOperator && judged.Direction == v1alpha1.DirectionUnknown && !isSettled
}

// sourceID changes with a source's spec, and with its release versions.
func sourceID(source *manifest.CRD) string {
	versions := func(all map[string]string) map[string]string {
		all = maps.Clone(all)
		maps.DeleteFunc(all, func(key, value string) bool { return !isVersion(key, value) })
		return all
	}
	sum := sha256.Sum256(fmt.Append(nil, source.Digest(), versions(source.Labels), versions(source.Annotations)))
	return fmt.Sprintf("%x", sum[:6])
}

func isVersion(key, value string) bool {
	_, found := marks.ReleaseIn(key, value)
	return found
}

// direction goes by the first of these that tells: the release numbers, our record, the rule, and the specs.
func (u update) direction(record marks.Record) (v1alpha1.Direction, string) {
	live, source := u.observed.Live, u.crd.Source
	direction, sign, _ := manifest.OrderByRelease(live.Labels, u.liveAnnotations(), source)
	switch {
	case direction != v1alpha1.DirectionUnknown:
	case record.IsOlder(source.Digest()):
		return v1alpha1.DirectionOlder, "it was applied before the current one"
	case u.crd.AssumeNewer:
		return v1alpha1.DirectionNewer, "that is assumed"
	case record.Before.Source == sourceID(source):
		return record.Before.Direction, record.Before.Sign
	case u.observed.hasTaken(u.crd) && len(record.Elements) == 0:
		return v1alpha1.DirectionUnknown, "the CRD has lost our record"
	default:
		direction, sign = manifest.Order(live.Labels, live.Annotations, u.Live, source)
	}
	switch {
	case direction == v1alpha1.DirectionOlder && record.IsCurrent(source.Digest()) && record.Judged.Direction != v1alpha1.DirectionOlder:
		return v1alpha1.DirectionUnknown, sameSpecSign
	case direction == v1alpha1.DirectionNewer && record.Judged.Source == "" && !u.crd.AssumeNewer && wasLeftAhead(live, source, record):
		return v1alpha1.DirectionUnknown, "an earlier crd-manager took the CRD over with this source"
	}
	return direction, sign
}

// wasLeftAhead reports whether a manager that kept no direction may have had this very source. If
// it had nothing to add, it noted the source's elements, labels and annotations, but not its digest.
func wasLeftAhead(live *CRD, source *manifest.CRD, record marks.Record) bool {
	carries := func(onCRD, wanted map[string]string) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(wanted)), func(key string) bool { return onCRD[key] != wanted[key] })
	}
	return record.Elements.Has(source.Elements()...) && !record.Elements.Has(compat.ElementsOf(&live.Spec)...) &&
		carries(live.Labels, source.Labels) && carries(live.Annotations, source.Annotations)
}

// withRollback lifts the question of direction, if the rule asks for that and has not done so before.
// A command asks anew each time, and so may go back further.
func (u update) withRollback() marks.Record {
	record, judged := u.record, u.record.Judged
	isUnused := !record.RolledBack || u.crd.Origin == FromFlags && !judged.IsRollback
	isBack := judged.Direction == v1alpha1.DirectionOlder ||
		judged.Direction == v1alpha1.DirectionUnknown && !compat.Equal(u.Live, u.crd.Source.Spec())
	switch {
	case u.crd.IsLastRead:
	case !u.crd.Rollback:
		record.RolledBack = false
	case isUnused && isBack:
		record = record.WithOnlyEarlierSources(u.crd.Source.Digest())
		record.Elements = compat.NewElements(record.Elements, compat.ElementsOf(u.Live))
		record.RolledBack, record.Judged.IsRollback, record.Restored, record.Before = true, true, false, marks.Judgement{}
		if judged.Sign == sameSpecSign {
			record.Judged.Sign = "a rollback is asked for"
		}
	}
	return record
}

// liveAnnotations has the chart's version too for a CRD that is still as Helm installed it, and so bears none.
func (u update) liveAnnotations() map[string]string {
	annotations, first := u.observed.Live.Annotations, u.crd.Source.Release.First
	if first == nil || annotations[v1alpha1.AnnotationChart] != "" {
		return annotations
	}
	installed := *first.Spec()
	installed.Conversion = u.Live.Conversion // a CA may have been injected
	if !compat.Equal(&installed, u.Live) {
		return annotations
	}
	return labels.Merge(annotations, labels.Set{v1alpha1.AnnotationChart: first.Annotations[v1alpha1.AnnotationChart]})
}
