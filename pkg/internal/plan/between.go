package plan

import (
	"fmt"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// ChangeBetween returns what objects would be inspected for, if one definition had been applied to a
// cluster and the other came as the newer. It is nil if none would be read.
func ChangeBetween(before, after *manifest.CRD, accepted compat.Accepted) (*harm.Change, error) {
	for _, crd := range []*manifest.CRD{before, after} {
		if problem := flaw(crd.Spec()); problem != "" {
			return nil, fmt.Errorf("%s: %s", crd.Origin, problem)
		}
	}
	desired := Desired{
		Name: before.Name, Policy: ManualPolicy, Source: before, Rule: Rule{Mode: v1alpha1.ModeManage},
		Distribution: v1alpha1.DistributionOther,
	}
	live := created(desired, Observation{})
	apiextv1.SetDefaults_CustomResourceDefinition(live)
	desired.Source, desired.AssumeNewer, desired.Accepted = after, true, accepted
	live.UID = "pretended"
	observed := Observation{Live: live, Release: Alone}
	observed.Record, _ = marks.ParseRecord(live.Annotations[v1alpha1.AnnotationRecord])
	observed.Record.UID, observed.DryRuns = live.UID, map[string]bool{}
	// An update expands a few times at most before it reads objects.
	for range 10 {
		switch d := Decide(desired, observed); d.Action {
		case Inspect:
			return &d.Inspection.Change, nil
		case DryRun:
			observed.DryRuns[d.Part] = true
		case Expand, Mark, Record:
			observed.Live = d.Write
		default:
			return nil, nil
		}
	}
	return nil, fmt.Errorf("%s: the update does not come to rest", after.Origin)
}
