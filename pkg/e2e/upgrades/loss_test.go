package upgrades

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const freeForm = "{type: object, x-kubernetes-preserve-unknown-fields: true}"

// versionWithSpec is a served version with the given schema of spec.
func versionWithSpec(name, spec string) compat.Version {
	return fixture.VersionOf(name, fixture.Schema("{type: object, properties: {spec: "+spec+"}}"))
}

func versionList(versions ...compat.Version) []compat.Version { return versions }

// awaitLiveSchema returns the live spec, once the API server goes by it.
func awaitLiveSchema(w *world.World) *compat.Spec {
	w.T.Helper()
	spec := &w.CRD(w.Widgets).Spec
	require.NoError(w.T, w.Discovery.AwaitSchema(w.Ctx, spec))
	return spec
}

// labelAtEveryVersion does what "kubectl label" does. A write that is refused loses nothing, and is let be.
func labelAtEveryVersion(w *world.World, name string) {
	w.T.Helper()
	for _, version := range compat.ServedVersions(awaitLiveSchema(w)) {
		patch := fmt.Sprintf(`{"metadata": {"labels": {"through": %q}}}`, version)
		if _, err := w.Objects(w.Widgets, version).Patch(w.Ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
			w.T.Logf("labelling at %s: %v", version, err)
		}
	}
}

// requireListable lists the kind at every served version.
func requireListable(w *world.World, count int) {
	w.T.Helper()
	for _, version := range compat.ServedVersions(awaitLiveSchema(w)) {
		w.Eventually(func(c *assert.CollectT) { // the server's cache starts anew after a change of the spec
			list, err := w.Objects(w.Widgets, version).List(w.Ctx, metav1.ListOptions{})
			require.NoError(c, err)
			assert.Len(c, list.Items, count)
		})
	}
}

