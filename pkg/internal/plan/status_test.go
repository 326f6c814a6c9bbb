package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// situation starts as a live CRD that equals its source, is served, and is nobody's.
type situation struct {
	plan.Desired
	plan.Observation
	served []string
}

type given func(*situation)

func situationOf(all ...given) *situation {
	crd := fixture.Simple(widgets, a)
	s := &situation{target(crd), plan.Observation{Live: live(crd)}, []string{"v1"}}
	for _, apply := range all {
		apply(s)
	}
	return s
}

func (s *situation) assess() plan.Status {
	return plan.Assess(s.Desired, s.Observation, plan.Decide(s.Desired, s.Observation), s.served)
}

func ours(s *situation) {
	s.Live.ObjectMeta = plan.Decide(s.Desired, plan.Observation{}).Write.ObjectMeta
	s.Live.UID = "uid"
	s.Live = plan.Decide(s.Desired, s.Observation).Write
}

func absent(s *situation)       { s.Live = nil }
func notServed(s *situation)    { s.served = nil }
func onlyRequired(s *situation) { s.Mode = v1alpha1.ModeRequire }
func sourceless(s *situation)   { s.Source = nil }
func brokenSource(s *situation) { s.Source, s.SourceFailed = nil, true }
func suspended(s *situation)    { s.Suspend = true }
func byHelm(s *situation) {
	s.Live.Annotations = map[string]string{"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "n"}
}

func sourceHas(properties string) given {
	return func(s *situation) { s.Source = fixture.Source(fixture.Simple(widgets, properties)) }
}

func liveHas(properties string) given {
	return func(s *situation) { s.Live.Spec = *fixture.Stored(fixture.Simple(widgets, properties)) }
}

func adopting(adopt v1alpha1.Adopt) given { return func(s *situation) { s.Adopt = adopt } }

func from(origin plan.Origin) given { return func(s *situation) { s.Origin = origin } }

func peerIs(manager plan.Liveness) given {
	return func(s *situation) { s.Peer = plan.Peer{Name: "other", Manager: manager} }
}

func writtenBy(manager string) given {
	return func(s *situation) {
		s.Live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`)}}
	}
}

func failing(condition apiextv1.CustomResourceDefinitionConditionType, reason, message string) given {
	return func(s *situation) {
		s.Live.Status.Conditions = []apiextv1.CustomResourceDefinitionCondition{
			{Type: condition, Status: apiextv1.ConditionFalse, Reason: reason, Message: message},
		}
	}
}

func deleted(finalizers ...string) given {
	return func(s *situation) { s.Live.DeletionTimestamp, s.Live.Finalizers = &metav1.Time{}, finalizers }
}

// brief is the state, the reason, and each flag that is set.
func brief(s plan.Status) string {
	text := fmt.Sprint(s.State, "/", s.Reason)
	for i, isSet := range []bool{s.Owned, s.Ready, s.IsBehind(), s.Degraded, s.Advisory} {
		if isSet {
			text += " " + []string{"owned", "ready", "behind", "degraded", "advisory"}[i]
		}
	}
	return text
}

type statusCase struct {
	name                   string
	given                  []given
	status, owner, message string
}

func checkStatuses(t *testing.T, tests []statusCase) {
	t.Helper()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			status := situationOf(test.given...).assess()
			assert.Equal(t, test.status, brief(status))
			assert.Equal(t, test.owner, status.Owner)
			if test.message == "" {
				assert.Empty(t, status.Message)
			}
			assert.Contains(t, status.Message, test.message)
		})
	}
}

func TestOwnership(t *testing.T) {
	always, ifUnclaimed := adopting(v1alpha1.AdoptAlways), adopting(v1alpha1.AdoptIfUnclaimed)
	checkStatuses(t, []statusCase{
		{"ours", []given{ours}, "Current/UpToDate owned ready", "policy mine", ""},
		{
			"ours, only to be created", []given{ours, func(s *situation) { s.Mode = v1alpha1.ModeCreateOnly }, sourceHas(a + b)},
			"Current/Present owned ready", "policy mine", "lacks field spec.b in v1",
		},
		{
			"only to be created, with another type",
			[]given{ours, func(s *situation) { s.Mode = v1alpha1.ModeCreateOnly }, sourceHas("a: {type: integer}")},
			"Current/RequirementNotMet owned", "policy mine", "spec.a as integer",
		},
		{"there before", []given{writtenBy("kubectl")}, "Foreign/NotAdopted ready", "kubectl", "set adopt: IfUnclaimed in the policy."},
		{"there before, on the command line", []given{from(plan.FromFlags)}, "Foreign/NotAdopted ready", "", "pass --adopt IfUnclaimed."},
		{
			"there before, with a policy file", []given{from(plan.FromPolicyFile)}, "Foreign/NotAdopted ready", "",
			"in the manager's --policy-file",
		},
		{"an adoption counts once it is written", []given{always, byHelm}, "Current/UpToDate ready", "policy mine", ""},
		{
			"adoption suspended", []given{always, byHelm, suspended}, "Foreign/Suspended ready", "Helm release n/r",
			"not adopted until suspend is lifted",
		},
		{"Helm's", []given{ifUnclaimed, byHelm}, "Foreign/Claimed ready", "Helm release n/r", "set adopt: Always"},
		{"Helm's, and required", []given{onlyRequired, byHelm}, "Foreign/Required ready", "Helm release n/r", ""},
		{"a running peer's", []given{always, peerIs(plan.Running)}, "Foreign/Claimed ready", "policy other", "lists it too"},
		{
			"a stopped peer's", []given{always, peerIs(plan.Stopped)}, "Foreign/OwnerGone ready degraded advisory", "policy other",
			"for good: kubectl delete crdpolicy other",
		},
		{
			"a gone peer's", []given{peerIs(plan.Gone)}, "Foreign/OwnerGone ready degraded advisory", "policy other",
			"set adopt: IfUnclaimed in the policy, and run: kubectl delete",
		},
		{
			"a gone peer's is claimed still", []given{ifUnclaimed, peerIs(plan.Gone)}, "Foreign/OwnerGone ready degraded advisory",
			"policy other", "not running",
		},
		{"a gone peer's, taken over", []given{always, peerIs(plan.Gone)}, "Current/UpToDate ready", "policy mine", ""},
		{"missing", []given{absent}, "Pending/Writing", "", "being created"},
		{"missing and required", []given{absent, onlyRequired}, "Missing/Required", "", "Install whatever provides it"},
		{"missing and suspended", []given{absent, suspended}, "Missing/Suspended", "", "not created until"},
		{"missing, and a peer's to create", []given{absent, peerIs(plan.Running)}, "Missing/Claimed", "policy other", "left for policy other"},
		{"missing from every source", []given{absent, sourceless}, "Missing/NoSource degraded", "", "set mode: Require"},
	})
}

func TestReadiness(t *testing.T) {
	const mine = "policy mine"
	needsB := func(s *situation) { s.Fields = []fieldpath.Path{"spec.b"} }
	badCA := failing(apiextv1.Established, "InvalidCABundle", "no certificate")
	flawed := func(edit func(*compat.Spec)) given { return func(s *situation) { edit(s.Source.Spec()) } }
	checkStatuses(t, []statusCase{
		{"being expanded", []given{ours, sourceHas(a + b)}, "Pending/Writing owned behind", mine, "lacks field spec.b in v1"},
		{"suspended while behind", []given{ours, sourceHas(a + b), suspended}, "Blocked/Suspended owned behind", mine, "not updated until"},
		{"another's, and behind", []given{sourceHas(a + b)}, "Foreign/NotAdopted ready behind degraded advisory", "", "lacks field spec.b in v1"},
		{
			"another's, with another type", []given{sourceHas("a: {type: integer}")},
			"Foreign/RequirementNotMet behind degraded advisory", "", "spec.a as integer",
		},
		{"required, with an older schema", []given{onlyRequired, sourceHas(a + b)}, "Foreign/Required ready", "", "lacks field spec.b in v1"},
		{"a required field is absent", []given{onlyRequired, needsB}, "Foreign/RequirementNotMet", "", "lacks field spec.b in v1"},
		{
			"a required version is absent", []given{onlyRequired, func(s *situation) { s.Versions = []string{"v2"} }},
			"Foreign/RequirementNotMet", "", "lacks version v2",
		},
		{
			"no version is served", []given{onlyRequired, sourceless, func(s *situation) { s.Live.Spec.Versions[0].Served = false }},
			"Foreign/RequirementNotMet", "", "version of any name",
		},
		{"not in discovery yet", []given{ours, notServed}, "Pending/NotServed owned", mine, "does not serve the CRD yet"},
		{"being installed", []given{ours, notServed, failing(apiextv1.Established, "Installing", "")}, "Pending/NotServed owned", mine, "yet"},
		{
			"names taken", []given{ours, failing(apiextv1.NamesAccepted, "ShortNamesConflict", "w is in use")},
			"Rejected/NameConflict owned ready degraded", mine, "(ShortNamesConflict): w is in use",
		},
		{
			"placeholder CA", []given{ours, notServed, badCA}, "Rejected/NotServed owned degraded", mine,
			"remove the placeholder: kubectl patch crd " + widgets,
		},
		{
			"placeholder CA, optional and another's",
			[]given{onlyRequired, notServed, badCA, func(s *situation) { s.Optional = true }}, "Foreign/NotServed degraded advisory",
			"", "no certificate",
		},
		{"source broken", []given{ours, brokenSource}, "Blocked/SourceFailed owned ready degraded", mine, "left as it is"},
		{
			"source broken, and overwritten", []given{ours, brokenSource, liveHas(b)}, "Blocked/SourceFailed owned degraded", mine,
			"lost fields since our last write",
		},
		{
			"source stores nowhere", []given{ours, flawed(func(s *compat.Spec) { s.Versions[0].Storage = false })},
			"Rejected/Invalid owned ready degraded", mine, "exactly one version",
		},
		{
			"source repeats a version",
			[]given{ours, flawed(func(s *compat.Spec) { s.Versions = append(s.Versions, s.Versions[0]) })},
			"Rejected/Invalid owned ready degraded", mine, "v1 is listed twice",
		},
		{
			"deleted, with objects", []given{ours, deleted(apiextv1.CustomResourceCleanupFinalizer)},
			"Terminating/Deleting owned degraded", mine, "held by: objects that are not deleted yet",
		},
		{
			"deleted, with a finalizer", []given{ours, deleted("example.com/hold")}, "Terminating/Deleting owned degraded", mine,
			"held by: example.com/hold.",
		},
		{
			"deleted, with a dead webhook",
			[]given{ours, deleted(), failing(apiextv1.Terminating, "InstanceDeletionFailed", "could not list: conversion webhook for w failed")},
			"Terminating/Deleting owned degraded", mine, "hangs: conversion webhook for w failed. Bring the webhook back",
		},
	})
}

func TestTheDistributionsCRD(t *testing.T) {
	on := func(distribution v1alpha1.Distribution) given {
		return func(s *situation) { s.Name, s.Distribution = helmCharts, distribution }
	}
	k3s, byOperator := on(v1alpha1.DistributionK3s), writtenBy("operator")
	seenIntact := func(s *situation) {
		writtenBy("k3s")(s)
		s.Provided = s.assess().Provided
	}
	checkedAt := func(generation string) given {
		return func(s *situation) {
			s.Live.Generation, s.Live.Annotations = 7, map[string]string{v1alpha1.AnnotationChecked: generation}
		}
	}
	const fine, overwritten = "Foreign/ProvidedByDistribution ready", "Foreign/DistributionOverwritten ready degraded"
	checkStatuses(t, []statusCase{
		{"as k3s wrote it", []given{k3s, writtenBy("k3s"), sourceHas(a + b)}, fine, "k3s", "gets no write"},
		{
			"known by its writer alone", []given{on(v1alpha1.DistributionOther), writtenBy("rke2-supervisor@n")}, fine,
			"rke2-supervisor@n", "gets no write",
		},
		{"missing", []given{k3s, absent}, "Missing/ProvidedByDistribution", "k3s", "overrideDistribution: true"},
		{"unknown distribution", []given{on(v1alpha1.DistributionUnknown)}, "Foreign/DistributionUnknown ready", "", "Set --distribution"},
		{"overwritten with less", []given{k3s, seenIntact, byOperator, liveHas(b)}, overwritten, "k3s", `"operator" last wrote its spec`},
		{
			"overwritten with a bound", []given{k3s, seenIntact, byOperator, liveHas("a: {type: string, maxLength: 1}")}, overwritten,
			"k3s", "Stop that writer",
		},
		{"overwritten, and put back", []given{k3s, seenIntact, byOperator}, fine, "k3s", "gets no write"},
		{"never seen intact, and behind the source", []given{k3s, byOperator, sourceHas(a + b)}, overwritten, "k3s", "Stop that writer"},
		{"never seen intact, and like the source", []given{k3s, byOperator}, fine, "k3s", "gets no write"},
		{"checked by a person", []given{k3s, byOperator, sourceless, checkedAt("7")}, fine, "k3s", "gets no write"},
		{
			"changed since it was checked", []given{k3s, byOperator, sourceless, checkedAt("6")}, overwritten, "k3s",
			v1alpha1.AnnotationChecked + "=7",
		},
	})
}
