package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestAFailureGivesTheServersReasonAndAStep(t *testing.T) {
	because := func(cause refusal.Cause) plan.Failure {
		return plan.Failure{Refusal: refusal.Refusal{Cause: cause, Reason: "the server's words"}}
	}
	onObjects := func(cause refusal.Cause) plan.Failure {
		return plan.Failure{Refusal: because(cause).Refusal, Object: "default/w", OtherObjects: 2}
	}
	composed := plan.Failure{Refusal: because(refusal.Invalid).Refusal, SourceIsValid: true}
	trim := plan.Failure{
		Refusal: refusal.Refusal{Cause: refusal.Forbidden, Reason: `cannot update resource "customresourcedefinitions/status"`},
	}
	annotated := func(s *situation) {
		s.Live.Annotations = map[string]string{"small": "x", "large": "xx", v1alpha1.AnnotationRecord: "xxx"}
	}
	for _, test := range []struct {
		name         string
		given        []given
		action       plan.Action
		failure      plan.Failure
		status, step string
	}{
		{"timeout on create", []given{absent}, plan.Create, because(refusal.Transient), "Pending/RequestFailed", "tried again"},
		{"timeout on update", nil, plan.Expand, because(refusal.Transient), "Blocked/RequestFailed", "tried again"},
		{"admission is down", nil, plan.Expand, because(refusal.AdmissionFailed), "Blocked/RequestFailed", "delete its webhook configuration"},
		{"conversion is down", nil, plan.Inspect, because(refusal.ConversionFailed), "Blocked/ConversionUnavailable", "Bring back the operator"},
		{"objects forbidden", nil, plan.Inspect, because(refusal.Forbidden), "Blocked/Forbidden", "crd-manager rbac --policy"},
		{"objects forbidden, on the command line", []given{from(plan.FromFlags)}, plan.Migrate, because(refusal.Forbidden), "Blocked/Forbidden",
			"update " + widgets + "."},
		{"storedVersions forbidden", nil, plan.Migrate, trim, "Rejected/Forbidden", "Grant that permission"},
		{"CRD forbidden", nil, plan.Expand, because(refusal.Forbidden), "Rejected/Forbidden", "Grant that permission"},
		{"objects denied", nil, plan.Migrate, onObjects(refusal.AdmissionDenied), "Blocked/MigrationFailed",
			"Change the object so that admission allows it"},
		{"objects invalid", nil, plan.Migrate, onObjects(refusal.Invalid), "Blocked/MigrationFailed",
			"default/w and 2 more: the server's words. Correct the object"},
		{"owner references", nil, plan.Mark, because(refusal.OwnerReference), "Rejected/Forbidden",
			"clear them yourself: kubectl patch crd " + widgets},
		{"CRD denied", nil, plan.Expand, because(refusal.AdmissionDenied), "Rejected/AdmissionDenied",
			"Change the source so that admission allows it"},
		{"CRD too large", nil, plan.Expand, because(refusal.TooLarge), "Rejected/TooLarge", "Shorten the source's descriptions"},
		{"live annotations too large", []given{annotated}, plan.Mark, because(refusal.AnnotationsTooLarge), "Rejected/TooLarge",
			"kubectl annotate crd " + widgets + " large-"},
		{"source's annotations too large", []given{absent}, plan.Create, because(refusal.AnnotationsTooLarge), "Rejected/TooLarge",
			"Shorten the source's annotations"},
		{"source invalid", nil, plan.Expand, because(refusal.Invalid), "Rejected/Invalid", "Correct the source"},
		{"expansion invalid", nil, plan.Expand, composed, "Rejected/Invalid", "Update in two steps"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, decision := situationOf(test.given...), plan.Decision{Action: test.action}
			decision.Findings = []plan.Finding{{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.b"}}}
			status := plan.Failed(s.Desired, s.Observation, decision, test.failure)
			assert.Equal(t, test.status+" degraded", brief(status))
			assert.Contains(t, status.Message, test.step)
			assert.Equal(t, 1, strings.Count(status.Message, test.failure.Reason), status.Message)
		})
	}
}

func TestContested(t *testing.T) {
	for _, test := range []struct {
		owned              bool
		protect            v1alpha1.Protect
		manager, who, step string
	}{
		{true, "", "helm", `Field manager "helm" keeps undoing`, "set mode: Require in the policy."},
		{true, v1alpha1.ProtectPrune, "", "Another writer keeps undoing", "set mode: Require and protect: None in the policy."},
		{false, v1alpha1.ProtectPrune, "argocd", "helm.sh/resource-policy=keep", "or set protect: None in the policy."},
	} {
		status := plan.Contested(plan.Desired{Rule: plan.Rule{Protect: test.protect}}, plan.Status{Owned: test.owned}, test.manager)
		assert.Equal(t, v1alpha1.StateContested, status.State)
		assert.Equal(t, v1alpha1.ReasonRivalWriter, status.Reason)
		assert.Contains(t, status.Message, test.who)
		assert.Contains(t, status.Message, test.step)
	}
}

func TestADeadWebhookFailsOnlyItsOwner(t *testing.T) {
	for want, s := range map[string]*situation{
		"Current/ConversionUnavailable owned ready degraded":    situationOf(ours),
		"Foreign/ConversionUnavailable ready degraded advisory": situationOf(onlyRequired),
	} {
		status := plan.WithDeadWebhook(s.assess(), s.Live, "connection refused")
		assert.Equal(t, want, brief(status))
		assert.Contains(t, status.Message, "cannot be converted: connection refused")
	}
}

func TestSentence(t *testing.T) {
	for want, tally := range map[string]*harm.Tally{
		"removes spec.a": nil,
		"removes spec.a, so 1 object would lose a value": {Effect: harm.LosesValue, Count: 1,
			Places: []*harm.Place{{Effect: harm.LosesValue, Path: "spec.a"}}},
		"removes spec.a, so 2 objects may read back another value": {Effect: harm.ChangesValue, Count: 2,
			Places: []*harm.Place{{Effect: harm.ChangesValue, Path: "spec.a"}}},
		"removes spec.a, so 2 objects would be invalid at spec": {Effect: harm.BecomesInvalid, Count: 2,
			Places: []*harm.Place{{Effect: harm.BecomesInvalid, Path: "spec"}}},
	} {
		assert.Equal(t, want, plan.Finding{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.a"}, Harm: tally}.Sentence())
	}
}

func TestOnlyARunThatLeavesTimeTellsHowToKeepAVersion(t *testing.T) {
	const move, keep = "Move those clients to a newer version", ", or keep this one served with --remove-after=never"
	desired := plan.Desired{Origin: plan.FromFlags}
	assert.Equal(t, move+keep, desired.ToKeepVersion("v1", true))
	assert.Equal(t, move, desired.ToKeepVersion("v1", false))
	desired.RemoveAfter = plan.DefaultRemoveAfter
	assert.Equal(t, move+keep, desired.ToKeepVersion("v1", false))
}
