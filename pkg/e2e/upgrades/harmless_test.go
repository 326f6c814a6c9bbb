package upgrades

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func withStatusSubresource(version compat.Version) compat.Version {
	version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	return version
}

func requireSourceIsLive(w *world.World, source *fixture.CRD) {
	w.T.Helper()
	require.Equal(w.T, fixture.Stored(source).Versions, awaitLiveSchema(w).Versions)
}

func TestHarmlessChangeGoesThrough(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const names = `names: {type: array, maxItems: %d, items: {type: string, maxLength: %d},
		x-kubernetes-validations: [{rule: "self.all(name, name.matches('^[a-z]+(-[a-z]+)*$'))"}]}`
	selectable := v("v1", world.Size)
	selectable.SelectableFields = []apiextv1.SelectableField{{JSONPath: ".spec.size"}}
	madeSelectable := v("v1", world.Size+", ref: {type: string}")
	madeSelectable.SelectableFields = []apiextv1.SelectableField{{JSONPath: ".spec.ref"}}
	stub := world.NotServed(fixture.VersionOf("v1", fixture.Schema("{type: object}")))
	for name, test := range map[string]struct {
		before, after []compat.Version
		spec          string
	}{
		"a schemaless CRD with a status subresource gets a schema": {
			versionList(withStatusSubresource(fixture.VersionOf("v1", fixture.Schema(freeForm)))),
			versionList(withStatusSubresource(v("v1", world.Size))), "size: 1"},
		"one bound rises and another falls under a rule": {
			versionList(v("v1", fmt.Sprintf(names, 10, 100000))), versionList(v("v1", fmt.Sprintf(names, 20000, 50))), "names: [a]"},
		"a selectable field is widened":   {versionList(selectable), versionList(v("v1", "size: {type: number}")), "size: 1"},
		"the old version stays as a stub": {versionList(v("v1", world.Size)), versionList(stub, v("v2", world.Size)), "size: 1"},
		"an object becomes a selectable string": {
			versionList(v("v1", world.Size+", ref: "+freeForm)), versionList(madeSelectable), "size: 1"},
		"storage moves to a version that is not served": {
			versionList(v("v1", world.Size)), versionList(v("v3", world.Size), world.NotServed(v("v2", world.Size))), "size: 1"},
		"an object becomes free-form": {
			versionList(v("v1", "ref: {type: object, properties: {"+world.Size+"}}")), versionList(v("v1", "ref: "+freeForm)), "ref: {size: 1}"},
		"a list becomes anything": {
			versionList(v("v1", "all: {type: array, items: {type: string}}")),
			versionList(v("v1", "all: {x-kubernetes-preserve-unknown-fields: true}")), "all: [a]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			if len(test.before[0].SelectableFields)+len(test.after[0].SelectableFields) > 0 && !w.ServerIsAtLeast("1.31") {
				t.Skip("this server has no selectable fields")
			}
			w.Install("someone", fixture.New(w.Widgets, test.before...))
			w.StoreWidget("a", test.spec)
			source := fixture.New(w.Widgets, test.after...)
			for _, command := range []string{"plan", "apply"} {
				require.Equal(t, "Current", w.Printed(0, command, "-f", w.Path(source), "--adopt", "IfUnclaimed", "--assume-newer")[0].State, command)
			}
			w.CLI(0, "apply", "-f", w.Path(source), "--accept", "UnknownFieldsPruned:.") // what was free-form stays so until then
			requireSourceIsLive(w, source)
			w.RequireSpec(compat.ServedVersions(&source.Spec)[0], "a", test.spec)
		})
	}
}

