package e2e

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
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const shapeAsNumber = "shape: {type: integer}"

func TestValueThatNoLongerFitsItsAcceptedTypeIsRemoved(t *testing.T) {
	w := shared(t)
	const ports = "ports: {type: array, items: {%s}}"
	w.inherit(w.widget(size, fmt.Sprintf(ports, "x-kubernetes-int-or-string: true")))
	w.storeWidget("a", "size: 1, ports: [80, http]")
	w.storeWidget("b", "ports: [443]")
	untouched := w.list("v1")[1].GetResourceVersion()
	source := w.path(w.widget(size, fmt.Sprintf(ports, "type: integer")))
	assert.Contains(t, w.cli(1, "plan", "-f", source, "--show-values").stdout, `default/a  "http"`)
	w.cli(0, "apply", "-f", source, "--accept", "TypeChanged:spec.ports")
	w.requireSpec("v1", "a", "size: 1, ports: [80]")
	assert.Equal(t, untouched, w.list("v1")[1].GetResourceVersion())
}

func TestOldTypeStaysWhereRemovingItWouldLoseAnotherValue(t *testing.T) {
	t.Parallel()
	for name, isTrimmed := range map[string]bool{"storedVersions tells": false, "storedVersions was trimmed by hand": true} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			v := fixture.Version
			w.install("someone", w.at("v1", colour, shape))
			w.storeWidget("a", "colour: red, shape: round")
			w.overwrite("someone", fixture.New(w.widgets, v("v1", colour+","+shape), v("v2", shape)))
			if isTrimmed {
				w.trimByHand("v2")
			}
			source := w.path(fixture.New(w.widgets, v("v1", colour+","+shapeAsNumber), v("v2", shapeAsNumber)))
			assert.Contains(t, w.cli(0, "apply", "-f", source, "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape").stdout, "values of the old type stay")
			w.requireSpec("v1", "a", "colour: red, shape: round")
		})
	}
}

func TestAcceptingOneFieldsLossRemovesNoOtherFieldsOldType(t *testing.T) {
	w := shared(t)
	v := fixture.Version
	alpha, beta, stable := v("v1alpha1", size+","+colour), v("v1beta1", size+","+shape), v("v1", size+","+shapeAsNumber)
	w.install("someone", fixture.New(w.widgets, alpha))
	w.store(w.widgets, fixture.Object(w.widgets, "v1alpha1", "a", "size: 1, colour: red"))
	w.overwrite("someone", fixture.New(w.widgets, alpha, beta, stable))
	w.awaitLiveSchema()
	w.store(w.widgets, fixture.Object(w.widgets, "v1beta1", "b", "size: 1, shape: round"))
	source := w.path(fixture.New(w.widgets, notServed(alpha), beta, stable))
	w.cli(0, "apply", "-f", source, "--adopt", "IfUnclaimed", "--assume-newer", "--accept", colourRemoved)
	w.requireSpec("v1beta1", "b", "size: 1, shape: round")
}

