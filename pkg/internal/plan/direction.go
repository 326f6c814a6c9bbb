package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// A sign is stored in the record, and quotes labels.
const maxSign = 200

// sameSpecSign is that of an earlier release with the spec that was applied last. Drift from it is
// repaired, but the CRD keeps its release versions.
const sameSpecSign = "its spec is the one that was applied last"

// judgedRecord returns the CRD's record with the direction of the source. That is asked at adoption
// and when the source changes, and never for drift. Under a newer source, all that is live is ours.
func judgedRecord(desired Desired, observed Observation) marks.Record {
	record, id := observed.record(), sourceID(desired.Source)
	if desired.IsLastRead {
		return record
	}
	isKnown := record.Judged.Source == id || record.Judged.Source == "" && record.IsCurrent(desired.Source.Digest())
	isAssumedAnew := desired.AssumeNewer && !record.Assumed
	if record.Assumed = desired.AssumeNewer; desired.Shared || isKnown && !isAssumedAnew {
		return record
	}
	direction, sign := directionOf(desired, observed, record)
	record.Judged = marks.Judgement{Source: id, Direction: direction, Sign: prose.Clip(sign, maxSign)}
	if direction == v1alpha1.DirectionNewer {
		record.Elements = compat.NewElements(record.Elements, compat.ElementsOf(harm.Unfence(&observed.Live.Spec)))
	}
	return record
}

func isOlder(desired Desired, record marks.Record) bool {
	return record.IsOlder(desired.Source.Digest()) || record.Judged.Direction == v1alpha1.DirectionOlder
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

func directionOf(desired Desired, observed Observation, record marks.Record) (v1alpha1.Direction, string) {
	live, source := observed.Live, desired.Source
	switch {
	case record.IsOlder(source.Digest()):
		return v1alpha1.DirectionOlder, "it was applied before the current one"
	case desired.AssumeNewer:
		return v1alpha1.DirectionNewer, "that is assumed"
	case observed.hasTaken(desired) && len(record.Elements) == 0:
		return v1alpha1.DirectionUnknown, "the CRD has lost our record"
	}
	direction, sign := Order(live.Labels, live.Annotations, &live.Spec, source)
	switch {
	case direction == v1alpha1.DirectionOlder && record.IsCurrent(source.Digest()):
		return v1alpha1.DirectionUnknown, sameSpecSign
	case direction == v1alpha1.DirectionNewer && record.Judged.Source == "" && wasLeftAhead(live, source, record):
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

// Order says how a source stands to another definition of its CRD, by the first sign that tells.
func Order(labels, annotations map[string]string, spec *compat.Spec, source *manifest.CRD) (direction v1alpha1.Direction, sign string) {
	releases := slices.Concat(compareReleases(labels, source.Labels), compareReleases(annotations, source.Annotations))
	isGenerator := func(s orderSign) bool { return s.subject == marks.GeneratorKey }
	generator := slices.DeleteFunc(slices.Clone(releases), func(s orderSign) bool { return !isGenerator(s) })
	if releases = slices.DeleteFunc(releases, isGenerator); len(releases) > 0 {
		moved := slices.DeleteFunc(slices.Clone(releases), func(s orderSign) bool { return s.order == 0 })
		if first := releases[0]; len(moved) == 0 && strings.TrimPrefix(first.from, "v") != strings.TrimPrefix(first.to, "v") {
			return v1alpha1.DirectionUnknown, first.String() + ", which does not order them"
		} else if len(moved) == 0 {
			return v1alpha1.DirectionUnknown, fmt.Sprintf("%s is %s in both", releases[0].subject, releases[0].to)
		}
		if i := slices.IndexFunc(moved, func(s orderSign) bool { return s.direction() != moved[0].direction() }); i >= 0 {
			return v1alpha1.DirectionUnknown, fmt.Sprintf("%s and %s disagree", moved[0].subject, moved[i].subject)
		}
		return moved[0].direction(), moved[0].String()
	}
	for _, s := range slices.Concat(compareAPIVersions(spec, source.Spec()), generator) {
		if s.order != 0 {
			return s.direction(), s.String()
		}
	}
	return v1alpha1.DirectionUnknown, "no release version, API version or controller-gen version tells"
}

// orderSign is one thing that two definitions both have. Order is positive if the source's is higher.
type orderSign struct {
	subject, from, to string
	order             int
}

func (s orderSign) String() string {
	return fmt.Sprintf("%s goes from %s to %s", s.subject, s.from, s.to)
}

func (s orderSign) direction() v1alpha1.Direction {
	if s.order > 0 {
		return v1alpha1.DirectionNewer
	}
	return v1alpha1.DirectionOlder
}

func compareReleases(live, source map[string]string) (signs []orderSign) {
	for _, key := range slices.Sorted(maps.Keys(source)) {
		from, hasFrom := marks.ReleaseIn(key, live[key])
		to, hasTo := marks.ReleaseIn(key, source[key])
		if !hasFrom || !hasTo || from.Chart != to.Chart {
			continue
		}
		signs = append(signs, orderSign{key, live[key], source[key], to.Compare(from)})
	}
	return signs
}

func compareAPIVersions(live, source *compat.Spec) (signs []orderSign) {
	landmarks := func(spec *compat.Spec) [4]string {
		order, served := kubeversion.CompareKubeAwareVersionStrings, compat.ServedVersions(spec)
		if len(served) == 0 {
			served = []string{""}
		}
		return [4]string{slices.MaxFunc(served, order), compat.StorageVersion(spec), slices.MinFunc(served, order), slices.MinFunc(compat.VersionNames(spec), order)}
	}
	from, to := landmarks(live), landmarks(source)
	for i, subject := range []string{"the highest served version", "the storage version", "the lowest served version", "the lowest listed version"} {
		// Kubernetes ranks v2alpha1 below v1, although it comes later. So such a pair tells nothing.
		order := kubeversion.CompareKubeAwareVersionStrings(to[i], from[i])
		if from[i] != "" && to[i] != "" && order*(majorOf(to[i])-majorOf(from[i])) >= 0 {
			signs = append(signs, orderSign{subject, from[i], to[i], order})
		}
	}
	return signs
}

// majorOf is zero for a name that does not follow Kubernetes' pattern.
func majorOf(version string) (major int) {
	_, _ = fmt.Sscanf(version, "v%d", &major)
	return major
}