func TestChangedDefaultIsPinned(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const hour = "wait: {type: string, default: 1h}"
	for name, after := range map[string][]compat.Version{
		"respelt":               {v("v1", world.Size+", wait: {type: string, default: 1h0m0s}")},
		"removed":               {v("v1", world.Size+", wait: {type: string}")},
		"gone into a free-form": {versionWithSpec("v1", freeForm)},
		"in the next version":   {v("v2", world.Size+", wait: {type: string, default: 2h}")},
		"while storage is moved": {v("v1", world.Size+", wait: {type: string, default: 2h}"),
			v("v2", world.Size+", wait: {type: string, default: 2h}")},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.Widget(world.Size))
			w.StoreWidget("unset", "size: 1") // before the default, so it never stored one
			w.Overwrite("someone", w.Widget(world.Size, hour))
			w.StoreWidget("set", "size: 1, wait: 5m")
			source := fixture.New(w.Widgets, after...)
			for _, command := range []string{"plan", "apply"} {
				require.Equal(t, "Current", w.Printed(0, command, "-f", w.Path(source), "--adopt", "IfUnclaimed", "--assume-newer")[0].State, command)
			}
			requireSourceIsLive(w, source)
			w.RequireSpec(compat.StorageVersion(&source.Spec), "unset", "size: 1, wait: 1h")
			w.RequireSpec(compat.StorageVersion(&source.Spec), "set", "size: 1, wait: 5m")
		})
	}
}

func TestFindingHoldsOnlyItself(t *testing.T) {
	t.Parallel()
	const small, shapeRemoved = "size: {type: integer, maximum: 10}", "FieldRemoved:spec.shape"
	ruled := func(rule, properties string) compat.Version {
		return versionWithSpec("v1", fmt.Sprintf("{type: object, x-kubernetes-validations: [{rule: %q}], properties: {%s}}", rule, properties))
	}
	for name, test := range map[string]struct {
		after compat.Version
		left  []string
	}{
		"a field stays, and a bound applies": {fixture.Version("v1", small), []string{world.ColourRemoved, shapeRemoved}},
		"a rule that needs the held bound waits with it": {
			ruled("self.colour.split('').all(a, self.colour.split('').all(b, a <= b || a > b))", small+", colour: {type: string, maxLength: 2}"),
			[]string{"RuleAdded:spec", "BoundTightened:spec.colour", shapeRemoved}},
		"a bound that the held field would break waits too": {
			versionWithSpec("v1", "{type: object, maxProperties: 1, properties: {"+small+"}}"),
			[]string{"BoundTightened:spec", world.ColourRemoved, shapeRemoved}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(world.Size, world.Colour, world.Shape))
			w.StoreWidget("a", "size: 1, colour: red")
			source := fixture.New(w.Widgets, test.after)
			w.CLI(1, "apply", "-f", w.Path(source))
			var left []string
			for _, finding := range compat.Compare(awaitLiveSchema(w), fixture.Stored(source)).Findings {
				left = append(left, finding.ID())
			}
			assert.Equal(t, test.left, left)
			w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 2}}`)
			w.RequireSpec("v1", "a", "size: 2, colour: red")

			generation := w.CRD(w.Widgets).Generation
			w.CLI(1, "apply", "-f", w.Path(source))
			assert.Equal(t, generation, w.CRD(w.Widgets).Generation, "a Blocked CRD is at rest")
		})
	}
}

func TestVersionStaysServedWhileAHeldFindingNeedsIt(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(fixture.New(w.Widgets, fixture.Version("v2", world.Size), fixture.Version("v1", world.Size+","+world.Colour)))
	w.StoreWidget("a", "size: 1, colour: red")
	source := fixture.New(w.Widgets, fixture.Version("v2", world.Size), fixture.Version("v1", world.Size))
	source.Spec.Versions[1].Served = false
	apply := []string{"apply", "-f", w.Path(source), "--assume-newer"}

	assert.Contains(t, w.CLI(1, apply...).Stdout, "FieldRemoved:spec.colour")
	w.RequireSpec("v1", "a", "size: 1, colour: red")
	generation := w.CRD(w.Widgets).Generation
	w.CLI(1, apply...)
	assert.Equal(t, generation, w.CRD(w.Widgets).Generation, "a Blocked CRD is at rest")

	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null}}`)
	w.CLI(0, apply...)
	assert.Equal(t, []string{"v2"}, compat.ServedVersions(&w.CRD(w.Widgets).Spec))
}