func TestOldTypeThatAWebhookPutsBackIsTold(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size, shape))
	w.storeWidget("a", "size: 1, shape: round")
	w.widgetWebhook("Mutating", "UPDATE", 1, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return patched(`[{"op": "add", "path": "/spec/shape", "value": "round"}]`)
	})
	told := w.cli(0, "apply", "-f", w.path(w.widget(size, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape").stdout
	w.requireSpec("v1", "a", "size: 1, shape: round")
	assert.Regexp(t, "values of the old type stay.*default/a.*puts the value back", told)
}

func TestWebhookThatDropsAPlainStatusOnlyInRealWritesHarmsOneObject(t *testing.T) {
	w := shared(t)
	at := func(properties ...string) *fixture.CRD {
		crd := w.mirrored(properties...)
		crd.Spec.Versions[0].Subresources = nil
		return crd
	}
	w.install("someone", at(colour, shape))
	for _, name := range []string{"a", "b", "c"} {
		object := fixture.Object(w.widgets, "v1", name, "shape: round")
		object.Object["status"] = map[string]any{"colour": "red"}
		w.store(w.widgets, object)
	}
	w.widgetWebhook("Mutating", "UPDATE", 1, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if *request.DryRun {
			return admitted()
		}
		return patched(`[{"op": "remove", "path": "/status/colour"}]`)
	})
	told := w.cli(0, "apply", "-f", w.path(at(colour, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape").stdout
	assert.Contains(t, told, "has done so to this object")
	for _, object := range w.list("v1")[1:] {
		assert.Equal(t, map[string]any{"colour": "red"}, object.Object["status"], object.GetName())
	}
}

func TestOldTypeIsBackedUpAndRemovedWhicheverVersionsChange(t *testing.T) {
	t.Parallel()
	const text, number = size + "," + shape, size + "," + shapeAsNumber
	v := fixture.Version
	for name, test := range map[string]struct{ before, after []compat.Version }{
		"a new version replaces the old": {versionList(v("v1", text)), versionList(v("v2", number))},
		"a new version joins the old":    {versionList(v("v1", text)), versionList(v("v1", number), v("v2", number))},
		"another version drops it":       {versionList(v("v2", text), v("v1", text)), versionList(v("v2", size), v("v1", number))},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", fixture.New(w.widgets, test.before...))
			w.storeWidget("a", "size: 1, shape: round")
			next, file := fixture.New(w.widgets, test.after...), filepath.Join(t.TempDir(), "backup.yaml")
			w.cli(0, "apply", "-f", w.path(next), "--strict", "--adopt", "IfUnclaimed", "--assume-newer", "--backup", file,
				"--accept", "TypeChanged:spec.shape", "--accept", "FieldRemoved:spec.shape")
			w.requireSpec(compat.StorageVersion(&next.Spec), "a", "size: 1")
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
			w := shared(t)
			at := func(properties string) *fixture.CRD {
				schema := fmt.Sprintf("{type: object, properties: {%s: {type: object, properties: {%s}}}}", part, properties)
				return fixture.New(w.widgets, withStatusSubresource(fixture.VersionOf("v1", fixture.Schema(schema))))
			}
			w.install("someone", at(colour+","+shape))
			object := fixture.Object(w.widgets, "v1", "a", "")
			delete(object.Object, "spec")
			w.store(w.widgets, object)
			resource, subresources := "widgets", []string(nil)
			if part == "status" {
				resource, subresources = "widgets/status", []string{part}
			}
			_, err := w.objects(w.widgets, "v1").Patch(w.ctx, "a", types.MergePatchType,
				fmt.Appendf(nil, `{%q: {"colour": "red", "shape": "round"}}`, part), metav1.PatchOptions{}, subresources...)
			require.NoError(t, err)
			rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [%s], operations: [UPDATE]}`, w.name, resource)
			w.mutatingWebhook(rule, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				return patched(`[{"op": "remove", "path": "/` + part + `/colour"}]`)
			})

			manager := w.manager()
			w.release(fmt.Sprintf(`{name: %s, adopt: IfUnclaimed, accept: ["TypeChanged:%s.shape"]}`, w.widgets, part), at(colour+","+shapeAsNumber))
			w.await(w.widgets, v1alpha1.StateCurrent)
			require.Equal(t, fixture.Content("{colour: red, shape: round}"), w.list("v1")[0].Object[part])
			w.awaitOutput(manager, "values of the old type stay")
			assert.Contains(t, manager.Output(), "drops or changes "+part+".colour")
			assert.Contains(t, w.awaitEvent(w.name, "CheckObjects").Message, "default/a")
		})
	}
}

func TestBusyObjectKeepsNoOtherFromLosingItsOldType(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size, shape))
	w.storeWidget("busy", "size: 1, shape: round")
	w.storeWidget("idle", "size: 1, shape: round")
	proxy := w.newProxy()
	var turn atomic.Int32
	w.kubeconfig = proxy.kubeconfig()
	proxy.set(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/busy") && w.list("v1")[1].Object["spec"].(map[string]any)["shape"] != nil {
			w.patchObject(w.widgets, "v1", "busy", fmt.Sprintf(`{"spec": {"size": %d}}`, 1+turn.Add(1)))
		}
		forward()
	})
	w.cli(0, "apply", "-f", w.path(w.widget(size, shapeAsNumber)), "--adopt", "IfUnclaimed", "--accept", "TypeChanged:spec.shape")
	for _, object := range w.list("v1") {
		assert.NotContains(t, object.Object["spec"], "shape")
	}
}
