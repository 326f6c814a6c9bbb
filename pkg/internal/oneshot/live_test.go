package oneshot_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const managerIsForbidden = "crds: [{name: widgets.example.com, mode: Manage, state: Rejected, reason: Forbidden, " +
	"message: it may not, degraded: true}]"

// planLive is plan --policy, with what loading the policy's sources gives.
func (c *cluster) planLive(policy *v1alpha1.CRDPolicy, set *manifest.Set, failure error) (*oneshot.Report, error) {
	c.setPolicies(policy)
	job, err := oneshot.LiveJob(c.t.Context(), c.clients(), policy.Name)
	require.NoError(c.t, err)
	return c.tryRun(oneshot.Options{DryRun: true, Load: loading(set, failure)}, job)
}

func TestPlanOfALivePolicy(t *testing.T) {
	degraded := func(reason string) string {
		return `conditions: [{type: Degraded, status: "True", reason: ` + reason + `, message: look}]`
	}
	for _, test := range []struct {
		name, status    string
		ok, fromManager bool
		notes           []v1alpha1.Note
	}{
		{name: "only the manager can see its trouble", status: managerIsForbidden, fromManager: true},
		{name: "that status is of an earlier spec", status: managerIsForbidden + ", observedGeneration: 1", ok: true},
		{
			name: "the plan can see as much as the manager", ok: true,
			status: "crds: [{name: widgets.example.com, state: Blocked, reason: ObjectsHarmed, degraded: true}]",
		},
		{
			name: "the manager cannot read a source", status: degraded(v1alpha1.ReasonSourceFailed),
			notes: []v1alpha1.Note{{Reason: v1alpha1.ReasonSourceFailed, Message: "The manager says: look"}},
		},
		{
			name: "a rollout is under way", status: degraded(v1alpha1.ReasonRevisionMismatch), ok: true,
			notes: []v1alpha1.Note{{Reason: v1alpha1.ReasonRevisionMismatch, Message: "The manager says: look"}},
		},
		{
			name: "the manager has a note", status: "notes: [{reason: Retired, message: gone}]", ok: true,
			notes: []v1alpha1.Note{{Reason: v1alpha1.NoteRetired, Message: "gone"}},
		},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			report, err := c.planLive(c.policy("", test.status), files(size), nil)
			require.NoError(t, err)
			require.Len(t, report.CRDs, 1)
			assert.Equal(t, test.ok, report.OK())
			assert.Equal(t, test.fromManager, report.CRDs[0].Published != nil)
			assert.Equal(t, test.notes, report.Notes)
		})
	}
}

func TestSourceThatOnlyTheManagerHas(t *testing.T) {
	elsewhere := oneshot.OutOfReachError{Err: errors.New("no such folder")}
	for _, test := range []struct {
		name, status string
		state        v1alpha1.State
		ok           bool
	}{
		{"all is well", managesWidgets, v1alpha1.StateCurrent, true},
		{"the manager is in trouble", managerIsForbidden, v1alpha1.StateRejected, false},
		{
			"an update waits, though nothing is wrong",
			"crds: [{name: widgets.example.com, state: Blocked, reason: Suspended, ready: true}]",
			v1alpha1.StateBlocked, false,
		},
		{
			"someone else's CRD is behind",
			"crds: [{name: widgets.example.com, state: Foreign, ready: true, degraded: true, behind: true}]",
			v1alpha1.StateForeign, true,
		},
		{
			"the distribution's CRD is overwritten",
			"crds: [{name: widgets.example.com, state: Foreign, ready: true, degraded: true, " +
				"reason: DistributionOverwritten}]",
			v1alpha1.StateForeign, false,
		},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			report, err := c.planLive(c.policy("", test.status), nil, elsewhere)
			require.NoError(t, err)
			require.Len(t, report.CRDs, 1)
			assert.Equal(t, test.state, report.CRDs[0].State)
			assert.Equal(t, test.ok, report.OK())
			assert.Equal(t, []v1alpha1.Note{{
				Reason: "SourceNotHere",
				Message: "This is the manager's own result, since the sources cannot be read here: no such folder. " +
					"For a full plan, give --bundle-dir a copy of its folders, and log in to its servers with Helm.",
			}}, report.Notes)
		})
	}
	run(t, "no manager has seen the spec", func(t *testing.T, c *cluster) {
		_, err := c.planLive(c.policy("", managesWidgets+", observedGeneration: 1"), nil, elsewhere)
		require.EqualError(t, err, "policy shop: no such folder")
	})
	run(t, "the status came with a file", func(t *testing.T, c *cluster) {
		exported := oneshot.PolicyJob(c.policy("", managesWidgets))
		_, err := c.tryRun(oneshot.Options{DryRun: true, Load: loading(nil, elsewhere)}, exported)
		require.EqualError(t, err, "policy shop: no such folder")
	})
	run(t, "the source is here, and broken", func(t *testing.T, c *cluster) {
		_, err := c.planLive(c.policy("", managesWidgets), nil, errors.New("bad YAML"))
		require.EqualError(t, err, "policy shop: bad YAML")
	})
}
