package status_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

func current() *plan.Status {
	return &plan.Status{Name: "a.b", UID: "1", Ready: true, Mode: v1alpha1.ModeManage, State: v1alpha1.StateCurrent, Owned: true}
}

// step publishes one status for a policy of one CRD, and returns the reasons of its events.
func step(policy *v1alpha1.CRDPolicy, revision string, outcome *plan.Status, failures ...error) (reasons []string) {
	next := status.Next(status.Input{Policy: policy, Revision: revision, SourceFailures: failures, Now: metav1.NewTime(time.Now()),
		Items: []status.Item{{Desired: plan.Desired{Name: "a.b"}, Status: outcome}}})
	for _, event := range status.Events(policy.Status, next) {
		reasons = append(reasons, event.Reason)
	}
	policy.Status = next
	return reasons
}

func TestEventsOnlyOnTransitions(t *testing.T) {
	policy := &v1alpha1.CRDPolicy{}
	assert.Empty(t, step(policy, "", nil))
	assert.Equal(t, []string{"Ready"}, step(policy, "", current()))
	before := policy.Status.DeepCopy()
	assert.Empty(t, step(policy, "", current()))
	assert.Empty(t, step(policy, "", nil), "as after a restart")
	assert.Equal(t, *before, policy.Status)

	assert.Equal(t, []string{"Missing", "NotReady"}, step(policy, "", &plan.Status{Name: "a.b", State: v1alpha1.StateMissing}))
	back := current()
	back.UID = "2"
	assert.Equal(t, []string{"Recreated", "Current", "Ready"}, step(policy, "", back))
	assert.Empty(t, step(policy, "", back))
	assert.NotNil(t, policy.Status.CRDs[0].RecreatedAt)
}

func TestRevisions(t *testing.T) {
	policy := &v1alpha1.CRDPolicy{}
	for _, revision := range strings.Fields("1 2 3 4 5 6 3") {
		step(policy, revision, current())
	}
	lacking := current()
	lacking.State, lacking.Owned, lacking.Gaps = v1alpha1.StateForeign, false, []compat.Gap{{Field: "spec.new"}}
	step(policy, "foreign and older", lacking)
	step(policy, "not looked at", nil)
	assert.Equal(t, strings.Fields("2 3 4 5 6"), policy.Status.ReadyRevisions)
	step(policy, "6", lacking)
	assert.Equal(t, strings.Fields("2 3 4 5"), policy.Status.ReadyRevisions)
}

func TestBrokenSourceClearsReadyOnlyForANewSpec(t *testing.T) {
	policy, broken := &v1alpha1.CRDPolicy{}, errors.New("broken")
	step(policy, "", current())
	assert.Equal(t, []string{"SourceFailed"}, step(policy, "", current(), broken))
	assert.True(t, meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionReady))
	policy.Generation++
	for range 2 {
		step(policy, "", current(), broken)
		assert.False(t, meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionReady))
	}
}

func TestTheWorstStatusFitsIntoEtcd(t *testing.T) {
	outcome := current()
	outcome.UID, outcome.State, outcome.Degraded, outcome.Message = "01234567-0123-0123-0123-0123456789ab", v1alpha1.StateBlocked, true,
		strings.Repeat(
			"größe ", 10000,
		)
	for i := range 20 {
		outcome.Findings = append(outcome.Findings, plan.Finding{
			Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: strings.Repeat("deep.", 500) + fmt.Sprint(i)},
			Harm:    &harm.Tally{Count: 9, Objects: strings.Fields(strings.Repeat(strings.Repeat("n", 300)+" ", 9))},
		})
	}
	input := status.Input{Policy: &v1alpha1.CRDPolicy{}}
	for i := range 2000 {
		named := *outcome
		named.Name = fmt.Sprintf("somethingratherlongindeeds%d.provider.cloud.example.com", i)
		input.Items = append(input.Items, status.Item{Status: &named})
	}
	text, err := json.Marshal(status.Next(input))
	require.NoError(t, err)
	assert.Less(t, len(text), 1400<<10)
	assert.NotContains(t, string(text), `\ufffd`, "text is cut between characters")
}
