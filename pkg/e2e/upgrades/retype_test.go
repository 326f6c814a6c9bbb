package upgrades

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const shapeAsNumber = "shape: {type: integer}"

func TestValueThatNoLongerFitsItsAcceptedTypeIsRemoved(t *testing.T) {
	w := world.Shared(t)
	const ports = "ports: {type: array, items: {%s}}"
	w.Inherit(w.Widget(world.Size, fmt.Sprintf(ports, "x-kubernetes-int-or-string: true")))
	w.StoreWidget("a", "size: 1, ports: [80, http]")
	w.StoreWidget("b", "ports: [443]")
	untouched := w.List("v1")[1].GetResourceVersion()
	source := w.Path(w.Widget(world.Size, fmt.Sprintf(ports, "type: integer")))
	assert.Contains(t, w.CLI(1, "plan", "-f", source, "--show-values").Stdout, `default/a  "http"`)
	w.CLI(0, "apply", "-f", source, "--accept", "TypeChanged:spec.ports")
	w.RequireSpec("v1", "a", "size: 1, ports: [80]")
	assert.Equal(t, untouched, w.List("v1")[1].GetResourceVersion())
}

func TestOldTypeStaysWhereRemovingItWouldLoseAnotherValue(t *testing.T) {
	t.Parallel()
	for name, isTrimmed := range map[string]bool{"storedVersions tells": false, "storedVersions was trimmed by hand": true} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			v := fixture.Version
			w.Install("someone", w.At("v1", world.Colour, world.Shape))
			w.StoreWidget("a", "colour: red, shape: round")
			w.Overwrite("someone", fixture.New(w.Widgets, v("v1", world.Colour+","+world.Shape), v("v2", world.Shape)))
			if isTrimmed {
				trimByHand(w, "v2")
			}
			source := w.Path(fixture.New(w.Widgets, v("v1", world.Colour+","+shapeAsNumber), v("v2", shapeAsNumber)))
			assert.Contains(t, w.CLI(1, "apply", "-f", source, "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape").Stdout,
				"values of the old type stay")
			w.RequireSpec("v1", "a", "colour: red, shape: round")
		})
	}
}

func TestAcceptingOneFieldsLossRemovesNoOtherFieldsOldType(t *testing.T) {
	w := world.Shared(t)
	v := fixture.Version
	alpha, beta, stable := v("v1alpha1", world.Size+","+world.Colour), v(
		"v1beta1",
		world.Size+","+world.Shape,
	), v("v1", world.Size+","+shapeAsNumber)
	w.Install("someone", fixture.New(w.Widgets, alpha))
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v1alpha1", "a", "size: 1, colour: red"))
	w.Overwrite("someone", fixture.New(w.Widgets, alpha, beta, stable))
	awaitLiveSchema(w)
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v1beta1", "b", "size: 1, shape: round"))
	source := w.Path(fixture.New(w.Widgets, world.NotServed(alpha), beta, stable))
	w.CLI(0, "apply", "-f", source, "--adopt", "IfUnclaimed", "--assume-newer", "--accept", world.ColourRemoved)
	w.RequireSpec("v1beta1", "b", "size: 1, shape: round")
}

