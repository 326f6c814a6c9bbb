package upgrades

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestAddingTheStatusSubresourceIsNoted(t *testing.T) {
	w := world.Shared(t)
	notesOf := func(args ...string) []string {
		t.Helper()
		var result struct{ CRDs []struct{ Notes []string } }
		require.NoError(t, json.Unmarshal([]byte(w.CLI(0, append(args, "-o", "json")...).Stdout), &result))
		require.Len(t, result.CRDs, 1)
		return result.CRDs[0].Notes
	}
	without, with := w.Path(w.Reporting(world.Size)), w.Path(w.Reporting(world.Size, "status"))
	assert.Empty(t, notesOf("plan", "-f", with), "a new CRD has no clients yet")
	assert.Empty(t, notesOf("diff", with, w.Path(w.Reporting(world.Size, "status", "scale"))))

	w.Install("someone", w.Reporting(world.Size))
	for _, args := range [][]string{
		{"diff", without, with},
		{"diff", w.Path(w.Reporting(world.Size, "scale")), w.Path(w.Reporting(world.Size+","+world.Colour, "scale", "status"))},
		{"plan", "-f", with, "--adopt", "IfUnclaimed"},
	} {
		notes := notesOf(args...)
		require.Len(t, notes, 1, args)
		assert.Regexp(t, "status.*ignored", notes[0])
		assert.Contains(t, w.CLI(0, args...).Stdout, notes[0])
	}
}

func TestCRDThatLeavesThePolicyIsNotedUntilReleased(t *testing.T) {
	w := world.Shared(t)
	gadgets, ignored := fixture.Simple(w.CRDName("gadgets"), world.Size), fixture.Simple(w.CRDName("gizmos"), world.Size)
	foreign := fixture.Simple(w.CRDName("foreigns"), world.Size)
	w.Install("someone", w.Widget(world.Size), foreign)
	w.StoreWidget("a", "size: 7")
	manager := w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.Widget(world.Size), gadgets, ignored, foreign)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitNotes(v1alpha1.NoteRetired)

	w.Release("", gadgets, ignored)
	note := w.AwaitNotes(v1alpha1.NoteRetired, w.Widgets)[0]
	assert.Contains(t, note.Message, "crd-manager release")
	assert.Contains(t, w.AwaitEvent(w.Name, v1alpha1.NoteRetired).Message, w.Widgets)
	assert.Contains(t, w.CLI(0, "status", w.Name).Stdout, note.Message)

	t.Log("the note outlives its manager, and a CRD that leaves meanwhile gets one too")
	require.Zero(t, manager.Stop())
	w.Release("{name: "+ignored.Name+", mode: Ignore}", gadgets, ignored)
	w.Manager()
	w.AwaitNotes(v1alpha1.NoteRetired, w.Widgets, ignored.Name)

	w.CLI(0, "release", w.Widgets)
	w.AwaitNotes(v1alpha1.NoteRetired, ignored.Name)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 7")
	w.Release("", gadgets, ignored)
	w.AwaitNotes(v1alpha1.NoteRetired)
}

func TestObjectsThatMayNotBeReadAreNotedFromTheStart(t *testing.T) {
	w := world.Shared(t)
	_, group, _ := strings.Cut(w.Widgets, ".")
	readOnly, required := "read-only."+group, "required."+group
	objects := func(group, verbs string) string {
		return fmt.Sprintf(`[{apiGroups: [%s], resources: ["*"], verbs: [%s]}]`, group, verbs)
	}
	w.Install("someone", w.Widget(world.Size), fixture.Simple("gizmos."+required, world.Size))
	w.Limit()
	w.Grant(w.Name, world.MayUpdateCRDs)
	w.Grant(w.Name, objects(readOnly, "get, list, watch"))
	w.Manager()
	w.Release(fmt.Sprintf("{name: %s, adopt: IfUnclaimed}, {name: gizmos.%s, mode: Require}", w.Widgets, required),
		w.Widget(world.Size), fixture.Simple("gadgets."+readOnly, world.Size))

	for _, note := range w.AwaitNotes(v1alpha1.NoteObjectsForbidden, group, readOnly) {
		assert.Contains(t, note.Message, "crd-manager rbac --policy")
		assert.Contains(t, w.CLI(0, "status", w.Name).Stdout, note.Message)
	}
	w.Grant(w.Name, objects(group+", "+readOnly, "get, list, watch, update"))
	w.AwaitNotes(v1alpha1.NoteObjectsForbidden)
}
