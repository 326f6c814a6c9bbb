package plan

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// helmOwners returns, by source, the Helm release that has the CRDs in that source's templates.
func helmOwners(crds []*manifest.CRD, claims map[string]string) map[string]string {
	owners := map[string]string{}
	for _, crd := range crds {
		if claim := claims[crd.Name]; claim != "" && crd.IsTemplated() {
			owners[crd.From] = claim
		}
	}
	return owners
}

// leftToHelm is the status of a missing CRD that Helm will create. Helm would refuse one of our making.
func leftToHelm(desired Desired, status Status) Status {
	status.Owner = desired.LeftTo
	return status.with(v1alpha1.StateMissing, v1alpha1.ReasonLeftToHelm, fmt.Sprintf(
		"The CRD is in the chart's templates, so the next upgrade of %s creates it. To take the chart's CRDs from Helm, %s.",
		desired.LeftTo, desired.toAdopt(v1alpha1.AdoptAlways)))
}

// hasOnlyStaleClaim reports whether nobody claims the CRD but a Helm release that no longer has it.
func (observed Observation) hasOnlyStaleClaim() bool {
	return observed.StaleClaim != "" && observed.Peer.Name == "" && marks.Installer(marks.WithoutHelmClaim(&observed.Live.ObjectMeta)) == ""
}

func (observed Observation) describeStaleClaim() string {
	return fmt.Sprintf("names %s, which %s", marks.HelmRelease(&observed.Live.ObjectMeta), observed.StaleClaim)
}

// takeoverNotes tell what becomes of a CRD that is taken from a Helm release.
func (u update) takeoverNotes() []string {
	release := marks.HelmRelease(&u.observed.Live.ObjectMeta)
	switch {
	case release == "" || u.crd.Adopt != v1alpha1.AdoptAlways || u.crd.WrittenByHelm:
		return nil
	case u.observed.StaleClaim != "":
		return []string{"it is adopted: it " + u.observed.describeStaleClaim()}
	}
	return []string{"adopting takes it from " + release + ". Once it is taken, switch it off in that chart's values, " +
		"or Helm 3 overwrites it and Helm 4 fails on the conflict"}
}

// findHelmUsers comes ahead of removing a version. Helm cannot upgrade a release whose stored manifest names one that is gone.
func (u update) findHelmUsers() (Decision, bool) {
	if u.observed.HelmUsers != nil || len(u.goingVersions()) == 0 {
		return Decision{}, false
	}
	return Decision{Action: FindHelmUsers, Status: u.working("Helm releases are being checked for the versions that go.")}, true
}

// helmUsers returns the releases that need each version that goes, but for a version whose removal is accepted.
func (u update) helmUsers() map[string][]string {
	users := maps.Clone(u.observed.HelmUsers)
	maps.DeleteFunc(users, func(version string, releases []string) bool {
		isAccepted := slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Accepted && f.Kind.Moves() && f.Subject == version })
		return len(releases) == 0 || isAccepted || !slices.Contains(u.goingVersions(), version)
	})
	return users
}

// helmUsersMessage leaves out a release that Helm is upgrading now.
func (u update) helmUsersMessage() string {
	users, releases := u.helmUsers(), sets.New[string]()
	for _, names := range users {
		releases.Insert(names...)
	}
	if releases.Delete(u.crd.Hold.By).Len() == 0 {
		return ""
	}
	return fmt.Sprintf("%s stays served for %s. Helm cannot upgrade a release that has objects at a version which is gone, "+
		"so first upgrade to a chart or values that use a newer one.",
		prose.Few(slices.Sorted(maps.Keys(users))), prose.Few(sets.List(releases)))
}

// ToRepairReleases is the step for releases whose manifests name a version of a CRD that is gone.
func ToRepairReleases(crd string, releases []string) string {
	return fmt.Sprintf(`Helm cannot upgrade %s until you run "crd-manager migrate --helm-releases %s"`, prose.Few(releases), crd)
}

// DependsOnHelm reports whether a change of a Helm release may change the status.
func (s Status) DependsOnHelm() bool {
	isKeptForHelm := slices.ContainsFunc(s.Kept, func(kept v1alpha1.Kept) bool { return kept.Reason == v1alpha1.KeptHelmRelease })
	return isKeptForHelm || s.HelmRelease != "" && s.State == v1alpha1.StateForeign
}
