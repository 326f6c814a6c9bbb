package helm

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Record is a Secret or a ConfigMap that holds one revision of a release, as far as its metadata tells.
type Record struct {
	cache.ObjectName
	Revision int
	Status   common.Status
	// Stamp changes whenever the record does.
	Stamp string

	release     string
	isConfigMap bool
}

func (r Record) String() string {
	if r.isConfigMap {
		return "ConfigMap " + r.ObjectName.String()
	}
	return "Secret " + r.ObjectName.String()
}

// recordOf is false for an object that has Helm's label, and is no record.
func recordOf(meta *metav1.ObjectMeta, isConfigMap bool) (Record, bool) {
	revision, _ := strconv.Atoi(meta.Labels["version"]) // without one, it counts as the oldest
	return Record{
		ObjectName: cache.MetaObjectToName(meta), Revision: revision, Status: common.Status(meta.Labels["status"]),
		Stamp: string(meta.UID) + "/" + meta.ResourceVersion, release: meta.Labels["name"], isConfigMap: isConfigMap,
	}, meta.Labels["name"] != "" && meta.Labels["status"] != ""
}

// Release is the records of one Helm release that matter. Some may be the same.
type Release struct {
	cache.ObjectName
	// Latest is the newest, whether Helm has finished with it or not.
	Latest Record
	// Current is the one from which the next upgrade starts: the last that was deployed, or else Latest.
	Current Record
	// Oldest is the first that Helm still has.
	Oldest Record
}

// Title names the release in messages.
func (r Release) Title() string { return "Helm release " + r.String() }

// IsUninstalled is true of a release whose history was kept.
func (r Release) IsUninstalled() bool { return r.Latest.Status == common.StatusUninstalled }

// IsLeaving reports whether an uninstall has begun, or ended.
func (r Release) IsLeaving() bool {
	return r.IsUninstalled() || r.Latest.Status == common.StatusUninstalling
}

// IsBusy reports whether Helm is in the middle of an operation, or was stopped in one.
func (r Release) IsBusy() bool {
	return r.Latest.Status.IsPending() || r.Latest.Status == common.StatusUninstalling
}

// IsDeployed reports whether the latest operation has succeeded.
func (r Release) IsDeployed() bool { return r.Latest.Status == common.StatusDeployed }

// InUse returns the records whose manifests Helm reads at the next upgrade, rollback or uninstall.
func (r Release) InUse() []Record { return slices.Compact([]Record{r.Current, r.Latest}) }

// releasesOf groups records, and sorts the releases by name.
func releasesOf(records []Record) (releases []Release) {
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.release, b.release), a.Revision-b.Revision)
	})
	for _, record := range records {
		name := cache.NewObjectName(record.Namespace, record.release)
		if len(releases) == 0 || releases[len(releases)-1].ObjectName != name {
			releases = append(releases, Release{ObjectName: name, Oldest: record})
		}
		release := &releases[len(releases)-1]
		release.Latest = record
		if record.Status == common.StatusDeployed || release.Current.Status != common.StatusDeployed {
			release.Current = record
		}
	}
	return releases
}

// Pattern picks releases by globs.
type Pattern struct{ Namespace, Name string }

// ParsePattern reads NAMESPACE/NAME.
func ParsePattern(text string) (Pattern, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if _, err := path.Match(text, ""); err != nil || namespace == "" || name == "" || strings.Contains(name, "/") {
		return Pattern{}, fmt.Errorf("%q: write NAMESPACE/NAME, in which * and ? may stand", text)
	}
	return Pattern{namespace, name}, nil
}

func (p Pattern) String() string { return p.Namespace + "/" + p.Name }

// Matches reports whether the pattern covers a release.
func (p Pattern) Matches(release cache.ObjectName) bool {
	matches, _ := path.Match(p.String(), release.String())
	return matches
}

// Scope is the namespace to list, which is empty for all of them.
func (p Pattern) Scope() string {
	if strings.ContainsAny(p.Namespace, "*?[") {
		return metav1.NamespaceAll
	}
	return p.Namespace
}
