package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func paths(all ...fieldpath.Path) []fieldpath.Path { return all }

func TestFoldingRules(t *testing.T) {
	type rules = []v1alpha1.Rule
	accept := []string{"FieldRemoved:.spec.a"}
	for _, test := range []struct {
		name  string
		rules rules
		want  plan.Rule
		err   string
	}{
		{name: "defaults"},
		{name: "a glob overrides no distribution", rules: rules{{Name: "*", OverrideDistribution: new(true)}}},
		{name: "a glob accepts under status", rules: rules{{Name: "*", Accept: []string{"FieldRemoved:status.a"}}},
			want: plan.Rule{Accepted: compat.Accepted{{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "status.a"}, Stands: true}}}},
		{name: "and nowhere else", rules: rules{{Name: "*", Accept: accept}}, err: `accepting "FieldRemoved:spec.a" needs an exact CRD name`},
		{name: "a name does", rules: rules{{Name: widgets, Accept: accept, OverrideDistribution: new(true)}},
			want: plan.Rule{Accepted: compat.Accepted{{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.a"}}},
				OverrideDistribution: true}},
		{name: "an empty list clears", rules: rules{{Name: widgets, Accept: accept}, {Name: widgets, Accept: []string{}}}},
		{name: "lists replace", rules: rules{{Name: "*", Fields: []string{"spec.a"}}, {Name: widgets, Fields: []string{".spec.b"}}},
			want: plan.Rule{Fields: paths("spec.b")}},
		{name: "bad accept", rules: rules{{Name: widgets, Accept: []string{"Gone:x"}}}, err: `"Gone:x" is not a finding id`},
		{name: "bad field", rules: rules{{Name: "*", Fields: []string{"a..b"}}}, err: `"a..b" is not a field path`},
	} {
		t.Run(test.name, func(t *testing.T) {
			policy := &v1alpha1.CRDPolicy{Spec: v1alpha1.CRDPolicySpec{Rules: test.rules}}
			all, _, err := plan.DesiredCRDs(plan.Input{Policy: policy, CRDs: []*manifest.CRD{fixture.Source(fixture.Simple(widgets, a))}})
			if test.err != "" {
				require.ErrorContains(t, err, "rule for ")
				require.ErrorContains(t, err, ": "+test.err)
				return
			}
			require.NoError(t, err)
			require.Len(t, all, 1)
			test.want.Mode, test.want.Adopt = v1alpha1.ModeManage, v1alpha1.AdoptNever
			assert.Equal(t, test.want, all[0].Rule)
		})
	}
}

func TestABrokenSourcesCRDsStayInThePolicy(t *testing.T) {
	policy := reporting("mine", v1alpha1.CRDStatus{Name: widgets, Versions: []string{"v2"}}).CRDPolicy
	all, _, err := plan.DesiredCRDs(plan.Input{Policy: policy, SourceFailed: true})
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.True(t, all[0].SourceFailed)
	assert.Equal(t, []string{"v2"}, all[0].NeededVersions())

	all, _, err = plan.DesiredCRDs(plan.Input{Policy: policy})
	require.NoError(t, err)
	assert.Empty(t, all, "with sound sources, it has left them")
}

func TestWhatAPolicyWouldDo(t *testing.T) {
	for _, test := range []struct {
		name                    string
		given                   given
		same, installs, updates bool
	}{
		{"source read again", sourceHas(a), true, true, true},
		{"source changed", sourceHas(b), false, true, true},
		{"no source", sourceless, false, false, true},
		{"suspended", suspended, false, false, true},
		{"required", onlyRequired, false, false, false},
		{"only created", func(s *situation) { s.Mode = v1alpha1.ModeCreateOnly }, false, true, false},
		{"the distribution's", func(s *situation) { s.Name, s.Distribution = helmCharts, v1alpha1.DistributionRKE2 }, false, false, false},
	} {
		s := situationOf(test.given)
		assert.Equal(t, []bool{test.same, test.installs, test.updates},
			[]bool{s.Same(situationOf().Desired), s.Installs(), s.Updates()}, test.name)
	}
}