func TestOldTypeThatAWebhookPutsBackIsTold(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Shape))
	w.StoreWidget("a", "size: 1, shape: round")
	w.WidgetWebhook("Mutating", "UPDATE", 1, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return world.Patched(`[{"op": "add", "path": "/spec/shape", "value": "round"}]`)
	})
	told := w.CLI(1, "apply", "-f", w.Path(w.Widget(world.Size, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept",
		"TypeChanged:spec.shape").Stdout
	w.RequireSpec("v1", "a", "size: 1, shape: round")
	assert.Regexp(t, "values of the old type stay.*default/a.*puts the value back", told)
}

func TestWebhookThatDropsAPlainStatusOnlyInRealWritesHarmsOneObject(t *testing.T) {
	w := world.Shared(t)
	at := func(properties ...string) *fixture.CRD {
		crd := w.Mirrored(properties...)
		crd.Spec.Versions[0].Subresources = nil
		return crd
	}
	w.Install("someone", at(world.Colour, world.Shape))
	for _, name := range []string{"a", "b", "c"} {
		object := fixture.Object(w.Widgets, "v1", name, "shape: round")
		object.Object["status"] = map[string]any{"colour": "red"}
		w.Store(w.Widgets, object)
	}
	w.WidgetWebhook("Mutating", "UPDATE", 1, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if *request.DryRun {
			return world.Admitted()
		}
		return world.Patched(`[{"op": "remove", "path": "/status/colour"}]`)
	})
	told := w.CLI(1, "apply", "-f", w.Path(at(world.Colour, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept",
		"TypeChanged:spec.shape").Stdout
	assert.Contains(t, told, "has done so to this object")
	for _, object := range w.List("v1")[1:] {
		assert.Equal(t, map[string]any{"colour": "red"}, object.Object["status"], object.GetName())
	}
}

func TestOldTypeIsBackedUpAndRemovedWhicheverVersionsChange(t *testing.T) {
	t.Parallel()
	const text, number = world.Size + "," + world.Shape, world.Size + "," + shapeAsNumber
	v := fixture.Version
	for name, test := range map[string]struct{ before, after []compat.Version }{
		"a new version replaces the old": {versionList(v("v1", text)), versionList(v("v2", number))},
		"a new version joins the old":    {versionList(v("v1", text)), versionList(v("v1", number), v("v2", number))},
		"another version drops it":       {versionList(v("v2", text), v("v1", text)), versionList(v("v2", world.Size), v("v1", number))},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", fixture.New(w.Widgets, test.before...))
			w.StoreWidget("a", "size: 1, shape: round")
			next, file := fixture.New(w.Widgets, test.after...), filepath.Join(t.TempDir(), "backup.yaml")
			w.CLI(0, "apply", "-f", w.Path(next), "--strict", "--adopt", "IfUnclaimed", "--assume-newer", "--backup", file,
				"--accept", "TypeChanged:spec.shape", "--accept", "FieldRemoved:spec.shape")
			w.RequireSpec(compat.StorageVersion(&next.Spec), "a", "size: 1")
			saved, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Contains(t, string(saved), "shape: round")
		})
	}
}

func TestOldTypeStaysWhereAWebhookWouldDropAnotherValue(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"spec", "status"} {
		t.Run(part, func(t *testing.T) {
			w := world.Shared(t)
			at := func(properties string) *fixture.CRD {
				schema := fmt.Sprintf("{type: object, properties: {%s: {type: object, properties: {%s}}}}", part, properties)
				return fixture.New(w.Widgets, withStatusSubresource(fixture.VersionOf("v1", fixture.Schema(schema))))
			}
			w.Install("someone", at(world.Colour+","+world.Shape))
			object := fixture.Object(w.Widgets, "v1", "a", "")
			delete(object.Object, "spec")
			w.Store(w.Widgets, object)
			resource, subresources := "widgets", []string(nil)
			if part == "status" {
				resource, subresources = "widgets/status", []string{part}
			}
			_, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, "a", types.MergePatchType,
				fmt.Appendf(nil, `{%q: {"colour": "red", "shape": "round"}}`, part), metav1.PatchOptions{}, subresources...)
			require.NoError(t, err)
			rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [%s], operations: [UPDATE]}`, w.Name, resource)
			w.MutatingWebhook(rule, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				return world.Patched(`[{"op": "remove", "path": "/` + part + `/colour"}]`)
			})

			manager := w.Manager()
			w.Release(fmt.Sprintf(`{name: %s, adopt: IfUnclaimed, accept: ["TypeChanged:%s.shape"]}`, w.Widgets, part),
				at(world.Colour+","+shapeAsNumber))
			w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonOldValuesRemain)
			require.Equal(t, fixture.Content("{colour: red, shape: round}"), w.List("v1")[0].Object[part])
			w.AwaitOutput(manager, "values of the old type stay")
			assert.Contains(t, manager.Output(), "drops or changes "+part+".colour")
			assert.Contains(t, w.AwaitEvent(w.Name, "CheckObjects").Message, "default/a")
		})
	}
}

func TestBusyObjectKeepsNoOtherFromLosingItsOldType(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Shape))
	w.StoreWidget("busy", "size: 1, shape: round")
	w.StoreWidget("idle", "size: 1, shape: round")
	proxy := w.NewProxy()
	var turn atomic.Int32
	w.UserKubeconfig = proxy.Kubeconfig()
	proxy.Set(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/busy") &&
			w.List("v1")[1].Object["spec"].(map[string]any)["shape"] != nil {
			w.PatchObject(w.Widgets, "v1", "busy", fmt.Sprintf(`{"spec": {"size": %d}}`, 1+turn.Add(1)))
		}
		forward()
	})
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape")
	for _, object := range w.List("v1") {
		assert.NotContains(t, object.Object["spec"], "shape")
	}
}
