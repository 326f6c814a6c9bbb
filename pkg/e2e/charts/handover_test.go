package charts

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// storeIn stores an object in each CRD, and returns a check that all are still there.
func storeIn(w *world.World, crds ...string) (requireKept func(when string)) {
	w.T.Helper()
	var stored []metav1.Object
	for _, name := range crds {
		w.Store(name, fixture.Object(name, "v1", "kept", "size: 1"))
		object, err := w.Objects(name, "v1").Get(w.Ctx, "kept", metav1.GetOptions{})
		require.NoError(w.T, err)
		stored = append(stored, object)
	}
	return func(when string) {
		w.T.Helper()
		for i, name := range crds {
			require.Nil(w.T, w.CRD(name).DeletionTimestamp, when)
			object, err := w.Objects(name, "v1").Get(w.Ctx, "kept", metav1.GetOptions{})
			require.NoError(w.T, err, when)
			require.Equal(w.T, stored[i].GetUID(), object.GetUID(), when)
			require.Equal(w.T, fixture.Content("{size: 1}"), object.Object["spec"], when)
		}
	}
}

func TestExamplesUpgradeFromAReleaseThatHadTheCRDs(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, node := w.T, newNode(w, helm)
		for _, example := range []string{"example-crd", "example-operator"} {
			parent := copyExample(w, helm, example, example)
			for _, folder := range []string{"templates", "crds"} {
				t.Log(example, "from", folder)
				name := folder + "." + example + ".example.com"
				w.Helm(helm, "install", "op", w.Chart(name, map[string]string{folder + "/crds.yaml": fixture.YAML(fixture.Simple(name, world.Size))})).Succeeds(t)
				requireKept := storeIn(w, name)
				w.File(example+"/files/crds/widgets.yaml", fixture.YAML(fixture.Simple(name, world.Size+","+world.Colour)))
				node.run("upgrade", "op", parent).Succeeds(t)
				assert.True(t, w.AwaitEntry("op."+w.Name, name, v1alpha1.StateCurrent).Owned)
				assert.True(t, w.Has(name, "spec.colour"))
				node.run("uninstall", "op").Succeeds(t)
				requireKept("after the upgrade and an uninstall")
				w.RunKubectl("", "delete", "validatingadmissionpolicies,validatingadmissionpolicybindings", "--all").Succeeds(t)
			}
		}
	})
}

func TestNoSlipInTheHandOverLosesAnObject(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, node, parent := w.T, newNode(w, helm), exampleChart(w, helm)
		sidecar, err := os.ReadFile(filepath.Join(parent, "templates/crd-manager.yaml"))
		require.NoError(t, err)
		for i, slip := range []struct {
			name, set, refusal string
			before             func(moved string)
		}{
			{name: "a file is forgotten, and nothing is listed", set: "image=a"},
			{name: "a listed name is mistyped", set: "crd-manager.protectHook.crds={widgts.example.com}", refusal: `have a CRD "widgts.example.com"`},
			{name: "a value is mistyped", set: "crd-manager.protectHooks.enabled=true", refusal: "protectHooks"},
			{name: "the glob is mistyped", set: "crd-manager.parentCRDs.glob=file/*", refusal: "matches no file"},
			{name: "the rule is missing", set: "crd-manager.policy.rules[0].name=none.example.com"},
			{name: "the include is missing", set: "image=a", before: func(string) { w.File("example/templates/crd-manager.yaml", "") }},
			{name: "the operator has erased Helm's marks", set: "image=a", before: func(moved string) { w.Replace("operator", fixture.Simple(moved, world.Size)) }},
		} {
			t.Log(slip.name)
			moved, forgotten := fmt.Sprintf("moves.s%d.example.com", i), fmt.Sprintf("forgets.s%d.example.com", i)
			old := w.Chart(moved, map[string]string{"templates/crds.yaml": fixture.YAML(fixture.Simple(moved, world.Size), fixture.Simple(forgotten, world.Size))})
			w.Helm(helm, "install", "op", old).Succeeds(t)
			requireKept := storeIn(w, moved, forgotten)
			w.File("example/files/crds/widgets.yaml", fixture.YAML(fixture.Simple(moved, world.Size)))
			w.File("example/templates/crd-manager.yaml", string(sidecar))
			if slip.before != nil {
				slip.before(moved)
			}
			upgrade := node.run("upgrade", "op", parent, "--set", slip.set, "--set", "crd-manager.guard.enabled=false")
			assert.Equal(t, slip.refusal != "", upgrade.Code != 0, upgrade.Stderr)
			assert.Contains(t, upgrade.Stderr, slip.refusal)
			requireKept(slip.name)
			node.run("uninstall", "op").Succeeds(t)
		}
	})
}

