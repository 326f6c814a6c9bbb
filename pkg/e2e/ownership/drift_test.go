package ownership

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

func TestOverwriteIsRepaired(t *testing.T) {
	t.Parallel()
	for name, overwrite := range map[string]func(*world.World, string, *fixture.CRD){"patch": (*world.World).Overwrite,
		"replacement": (*world.World).Replace} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Manager()
			w.Release("", w.Widget(world.Size, world.Colour))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.StoreWidget("a", "size: 1, colour: red")

			overwrite(w, "old-operator", w.Widget(world.Size))
			w.AwaitField(w.Widgets, "spec.colour")
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")
			assert.Equal(t, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
			assert.Contains(t, w.AwaitEvent(w.Name, "Repaired").Message, "old-operator")

			t.Log("a newer schema is left")
			overwrite(w, "new-operator", w.Widget(world.Size, world.Colour, world.Shape))
			assert.True(t, w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions).Ready)
			assert.True(t, w.Has(w.Widgets, "spec.shape"))
			w.AwaitCondition(w.Name, v1alpha1.ConditionSynced, false)

			t.Log("one that both lacks and adds fields gets ours back and keeps its own")
			overwrite(w, "forked-operator", w.Widget(world.Size, "weight: {type: integer}"))
			w.AwaitField(w.Widgets, "spec.colour")
			assert.True(t, w.Await(w.Widgets, v1alpha1.StateAhead).Ready)
			assert.True(t, w.Has(w.Widgets, "spec.weight"))
		})
	}
}

func TestReplacementWhileTheManagerIsDown(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	claimed := fixture.Simple(w.CRDName("helms"), world.Size)
	w.Release("", w.Widget(world.Size, world.Colour), claimed)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	require.Zero(t, manager.Stop())

	w.Replace("old-operator", w.Widget(world.Size))
	w.Replace("helm", world.ClaimedByHelm(fixture.Simple(claimed.Name, world.Colour)))
	w.Manager()
	w.AwaitField(w.Widgets, "spec.colour")
	w.Await(claimed.Name, v1alpha1.StateForeign, v1alpha1.ReasonClaimed)
	assert.Len(t, w.Writes(claimed.Name), 1)
}

func TestContested(t *testing.T) {
	w := world.Shared(t)
	calm := w.CRDName("calms")
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour), fixture.Simple(calm, world.Size+","+world.Colour))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	stop := w.KeepDoing(func(ctx context.Context) {
		_ = w.TryEdit(ctx, "stubborn-operator", w.Widgets, func(live *fixture.CRD) { live.Spec = w.Widget(world.Size).Spec })
	})

	entry := w.Await(w.Widgets, v1alpha1.StateContested)
	assert.Contains(t, entry.Message, `"stubborn-operator"`)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
	repairs := func() (made []int64) {
		for _, write := range w.Writes(w.Widgets) {
			if write.Verb == "update" && write.Code == 200 {
				made = append(made, write.Time.UnixMilli())
			}
		}
		return made
	}
	w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(repairs()), 7) })
	made := repairs()
	assert.GreaterOrEqual(t, made[5]-made[4], int64(2000))
	assert.GreaterOrEqual(t, made[6]-made[5], int64(4000))

	w.Overwrite("someone", fixture.Simple(calm, world.Size))
	w.AwaitField(calm, "spec.colour")
	stop()
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}

func TestDeletedCRDComesBack(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	w.Release("", w.Widget(world.Size))
	before := w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Nil(t, before.RecreatedAt)
	held := fixture.Object(w.Widgets, "v1", "held", "size: 1")
	held.SetFinalizers([]string{"example.com/hold"})
	w.Store(w.Widgets, held)

	require.NoError(t, w.CRDs.Delete(w.Ctx, w.Widgets, metav1.DeleteOptions{}))
	entry := w.Await(w.Widgets, v1alpha1.StateTerminating)
	assert.False(t, entry.Ready)
	assert.Contains(t, entry.Message, "finalizers")

	w.PatchObject(w.Widgets, "v1", "held", `{"metadata": {"finalizers": null}}`)
	entry = w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.NotEqual(t, before.UID, entry.UID)
	assert.NotNil(t, entry.RecreatedAt)
	assert.Equal(t, "Warning", w.AwaitEvent(w.Name, "Recreated").Type)
	_, metrics := w.HTTPGet(manager, "/metrics")
	assert.Contains(t, metrics, `crd_manager_crd_recreations_total{crd="`+w.Widgets+`",policy="`+w.Name+`"} 1`)
}

