package upgrades

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// holdColour leaves a running manager Blocked on spec.colour, or Ahead by it, and returns its source.
var holdColour = map[string]func(*world.World) *fixture.CRD{
	"Blocked": func(w *world.World) *fixture.CRD {
		w.Release("", w.Widget(world.Size, world.Colour))
		w.StoreWidget("red", "colour: red")
		w.Release("", w.Widget(world.Size))
		w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
		return w.Widget(world.Size)
	},
	"Ahead": func(w *world.World) *fixture.CRD {
		w.Release("", w.Widget(world.Size))
		w.Await(w.Widgets, v1alpha1.StateCurrent)
		w.Release("", w.Widget(world.Size, world.Colour))
		w.StoreWidget("red", "colour: red")
		w.Release("", w.Widget(world.Size))
		w.Await(w.Widgets, v1alpha1.StateAhead)
		return w.Widget(world.Size)
	},
}

func TestWhatIsKeptSurvives(t *testing.T) {
	t.Parallel()
	for state, hold := range holdColour {
		t.Run(state, func(t *testing.T) {
			w := world.Shared(t)
			manager := w.Manager()
			source := hold(w)
			requireColour := func() {
				t.Helper()
				w.AwaitSpec(w.Widgets, "v1", "red", "colour: red")
				assert.Contains(t, []v1alpha1.State{v1alpha1.StateBlocked, v1alpha1.StateAhead}, w.AwaitRest(w.Widgets).State)
			}

			t.Log("kubectl apply of the source's own file")
			w.RunKubectl(fixture.YAML(source), "apply", "-f", "-").Succeeds(t)
			w.AwaitField(w.Widgets, "spec.colour")
			requireColour()

			t.Log("a replace that erases our marks, while no manager runs")
			manager.Stop()
			w.Replace("someone", source)
			manager = w.Manager()
			w.AwaitField(w.Widgets, "spec.colour")
			requireColour()

			t.Log("a delete while no manager runs, and then a restore of the objects")
			manager.Stop()
			w.DeleteCRD(w.Widgets)
			w.Manager()
			w.Await(w.Widgets, v1alpha1.StateAhead)
			w.StoreWidget("red", "colour: red")
			requireColour()
		})
	}
}

func TestValidationNeverLapses(t *testing.T) {
	ruled := func(field, kind, rule string) string {
		return field + `: {type: ` + kind + `, x-kubernetes-validations: [{rule: "` + rule + `"}]}`
	}
	w := world.Shared(t)
	refuses := func(patch string) {
		t.Helper()
		awaitLiveSchema(w)
		_, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, "a", types.MergePatchType, []byte(`{"spec": `+patch+`}`), metav1.PatchOptions{})
		require.Error(t, err, patch)
	}
	first := w.Path(
		w.Widget(ruled("size", "integer", "self <= 100"), ruled("id", "integer", "self == oldSelf"), "slot: {type: integer, maximum: 10}"),
	)
	w.CLI(0, "apply", "-f", first)
	w.StoreWidget("a", "size: 80, id: 1, slot: 5")

	w.CLI(1, "apply", "-f", w.Path(w.Widget(ruled("size", "integer", "self <= 50"), ruled("id", "integer", "oldSelf == self"),
		"slot: {type: integer, minimum: 20, maximum: 30}")))
	refuses(`{"size": 1000000}`)
	refuses(`{"slot": 15}`)
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 90, "slot": 6}}`)

	w.CLI(0, "apply", "-f", first)
	refuses(`{"size": 1000000}`)
	refuses(`{"id": 2}`)
}

func TestAnUndeclaredKeyIsKeptWheneverItComes(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget("options: {type: object, x-kubernetes-preserve-unknown-fields: true}"))
	typed := w.Widget("options: {type: object, properties: {level: {type: integer, maximum: 3}}}")
	path := w.Path(typed)
	w.BeforeCRDWrite(func(number int) {
		if number == 1 {
			w.StoreWidget("late", "options: {key: late}")
		}
	})
	assert.Contains(t, w.CLI(1, "apply", "-f", path).Stdout, "default/late")
	awaitLiveSchema(w)
	labelAtEveryVersion(w, "late")
	w.RequireSpec("v1", "late", "options: {key: late}")
	require.Error(t, tryCreate(w, "v1", "high", "options: {level: 4}"), "the source's validation is in force")

	w.PatchObject(w.Widgets, "v1", "late", `{"spec": {"options": null}}`)
	assert.Contains(t, w.CLI(0, "apply", "-f", path, "--all").Stdout, "UnknownFieldsPruned:spec.options: kept until it is accepted")
	w.CLI(0, "apply", "-f", path, "--accept", "UnknownFieldsPruned:spec.options")
	requireEqualsSource(w, typed)
}

// killAfterContraction ends an apply once the server has stored its first write that has no fence.
func killAfterContraction(w *world.World, signal syscall.Signal, args ...string) {
	w.T.Helper()
	var process atomic.Pointer[testcluster.Process]
	var isKilled atomic.Bool
	proxy := w.NewProxy()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if !world.IsCRDWrite(request) || request.Method != http.MethodPut || len(compat.Fenced(&w.CRD(w.Widgets).Spec)) == 0 ||
			isKilled.Swap(true) {
			forward()
			return
		}
		proxy.ForwardUnanswered(request)
		if err := syscall.Kill(process.Load().PID(), signal); err != nil {
			w.T.Error(err) // not on the test's goroutine
		}
		<-request.Context().Done()
	})
	process.Store(w.Start(proxy.Kubeconfig(), w.Program, append([]string{"apply"}, args...)...))
	w.AwaitExit(process.Load())
	require.True(w.T, isKilled.Load())
}

func TestTheNextRunFinishesAnAcceptedRetype(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, world.Colour))
	w.ApplyMany(20)
	path := w.Path(w.Widget(world.Size, "colour: {type: integer}"))
	killAfterContraction(w, syscall.SIGTERM, "-f", path, "--accept", "TypeChanged:spec.colour")
	w.RequireSpec("v1", "o-0", "colour: red")

	w.CLI(0, "apply", "-f", path)
	for _, object := range w.List("v1") {
		assert.Empty(t, object.Object["spec"], object.GetName())
	}
}

func TestARemovedValueDoesNotReturnWithItsField(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, "timeout: {type: string}"))
	w.StoreWidget("a", "size: 1, timeout: 30s")
	killAfterContraction(w, syscall.SIGKILL, "-f", w.Path(w.Widget(world.Size)), "--accept", "FieldRemoved:spec.timeout")

	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, "timeout: {type: integer}")))
	awaitLiveSchema(w)
	w.RequireSpec("v1", "a", "size: 1")
}

func TestOverwriteDoesNotMoveStorageBehindAWebhookThatDropsValues(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	webhook.DropsColour.Store(true)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.StoreWidget("a", "size: 7, colour: red")
	next := fixture.New(w.Widgets, fixture.Version("v1", world.Size+","+world.Colour), fixture.Version("v2", world.Amount))
	next.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	source := w.Path(next)
	w.CLI(1, "apply", "-f", source)

	w.Overwrite("kubectl", next)
	w.CLI(1, "apply", "-f", source)
	awaitLiveSchema(w)
	w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"labels": {"written": "since"}}}`)
	w.RequireSpec("v1", "a", "size: 7, colour: red")
}