func TestRollbackToAFailedHandOverLosesNothing(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, parent, crd := w.T, exampleChart(w, helm), fixture.YAML(fixture.Simple(world.ExampleWidgets, world.Size))
		old := w.Chart("old", map[string]string{"templates/crds.yaml": crd})
		w.File("example/files/crds/widgets.yaml", crd)
		w.Helm(helm, "install", "op", old).Succeeds(t)
		requireKept := storeIn(w, world.ExampleWidgets)
		require.NotZero(t, w.Helm(helm, "upgrade", "op", parent, "--timeout=1s").Code, "no pod starts, as with an image that cannot be pulled")
		w.Helm(helm, "upgrade", "op", old).Succeeds(t)
		w.RunKubectl("", "delete", "jobs", "--all", "-n", w.Name).Succeeds(t)
		newNode(w, helm).run("rollback", "op").Succeeds(t)
		requireKept("after the rollback")
	})
}

func TestHandOverKeepsTheChartsOwnObjects(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		const widget = "{apiVersion: example.com/%s, kind: Widget, metadata: {name: own, namespace: default}, spec: {size: 1}}"
		t, node, parent, crd := w.T, newNode(w, helm), exampleChart(w, helm), fixture.YAML(fixture.Simple(world.ExampleWidgets, world.Size))
		w.Helm(helm, "install", "op", w.Chart("old", map[string]string{"templates/crds.yaml": crd})).Succeeds(t)
		w.CLI(0, "wait", world.ExampleWidgets)
		w.Helm(helm, "upgrade", "op", w.Chart("old", map[string]string{"templates/own.yaml": fmt.Sprintf(widget, "v1")})).Succeeds(t)
		w.File("example/files/crds/widgets.yaml", fixture.YAML(fixture.New(world.ExampleWidgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size))))
		w.File("example/files/objects/own.yaml", fmt.Sprintf(widget, "v2"))
		assert.Contains(t, node.run("upgrade", "op", parent).Stderr, "parentObjects.glob does not match")
		assert.Contains(t, node.run("upgrade", "op", parent, "--set", "crd-manager.parentObjects.glob=files/objects/*").Stderr, "would delete Widget own")
		w.File("example/files/objects/own.yaml", fmt.Sprintf(widget, "v1"))
		node.run("upgrade", "op", parent, "--set", "crd-manager.enabled=false").Succeeds(t)
		w.RequireObject(world.ExampleWidgets, "own", "size: 1")
	})
}

// The recipes of docs/helm-handover.md for a chart that cannot be changed, and for the way back.
func TestBesideAThirdPartysChart(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		const inFolder, templated = "folders.example.com", "templates.example.com"
		t, node, policy := w.T, newNode(w, helm), "crd-manager."+w.Name
		theirs := func(properties string) string {
			return w.Chart("theirs", map[string]string{
				"crds/crd.yaml": fixture.YAML(fixture.Simple(inFolder, world.Size)), "templates/crd.yaml": fixture.YAML(fixture.Simple(templated, properties)),
			})
		}
		ours := fixture.YAML(fixture.Simple(inFolder, world.Size+","+world.Colour))
		values := w.File("values.yaml", `{waitHook: {enabled: true}, policy: {embedded: [], rules: [{name: `+templated+`, mode: Require, protect: Delete, optional: true}]}}`)
		node.run("install", "crd-manager", world.ChartPath("crd-manager"), "-f", values, "--set-file", "bundles.a="+w.File("ours.yaml", ours)).Succeeds(t)
		w.Helm(helm, "install", "theirs", theirs(world.Size), "--skip-crds").Succeeds(t)
		requireKept := storeIn(w, inFolder, templated)
		awaitGuard(w, templated)
		w.Helm(helm, "upgrade", "theirs", theirs(world.Size+","+world.Shape)).Succeeds(t)
		assert.True(t, w.Has(templated, "spec.shape"))
		assert.True(t, w.Has(inFolder, "spec.colour"))
		assert.False(t, w.AwaitEntry(policy, templated, v1alpha1.StateForeign).Owned)

		t.Log("the way back to Helm")
		node.run("uninstall", "crd-manager").Succeeds(t)
		w.RunKubectl("", "delete", "crdpolicy", policy).Succeeds(t)
		w.CLI(0, "release", inFolder)
		w.File("theirs/templates/more.yaml", fixture.YAML(fixture.Simple(inFolder, world.Size+","+world.Colour+","+world.Shape)))
		back := []string{"upgrade", "theirs", filepath.Join(w.Bundles, "theirs"), "--take-ownership"}
		if helm == "helm4" {
			back = append(back, "--force-conflicts")
		}
		w.Helm(helm, back...).Succeeds(t)
		assert.Equal(t, "theirs", w.CRD(inFolder).Annotations["meta.helm.sh/release-name"])
		assert.True(t, w.Has(inFolder, "spec.shape"))
		requireKept("after the way back")
	})
}
