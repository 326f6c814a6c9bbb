package upgrades

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func TestAcceptThatIsLeftInAPolicyLosesNothingMore(t *testing.T) {
	w := world.Shared(t)
	rule := func(accept string) string { return "{name: " + w.Widgets + ", accept: ['" + accept + "']}" }
	left := rule(world.ColourRemoved)
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("first", "size: 1, colour: red")
	w.Release(left, w.Widget(world.Size))
	assert.Equal(t, []string{world.ColourRemoved}, w.Await(w.Widgets, v1alpha1.StateCurrent).Spent)

	w.CLI(0, "restore", w.Backups()[0].ID)
	w.Await(w.Widgets, v1alpha1.StateAhead)
	labelAtEveryVersion(w, "first")
	w.RequireSpec("v1", "first", "size: 1, colour: red")

	w.Release(left, w.Widget(world.Size, world.Colour, world.Shape))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("second", "colour: blue")
	fourth := w.Widget(world.Size, world.Shape)
	w.Release(left, fourth)
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	labelAtEveryVersion(w, "second")
	w.RequireSpec("v1", "second", "colour: blue")

	pinned := w.Printed(1, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles)[0].Findings[0].Accept
	require.Regexp(t, "^"+world.ColourRemoved+"@[0-9a-f]{6}$", pinned)
	w.Release(rule(pinned), fourth)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	assert.Len(t, w.Backups(), 2)
}

func TestNoBackupWritesNoFile(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.StoreWidget("a", "size: 1, colour: red")
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved, "--no-backup")
	w.RequireSpec("v1", "a", "size: 1")
	files, err := os.ReadDir(w.WorkDir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestAcceptedTypeGoesBack(t *testing.T) {
	w := world.Shared(t)
	first := w.Path(w.Widget("sync: {type: boolean}"))
	w.CLI(0, "apply", "-f", first)
	w.CLI(0, "apply", "-f", w.Path(w.Widget("sync: {type: integer}", world.Size)))
	w.Exec(w.UserKubeconfig, "", w.Program, "apply", "-f", first, "--accept", "TypeChanged:spec.sync")
	assert.Equal(t, "boolean", fieldpath.Find(compat.RootSchema(awaitLiveSchema(w), "v1"), "spec.sync").Type)
	assert.True(t, w.Has(w.Widgets, "spec.size"))
}

func TestRollbackGoesToExactlyTheOlderSource(t *testing.T) {
	w := world.Shared(t)
	first := w.At("v1", world.Size)
	w.CLI(0, "apply", "-f", w.Path(first))
	w.StoreWidget("a", "size: 1")
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Size, world.Shape)))
	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"shape": "round"}}`)

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(first), "--rollback").Stdout, "default/a")
	labelAtEveryVersion(w, "a")
	w.RequireSpec("v2", "a", "size: 1, shape: round")

	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"shape": null}}`)
	w.CLI(0, "apply", "-f", w.Path(first), "--rollback")
	assert.Equal(t, fixture.Stored(first), awaitLiveSchema(w))
	assert.Equal(t, []string{"v1"}, w.CRD(w.Widgets).Status.StoredVersions)
	w.RequireSpec("v1", "a", "size: 1")
}
