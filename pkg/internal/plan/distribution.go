package plan

import (
	"fmt"
	"regexp"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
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

func (t Target) mayBeDistributions() bool {
	return !t.OverrideDistribution && (t.Name == "helmcharts.helm.cattle.io" || t.Name == "helmchartconfigs.helm.cattle.io")
}

func (t Target) leftToDistribution() bool {
	return t.mayBeDistributions() && t.Distribution != v1alpha1.DistributionOther
}

// distributionOf names the distribution whose CRD this is, or may be. Its field manager counts
// for more than detection does, and for more than our own label.
func distributionOf(t Target, live *CRD) string {
	switch {
	case t.leftToDistribution():
		return string(t.Distribution)
	case t.mayBeDistributions() && live != nil:
		return marks.DistributionWriter(&live.ObjectMeta)
	}
	return ""
}

func decideDistributions(t Target, live *CRD, distribution string) Verdict {
	v := Verdict{Mode: v1alpha1.ModeRequire, State: v1alpha1.StateForeign, Owner: distribution, Reason: v1alpha1.ReasonProvidedByDistribution}
	if live == nil {
		v.State = v1alpha1.StateMissing
	}
	switch {
	case t.Distribution == v1alpha1.DistributionUnknown:
		v.Reason, v.Owner = v1alpha1.ReasonDistributionUnknown, ""
		v.Message = "k3s and rke2 provide this CRD, and the distribution is unknown, so it gets no write. Set --distribution."
	case live == nil:
		v.Message = fmt.Sprintf("%s provides this CRD, and has not created it. If its helm controller is off, "+
			"add a rule for this name with overrideDistribution: true, or with mode: Ignore.", distribution)
	default:
		v.Message = fmt.Sprintf("%s provides this CRD, so it gets no write.", distribution)
		if writer := marks.SpecWriter(&live.ObjectMeta); writer != "" && !marks.IsDistribution(writer) {
			v.Reason, v.Degraded = v1alpha1.ReasonDistributionOverwritten, true
			v.Message = fmt.Sprintf("%s provides this CRD, but %q last wrote its spec, and an older schema drops values from objects. "+
				"Stop that writer, then restart one server so that it writes its own again.", distribution, writer)
		}
	}
	return v
}
