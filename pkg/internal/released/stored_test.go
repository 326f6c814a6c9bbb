package released_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

func TestStoredPolicyOpensWhole(t *testing.T) {
	for _, r := range releases {
		policy := r.storedPolicy(t)
		again, err := yaml.Marshal(policy)
		require.NoError(t, err)
		assert.YAMLEq(t, string(read(t, r.path("stored/policy.yaml"))), string(again), r)
		assert.Equal(t, policy.Status.CRDs, policy.Status.Entries(), r)
	}
}

func TestPolicyFileMeansWhatItMeant(t *testing.T) {
	for _, r := range releases {
		for _, name := range []string{"policy.yaml", "stored/policy.yaml"} {
			policies, err := policyfile.Read(t.Context(), r.path(name), nil)
			require.NoError(t, err)
			require.Len(t, policies, 1)
			assert.Equal(t, r.storedPolicy(t).Spec, policies[0].Spec, r.path(name))
		}
	}
}

func TestStoredRecordsOpenWhole(t *testing.T) {
	for r, plurals := range map[release][]string{
		first:  {"createds", "adopteds", "aheads", "blockeds", "fenceds"},
		second: {"assumeds", "borroweds", "charteds", "converteds", "fenceds", "hiddens", "leavings", "summeds"},
	} {
		for _, plural := range plurals {
			t.Run(string(r)+"/"+plural, func(t *testing.T) {
				record, crd := r.storedRecord(t, plural)
				assert.JSONEq(t, crd.Annotations[v1alpha1.AnnotationRecord], record.String())
				assert.True(t, record.Expanded(&crd.Spec).Describes(&crd.Spec))
			})
		}
	}
}

func TestStoredCRDsGetNoNeedlessWrite(t *testing.T) {
	for _, test := range []struct {
		release release
		plural  string
		action  plan.Action
		state   v1alpha1.State
		reason  string
	}{
		{first, "createds", plan.NoOp, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate},
		{first, "adopteds", plan.NoOp, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate},
		{first, "aheads", plan.Inspect, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource},
		{first, "blockeds", plan.Inspect, v1alpha1.StatePending, v1alpha1.ReasonInspecting},
		{first, "fenceds", plan.Inspect, v1alpha1.StatePending, v1alpha1.ReasonInspecting},
		{second, "assumeds", plan.NoOp, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate},
		{second, "charteds", plan.NoOp, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate},
		{second, "converteds", plan.NoOp, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate},
		{second, "hiddens", plan.NoOp, v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed},
		{second, "borroweds", plan.Inspect, v1alpha1.StatePending, v1alpha1.ReasonInspecting},
	} {
		t.Run(string(test.release)+"/"+test.plural, func(t *testing.T) {
			live := test.release.storedCRD(t, test.plural)
			desired := test.release.desiredCRD(t, live.Name)
			decision := plan.Decide(desired, plan.Observation{Live: live})
			if test.state != v1alpha1.StateCurrent && (decision.Action == plan.Mark || decision.Action == plan.Record) {
				// A CRD that is not its source gets the direction noted, once, and what it keeps.
				assert.Equal(t, live.Spec, decision.Write.Spec)
				decision = plan.Decide(desired, plan.Observation{Live: decision.Write})
			}
			assert.Equal(t, test.action, decision.Action)
			assert.Equal(t, test.state, decision.State)
			assert.Equal(t, test.reason, decision.Reason)
			assert.Nil(t, decision.Write)
		})
	}
}

func TestStoredFenceIsFinishedOrLifted(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r), func(t *testing.T) {
			live := r.storedCRD(t, "fenceds")
			desired := r.desiredCRD(t, live.Name)
			seen := plan.Observation{Live: live, Release: plan.Alone}
			seen.Inspections, seen.DryRuns = map[string]plan.Inspected{"": {Done: true, Settled: true}}, map[string]bool{"": true}
			finish := plan.Decide(desired, seen)
			if finish.Action == plan.Record {
				seen.Live = finish.Write
				finish = plan.Decide(desired, seen)
			}
			require.Equal(t, plan.Contract, finish.Action, "the fence that stands is not put up again")
			assert.Empty(t, compat.Compare(&finish.Write.Spec, desired.Source.Spec()).Findings)

			lift := plan.DecideUnfence(live)
			require.Equal(t, plan.Unfence, lift.Action)
			fields := compat.RootSchema(&lift.Write.Spec, "v1").Properties["spec"].Properties
			assert.Equal(t, compat.Schema{Type: "string"}, fields["colour"])
			assert.Empty(t, fields["tier"].AllOf)
			assert.Len(t, fields["tier"].Enum, 2)
		})
	}
}