func TestHarmfulChangeIsHeldAndNoWriteLosesTheValue(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const (
		both     = world.Size + "," + world.Colour
		ports    = "ports: {type: array, items: {type: object, properties: {%s}}}"
		pools    = "pools: {type: object, additionalProperties: {type: object, properties: {%s}}}"
		embedded = "{type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-embedded-resource: true}"
		declared = "config: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {tls: %s}}"
		pod      = "{apiVersion: v1, kind: Pod, metadata: {name: p, team: blue}}"
	)
	for name, test := range map[string]struct {
		before, after []compat.Version
		// The object is written and read at this version.
		version, spec string
	}{
		"the version that replaces it lacks the field": {
			versionList(v("v1alpha1", both)), versionList(v("v1", world.Size)), "v1alpha1", "size: 1, colour: red"},
		"a new version lacks a field of list items": {
			versionList(v("v1", fmt.Sprintf(ports, both))), versionList(v("v2", fmt.Sprintf(ports, world.Size)), v("v1", fmt.Sprintf(ports, both))),
			"v1", "ports: [{size: 1}, {size: 2, colour: red}]"},
		"a new version types what was free-form": {
			versionList(versionWithSpec("v1", freeForm)), versionList(v("v2", world.Size)), "v1", "size: 1, extra: {deep: [1]}"},
		"a new version makes a number of a free-form object": {
			versionList(v("v1", "config: "+freeForm)), versionList(v("v2", fmt.Sprintf(declared, "{type: integer}")), v("v1", "config: "+freeForm)),
			"v1", "config: {tls: {key: k}}"},
		"a new version makes an int-or-string of a free-form list": {
			versionList(v("v1", "config: "+freeForm)),
			versionList(v("v2", fmt.Sprintf(declared, "{x-kubernetes-int-or-string: true}")), v("v1", "config: "+freeForm)),
			"v1", "config: {tls: [{key: k}]}"},
		"a new version makes a map of a free-form list": {
			versionList(v("v1", "config: "+freeForm)),
			versionList(v("v2", fmt.Sprintf(declared, "{type: object, additionalProperties: {type: string}}")), v("v1", "config: "+freeForm)),
			"v1", "config: {tls: [{key: k}]}"},
		"a new version takes no null": {
			versionList(v("v1", world.Size+", colour: {type: string, nullable: true}")), versionList(v("v2", both)), "v1", "size: 1, colour: null"},
		"a version that lacks the field is served again": {
			versionList(world.NotServed(v("v2", world.Size)), v("v1", both)), versionList(v("v2", world.Size), v("v1", both)), "v1",
			"size: 1, colour: red"},
		"a field goes from a served version alone": {
			versionList(v("v1", both), v("v1beta1", both)), versionList(v("v1", world.Size), v("v1beta1", both)), "v1beta1", "size: 1, colour: red"},
		"a field of map values goes from an old served version": {
			versionList(v("v1", fmt.Sprintf(pools, both)), v("v2", fmt.Sprintf(pools, both))),
			versionList(v("v1", fmt.Sprintf(pools, world.Size)), v("v2", fmt.Sprintf(pools, both))), "v2", "pools: {a.b: {colour: ''}}"},
		"a field goes from an unserved storage version": {
			versionList(v("v2", both), world.NotServed(v("v1", both))), versionList(v("v2", both), world.NotServed(v("v1", world.Size))), "v2",
			"size: 1, colour: red"},
		"storage moves to an unserved version that lacks the field": {
			versionList(v("v1", both)), versionList(v("v1", both), world.NotServed(v("v2", world.Size))), "v1", "size: 1, colour: red"},
		"a free-form field becomes an embedded resource": {
			versionList(v("v1", "template: "+freeForm)), versionList(v("v1", "template: "+embedded)), "v1", "template: " + pod},
		"list items become embedded resources in a new version": {
			versionList(v("v1", "all: {type: array, items: "+freeForm+"}")), versionList(v("v2", "all: {type: array, items: "+embedded+"}")),
			"v1", "all: [" + pod + "]"},
		"a free-form field gains a typed child": {
			versionList(v("v1", "config: "+freeForm)),
			versionList(v("v1", "config: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {tls: {type: object, "+
				"properties: {"+world.Size+"}}}}")),
			"v1", "config: {tls: {size: 1, key: k}}"},
		"a free-form null gains a default": {
			versionList(v("v1", "config: "+freeForm)),
			versionList(v("v1",
				"config: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {mode: {type: string, default: fast}}}")),
			"v1", "config: {mode: null}"},
		"a map becomes fields in a new version": {
			versionList(v("v1", "tags: {type: object, additionalProperties: {type: string}}")),
			versionList(v("v2", "tags: {type: object, properties: {a: {type: string}}}")), "v1", "tags: {a: one, b: two}"},
		"an object becomes a string in a new version": {
			versionList(v("v1", "ref: {type: object, properties: {"+both+"}}")), versionList(v("v2", "ref: {type: string}")), "v1",
			"ref: {colour: red}"},
		"a new version takes any key, and nothing below it": {
			versionList(v("v1", "config: "+freeForm)), versionList(v("v2", "config: {type: object, additionalProperties: true}")), "v1",
			"config: {tls: {size: 1}}"},
		"a new version declares what is a free-form null": {
			versionList(v("v1", "config: "+freeForm)),
			versionList(v("v2", "config: {type: object, properties: {mode: {type: string, default: fast}}}")),
			"v1", "config: {mode: null}"},
		"the value becomes the default of the version that storage leaves": {
			versionList(v("v1", both)), versionList(v("v1", world.Size+", colour: {type: string, default: red}"), v("v2", world.Size)), "v1",
			"size: 1, colour: red"},
		"the value is the default of the one version that drops it": {
			versionList(v("v2", world.Size+", colour: {type: string, default: red}"), v("v1", world.Size+", colour: {type: string, default: blue}")),
			versionList(v("v2", world.Size), v("v1", world.Size+", colour: {type: string, default: blue}")), "v1", "size: 1, colour: red"},
		"a field that holds false goes": {
			versionList(v("v1", world.Size+", enabled: {type: boolean, default: true}")), versionList(v("v1", world.Size)), "v1", "enabled: false"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			before, source := fixture.New(w.Widgets, test.before...), w.Path(fixture.New(w.Widgets, test.after...))
			w.Inherit(before)
			w.Store(w.Widgets, fixture.Object(w.Widgets, test.version, "a", test.spec))

			for _, command := range []string{"plan", "apply", "apply"} {
				result := w.Exec(w.UserKubeconfig, "", world.Binary, command, "-f", source)
				labelAtEveryVersion(w, "a")
				// The old version may go, if the new one stays wide enough for the value.
				version := test.version
				if live := &w.CRD(w.Widgets).Spec; compat.FindVersion(live, version) == nil {
					version = compat.StorageVersion(live)
				}
				w.RequireSpec(version, "a", test.spec)
				assert.Equal(t, 1, result.Code, "%s%s", result.Stdout, result.Stderr)
				assert.Contains(t, result.Stdout, "default/a", command)
			}
			assert.False(t, isFenced(w))
		})
	}
}

