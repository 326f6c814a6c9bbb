package audit

import (
	"fmt"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func (s subject) retired() []Result {
	name := s.Labels[v1alpha1.LabelPolicy]
	policy, exists := s.around.policies[name]
	switch {
	case name == "" || s.around.policies == nil || s.around.source != nil || exists && policy.Manages(s.Name):
		return nil
	case exists:
		return s.result(Retired, Warning, "crd-manager release "+s.Name, nil,
			"The CRD has the marks of policy %s, which no longer lists it, so nothing updates it.", name)
	case name == plan.ManualPolicy && s.around.sourceFlags == "":
		return nil // the files of apply -f are not in the cluster
	}
	return s.result(Retired, Warning, "crd-manager release "+s.Name, nil,
		"The CRD has the marks of policy %s, which is not in the cluster. Unless you apply that from files, nothing updates it.", name)
}

func (s subject) behind() []Result {
	source := s.around.source
	if source == nil {
		return nil
	}
	live := harm.Unfence(&s.Spec)
	comparison := compat.Compare(live,
		compat.DesiredSpec(live, source.Spec(), compat.Conversion{AddressSetAtRunTime: marks.AddressWriter(&s.ObjectMeta) != ""}))
	direction, _ := manifest.Order(s.Labels, s.Annotations, live, source)
	changes := comparison.Additions
	for _, finding := range comparison.Findings {
		if direction == v1alpha1.DirectionNewer {
			changes = append(changes, finding.Phrase())
		}
	}
	if len(changes) == 0 || direction == v1alpha1.DirectionOlder && len(compat.Gaps(live, source.Spec())) == 0 {
		return nil
	}
	check, flags, what := BehindSource, s.around.sourceFlags, "its source"
	command, advice := "crd-manager apply "+flags+" --adopt IfUnclaimed", ""
	if release := source.Release.Name; release != "" {
		check, flags, what = BehindRelease, "--helm-release "+release, "the chart of Helm release "+release
		command, advice = "crd-manager apply "+flags, " Helm does not upgrade a chart's crds folder."
	}
	if _, isLive := s.around.policies[s.Labels[v1alpha1.LabelPolicy]]; isLive {
		command, advice = "crd-manager status "+s.Labels[v1alpha1.LabelPolicy], " Give its policy that source."
	} else if marks.DistributionWriter(&s.ObjectMeta) != "" || marks.IsOfDistributionChart(&s.ObjectMeta) {
		command, advice = "kubectl version", " The distribution provides it, so upgrade that."
	} else if installer := marks.Installer(s.withLiveClaims()); installer != "" {
		command, advice = "crd-manager plan "+flags+" --adopt Always", fmt.Sprintf(" Upgrade it through %s, or take it over.", installer)
	}
	results := s.result(check, Warning, command, nil, "The CRD is behind %s, which %s.%s", what, prose.Few(changes), advice)
	if check == BehindRelease {
		results[0].Cause = command
	}
	return results
}

func missing(source *manifest.CRD, sourceFlags string) Result {
	if release := source.Release.Name; release != "" {
		command := "crd-manager apply --helm-release " + release
		return Result{
			CRD: source.Name, Check: BehindRelease, Severity: Warning, Command: command, Cause: command,
			Message: "The chart of Helm release " + release +
				" has this CRD, and the cluster does not. Helm installs a chart's crds folder only once.",
		}
	}
	return Result{
		CRD: source.Name, Check: BehindSource, Severity: Warning, Command: "crd-manager apply " + sourceFlags,
		Message: "The source has this CRD, and the cluster does not.",
	}
}

// unfinished finds an update of ours that was held. No manager's status tells of one that a command has left.
func (s subject) unfinished() []Result {
	name := s.Labels[v1alpha1.LabelPolicy]
	if policy, isLive := s.around.policies[name]; isLive {
		entry := policy.Status.ByName()[s.Name]
		if !entry.Degraded || entry.State != v1alpha1.StateBlocked {
			return nil
		}
		return s.result(UnfinishedUpdate, Warning, "crd-manager plan --policy "+name, nil, "The update of policy %s is held (%s).",
			name, entry.Reason)
	}
	record, _ := marks.ReadRecord(&s.ObjectMeta)
	if len(record.Kept) == 0 || record.Restored || record.Judged.Direction == v1alpha1.DirectionOlder || !record.Once {
		return nil
	}
	command, advice := "crd-manager plan "+s.around.sourceFlags, ""
	switch source := s.around.source; {
	case source != nil && source.Release.Name != "":
		command = "crd-manager plan --helm-release " + source.Release.Name
	case source == nil:
		command, advice = "crd-manager plan -f SOURCE", " Plan it again with that source, to see why."
	}
	return s.result(UnfinishedUpdate, Warning, command, nil,
		"The last update by crd-manager was held, or has left something for later, so the CRD differs from its source.%s", advice)
}

// notInSource finds a CRD that nobody else provides, in an API group that a source has.
func (s subject) notInSource() []Result {
	policy, isLive := s.around.policies[s.Labels[v1alpha1.LabelPolicy]]
	isProvided := isLive && policy.Manages(s.Name) || marks.Installer(s.withLiveClaims()) != "" ||
		marks.DistributionWriter(&s.ObjectMeta) != ""
	if s.around.source != nil || s.around.sibling == nil || isProvided || len(s.retired()) > 0 {
		return nil
	}
	what := "The source"
	if release := s.around.sibling.Release.Name; release != "" {
		what = "The chart of Helm release " + release
	}
	return s.result(NotInSource, Warning, "kubectl get "+s.Name+" -A", nil,
		"%s has other CRDs of %s, and not this one, which has %s. If its project has dropped it, no operator serves those.",
		what, s.Spec.Group, prose.Count(s.count, "object"))
}
