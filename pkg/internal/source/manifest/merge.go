package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// Unique is Merge for the CRDs of one source. Charts may repeat a CRD, but two plain files that disagree are a mistake.
func Unique(crds []*CRD) ([]*CRD, error) {
	inFiles := map[string]*CRD{}
	for _, crd := range crds {
		if crd.Placement != "" {
			continue
		}
		first := cmp.Or(inFiles[crd.Name], crd)
		if !first.SameDefinition(crd) {
			return nil, fmt.Errorf("%s is defined two ways, in %s and in %s; keep one", crd.Name, first.Origin, crd.Origin)
		}
		inFiles[crd.Name] = first
	}
	return Merge(crds), nil
}

// Merge returns each CRD once, sorted by name. One that several sources ship is the newest, with the rest as its Others.
func Merge(lists ...[]*CRD) (merged []*CRD) {
	byName := map[string][]*CRD{}
	for _, crd := range slices.Concat(lists...) {
		byName[crd.Name] = slices.Concat(byName[crd.Name], []*CRD{crd}, crd.Others)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		merged = append(merged, newestOf(byName[name]))
	}
	return merged
}

func newestOf(all []*CRD) *CRD {
	if len(all) == 1 {
		return all[0]
	}
	newest := *all[0]
	for _, crd := range all[1:] {
		if isNewer(crd, &newest) {
			newest = *crd
		}
	}
	newest.Others = nil
	for _, crd := range all {
		isKnown := func(other *CRD) bool { return other.digest == crd.digest }
		if !isKnown(&newest) && !slices.ContainsFunc(newest.Others, isKnown) {
			other := *crd
			other.Others = nil
			newest.Others = append(newest.Others, &other)
		}
		// What is true of any of them holds for the CRD.
		if crd.IsTemplated() {
			newest.Placement = InTemplates
		}
		if newest.Release.Name == "" || crd.Release.Unfinished != "" && newest.Release.Unfinished == "" {
			newest.Release.Name, newest.Release.Unfinished = crd.Release.Name, crd.Release.Unfinished
		}
		newest.Release.First = cmp.Or(newest.Release.First, crd.Release.First)
	}
	return &newest
}

// isNewer goes by the usual signs. Where none tells, the definition that has more is taken for the newer.
func isNewer(crd, than *CRD) bool {
	direction, _, _ := OrderByRelease(than.Labels, than.Annotations, crd)
	if direction == v1alpha1.DirectionUnknown && crd.digest != than.digest {
		direction, _ = orderBySpec(than.Annotations, than.Spec(), crd)
		if direction == v1alpha1.DirectionUnknown {
			return len(crd.Elements()) > len(than.Elements())
		}
	}
	return direction == v1alpha1.DirectionNewer
}
