package display_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

// served is a Ready policy whose manager holds its lease.
func served() oneshot.PolicyState {
	state := oneshot.PolicyState{Ready: true, Lease: kube.LeaseStatus{Held: true, RenewedAt: time.Now()}}
	state.Name, state.Spec.Manager = "shop", "default"
	state.Status.ServedBy, state.Status.Distribution = "system/default", v1alpha1.DistributionK3s
	return state
}

func statusText(states ...oneshot.PolicyState) string { return render(display.NewStatus(states)) }

// cells returns a row of a table by the names of the columns. The row starts with key.
func cells(t *testing.T, text, firstColumn, key string) map[string]string {
	t.Helper()
	split := func(start string) []string {
		line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(start) + `  .*`).FindString(text)
		assert.NotEmpty(t, line, "no line starts with %q in:\n%s", start, text)
		return regexp.MustCompile(` {2,}`).Split(strings.TrimSpace(line), -1)
	}
	row, values := map[string]string{}, split(key)
	for i, column := range split(firstColumn) {
		if i < len(values) {
			row[column] = values[i]
		}
	}
	return row
}

func TestStatusSaysWhetherAManagerIsAlive(t *testing.T) {
	for _, test := range []struct {
		edit    func(*oneshot.PolicyState)
		alive   *bool
		warning string
	}{{
		edit:  func(*oneshot.PolicyState) {},
		alive: new(true),
	}, {
		edit:    func(s *oneshot.PolicyState) { s.Generation++ },
		alive:   new(true),
		warning: "The manager has not judged the latest spec yet.",
	}, {
		edit: func(s *oneshot.PolicyState) {
			s.Lease = kube.LeaseStatus{RenewedAt: time.Now().Add(-90 * time.Minute)}
		},
		alive:   new(false),
		warning: "No manager is alive: system/default was last seen 90m ago. This status may be out of date.",
	}, {
		edit:    func(s *oneshot.PolicyState) { s.Lease = kube.LeaseStatus{} },
		alive:   new(false),
		warning: "No manager is alive, unless system/default runs with --leader-elect=false: it has no lease.",
	}, {
		edit:    func(s *oneshot.PolicyState) { s.Lease, s.Status.ServedBy = kube.LeaseStatus{}, "" },
		alive:   new(false),
		warning: "No manager is alive for this policy: none with --name default has served it.",
	}, {
		edit:    func(s *oneshot.PolicyState) { s.Lease, s.LeaseErr = kube.LeaseStatus{}, errors.New("forbidden") },
		warning: "Cannot tell whether a manager is alive: forbidden.",
	}} {
		state := served()
		test.edit(&state)
		policy := display.NewStatus([]oneshot.PolicyState{state}).Policies[0]
		assert.Equal(t, test.warning, policy.Warning)
		assert.Equal(t, test.alive, policy.ManagerAlive, test.warning)
		assert.Contains(t, statusText(state), "\n"+test.warning)
	}
}

func TestStatusOfPolicies(t *testing.T) {
	assert.Equal(t, lines(`There is no CRDPolicy. "crd-manager run" creates the built-in one.`), statusText())

	healthy, broken := served(), served()
	healthy.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionSynced, Status: metav1.ConditionTrue}}
	healthy.Status.Sources = []v1alpha1.SourceStatus{{Name: "operator 1.0.0", Digest: "sha256:1"}}
	healthy.Status.Notes = []v1alpha1.Note{{Message: "A CRD has left."}}
	broken.Name, broken.Ready, broken.Spec.Suspend = "broken", false, true
	broken.Status.Conditions = []metav1.Condition{{
		Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue,
		Reason: v1alpha1.ReasonSourceFailed, Message: "A folder is gone.",
	}}
	assert.Equal(t, lines(
		"Policy shop: Ready, Synced (manager system/default, distribution k3s)",
		"Read operator 1.0.0 (sha256:1)",
		"Note: A CRD has left.",
		"",
		"Policy broken: not Ready, Degraded, suspended (manager system/default, distribution k3s)",
		"A folder is gone.",
	), statusText(healthy, broken))
}

func TestStatusOfCRDs(t *testing.T) {
	state := served()
	state.Status.SharedNeeds = []v1alpha1.Needs{{Versions: []string{"v1", "v2"}}}
	state.Status.CRDs = []v1alpha1.CRDStatus{{
		Name: widgets, State: v1alpha1.StateMigrating, Reason: v1alpha1.ReasonRewritingObjects, Ready: true,
		Migration: &v1alpha1.Migration{Done: 3, Total: 9}, SharedNeeds: 1, Owner: "policy shop",
		Protection: v1alpha1.ProtectionEnforced, SchemaProtection: v1alpha1.SchemaEnforced,
		RecreatedAt: &metav1.Time{Time: time.Now().Add(-90 * time.Minute)},
	}, {
		Name: gadgets, State: v1alpha1.StateMissing, Reason: v1alpha1.ReasonRequired, Optional: true,
		Protection: v1alpha1.ProtectionNone, Message: "Install it.",
	}}
	text := statusText(state)
	assert.Subset(t, cells(t, text, "CRD", widgets), map[string]string{
		"STATE": "Migrating 3/9", "READY": "yes", "VERSIONS": "v1,v2",
		"PROTECTION": "Enforced, schema", "OWNER": "policy shop",
	})
	assert.Subset(t, cells(t, text, "CRD", gadgets), map[string]string{
		"STATE": "Missing", "READY": "no (optional)", "VERSIONS": "any", "PROTECTION": "None", "OWNER": "-",
	})
	assert.Contains(t, text, lines(
		"widgets.example.com: Recreated 90m ago; the objects from before are gone.",
		"gadgets.example.com: Install it.",
	))
}
