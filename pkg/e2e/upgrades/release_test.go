package upgrades

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func gadgets(w *world.World, version string, properties ...string) *fixture.CRD {
	return fixture.New(w.CRDName("gadgets"), fixture.Version(version, strings.Join(properties, ", ")))
}

func requireEqualsSource(w *world.World, sources ...*fixture.CRD) {
	w.T.Helper()
	for _, source := range sources {
		require.Equal(w.T, fixture.YAML(fixture.Stored(source)), fixture.YAML(&w.CRD(source.Name).Spec))
	}
}

func TestAVersionStaysInEveryCRDUntilTheReleaseCanFinish(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour), gadgets(w, "v1", world.Size)))
	w.StoreWidget("red", "colour: red")
	next := []*fixture.CRD{w.At("v2", world.Size), gadgets(w, "v2", world.Size)}

	printed := w.CLI(1, "apply", "-f", w.Path(next...), "--all").Stdout
	assert.Contains(t, printed, "VersionRemoved:v1: later, when nothing in the release is held")
	w.Store(next[1].Name, fixture.Object(next[1].Name, "v1", "by-the-old-operator", "size: 1"))
	w.RequireSpec("v1", "red", "colour: red")

	w.PatchObject(w.Widgets, "v1", "red", `{"spec": {"colour": null}}`)
	w.CLI(0, "apply", "-f", w.Path(next...))
	requireEqualsSource(w, next...)
	w.AwaitSpec(next[1].Name, "v2", "by-the-old-operator", "size: 1")
}

func TestAReleaseThatCannotStartLeavesTheRunningOneWorking(t *testing.T) {
	w := world.Shared(t)
	reporting := func(properties string, subresources ...string) *fixture.CRD {
		crd := gadgets(w, "v1", properties)
		crd.Spec.Versions = w.Reporting(properties, subresources...).Spec.Versions
		return crd
	}
	name := w.CRDName("gadgets")
	first := w.Manager("--revision", "one")
	w.Release("", w.Widget(world.Size), reporting(world.Size+","+world.Colour))
	oldGate, newGate := w.Gate(w.Config, gate.Policy(w.Name).AtRevision("one")), w.Gate(w.Config, gate.Policy(w.Name).AtRevision("two"))
	w.AwaitGate(oldGate)
	w.StoreWidget("numbered", "size: 1")

	first.Stop()
	next := []*fixture.CRD{w.Widget("size: {type: string}"), reporting(world.Size+","+world.Shape, "status")}
	w.Release("", next...)
	w.Manager("--revision", "two")
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	entry := w.Await(name, v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady)
	assert.Contains(t, entry.Message, w.Widgets)
	assert.Equal(t, []v1alpha1.Kept{{ID: world.ColourRemoved, Reason: v1alpha1.KeptReleaseHeld}}, entry.Kept)
	w.AwaitGate(oldGate)
	require.Error(t, newGate.Check(w.Ctx))

	object := fixture.Object(name, "v1", "old", "colour: red, shape: round")
	object.Object["status"] = map[string]any{"size": int64(1)}
	w.Store(name, object)
	stored, err := w.Objects(name, "v1").Get(w.Ctx, "old", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, object.Object["status"], stored.Object["status"], "the old operator writes its status with the object")

	w.PatchObject(name, "v1", "old", `{"spec": {"colour": null}}`)
	w.PatchObject(w.Widgets, "v1", "numbered", `{"spec": {"size": null}}`)
	w.AwaitGate(newGate)
	w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(name, "spec.colour")) })
	requireEqualsSource(w, next...)
	require.Error(t, oldGate.Check(w.Ctx))
}

func TestNotReadyWhileObjectsFailAtTheOnlyNewVersion(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ before, after, object string }{
		"a field is required": {"o: {type: object, properties: {a: {type: string}}}",
			"o: {type: object, required: [b], properties: {a: {type: string}, b: {type: string}}}", "o: {a: x}"},
		"a map becomes a list": {"o: {type: object, additionalProperties: {type: string}}", "o: {type: array, items: {type: string}}",
			"o: {a: x}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Manager()
			w.Release("", w.At("v1", test.before))
			w.StoreWidget("a", test.object)
			w.Release("", w.At("v2", test.after))
			assert.False(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed).Ready)
			w.CLI(1, "wait", "--policy", w.Name, "--timeout=0s", "--termination-log=")
			w.RequireSpec("v1", "a", test.object)
		})
	}
}