func applyUnforced(w *world.World, version, manager, spec string) error {
	object := fixture.Object(w.Widgets, version, "a", spec)
	_, err := w.Objects(w.Widgets, version).Apply(w.Ctx, "a", object, metav1.ApplyOptions{FieldManager: manager})
	return err
}

func TestRenamedFieldIsMovedByServerSideApply(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.At("v1", world.Colour))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "colour: red"))
	w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.At("v2", "color: {type: string}"))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	awaitLiveSchema(w)
	require.NoError(t, applyUnforced(w, "v2", "gitops", "color: red"))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.RequireSpec("v2", "a", "color: red")
}

func TestServerSideApplyWorksAfterStorageGainsADefault(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v2"} {
		t.Run("at "+version, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.At("v1", world.Size))
			require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1"))
			source := fixture.New(w.Widgets, fixture.Version("v1", world.Size),
				fixture.Version("v2", world.Size+", tier: {type: string, default: low}"))
			w.CLI(0, "apply", "-f", w.Path(source), "--adopt", "IfUnclaimed")
			assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
			for _, spec := range []string{"size: 2", "size: 3"} {
				require.NoError(t, applyUnforced(w, version, "gitops", spec))
			}
			w.RequireSpec("v2", "a", "size: 3, tier: low")
			if version == "v2" { // v1 has no such field
				require.NoError(t, applyUnforced(w, "v2", "gitops", "size: 3, tier: high"), "the default that the rewrite stored is nobody's")
				w.RequireSpec("v2", "a", "size: 3, tier: high")
			}
		})
	}
}

func TestGlobAcceptsOnlyUnderStatus(t *testing.T) {
	w := world.Shared(t)
	at := func(status string) *fixture.CRD {
		return fixture.New(w.Widgets, withStatusSubresource(fixture.VersionOf("v1",
			fixture.Schema("{type: object, properties: {spec: "+freeForm+", status: {type: object, properties: {"+status+"}}}}"))))
	}
	w.Install("someone", at(world.Size+","+world.Colour+","+world.Shape))
	w.StoreWidget("a", "size: 1")
	_, err := w.Objects(w.Widgets, "v1").Patch(
		w.Ctx,
		"a",
		types.MergePatchType,
		[]byte(`{"status": {"size": 1, "colour": "red", "shape": "round"}}`),
		metav1.PatchOptions{},
		"status",
	)
	require.NoError(t, err)
	w.Manager()
	w.Release(`{name: "*", adopt: IfUnclaimed, accept: ["FieldRemoved:status", "TypeChanged:status.shape"]}`,
		at(world.Size+", shape: {type: integer}"))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, fixture.Content("size: 1"), w.List("v1")[0].Object["status"])

	for _, accept := range []string{`"FieldRemoved:spec"`, `"FieldRemoved:status", "FieldRemoved:."`, `"SubresourceRemoved:status"`,
		`"FieldRemoved:statusCode"`} {
		policy := w.File("policy.yaml",
			world.PolicyYAML("other", `sources: [{directory: `+w.Folder(at(world.Size))+`}], rules: [{name: "*", accept: [`+accept+`]}]`))
		assert.Contains(t, w.CLI(2, "plan", "--policy-file", policy, "--bundle-dir", w.Bundles).Stderr, "exact CRD name")
	}
}

func TestAcceptInOneVersionLetsNoOtherFindingThrough(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(fixture.New(w.Widgets, fixture.Version("v2", world.Size), fixture.Version("v1", world.Size)))
	w.StoreWidget("a", "size: 5")
	ruled := versionWithSpec("v1", `{type: object, x-kubernetes-validations: [{rule: "self.size < 3"}], properties: {`+world.Size+`}}`)
	source := w.Path(fixture.New(w.Widgets, fixture.Version("v2", "size: {type: string}"), ruled))
	assert.Contains(t, w.CLI(1, "plan", "-f", source, "--accept", "RuleAdded:spec").Stdout, "=TypeChanged:spec.size")
}