func TestRemovingThePolicyOrTheManagerDeletesNothing(t *testing.T) {
	w := world.Shared(t)
	dropped := w.CRDName("drops")
	manager := w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour), fixture.Simple(dropped, world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	w.StoreWidget("a", "size: 1")
	w.Release("", w.Widget(world.Size, world.Colour))
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) { assert.Len(c, status.CRDs, 1) })

	w.RunKubectl("", "delete", "crdpolicy", w.Name).Succeeds(t)
	w.Heartbeats(2)
	w.Overwrite("someone", w.Widget(world.Size))
	w.Heartbeats(2)
	require.Zero(t, manager.Stop())
	assert.False(t, w.Has(w.Widgets, "spec.colour"), "it is no longer managed")
	assert.True(t, w.Has(dropped, "spec.size"))
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	for _, write := range w.Writes() {
		assert.NotContains(t, write.Verb, "delete")
	}
}

func TestAtRestNothingIsWritten(t *testing.T) {
	w := world.Shared(t)
	foreign, blocked, ahead := w.CRDName("foreigns"), w.CRDName("blocks"), w.CRDName("aheads")
	w.Install("someone", fixture.Simple(foreign, world.Size), fixture.Simple(ahead, world.Size+","+world.Shape))
	// Spellings that the server normalises must not look like drift.
	quirky := w.Widget(
		`size: {type: number, default: 1.0, enum: [1.0, 2.5]}, map: {type: object, default: {z: 1, a: "<"}, ` +
			`x-kubernetes-preserve-unknown-fields: true}`,
	)
	rules := "{name: " + foreign + ", mode: Require, protect: Prune}, {name: " + ahead + ", adopt: IfUnclaimed}"
	manager := w.Manager("--revision", "r1")
	w.Release(rules, quirky, fixture.Simple(ahead, world.Size), fixture.Simple(blocked, world.Size+","+world.Colour))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	w.Store(blocked, fixture.Object(blocked, "v1", "a", "colour: red"))
	w.Release(rules, quirky, fixture.Simple(ahead, world.Size), fixture.Simple(blocked, world.Size))
	w.Await(blocked, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.AwaitEvent(w.Name, "Blocked")

	before := w.Writes()
	w.Heartbeats(3)
	require.Zero(t, manager.Stop())
	w.AwaitOutput(w.Manager("--revision", "r1"), "Loaded")
	w.Heartbeats(6)
	assert.Equal(t, before, w.Writes())
	status := w.AwaitPolicy(w.Name, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {})
	assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
}

func TestStandbyTakesOver(t *testing.T) {
	w := world.Shared(t)
	leader := w.Manager()
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	standby := w.Manager()
	code, _ := w.HTTPGet(standby, "/readyz")
	assert.Equal(t, 200, code)
	w.AwaitOutput(standby, "Standing by")
	w.Heartbeats(3)
	assert.NotContains(t, standby.Output(), "Serving policies")

	holder := func() string {
		const output = "-o=jsonpath={.spec.holderIdentity}"
		return w.RunKubectl("", "get", "lease", "-n", w.Name, kube.LeaseName(w.Name), output).Succeeds(t).Stdout
	}
	first := holder()
	require.Zero(t, leader.Stop())
	assert.NotEqual(t, first, holder(), "a leader that stops gives up its lease")
	w.Release("", w.Widget(world.Size, world.Colour))
	w.AwaitField(w.Widgets, "spec.colour")
	assert.Contains(t, standby.Output(), "Serving policies")

	third := w.Manager()
	w.AwaitOutput(third, "Standing by")
	standby.Kill()
	w.AwaitOutput(third, "Serving policies")
}