func TestStoredMarkersComeOffAndLeaveOthers(t *testing.T) {
	meta := &first.storedCRD(t, "adopteds").ObjectMeta
	assert.True(t, marks.HasMarkers(meta))
	assert.True(t, marks.IsLocked(meta))
	marks.Release(meta)
	assert.Empty(t, meta.Labels)
	theirs := map[string]string{"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Replace=true"}
	assert.Equal(t, theirs, meta.Annotations)
}

// formatOne is the record as the first release decodes it. That release ignores other keys.
type formatOne struct {
	Format      int      `json:"format"`
	UID         string   `json:"uid"`
	Sources     []string `json:"sources"`
	Labels      []string `json:"labels"`
	Annotations []string `json:"annotations"`
	CA          uint32   `json:"ca"`
	Hidden      []uint32 `json:"hidden"`
	Elements    []byte   `json:"elements"`
}

func asFormatOne(t *testing.T, text string) (record formatOne) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &record))
	return record
}

func TestOlderManagerReadsTodaysMarks(t *testing.T) {
	stored := first.storedCRD(t, "createds")
	today := plan.Decide(first.desiredCRD(t, stored.Name), plan.Observation{}).Write
	require.NotNil(t, today)
	const key = v1alpha1.AnnotationRecord
	assert.Equal(t, asFormatOne(t, stored.Annotations[key]), asFormatOne(t, today.Annotations[key]))
	today.Annotations[key] = stored.Annotations[key]
	// It looks for the markers that it knows in the list, and passes over the others.
	stored.Annotations[v1alpha1.AnnotationMarkers] = "argo-delete,argo-prune,flux,flux-operator,helm,wrangler"
	stored.Annotations["fluxcd.controlplane.io/prune"] = "disabled"
	assert.Equal(t, stored.Annotations, today.Annotations)
	assert.Equal(t, stored.Labels, today.Labels)

	full := marks.Record{UID: "u", Sources: []string{"s"}, Labels: []string{"l"}, Annotations: []string{"a"},
		CA: 1, Types: 2, Hidden: compat.Elements{3}, Elements: compat.Elements{4}}
	assert.Equal(t, formatOne{Format: 1, UID: "u", Sources: []string{"s"}, Labels: []string{"l"}, Annotations: []string{"a"},
		CA: 1, Hidden: []uint32{3}, Elements: []byte{0, 0, 0, 4}}, asFormatOne(t, full.String()))
}

// A digest that changed with no change to the CRD would make a rollback look like an upgrade.
// When a bundle itself is updated, take its CRDs out of this test.
func TestEmbeddedBundlesKeepTheirDigests(t *testing.T) {
	today := map[string]string{}
	for _, bundle := range []string{"prometheus-federator"} {
		set, err := source.Embedded(bundle)
		require.NoError(t, err)
		for _, crd := range set.CRDs {
			today[crd.Name] = crd.Digest()
		}
	}
	assert.Subset(t, *decode[map[string]string](t, first.path("embedded-digests.yaml")), today)
}

// Managers of all releases share this CRD, and none of them ever contracts it.
func TestPolicyCRDOnlyGrows(t *testing.T) {
	for r, allowed := range map[release][]string{
		// The rules on accept and on a source's kind are looser, which no comparison of CEL can tell. An
		// upgraded cluster takes what either form does, and each manager checks its policy itself.
		first:  {"RuleAdded:spec.rules[]", "RuleAdded:spec.sources[]"},
		second: {"RuleAdded:spec.sources[]"},
	} {
		var files manifest.Files
		require.NoError(t, files.Add("policy-crd.yaml", bytes.NewReader(read(t, r.path("policy-crd.yaml")))))
		before, err := manifest.Decode("released", files.List)
		require.NoError(t, err)
		today, err := source.PolicyCRD()
		require.NoError(t, err)
		for _, finding := range compat.Compare(before.CRDs[0].Spec(), today.Spec()).Findings {
			assert.Contains(t, allowed, finding.ID(), r)
		}
	}
}
