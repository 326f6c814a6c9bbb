package plan

import (
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// SchemaProtection says whether protect: Schema covers a CRD, given a webhook that works. It is zero
// if no rule asks for it.
type SchemaProtection struct {
	State v1alpha1.SchemaProtection
	// Why is the cause of any state but Enforced.
	Why string
}

// SchemaProtectionOf is what both the status and the webhook go by.
func SchemaProtectionOf(desired Desired, live *CRD) SchemaProtection {
	isOurs := live.Labels[v1alpha1.LabelPolicy] == desired.Policy && desired.Mode != v1alpha1.ModeRequire &&
		distributionOf(desired, live) == ""
	// The chart's webhook knows these by their names, since they get no label.
	isDistributions := !desired.OverrideDistribution && IsDistributions(live, desired.Distribution) &&
		(marks.IsHelmControllerCRD(live.Name) || strings.HasSuffix(live.Name, ".k3s.cattle.io"))
	switch {
	case desired.Protect != v1alpha1.ProtectSchema || desired.Mode == v1alpha1.ModeIgnore:
		return SchemaProtection{}
	case desired.isOfDistributionChart(live):
		return SchemaProtection{v1alpha1.SchemaNotApplicable, "a chart of the distribution writes the CRD"}
	case !isOurs && !isDistributions:
		return SchemaProtection{v1alpha1.SchemaNotApplicable, "the CRD is neither this policy's nor the distribution's"}
	case desired.Suspend:
		return SchemaProtection{v1alpha1.SchemaInactive, "the policy is suspended"}
	case marks.AllowsNarrowing(&live.ObjectMeta):
		return SchemaProtection{v1alpha1.SchemaInactive, "the CRD has the annotation " + v1alpha1.AnnotationAllowNarrowing}
	case isOurs && live.Labels[v1alpha1.LabelProtectSchema] != "true":
		return SchemaProtection{v1alpha1.SchemaInactive, "the CRD lacks the label " + v1alpha1.LabelProtectSchema}
	}
	return SchemaProtection{State: v1alpha1.SchemaEnforced}
}

// ProtectsSchema reports whether a policy has the webhook keep a CRD's schema, and what its rules accept. It needs no source.
func ProtectsSchema(in Input, live *CRD) (compat.Accepted, bool) {
	policy := in.Policy
	isListed := live.Labels[v1alpha1.LabelPolicy] == policy.Name && len(policy.Status.CRDs) == 0 ||
		slices.ContainsFunc(policy.Status.CRDs, func(entry v1alpha1.CRDStatus) bool { return entry.Name == live.Name }) ||
		slices.ContainsFunc(policy.Spec.Rules, func(rule v1alpha1.Rule) bool { return rule.Name == live.Name })
	rule, err := fold(live.Name, policy.Spec.Rules, defaultRule(nil, 0))
	desired := Desired{
		Name: live.Name, Policy: policy.Name, Rule: rule, Suspend: in.Suspend || policy.Spec.Suspend,
		Distribution: in.Distribution,
	}
	record, _ := marks.ReadRecord(&live.ObjectMeta)
	open, _ := unspent(rule.Accepted, record)
	return open, isListed && err == nil && SchemaProtectionOf(desired, live).State == v1alpha1.SchemaEnforced
}
