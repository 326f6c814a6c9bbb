package marks

import (
	"cmp"
	"path"
	"regexp"
	"strconv"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// GeneratorKey is the annotation with the version of controller-gen that made a CRD.
const GeneratorKey = "controller-gen.kubebuilder.io/version"

// Helm writes the + of a version as _ in a label.
var versionValue = regexp.MustCompile(`^([a-z][-a-z0-9]*?-)??(v?)(\d+\.\d+)(\.\d+)?(-[-.0-9A-Za-z]+)?([+_][-.0-9A-Za-z]+)?$`)

var (
	// These say what a release needs, and not which it is.
	requirement = regexp.MustCompile(`(^|[-_.])(min|max|minimum|maximum|kube|kubernetes|k8s|required?)([-_.]|version|$)`)
	// git describe counts the commits after a tag.
	commitsAfter = regexp.MustCompile(`-(\d+)-g[0-9a-f]+(-dirty)?$`)
	preRelease   = regexp.MustCompile(`^-(?i:alpha|beta|rc|pre|dev|snapshot)`)
	// Semantic versioning would put rc10 before rc9.
	wordThenNumber = regexp.MustCompile(`([A-Za-z])-?(\d)`)
	notInChartName = regexp.MustCompile(`[^a-z0-9]+`)
)

// ReleaseVersion is the version in a label or annotation.
type ReleaseVersion struct {
	// Of is the chart or the owner that the version belongs to, in a value such as "operator-1.2.3" or "operator/1.2.3".
	Of string

	core, withSuffix *utilversion.Version
	suffix           string
	commits          int
}

// ReleaseIn reads a label or annotation as a release version. A bare "1.5" is one only under a key that says so.
func ReleaseIn(key, value string) (release ReleaseVersion, found bool) {
	owner := ""
	if key == v1alpha1.AnnotationVersion {
		owner, value, _ = strings.Cut(value, "/")
	}
	parts, name := versionValue.FindStringSubmatch(value), strings.ToLower(path.Base(key))
	if parts == nil || requirement.MatchString(name) {
		return ReleaseVersion{}, false
	}
	chart, prefix, minor, patch, suffix := parts[1], parts[2], parts[3], parts[4], parts[5]
	if chart != "" && name != "chart" || prefix+patch == "" && !strings.Contains(name, "version") {
		return ReleaseVersion{}, false
	}
	release = ReleaseVersion{Of: cmp.Or(owner, chart), suffix: suffix}
	if described := commitsAfter.FindStringSubmatch(suffix); described != nil {
		release.suffix = strings.TrimSuffix(suffix, described[0])
		release.commits, _ = strconv.Atoi(described[1])
	}
	// A generic version may be a date, whose month has a leading zero.
	release.core, _ = utilversion.ParseGeneric(minor + cmp.Or(patch, ".0"))
	release.withSuffix, _ = utilversion.ParseSemantic("1.0.0" + wordThenNumber.ReplaceAllString(release.suffix, "$1.$2"))
	return release, release.core != nil
}

// ChartVersion is the value of v1alpha1.AnnotationChart, in the form that ReleaseIn reads.
func ChartVersion(name, version string) string {
	name = notInChartName.ReplaceAllString(strings.ToLower(name), "-")
	if name < "a" {
		name = "chart-" + name
	}
	return name + "-" + version
}

// Compare is positive if r is the later release. It is zero if they are the same, or cannot be ordered.
func (r ReleaseVersion) Compare(other ReleaseVersion) int {
	order := func(a, b *utilversion.Version) int {
		switch {
		case a == nil || b == nil || a.EqualTo(b):
			return 0
		case a.LessThan(b):
			return -1
		}
		return 1
	}
	switch byCore := order(r.core, other.core); {
	case byCore != 0:
		return byCore
	case r.suffix == other.suffix:
		return cmp.Compare(r.commits, other.commits)
	case (r.suffix == "" || other.suffix == "") && !preRelease.MatchString(r.suffix+other.suffix):
		return 0 // a vendor's suffix may come before the release or after it
	}
	return order(r.withSuffix, other.withSuffix)
}
