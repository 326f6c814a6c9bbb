package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	widgets    = "widgets.example.com"
	helmCharts = "helmcharts.helm.cattle.io"
	a, b, c    = "a: {type: string},", "b: {type: string},", "c: {type: string},"
)

func target(crd *fixture.CRD) plan.Desired {
	return plan.Desired{Name: crd.Name, Policy: "mine", Source: fixture.Source(crd), Distribution: v1alpha1.DistributionOther,
		Rule: plan.Rule{Mode: v1alpha1.ModeManage, Adopt: v1alpha1.AdoptNever}}
}

func live(crd *fixture.CRD) *plan.CRD {
	spec := fixture.Stored(crd)
	return &plan.CRD{ObjectMeta: metav1.ObjectMeta{Name: crd.Name, UID: "uid"}, Spec: *spec,
		Status: apiextv1.CustomResourceDefinitionStatus{StoredVersions: []string{compat.StorageVersion(spec)}}}
}

func TestWhoMayWrite(t *testing.T) {
	type setUp func(*plan.Desired, *plan.Observation)
	var (
		missing setUp = func(_ *plan.Desired, o *plan.Observation) { o.Live = nil }
		helm    setUp = func(_ *plan.Desired, o *plan.Observation) {
			o.Live.Annotations = map[string]string{"meta.helm.sh/release-name": "r"}
		}
		byK3s setUp = func(_ *plan.Desired, o *plan.Observation) {
			o.Live.ManagedFields = []metav1.ManagedFieldsEntry{
				{Manager: "k3s-supervisor@n", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`)},
			}
		}
		recorded  setUp = func(_ *plan.Desired, o *plan.Observation) { o.OwnedUID = "uid" }
		peer      setUp = func(_ *plan.Desired, o *plan.Observation) { o.Peer.Name = "other" }
		deleting  setUp = func(_ *plan.Desired, o *plan.Observation) { o.Live.DeletionTimestamp = &metav1.Time{} }
		suspend   setUp = func(t *plan.Desired, _ *plan.Observation) { t.Suspend = true }
		noSource  setUp = func(t *plan.Desired, _ *plan.Observation) { t.Source = nil }
		override  setUp = func(t *plan.Desired, _ *plan.Observation) { t.OverrideDistribution = true }
		protect   setUp = func(t *plan.Desired, _ *plan.Observation) { t.Protect = v1alpha1.ProtectPrune }
		theirName setUp = func(t *plan.Desired, _ *plan.Observation) { t.Name = helmCharts }
		onK3s     setUp = func(t *plan.Desired, _ *plan.Observation) { t.Distribution = v1alpha1.DistributionK3s }
		unknown   setUp = func(t *plan.Desired, _ *plan.Observation) { t.Distribution = v1alpha1.DistributionUnknown }
	)
	label := func(policy string) setUp {
		return func(_ *plan.Desired, o *plan.Observation) {
			o.Live.Labels = map[string]string{v1alpha1.LabelPolicy: policy}
		}
	}
	release := func(namespace, name string) setUp {
		return func(_ *plan.Desired, o *plan.Observation) {
			o.Live.Annotations = map[string]string{"meta.helm.sh/release-namespace": namespace, "meta.helm.sh/release-name": name}
		}
	}
	gateways := release("kube-system", "gateway-api-crd")
	argoManages := func(field string) setUp {
		return func(_ *plan.Desired, o *plan.Observation) {
			o.Live.ManagedFields = []metav1.ManagedFieldsEntry{
				{Manager: "argocd-controller", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:` + field + `":{}}}`)},
			}
		}
	}
	adopt := func(adopt v1alpha1.Adopt) setUp {
		return func(t *plan.Desired, _ *plan.Observation) { t.Adopt = adopt }
	}
	mode := func(mode v1alpha1.Mode) setUp { return func(t *plan.Desired, _ *plan.Observation) { t.Mode = mode } }
	always, ifUnclaimed, required := adopt(v1alpha1.AdoptAlways), adopt(v1alpha1.AdoptIfUnclaimed), mode(v1alpha1.ModeRequire)

	for _, test := range []struct {
		name   string
		setUp  []setUp
		action plan.Action
		state  v1alpha1.State
	}{
		{"missing", []setUp{missing}, plan.Create, "Pending"},
		{"missing and required", []setUp{missing, required}, plan.NoOp, "Missing"},
		{"missing with no source", []setUp{missing, noSource}, plan.NoOp, "Missing"},
		{"missing, and another's to create", []setUp{missing, peer}, plan.NoOp, "Missing"},
		{"missing and suspended", []setUp{missing, suspend}, plan.NoOp, "Missing"},
		{"there before", nil, plan.NoOp, "Foreign"},
		{"labelled", []setUp{label("mine")}, plan.Expand, "Pending"},
		{"labelled, with Helm's leftovers", []setUp{label("mine"), helm}, plan.Expand, "Pending"},
		{"labelled and suspended", []setUp{label("mine"), suspend}, plan.NoOp, "Blocked"},
		{"labelled and terminating", []setUp{label("mine"), deleting}, plan.NoOp, "Terminating"},
		{"labelled, but only to be created", []setUp{label("mine"), mode(v1alpha1.ModeCreateOnly)}, plan.Mark, "Current"},
		{"labelled, but only required", []setUp{label("mine"), required}, plan.NoOp, "Foreign"},
		{"label erased", []setUp{recorded}, plan.Expand, "Pending"},
		{"label erased, and claimed since", []setUp{recorded, helm}, plan.NoOp, "Foreign"},
		{"label erased, with the first installer's field manager", []setUp{recorded, argoManages("names")}, plan.Expand, "Pending"},
		{"label erased by the first installer's write", []setUp{recorded, argoManages("versions")}, plan.NoOp, "Foreign"},
		{"unclaimed", []setUp{ifUnclaimed}, plan.Expand, "Pending"},
		{"unclaimed and suspended", []setUp{ifUnclaimed, suspend}, plan.NoOp, "Foreign"},
		{"unclaimed with no source", []setUp{always, noSource}, plan.NoOp, "Foreign"},
		{"claimed", []setUp{ifUnclaimed, helm}, plan.NoOp, "Foreign"},
		{"claimed and taken", []setUp{always, helm}, plan.Expand, "Pending"},
		{"claimed and protected", []setUp{required, helm, protect}, plan.Mark, "Foreign"},
		{"a gone policy's", []setUp{ifUnclaimed, label("other")}, plan.Expand, "Pending"},
		{"another policy's", []setUp{always, label("other"), peer, protect}, plan.NoOp, "Foreign"},
		{"any CRD that k3s wrote", []setUp{always, byK3s, protect}, plan.NoOp, "Foreign"},
		{"of a chart of k3s", []setUp{onK3s, gateways, always, protect}, plan.NoOp, "Foreign"},
		{"of k3s's Traefik", []setUp{onK3s, release("kube-system", "traefik-crd"), always}, plan.NoOp, "Foreign"},
		{"of a chart that may be rke2's", []setUp{unknown, release("kube-system", "rke2-calico-crd"), always}, plan.NoOp, "Foreign"},
		{"taken from us by a chart of k3s", []setUp{onK3s, gateways, always, label("mine"), recorded}, plan.NoOp, "Foreign"},
		{"of a chart of k3s, overridden", []setUp{onK3s, gateways, always, override}, plan.Expand, "Pending"},
		{"of such a chart elsewhere", []setUp{gateways, always}, plan.Expand, "Pending"},
		{"of such a chart in another namespace", []setUp{onK3s, release("apps", "traefik-crd"), always}, plan.Expand, "Pending"},
		{"of a user's chart in kube-system", []setUp{onK3s, release("kube-system", "cilium"), always}, plan.Expand, "Pending"},
		{"helmcharts elsewhere", []setUp{theirName, ifUnclaimed}, plan.Expand, "Pending"},
		{"helmcharts on k3s", []setUp{theirName, onK3s, always, protect, label("mine")}, plan.NoOp, "Foreign"},
		{"helmcharts missing on k3s", []setUp{theirName, onK3s, missing}, plan.NoOp, "Missing"},
		{"helmcharts on an unknown distribution", []setUp{theirName, unknown, missing}, plan.NoOp, "Missing"},
		{"helmcharts that k3s wrote over our label", []setUp{theirName, byK3s, label("mine")}, plan.NoOp, "Foreign"},
		{"helmcharts overridden", []setUp{theirName, onK3s, override, byK3s, ifUnclaimed}, plan.Expand, "Pending"},
		{"helmcharts overridden, but not adopted", []setUp{theirName, onK3s, override, byK3s}, plan.NoOp, "Foreign"},
	} {
		wanted, seen := target(fixture.Simple(widgets, a+b)), plan.Observation{Live: live(fixture.Simple(widgets, a))}
		for _, apply := range test.setUp {
			apply(&wanted, &seen)
		}
		decision := plan.Decide(wanted, seen)
		assert.Equal(t, test.action, decision.Action, test.name)
		assert.Equal(t, test.state, decision.State, test.name)
	}
}

