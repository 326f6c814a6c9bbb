package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func withStatusSubresource(version compat.Version) compat.Version {
	version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	return version
}

func (w *world) requireSourceIsLive(source *fixture.CRD) {
	w.t.Helper()
	require.Equal(w.t, fixture.Stored(source).Versions, w.awaitLiveSchema().Versions)
}

func TestHarmlessChangeGoesThrough(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const names = `names: {type: array, maxItems: %d, items: {type: string, maxLength: %d},
		x-kubernetes-validations: [{rule: "self.all(name, name.matches('^[a-z]+(-[a-z]+)*$'))"}]}`
	selectable := v("v1", size)
	selectable.SelectableFields = []apiextv1.SelectableField{{JSONPath: ".spec.size"}}
	madeSelectable := v("v1", size+", ref: {type: string}")
	madeSelectable.SelectableFields = []apiextv1.SelectableField{{JSONPath: ".spec.ref"}}
	stub := notServed(fixture.VersionOf("v1", fixture.Schema("{type: object}")))
	for name, test := range map[string]struct {
		before, after []compat.Version
		spec          string
	}{
		"a schemaless CRD with a status subresource gets a schema": {
			versionList(withStatusSubresource(fixture.VersionOf("v1", fixture.Schema(freeForm)))), versionList(withStatusSubresource(v("v1", size))), "size: 1"},
		"one bound rises and another falls under a rule": {
			versionList(v("v1", fmt.Sprintf(names, 10, 100000))), versionList(v("v1", fmt.Sprintf(names, 20000, 50))), "names: [a]"},
		"a selectable field is widened":   {versionList(selectable), versionList(v("v1", "size: {type: number}")), "size: 1"},
		"the old version stays as a stub": {versionList(v("v1", size)), versionList(stub, v("v2", size)), "size: 1"},
		"an object becomes a selectable string": {
			versionList(v("v1", size+", ref: "+freeForm)), versionList(madeSelectable), "size: 1"},
		"storage moves to a version that is not served": {
			versionList(v("v1", size)), versionList(v("v3", size), notServed(v("v2", size))), "size: 1"},
		"an object becomes free-form": {
			versionList(v("v1", "ref: {type: object, properties: {"+size+"}}")), versionList(v("v1", "ref: "+freeForm)), "ref: {size: 1}"},
		"a list becomes anything": {
			versionList(v("v1", "all: {type: array, items: {type: string}}")), versionList(v("v1", "all: {x-kubernetes-preserve-unknown-fields: true}")), "all: [a]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			if len(test.before[0].SelectableFields)+len(test.after[0].SelectableFields) > 0 && !w.serverIsAtLeast("1.31") {
				t.Skip("this server has no selectable fields")
			}
			w.install("someone", fixture.New(w.widgets, test.before...))
			w.storeWidget("a", test.spec)
			source := fixture.New(w.widgets, test.after...)
			for _, command := range []string{"plan", "apply"} {
				require.Equal(t, "Current", w.printed(0, command, "-f", w.path(source), "--adopt", "IfUnclaimed", "--assume-newer")[0].State, command)
			}
			w.requireSourceIsLive(source)
			w.requireSpec(compat.ServedVersions(&source.Spec)[0], "a", test.spec)
		})
	}
}

func TestChangedDefaultIsPinned(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const hour = "wait: {type: string, default: 1h}"
	for name, after := range map[string][]compat.Version{
		"respelt":                {v("v1", size+", wait: {type: string, default: 1h0m0s}")},
		"removed":                {v("v1", size+", wait: {type: string}")},
		"gone into a free-form":  {versionWithSpec("v1", freeForm)},
		"in the next version":    {v("v2", size+", wait: {type: string, default: 2h}")},
		"while storage is moved": {v("v1", size+", wait: {type: string, default: 2h}"), v("v2", size+", wait: {type: string, default: 2h}")},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", w.widget(size))
			w.storeWidget("unset", "size: 1") // before the default, so it never stored one
			w.overwrite("someone", w.widget(size, hour))
			w.storeWidget("set", "size: 1, wait: 5m")
			source := fixture.New(w.widgets, after...)
			for _, command := range []string{"plan", "apply"} {
				require.Equal(t, "Current", w.printed(0, command, "-f", w.path(source), "--adopt", "IfUnclaimed", "--assume-newer")[0].State, command)
			}
			w.requireSourceIsLive(source)
			w.requireSpec(compat.StorageVersion(&source.Spec), "unset", "size: 1, wait: 1h")
			w.requireSpec(compat.StorageVersion(&source.Spec), "set", "size: 1, wait: 5m")
		})
	}
}

func TestFindingHoldsOnlyItself(t *testing.T) {
	t.Parallel()
	const small = "size: {type: integer, maximum: 10}"
	ruled := func(rule, properties string) compat.Version {
		return versionWithSpec("v1", fmt.Sprintf("{type: object, x-kubernetes-validations: [{rule: %q}], properties: {%s}}", rule, properties))
	}
	for name, test := range map[string]struct {
		after compat.Version
		left  []string
	}{
		"a field stays, and a bound applies": {fixture.Version("v1", small), []string{"FieldRemoved:spec.colour"}},
		"a rule that needs the held type waits with it": {
			ruled("!has(self.colour) || self.colour > 0", small+", colour: {type: integer}"), []string{"RuleAdded:spec", "TypeChanged:spec.colour"}},
		"a bound that the held field would break waits too": {
			versionWithSpec("v1", "{type: object, maxProperties: 1, properties: {"+small+"}}"), []string{"BoundTightened:spec", "FieldRemoved:spec.colour"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.inherit(w.widget(size, colour, shape))
			w.storeWidget("a", "size: 1, colour: red")
			source := fixture.New(w.widgets, test.after)
			w.cli(1, "apply", "-f", w.path(source))
			var left []string
			for _, finding := range compat.Compare(w.awaitLiveSchema(), fixture.Stored(source)).Findings {
				left = append(left, finding.ID())
			}
			assert.Equal(t, test.left, left)
			w.patchObject(w.widgets, "v1", "a", `{"spec": {"size": 2}}`)
			w.requireSpec("v1", "a", "size: 2, colour: red")

			generation := w.crd(w.widgets).Generation
			w.cli(1, "apply", "-f", w.path(source))
			assert.Equal(t, generation, w.crd(w.widgets).Generation, "a Blocked CRD is at rest")
		})
	}
}

