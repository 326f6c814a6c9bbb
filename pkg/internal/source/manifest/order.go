package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Order says how a source stands to another definition of its CRD, by the first sign that tells.
func Order(labels, annotations map[string]string, spec *compat.Spec, source *CRD) (direction v1alpha1.Direction, sign string) {
	direction, sign, hasReleases := OrderByRelease(labels, annotations, source)
	if hasReleases {
		return direction, sign
	}
	return orderBySpec(annotations, spec, source)
}

// orderBySpec goes by the API versions, and then by the version of controller-gen.
func orderBySpec(annotations map[string]string, spec *compat.Spec, source *CRD) (direction v1alpha1.Direction, sign string) {
	generator := slices.DeleteFunc(releaseSigns(nil, annotations, source), func(s orderSign) bool { return s.subject != marks.GeneratorKey })
	for _, s := range slices.Concat(compareAPIVersions(spec, source.Spec()), generator) {
		if s.order != 0 {
			return s.direction(), s.String()
		}
	}
	return v1alpha1.DirectionUnknown, "no release version, API version or controller-gen version tells"
}

func releaseSigns(labels, annotations map[string]string, source *CRD) []orderSign {
	return slices.Concat(compareReleases(labels, source.Labels), compareReleases(annotations, source.Annotations))
}

// OrderByRelease goes by the release numbers that both definitions carry, if they have any.
func OrderByRelease(labels, annotations map[string]string, source *CRD) (direction v1alpha1.Direction, sign string, found bool) {
	releases := slices.DeleteFunc(releaseSigns(labels, annotations, source), func(s orderSign) bool { return s.subject == marks.GeneratorKey })
	if len(releases) == 0 {
		return v1alpha1.DirectionUnknown, "", false
	}
	first := releases[0]
	moved := slices.DeleteFunc(releases, func(s orderSign) bool { return s.order == 0 })
	switch {
	case len(moved) == 0 && strings.TrimPrefix(first.from, "v") != strings.TrimPrefix(first.to, "v"):
		return v1alpha1.DirectionUnknown, first.String() + ", which does not order them", true
	case len(moved) == 0:
		return v1alpha1.DirectionUnknown, fmt.Sprintf("%s is %s in both", first.subject, first.to), true
	}
	if i := slices.IndexFunc(moved, func(s orderSign) bool { return s.direction() != moved[0].direction() }); i >= 0 {
		return v1alpha1.DirectionUnknown, fmt.Sprintf("%s and %s disagree", moved[0].subject, moved[i].subject), true
	}
	return moved[0].direction(), moved[0].String(), true
}

// orderSign is one thing that two definitions both have. Order is positive if the source's is higher.
type orderSign struct {
	subject, from, to string
	order             int
}

func (s orderSign) direction() v1alpha1.Direction {
	if s.order > 0 {
		return v1alpha1.DirectionNewer
	}
	return v1alpha1.DirectionOlder
}

func (s orderSign) String() string {
	return fmt.Sprintf("%s goes from %s to %s", s.subject, s.from, s.to)
}

func compareReleases(live, source map[string]string) (signs []orderSign) {
	for _, key := range slices.Sorted(maps.Keys(source)) {
		from, hasFrom := marks.ReleaseIn(key, live[key])
		to, hasTo := marks.ReleaseIn(key, source[key])
		if !hasFrom || !hasTo || from.Of != to.Of {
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
		return [4]string{
			slices.MaxFunc(served, order), compat.StorageVersion(spec), slices.MinFunc(served, order),
			slices.MinFunc(compat.VersionNames(spec), order),
		}
	}
	from, to := landmarks(live), landmarks(source)
	for i, subject := range []string{"the highest served version", "the storage version", "the lowest served version",
		"the lowest listed version"} {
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