func TestLaterRulesOverrideFieldByField(t *testing.T) {
	yes := true
	policy := &v1alpha1.CRDPolicy{Spec: v1alpha1.CRDPolicySpec{Rules: []v1alpha1.Rule{
		{Name: "*", Adopt: v1alpha1.AdoptAlways, Optional: &yes, Versions: []string{"v1"}},
		{Name: "w?dgets.*", Adopt: v1alpha1.AdoptIfUnclaimed, Versions: []string{}},
		{Name: "ignored.example.com", Mode: v1alpha1.ModeIgnore},
		{Name: "*.other.com", Mode: v1alpha1.ModeRequire},
		{Name: "*.example.com", Protect: v1alpha1.ProtectPrune},
		{Name: "*.typo.com"},
	}}}
	targets, unmatched, err := plan.DesiredCRDs(plan.Input{
		Policy: policy, CRDs: []*manifest.CRD{fixture.Source(fixture.Simple(widgets, a))},
		InCluster: []string{"a.other.com", "a.typo.com", "a.example.com"},
	})
	require.NoError(t, err)
	require.Len(t, targets, 2)
	assert.Equal(t, "a.other.com", targets[0].Name)
	assert.Equal(t, plan.Rule{Mode: "Manage", Adopt: "IfUnclaimed", Protect: "Prune", Optional: true, Versions: []string{}}, targets[1].Rule)
	assert.Equal(t, policy.Spec.Rules[5:], unmatched)
}

func TestDetectDistribution(t *testing.T) {
	for version, want := range map[string]v1alpha1.Distribution{
		"v1.34.3+k3s1": "k3s", "v1.34.3-rc1+k3s2": "k3s", "v1.34.3+rke2r1": "rke2", "v1.21.4-rke2r2": "rke2",
		"v1.34.3": "other", "v1.28.3-rke1": "other", "v1.30.1-eks-1552ad0": "other", "": "unknown",
	} {
		assert.Equal(t, want, plan.DetectDistribution(version), version)
	}
}
