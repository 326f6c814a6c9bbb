package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// noWait has the manager remove what a release drops as soon as nothing is held.
const noWait = `--set-json=crd-manager.policy.rules=[{"name": "*", "removeAfter": "0s"}]`

// startFirstRelease returns when release 1 is at work on the Widget "a". That has no colour yet, and so holds nothing.
func (o operator) startFirstRelease() {
	o.T.Helper()
	o.deploy().Succeeds(o.T)
	o.storeWidget(1, "a", "size: 1")
	o.awaitWork(1, "a", "size: 1")
}

// awaitSwitch requires that release 2 has switched, and that the old version is kept for the default wait.
func (o operator) awaitSwitch() {
	o.T.Helper()
	o.awaitManager("op")
	entry := o.AwaitEntry(o.policyOf("op"), o.Widgets, v1alpha1.StateCurrent)
	require.Contains(o.T, entry.Kept, v1alpha1.Kept{ID: "VersionRemoved:v1alpha1", Reason: v1alpha1.KeptWaiting})
	require.WithinDuration(o.T, time.Now().Add(time.Hour), entry.RemoveAt.Time, 10*time.Minute)
	require.Equal(o.T, []string{"v1"}, o.CRD(o.Widgets).Status.StoredVersions)
}

func TestGoodUpgradeEndsEqualToItsSource(t *testing.T) {
	w := shared(t, "helm3")
	op := w.operator()
	op.startFirstRelease()

	op.checkOut(2)
	op.deploy("--wait").Succeeds(t)
	op.awaitSwitch()
	op.awaitGatedRollout()
	w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"annotations": {"example.com/shape": "round"}}}`)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, shape: round")

	t.Log("the wait is cut short, while the new operator works")
	op.deploy(noWait).Succeeds(t)
	op.awaitSource()
	op.awaitWork(2, "a", "size: 1, shape: round")
	assert.Empty(t, op.errorsOf(1))
	assert.Empty(t, op.errorsOf(2))
}

// With no wait, only the Gadgets keep the Widgets' old version from going.
func TestHeldUpgradeLeavesTheOldOperatorWorking(t *testing.T) {
	w := shared(t, "helm4")
	op, policy, gadgets := w.operator(), w.policyOf("op"), w.CRDName("gadgets")
	shipGadgets := func(size string) {
		w.File("example/files/crds/gadgets.yaml", fixture.YAML(fixture.Simple(gadgets, size)))
	}
	shipGadgets(world.Size)
	op.startFirstRelease()
	w.Store(gadgets, fixture.Object(gadgets, "v1", "numbered", "size: 1"))

	op.checkOut(2)
	shipGadgets("size: {type: string}")
	op.deploy(noWait).Succeeds(t)
	assert.False(t, w.AwaitEntry(policy, gadgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed).Ready)
	w.AwaitEntry(policy, w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady)
	op.writeColour("a", "red", "size: 1")
	op.restart()
	op.writeColour("a", "blue", "size: 1")
	w.RequireObject(gadgets, "numbered", "size: 1")
	assert.Equal(t, []string{"v1alpha1"}, w.CRD(w.Widgets).Status.StoredVersions)
	assert.Len(t, w.logs("operator"), 2, "the new operator has not started")

	t.Log("the new release starts once it can, and the colour still holds the old version")
	w.PatchObject(gadgets, "v1", "numbered", `{"spec": {"size": null}}`)
	op.awaitGatedRollout()
	w.AwaitEntry(policy, w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.RequireSpec("v1alpha1", "a", "size: 1, colour: blue")
	assert.Empty(t, op.errorsOf(1))

	w.PatchObject(w.Widgets, "v1alpha1", "a", `{"spec": {"colour": null}}`)
	op.awaitSource()
	op.awaitWork(2, "a", "size: 1")
	assert.Empty(t, op.errorsOf(2))
}

func TestOldOperatorOutlivesAMissingImageAndItsManager(t *testing.T) {
	w := shared(t, "helm4")
	op := w.operator()
	op.startFirstRelease()

	op.checkOut(2)
	op.deploy("--set=image.repository=" + testnode.MissingRepository).Succeeds(t)
	w.awaitFailedPull(operatorPods)
	op.awaitSwitch()
	op.restart()
	op.writeColour("a", "red", "size: 1")

	t.Log("the old release's gate is open while no manager runs, too")
	w.RunKubectl("", "scale", "--namespace", w.Name, "deployment/crd-manager-op", "--replicas=0").Succeeds(t)
	w.awaitNoPods(managerPods)
	op.restart()
	op.writeColour("a", "blue", "size: 1")
	assert.Empty(t, op.errorsOf(1))
}

func TestRollbackWithinTheWait(t *testing.T) {
	w := shared(t, "helm3")
	op := w.operator()
	op.startFirstRelease()
	op.checkOut(2)
	op.deploy("--wait").Succeeds(t)
	op.awaitSwitch()
	op.storeWidget(2, "new", "size: 2, shape: round")
	op.awaitWork(2, "new", "size: 2, shape: round")

	w.helm("rollback", "op", "1", "--wait").Succeeds(t)
	entry := w.AwaitEntry(w.policyOf("op"), w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource)
	assert.Nil(t, entry.RemoveAt, "nothing is due to go any more")
	op.awaitGatedRollout()
	op.writeColour("a", "red", "size: 1")
	op.restart()
	op.writeColour("a", "blue", "size: 1")
	w.RequireSpec("v1", "new", "size: 2, shape: round")
	assert.Empty(t, op.errorsOf(1))
}