func TestManagerStaysBlockedWhenAHeldObjectIsLabelled(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.At("v1alpha1", world.Size, world.Colour))
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v1alpha1", "a", "size: 1, colour: red"))
	w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.At("v1alpha1", world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release("", w.At("v1", world.Size, world.Shape))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)

	awaitLiveSchema(w)
	w.RunKubectl("", "label", "--namespace=default", w.Widgets, "a", "team=blue").Succeeds(t)
	w.RequireSpec("v1alpha1", "a", "size: 1, colour: red")
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)

	t.Log("the value can be moved to the new field, and then the update ends")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null, "shape": "red"}}`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.RequireSpec("v1", "a", "size: 1, shape: red")
}

func TestValueInAStatusSubresourceIsKept(t *testing.T) {
	w := world.Shared(t)
	at := func(name, status string) *fixture.CRD {
		version := fixture.VersionOf(name,
			fixture.Schema("{type: object, properties: {spec: "+freeForm+", status: {type: object, properties: {"+status+"}}}}"))
		version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
		return fixture.New(w.Widgets, version)
	}
	w.Inherit(at("v1", world.Size+","+world.Colour))
	w.StoreWidget("a", "size: 1")
	_, err := w.Objects(w.Widgets, "v1").Patch(
		w.Ctx,
		"a",
		types.MergePatchType,
		[]byte(`{"status": {"colour": "red"}}`),
		metav1.PatchOptions{},
		"status",
	)
	require.NoError(t, err)

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(at("v2", world.Size))).Stdout, "status.colour")
	labelAtEveryVersion(w, "a")
	assert.Equal(t, map[string]any{"colour": "red"}, w.List("v1")[0].Object["status"])
}

func TestDefaultThatChangesWithItsTypeLeavesTheValue(t *testing.T) {
	t.Parallel()
	const integer, either = "type: integer", "x-kubernetes-int-or-string: true"
	for name, port := range map[string]struct{ oldType, next string }{
		"to a string":                   {integer, "type: string, default: http"},
		"to a wider type":               {integer, either + ", default: http"},
		"to a narrower type":            {either, integer + ", default: 443"},
		"to a narrower type, with none": {"type: number", integer},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.Widget(world.Size))
			w.StoreWidget("a", "size: 1") // before the default, so it never stored one
			before := w.Widget(world.Size, "port: {default: 80, "+port.oldType+"}")
			w.Overwrite("someone", before)
			w.AdoptAsIs(before)
			w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, port: 80")

			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(w.Widget(world.Size, "port: {"+port.next+"}")))
			require.Contains(t, []int{0, 1}, result.Code, result.Stderr)
			awaitLiveSchema(w)
			w.RequireSpec("v1", "a", "size: 1, port: 80")
		})
	}
}

func TestInvalidObjectIsHarmedByEachNewWayOfBeingSo(t *testing.T) {
	t.Parallel()
	const small = "size: {type: integer, maximum: 10}"
	for name, test := range map[string]struct {
		colour string
		code   int
	}{
		"another type":             {"colour: {type: integer}", 1},
		"another enum":             {"colour: {type: string, enum: [blue]}", 1},
		"another rule":             {`colour: {type: string, x-kubernetes-validations: [{rule: "self != 'red'"}]}`, 1},
		"a bound that it is under": {"colour: {type: string, maxLength: 3}", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.Widget(world.Size, world.Colour))
			w.StoreWidget("a", "size: 99, colour: red")
			w.Overwrite("someone", w.Widget(small, world.Colour))
			w.AdoptAsIs(w.Widget(small, world.Colour))

			result := w.CLI(test.code, "apply", "-f", w.Path(w.Widget(small, test.colour)))
			if test.code != 0 {
				assert.Contains(t, result.Stdout, "default/a")
			}
			awaitLiveSchema(w)
			w.StoreWidget("like-it", "size: 1, colour: red")
			w.RequireSpec("v1", "a", "size: 99, colour: red")
		})
	}
}

func TestWebhookStaysWhileServedVersionsDiffer(t *testing.T) {
	t.Parallel()
	for _, storage := range []string{"v1", "v2"} {
		t.Run("stored at "+storage, func(t *testing.T) {
			w := world.Shared(t)
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			crd := webhook.Converted(w, world.CertificateOf(webhook.Server))
			crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = storage == "v1", storage == "v2"
			w.Inherit(crd)
			w.StoreWidget("a", "size: 7")

			crd.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(crd))
			labelAtEveryVersion(w, "a")
			w.RequireSpec("v1", "a", "size: 7")
			w.RequireSpec("v2", "a", "amount: 7")
			assert.Equal(t, 1, result.Code)
			assert.Contains(t, result.Stdout, "default/a")
		})
	}
}

func TestStorageStaysIfObjectsCouldNotBeRewritten(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{
		"a required field is immutable": `{type: object, required: [group], properties: {group: {type: string}, ` + world.Size + `},
			x-kubernetes-validations: [{rule: "self.group == oldSelf.group"}]}`,
		"a field has to grow": `{type: object, properties: {size: {type: integer, x-kubernetes-validations: [{rule: "self > oldSelf"}]}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.At("v1", world.Size))
			w.StoreWidget("a", "size: 1")
			source := w.Path(fixture.New(w.Widgets, versionWithSpec("v2", spec)))

			for _, command := range []string{"plan", "apply"} {
				assert.Contains(t, w.CLI(1, command, "-f", source, "--accept", "VersionRemoved:v1").Stdout, "default/a")
			}
			assert.Equal(t, []string{"v1"}, w.CRD(w.Widgets).Status.StoredVersions)
			w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 2}}`)
		})
	}
}

// trimByHand takes the other versions out of storedVersions, with no object rewritten.
func trimByHand(w *world.World, version string) {
	w.T.Helper()
	patch := fmt.Sprintf(`{"status": {"storedVersions": [%q]}}`, version)
	_, err := w.CRDs.Patch(w.Ctx, w.Widgets, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	require.NoError(w.T, err)
}

func TestStoredVersionsThatWereTrimmedByHand(t *testing.T) {
	t.Parallel()
	for name, old := range map[string]compat.Version{"served": fixture.Version("v1", world.Size),
		"unserved": world.NotServed(fixture.Version("v1", world.Size))} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.At("v1", world.Size))
			w.StoreWidget("a", "size: 1")
			// With no managedFields, nothing but the stored bytes tells of v1.
			w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"managedFields": [{}]}}`)
			moved := fixture.New(w.Widgets, old, fixture.Version("v2", world.Size))
			w.Overwrite("someone", moved)
			trimByHand(w, "v2")
			w.AdoptAsIs(moved)

			w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Size)))
			require.Len(t, awaitLiveSchema(w).Versions, 1)
			w.RequireSpec("v2", "a", "size: 1")
			requireListable(w, 1)
		})
	}
}

