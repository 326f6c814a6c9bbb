package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

func TestLivenessOf(t *testing.T) {
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		name, servedBy string
		election       *bool
		held           bool
		renewed        time.Time
		want           plan.Liveness
	}{
		{"holds its lease", "n/m", new(true), true, now, plan.Running},
		{"never served", "", nil, false, time.Time{}, plan.Running},
		{"runs without a lease", "n/m", new(false), false, time.Time{}, plan.Running},
		{"may be restarting", "n/m", new(true), false, now.Add(-plan.GoneAfter + time.Second), plan.Stopped},
		{"away too long", "n/m", new(true), false, now.Add(-plan.GoneAfter), plan.Gone},
		{"its lease is deleted", "n/m", new(true), false, time.Time{}, plan.Gone},
		{"may never have had a lease", "n/m", nil, false, time.Time{}, plan.Stopped},
	} {
		status := &v1alpha1.CRDPolicyStatus{ServedBy: test.servedBy, LeaderElection: test.election}
		assert.Equal(t, test.want, plan.LivenessOf(status, test.held, test.renewed, now), test.name)
	}
}

type policies = []plan.KnownPolicy

// reporting is a policy that is known by its status alone.
func reporting(name string, entries ...v1alpha1.CRDStatus) plan.KnownPolicy {
	return plan.KnownPolicy{
		CRDPolicy: &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.CRDPolicyStatus{CRDs: entries}},
	}
}

// loaded is a policy whose sources this process has read.
func loaded(name string, mode v1alpha1.Mode) plan.KnownPolicy {
	policy, desired := reporting(name), target(fixture.Simple(widgets, a))
	desired.Mode = mode
	policy.Desired = map[string]plan.Desired{widgets: desired}
	return policy
}

var (
	listsIt    = v1alpha1.CRDStatus{Name: widgets, Mode: v1alpha1.ModeManage}
	ownsIt     = v1alpha1.CRDStatus{Name: widgets, Mode: v1alpha1.ModeManage, Owned: true, UID: "uid"}
	requiresIt = v1alpha1.CRDStatus{Name: widgets, Mode: v1alpha1.ModeRequire}
)

func TestHolder(t *testing.T) {
	changed, ownedAnother := reporting("a"), ownsIt
	changed.Generation, ownedAnother.UID = 2, "earlier"
	for _, test := range []struct {
		name, label string
		policies    policies
		want        string
	}{
		{"labelled and listed", "a", policies{reporting("a", listsIt)}, "a"},
		{"labelled and loaded", "a", policies{loaded("a", v1alpha1.ModeCreateOnly)}, "a"},
		{"its policy is deleted", "a", policies{reporting("b", ownsIt)}, ""},
		{"no longer listed", "a", policies{reporting("a")}, ""},
		{"only required, by its status", "a", policies{reporting("a", requiresIt)}, ""},
		{"only required, by its rules", "a", policies{loaded("a", v1alpha1.ModeRequire)}, ""},
		{"its status is out of date", "a", policies{changed}, "a"},
		{"our label", "mine", policies{reporting("a", ownsIt), reporting("mine", listsIt)}, ""},
		{"label erased", "", policies{reporting("a", ownsIt)}, "a"},
		{"label erased, and we record it too", "", policies{reporting("mine", ownsIt), reporting("z", ownsIt)}, ""},
		{"recreated since", "", policies{reporting("a", ownedAnother)}, ""},
	} {
		crd, holder := live(fixture.Simple(widgets, a)), ""
		crd.Labels = map[string]string{v1alpha1.LabelPolicy: test.label}
		if policy := plan.OwningPolicy(test.policies, "mine", crd); policy != nil {
			holder = policy.Name
		}
		assert.Equal(t, test.want, holder, test.name)
	}
}

func TestCreator(t *testing.T) {
	paused, loading, noSource := reporting("a", ownsIt), reporting("a"), listsIt
	paused.Spec.Suspend, loading.Loading, noSource.Reason = true, true, v1alpha1.ReasonNoSource
	peer := func(name string) plan.Peer { return plan.Peer{Name: name, Wait: 30 * time.Second} }
	for _, test := range []struct {
		name     string
		policies policies
		want     plan.Peer
	}{
		{"the first by name", policies{reporting("b", listsIt), loaded("a", v1alpha1.ModeManage), reporting("c", listsIt)}, peer("a")},
		{"we are first", policies{reporting("z", listsIt)}, plan.Peer{}},
		{"the last owner goes before", policies{reporting("z", ownsIt), reporting("a", listsIt)}, peer("z")},
		{"we are the last owner", policies{reporting("a", listsIt), reporting("mine", ownsIt)}, plan.Peer{}},
		{"suspended", policies{paused}, plan.Peer{}},
		{"only required", policies{reporting("a", requiresIt), loaded("b", v1alpha1.ModeRequire)}, plan.Peer{}},
		{"without a source", policies{reporting("a", noSource)}, plan.Peer{}},
		{"still loading", policies{loading}, plan.Peer{Name: "a", Wait: 5 * time.Second}},
	} {
		assert.Equal(t, test.want, plan.Creator(test.policies, "mine", widgets), test.name)
	}
}