func TestVersionStaysServedWhileAHeldFindingNeedsIt(t *testing.T) {
	w := shared(t)
	w.inherit(fixture.New(w.widgets, fixture.Version("v2", size), fixture.Version("v1", size+","+colour)))
	w.storeWidget("a", "size: 1, colour: red")
	source := fixture.New(w.widgets, fixture.Version("v2", size), fixture.Version("v1", size))
	source.Spec.Versions[1].Served = false
	apply := []string{"apply", "-f", w.path(source), "--assume-newer"}

	assert.Contains(t, w.cli(1, apply...).stdout, "FieldRemoved:spec.colour")
	w.requireSpec("v1", "a", "size: 1, colour: red")
	generation := w.crd(w.widgets).Generation
	w.cli(1, apply...)
	assert.Equal(t, generation, w.crd(w.widgets).Generation, "a Blocked CRD is at rest")

	w.patchObject(w.widgets, "v1", "a", `{"spec": {"colour": null}}`)
	w.cli(0, apply...)
	assert.Equal(t, []string{"v2"}, compat.ServedVersions(&w.crd(w.widgets).Spec))
}

func (w *world) applyUnforced(version, manager, spec string) error {
	object := fixture.Object(w.widgets, version, "a", spec)
	_, err := w.objects(w.widgets, version).Apply(w.ctx, "a", object, metav1.ApplyOptions{FieldManager: manager})
	return err
}

func TestRenamedFieldIsMovedByServerSideApply(t *testing.T) {
	w := shared(t)
	w.install("someone", w.at("v1", colour))
	require.NoError(t, w.applyUnforced("v1", "gitops", "colour: red"))
	w.manager()
	w.release("{name: "+w.widgets+", adopt: IfUnclaimed}", w.at("v2", "color: {type: string}"))
	w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.awaitLiveSchema()
	require.NoError(t, w.applyUnforced("v2", "gitops", "color: red"))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.requireSpec("v2", "a", "color: red")
}

func TestServerSideApplyWorksAfterStorageGainsADefault(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v2"} {
		t.Run("at "+version, func(t *testing.T) {
			w := shared(t)
			w.install("someone", w.at("v1", size))
			require.NoError(t, w.applyUnforced("v1", "gitops", "size: 1"))
			source := fixture.New(w.widgets, fixture.Version("v1", size), fixture.Version("v2", size+", tier: {type: string, default: low}"))
			w.cli(0, "apply", "-f", w.path(source), "--adopt", "IfUnclaimed")
			assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions)
			for _, spec := range []string{"size: 2", "size: 3"} {
				require.NoError(t, w.applyUnforced(version, "gitops", spec))
			}
			w.requireSpec("v2", "a", "size: 3, tier: low")
		})
	}
}

func TestGlobAcceptsOnlyUnderStatus(t *testing.T) {
	w := shared(t)
	at := func(status string) *fixture.CRD {
		return fixture.New(w.widgets, withStatusSubresource(fixture.VersionOf("v1",
			fixture.Schema("{type: object, properties: {spec: "+freeForm+", status: {type: object, properties: {"+status+"}}}}"))))
	}
	w.install("someone", at(size+","+colour+","+shape))
	w.storeWidget("a", "size: 1")
	_, err := w.objects(w.widgets, "v1").Patch(w.ctx, "a", types.MergePatchType, []byte(`{"status": {"size": 1, "colour": "red", "shape": "round"}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	w.manager()
	w.release(`{name: "*", adopt: IfUnclaimed, accept: ["FieldRemoved:status", "TypeChanged:status.shape"]}`, at(size+", shape: {type: integer}"))
	w.await(w.widgets, v1alpha1.StateCurrent)
	assert.Equal(t, fixture.Content("size: 1"), w.list("v1")[0].Object["status"])

	for _, accept := range []string{`"FieldRemoved:spec"`, `"FieldRemoved:status", "FieldRemoved:."`, `"SubresourceRemoved:status"`, `"FieldRemoved:statusCode"`} {
		policy := w.file("policy.yaml", policyYAML("other", `sources: [{directory: `+w.folder(at(size))+`}], rules: [{name: "*", accept: [`+accept+`]}]`))
		assert.Contains(t, w.cli(2, "plan", "--policy-file", policy, "--bundle-dir", w.bundles).stderr, "exact CRD name")
	}
}

func TestAcceptInOneVersionLetsNoOtherFindingThrough(t *testing.T) {
	w := shared(t)
	w.inherit(fixture.New(w.widgets, fixture.Version("v2", size), fixture.Version("v1", size)))
	w.storeWidget("a", "size: 5")
	ruled := versionWithSpec("v1", `{type: object, x-kubernetes-validations: [{rule: "self.size < 3"}], properties: {`+size+`}}`)
	source := w.path(fixture.New(w.widgets, fixture.Version("v2", "size: {type: string}"), ruled))
	assert.Contains(t, w.cli(1, "plan", "-f", source, "--accept", "RuleAdded:spec").stdout, "=TypeChanged:spec.size")
}