func TestRewriteThatAdmissionWouldAlterIsHeld(t *testing.T) {
	t.Parallel()
	for name, patch := range map[string]string{
		"drops a field":       `[{"op": "remove", "path": "/spec/colour"}]`,
		"changes a value":     `[{"op": "replace", "path": "/spec/colour", "value": "grey"}]`,
		"drops an annotation": `[{"op": "remove", "path": "/metadata/annotations/note"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.At("v1", world.Size, world.Colour))
			for _, name := range []string{"a", "b", "c"} {
				object := fixture.Object(w.Widgets, "v1", name, "size: 1, colour: red")
				object.SetAnnotations(map[string]string{"note": "keep"})
				w.Store(w.Widgets, object)
			}
			webhook := w.WidgetWebhook("Mutating", "UPDATE", 2,
				func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse { return world.Patched(patch) })

			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(w.At("v2", world.Size, world.Colour)))
			requireListable(w, 3)
			for _, object := range w.List("v2") {
				w.RequireSpec("v2", object.GetName(), "size: 1, colour: red")
				require.Equal(t, "keep", object.GetAnnotations()["note"])
			}
			assert.Equal(t, 1, result.Code)
			assert.Contains(t, result.Stdout, "Blocked")
			assert.Contains(t, result.Stdout, webhook)
		})
	}
}

func TestRewriteGoesOnIfAdmissionOnlyAdds(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.StoreWidget("a", "size: 1")
	w.WidgetWebhook("Mutating", "UPDATE", 2, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return world.Patched(`[{"op": "add", "path": "/spec/colour", "value": "grey"}]`)
	})
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Size, world.Colour)))
	require.Len(t, awaitLiveSchema(w).Versions, 1)
	w.RequireSpec("v2", "a", "size: 1, colour: grey")
}

func TestRewriteStopsAtTheFirstValueThatADryRunDidNotForetell(t *testing.T) {
	const count = 100
	w := world.Shared(t)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.ApplyMany(count)
	w.WidgetWebhook("Mutating", "UPDATE", 5, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if *request.DryRun {
			return world.Admitted()
		}
		return world.Patched(`[{"op": "add", "path": "/spec", "value": {}}]`)
	})
	result := w.CLI(1, "apply", "-f", w.Path(w.At("v2", world.Size, world.Colour)))
	emptied := slices.DeleteFunc(w.List("v1"),
		func(object unstructured.Unstructured) bool { return len(object.Object["spec"].(map[string]any)) > 0 })
	assert.LessOrEqual(t, len(emptied), objects.Concurrency, "only rewrites that were under way")
	for _, object := range emptied {
		assert.Contains(t, result.Stdout+result.Stderr, "default/"+object.GetName())
	}
}

func TestValueThatAConversionWebhookCarriesIsKept(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	v1, v2 := v("v1", world.Size+","+world.Colour), v("v2", world.Amount+","+world.Colour)
	for name, test := range map[string]struct{ before, after []compat.Version }{
		"the new storage version has no place for it": {versionList(v1), versionList(v1, v("v2", world.Amount))},
		"the only version left has no place for it":   {versionList(v1), versionList(v("v2", world.Amount))},
		"a served version loses the renamed field":    {versionList(v2, v1), versionList(v("v2", world.Colour), v1)},
		"the storage version loses the renamed field": {versionList(v1, v2), versionList(v1, v("v2", world.Colour))},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			before, after := fixture.New(w.Widgets, test.before...), fixture.New(w.Widgets, test.after...)
			after.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
			if len(test.before) > 1 {
				before.Spec.Conversion = after.Spec.Conversion
			}
			w.Inherit(before)
			w.StoreWidget("a", "size: 7, colour: red")

			result := w.CLI(1, "apply", "-f", w.Path(after))
			assert.Contains(t, result.Stdout, "default/a")
			awaitLiveSchema(w)
			w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"labels": {"team": "blue"}}}`)
			if len(test.before) > 1 {
				labelAtEveryVersion(w, "a")
			}
			w.RequireSpec("v1", "a", "size: 7, colour: red")
		})
	}
}