func TestAVersionWaitsAlthoughItTakesWhatTheNewOneRefuses(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size)))
	w.StoreWidget("a", "size: 12")
	next := w.At("v2", "size: {type: integer, maximum: 9}")
	w.CLI(1, "apply", "-f", w.Path(next), "--remove-after", "1h")

	w.CLI(0, "apply", "-f", w.Path(next), "--remove-after", "1h", "--accept", "VersionRemoved:v1")
	w.RequireSpec("v1", "a", "size: 12")
	w.RequireSpec("v2", "a", "size: 12")

	w.CLI(0, "apply", "-f", w.Path(next), "--accept", "VersionRemoved:v1")
	requireEqualsSource(w, next)
	w.RequireSpec("v2", "a", "size: 12")
}

func TestRemoveWaitsAndAnyLaterRunFinishesIt(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
	next := w.At("v2", "size: {type: integer, maximum: 9}")
	path := w.Path(next)

	planned := w.CLI(0, "plan", "-f", path, "--remove-after", "1h", "--all").Stdout
	assert.Contains(t, planned, "VersionRemoved:v1: later, at ")
	assert.Contains(t, planned, "1 with parts kept for later")
	w.CLI(0, "apply", "-f", path, "--remove-after", "1h")
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	resourceVersion := w.CRD(w.Widgets).ResourceVersion
	w.CLI(0, "apply", "-f", path, "--remove-after", "1h")
	assert.Equal(t, resourceVersion, w.CRD(w.Widgets).ResourceVersion)

	w.StoreWidget("by-the-old-operator", "colour: red")
	w.RequireSpec("v1", "by-the-old-operator", "colour: red")
	w.CLI(1, "apply", "-f", path, "--remove-after", "1h")
	w.CLI(0, "apply", "-f", path, "--remove-after", "never")
	w.PatchObject(w.Widgets, "v1", "by-the-old-operator", `{"spec": {"colour": null}}`)
	w.CLI(0, "apply", "-f", path, "--remove-after", "1ms")
	requireEqualsSource(w, next)
}

func TestManagerRemovesWhenTheWaitIsOver(t *testing.T) {
	w := world.Shared(t)
	w.Manager("--remove-after", "1h")
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	next := w.Widget(world.Size)
	w.Release("", next)
	entry := w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, []v1alpha1.Kept{{ID: world.ColourRemoved, Reason: v1alpha1.KeptWaiting}}, entry.Kept)
	assert.WithinDuration(t, time.Now().Add(time.Hour), entry.RemoveAt.Time, 5*time.Minute)
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
	assert.Contains(t, w.CLI(0, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles).Stdout, entry.RemoveAt.UTC().Format(time.RFC3339))

	w.Release(`{name: "*", removeAfter: 3s}`, next)
	w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(w.Widgets, "spec.colour")) })
	entry = w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Empty(t, entry.Kept)
	assert.Nil(t, entry.RemoveAt)
	requireEqualsSource(w, next)
}

func TestAKeptVersionGoesWithItsWebhook(t *testing.T) {
	w := world.Shared(t)
	converter := w.NewConverter()
	converter.Alive.Store(true)
	w.Manager("--remove-after", "1h")
	w.Release("", converter.Converted(w, world.CertificateOf(converter.Server)))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	require.NoError(t, w.ServerSideApply(w.Ctx, "gitops", "v1", "a", "size: 1"))

	next := w.At("v2", world.Amount)
	w.Release("", next)
	assert.NotEmpty(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Kept)
	w.RequireSpec("v1", "a", "size: 1")

	converter.Alive.Store(false)
	w.Eventually(func(c *assert.CollectT) { assert.Len(c, w.CRD(w.Widgets).Spec.Versions, 1) })
	requireEqualsSource(w, next)
	w.Eventually(func(c *assert.CollectT) {
		assert.NoError(c, w.ServerSideApply(w.Ctx, "gitops", "v2", "a", "amount: 2"))
	})
}

func TestAShortNameThatClashedIsGivenUp(t *testing.T) {
	w := world.Shared(t)
	theirs, first := gadgets(w, "v1", world.Size), w.Widget(world.Size)
	theirs.Spec.Names.ShortNames, first.Spec.Names.ShortNames = []string{w.Name}, []string{w.Name}
	w.Install("someone", theirs)
	w.Manager("--remove-after", "1h")
	w.Release("", first)
	w.Await(w.Widgets, v1alpha1.StateRejected, v1alpha1.ReasonNameConflict)

	w.Release("", w.Widget(world.Size))
	assert.True(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Ready)
	w.StoreWidget("a", "size: 1")
}
