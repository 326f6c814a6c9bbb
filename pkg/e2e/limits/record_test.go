package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func numbered(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

// All annotations of a CRD hold 256 KiB together, and the record is one of them.
func TestRecordThatDoesNotFitBesideOtherAnnotations(t *testing.T) {
	const taken = 260_000
	w := world.Shared(t)
	bulk := numbered(500, "f%d: {type: string}")
	theirs := w.Widget(bulk, world.Size)
	theirs.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", taken)}
	w.Install("kubectl-client-side-apply", theirs)
	const rules = `{name: "*", adopt: IfUnclaimed}`
	manager := w.Manager()
	w.Release(rules, w.Widget(bulk, world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Len(t, w.CRD(w.Widgets).Annotations[corev1.LastAppliedConfigAnnotation], taken)
	w.StoreWidget("a", "colour: red")

	t.Log("a repair")
	w.Overwrite("old-operator", w.Widget(bulk, world.Size))
	w.AwaitField(w.Widgets, "spec.colour")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitSpec(w.Widgets, "v1", "a", "colour: red")

	t.Log("the next manager knows from the CRD alone that the field to remove is ours")
	require.Zero(t, manager.Stop())
	next := w.Widget(bulk, world.Colour, world.Shape)
	w.Release(rules, next)
	w.Manager("--revision", "r2")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, fixture.Stored(next).Versions, w.CRD(w.Widgets).Spec.Versions)
	w.CLI(0, "wait", "--policy", w.Name, "--revision", "r2", "--field", w.Widgets+":spec.shape", "--timeout", world.Patience.String())

	t.Log("another writer's field is still not ours to remove")
	w.Overwrite("new-operator", w.Widget(bulk, world.Colour, world.Shape, world.Amount))
	w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions)
	before := w.Writes(w.Widgets)
	w.Heartbeats(2)
	assert.True(t, w.Has(w.Widgets, "spec.amount"))
	assert.Equal(t, before, w.Writes(w.Widgets))
}

// Each write of such a CRD costs the API server seconds, so this test makes only one.
func TestRecordThatDoesNotFitByItself(t *testing.T) {
	w := world.Shared(t)
	path := w.Path(w.Widget("code: {type: integer, enum: [" + numbered(50_000, "%d") + "]}"))
	w.Printed(world.AnyCode, "apply", "-f", path) // on a busy machine, it gives up before the CRD is served
	w.CLI(0, "wait", "-f", path, "--timeout", world.Patience.String())
	assert.Equal(t, "manual", w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
	w.CLI(0, "apply", "--strict", "-f", path)
	assert.Len(t, w.Writes(w.Widgets), 1)
}

func TestAnnotationsThatLeaveNoRoomAtAll(t *testing.T) {
	w := world.Shared(t)
	required := w.CRDName("gadgets")
	for _, name := range []string{w.Widgets, required} {
		theirs := fixture.Simple(name, world.Size)
		theirs.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("x", validation.TotalAnnotationSizeLimitB-60)}
		w.Install("kubectl-client-side-apply", theirs)
	}
	w.Manager()
	w.Release(fmt.Sprintf("{name: %s, adopt: IfUnclaimed}, {name: %s, mode: Require, protect: Prune}", w.Widgets, required),
		w.Widget(world.Size, world.Colour))
	for _, name := range []string{w.Widgets, required} {
		w.Follow(w.Await(name, v1alpha1.StateRejected, v1alpha1.ReasonTooLarge).Message)
	}
	w.AwaitField(w.Widgets, "spec.colour")
	assert.Equal(t, v1alpha1.ProtectionMarkers, w.Await(required, v1alpha1.StateForeign).Protection)
}
