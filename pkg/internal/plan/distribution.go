package plan

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

var (
	k3sVersion  = regexp.MustCompile(`[+-]k3s`)
	rke2Version = regexp.MustCompile(`\+rke2|-rke2r`)
)

// DetectDistribution reads the API server's git version. Node labels would mislead: cloud
// providers change them, and agentless servers and virtual clusters have none that fit.
func DetectDistribution(gitVersion string) v1alpha1.Distribution {
	switch {
	case gitVersion == "":
		return v1alpha1.DistributionUnknown
	case k3sVersion.MatchString(gitVersion):
		return v1alpha1.DistributionK3s
	case rke2Version.MatchString(gitVersion):
		return v1alpha1.DistributionRKE2
	}
	return v1alpha1.DistributionOther
}

func (desired Desired) mayBeDistributions() bool {
	return !desired.OverrideDistribution && marks.IsHelmControllerCRD(desired.Name)
}

func (desired Desired) leftToDistribution() bool {
	return desired.mayBeDistributions() && desired.Distribution != v1alpha1.DistributionOther
}

// isOfDistributionChart holds even for a CRD with our label: those charts take over what they find.
func (desired Desired) isOfDistributionChart(live *CRD) bool {
	return live != nil && !desired.OverrideDistribution && desired.Distribution != v1alpha1.DistributionOther &&
		marks.IsOfDistributionChart(&live.ObjectMeta)
}

// distributionOf names the distribution whose CRD this is, or may be. Its field manager counts
// for more than detection does, and for more than our own label.
func distributionOf(desired Desired, live *CRD) string {
	switch {
	case desired.leftToDistribution(), desired.isOfDistributionChart(live):
		return string(desired.Distribution)
	case desired.mayBeDistributions() && live != nil:
		return marks.DistributionWriter(&live.ObjectMeta)
	}
	return ""
}

func decideDistributions(desired Desired, observed Observation, distribution string) Status {
	live := observed.Live
	status := Status{
		Mode: v1alpha1.ModeRequire, State: v1alpha1.StateForeign, Owner: distribution,
		Reason: v1alpha1.ReasonProvidedByDistribution,
	}
	if live == nil {
		status.State = v1alpha1.StateMissing
	}
	switch {
	case desired.Distribution == v1alpha1.DistributionUnknown:
		status.Reason, status.Owner = v1alpha1.ReasonDistributionUnknown, ""
		status.Message = "k3s and rke2 provide this CRD, and the distribution is unknown, so it gets no write. Set --distribution."
	case live == nil:
		status.Message = fmt.Sprintf("%s provides this CRD, and has not created it. If its helm controller is off, "+
			"add a rule for this name with overrideDistribution: true, or with mode: Ignore, to %s.", distribution, desired.Origin.Place())
	case desired.isOfDistributionChart(live):
		status.Message = fmt.Sprintf("%s provides this CRD by its %s, so it gets no write. To take it over, add a rule for this name "+
			"with overrideDistribution: true and adopt: Always to %s.",
			distribution, marks.HelmRelease(&live.ObjectMeta), desired.Origin.Place())
	default:
		status.Message = fmt.Sprintf("%s provides this CRD, so it gets no write.", distribution)
		if isOverwritten(desired, observed) {
			status.Reason, status.Degraded = v1alpha1.ReasonDistributionOverwritten, true
			status.Message = fmt.Sprintf("%s provides this CRD, but %q last wrote its spec, and an older schema drops values from objects. "+
				"Stop that writer, then restart one server so that it writes its own again. "+
				"If the spec is right as it is: kubectl annotate --overwrite crd %s %s=%d",
				distribution, marks.SpecWriter(&live.ObjectMeta), desired.Name, v1alpha1.AnnotationChecked, live.Generation)
		}
	}
	return status
}

// isVouchedFor reports whether the distribution wrote the live spec, or a person has checked it.
func isVouchedFor(live *CRD) bool {
	writer := marks.SpecWriter(&live.ObjectMeta)
	return writer == "" || marks.IsDistribution(writer) ||
		live.Annotations[v1alpha1.AnnotationChecked] == strconv.FormatInt(live.Generation, 10)
}

// isOverwritten reports whether the distribution's CRD may have lost something. The writer alone
// cannot tell: once a person has put the spec back, the distribution's own write changes nothing,
// and so moves no field manager.
func isOverwritten(desired Desired, observed Observation) bool {
	switch {
	case isVouchedFor(observed.Live):
		return false
	case observed.Provided.UID == observed.Live.UID:
		elements := observed.Provided.Elements
		return !compat.ElementsOf(&observed.Live.Spec).Has(elements...) ||
			compat.ValidationOf(elements, &observed.Live.Spec) != observed.Provided.Types
	}
	return desired.Source == nil || len(compat.Gaps(&observed.Live.Spec, desired.Source.Spec())) > 0
}

// provided returns what to remember of the distribution's own spec.
func provided(desired Desired, observed Observation) marks.Record {
	if observed.Live == nil || distributionOf(desired, observed.Live) == "" || !isVouchedFor(observed.Live) {
		return observed.Provided
	}
	elements := compat.ElementsOf(&observed.Live.Spec)
	return marks.Record{UID: observed.Live.UID, Elements: elements, Types: compat.ValidationOf(elements, &observed.Live.Spec)}
}

// IsDistributions reports whether k3s or rke2 provides a live CRD, or may.
func IsDistributions(live *CRD, distribution v1alpha1.Distribution) bool {
	desired := Desired{Name: live.Name, Distribution: distribution}
	return marks.DistributionWriter(&live.ObjectMeta) != "" || desired.leftToDistribution() || desired.isOfDistributionChart(live)
}