func TestObjectThatAConversionWebhookWouldEmptyIsNotMigrated(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	webhook.DropsColour.Store(true)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.StoreWidget("a", "size: 7, colour: red")
	w.StoreWidget("b", "size: 8, colour: ''")
	next := w.At("v2", world.Amount)
	next.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	source := w.Path(next)

	for _, command := range []string{"apply", "plan"} {
		output := w.CLI(1, command, "-f", source).Stdout
		assert.Contains(t, output, "spec.colour")
		assert.Contains(t, output, "default/a")
		assert.NotContains(t, output, "default/b")
	}
	w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"labels": {"written": "since"}}}`)
	w.RequireSpec("v1", "a", "size: 7, colour: red")

	backup := filepath.Join(t.TempDir(), "backup.yaml")
	w.CLI(0, "apply", "-f", source, "--accept", "VersionRemoved:v1", "--backup", backup)
	w.RequireSpec("v2", "a", "amount: 7")
	saved, err := os.ReadFile(backup)
	require.NoError(t, err)
	assert.Contains(t, string(saved), "colour: red")
}

func TestValueThatAConversionWebhookRespellsIsNoLoss(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	webhook.ListsColour.Store(true)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.StoreWidget("a", "size: 7, colour: red")
	next := w.At("v2", world.Amount, `paints: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [coat],
		items: {type: object, required: [coat], properties: {coat: {type: integer}, name: {type: string}}}}`)
	next.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	w.CLI(0, "apply", "-f", w.Path(next))
	w.RequireSpec("v2", "a", "amount: 7, paints: [{coat: 1, name: RED}]")
}

func TestMigrationLeavesAwkwardObjectsAsTheyAre(t *testing.T) {
	t.Parallel()
	for name, status := range map[string][2]bool{"status becomes a subresource": {false, true}, "status stops being one": {true, false}} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			at := func(name string, subresource bool) *fixture.CRD {
				version := fixture.VersionOf(name, fixture.Schema("{type: object, properties: {spec: "+freeForm+", status: "+freeForm+"}}"))
				if subresource {
					version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
				}
				return fixture.New(w.Widgets, version)
			}
			w.Inherit(at("v1", status[0]))
			object := fixture.Object(w.Widgets, "v1", "a",
				`big: 9007199254740993, tiny: 1.5e-300, none: null, empty: {}, list: [null, []], "": "<é>"`)
			object.SetFinalizers([]string{"example.com/hold"})
			w.Store(w.Widgets, object)
			var subresources []string
			if status[0] {
				subresources = []string{"status"}
			}
			_, err := w.Objects(w.Widgets, "v1").Patch(
				w.Ctx,
				"a",
				types.MergePatchType,
				[]byte(`{"status": {"phase": "Done"}}`),
				metav1.PatchOptions{},
				subresources...)
			require.NoError(t, err)
			require.NoError(t, w.Objects(w.Widgets, "v1").Delete(w.Ctx, "a", metav1.DeleteOptions{}))

			w.CLI(0, "apply", "-f", w.Path(at("v2", status[1])))
			requireListable(w, 1)
			stored := w.List("v2")[0]
			assert.Equal(t, object.Object["spec"], stored.Object["spec"])
			assert.Equal(t, map[string]any{"phase": "Done"}, stored.Object["status"])
		})
	}
}

func TestDefaultOfANewVersionChangesNoValue(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	w.StoreWidget("a", "size: 1")
	before := w.Widget(world.Size, "tier: {type: string, default: low}")
	w.Overwrite("someone", before)
	w.AdoptAsIs(before)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, tier: low")

	w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(w.At("v2", world.Size, "tier: {type: string, default: high}")))
	labelAtEveryVersion(w, "a")
	w.RequireSpec("v2", "a", "size: 1, tier: low")
}
