package node

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const helmsClaim = "meta.helm.sh/release-name"

// installOldChart installs the release "op" of a chart that has the CRDs in a folder, and returns the chart.
func (w *nodeWorld) installOldChart(folder string, crds ...*fixture.CRD) string {
	w.T.Helper()
	chart := w.Chart("old", map[string]string{folder + "/crds.yaml": fixture.YAML(crds...)})
	w.helm("install", "op", chart).Succeeds(w.T)
	return chart
}

// storeIn stores an object in each CRD, and returns a check that all are still there.
func (w *nodeWorld) storeIn(crds ...string) (requireKept func(when string)) {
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

func TestHandOverUnderARunningOperator(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		op := w.operator()
		op.editCRD("helm.sh/resource-policy: keep", "") // so that only the hook saves it
		op.deploy("--set=crd-manager.enabled=false").Succeeds(t)
		op.storeWidget(1, "a", "size: 1, colour: red")
		op.awaitWork(1, "a", "size: 1, colour: red")
		before := w.CRD(w.Widgets)
		require.Contains(t, before.Annotations, helmsClaim)

		op.deploy("--reset-values").Succeeds(t)
		assert.True(t, w.AwaitEntry(w.policyOf("op"), w.Widgets, v1alpha1.StateCurrent).Owned)
		op.awaitGatedRollout()
		op.awaitWork(1, "a", "size: 1, colour: red")
		after := w.CRD(w.Widgets)
		assert.Equal(t, before.UID, after.UID)
		assert.NotContains(t, after.Annotations, helmsClaim)
		assert.Empty(t, op.errorsOf(1))
	})
}

func TestExamplesUpgradeFromAReleaseThatHadTheCRDs(t *testing.T) {
	t.Parallel()
	for _, from := range []struct{ example, folder string }{
		{"example-crd", "templates"}, {"example-crd", "crds"}, {"example-operator", "crds"},
	} {
		t.Run(from.example+" from "+from.folder, func(t *testing.T) {
			forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
				w.installOldChart(from.folder, w.Widget(world.Size))
				requireKept := w.storeIn(w.Widgets)
				parent := w.example(from.example)
				w.ship(w.Widget(world.Size, world.Colour))
				w.helm("upgrade", "op", parent).Succeeds(t)
				assert.True(t, w.AwaitEntry(w.policyOf("op"), w.Widgets, v1alpha1.StateCurrent).Owned)
				assert.True(t, w.Has(w.Widgets, "spec.colour"))
				w.helm("uninstall", "op").Succeeds(t)
				requireKept("after the upgrade and an uninstall")
			})
		})
	}
}

// In each case the old chart has two CRDs, and the new one has forgotten the file of one.
func TestNoSlipInTheHandOverLosesAnObject(t *testing.T) {
	t.Parallel()
	for _, slip := range []struct {
		name, values, refusal string
		before                func(*nodeWorld)
		hasNoManager          bool
	}{
		{name: "nothing is listed"},
		{
			name: "a listed name is mistyped", values: "protectHook: {crds: [widgts.example.com]}",
			refusal: `have a CRD "widgts.example.com"`,
		},
		{name: "a value is mistyped", values: "protectHooks: {enabled: true}", refusal: "protectHooks"},
		{name: "the glob is mistyped", values: "parentCRDs: {glob: file/*}", refusal: "matches no file"},
		{name: "the rule is missing", values: "policy: {rules: [{name: none.example.com}]}"},
		{
			name: "the include is missing", hasNoManager: true,
			before: func(w *nodeWorld) { w.File("example/templates/crd-manager.yaml", "") },
		},
		{
			name:   "the operator has erased the marks of Helm",
			before: func(w *nodeWorld) { w.Replace("operator", w.Widget(world.Size)) },
		},
	} {
		t.Run(slip.name, func(t *testing.T) {
			forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
				forgotten, parent := w.CRDName("gadgets"), w.parentChart()
				w.installOldChart("templates", w.Widget(world.Size), fixture.Simple(forgotten, world.Size))
				requireKept := w.storeIn(w.Widgets, forgotten)
				w.ship(w.Widget(world.Size))
				if slip.before != nil {
					slip.before(w)
				}
				upgrade := w.helm("upgrade", "op", parent, "-f", w.File("values.yaml", "crd-manager: {"+slip.values+"}"))
				require.Equal(t, slip.refusal != "", upgrade.Code != 0, upgrade.Stderr)
				assert.Contains(t, upgrade.Stderr, slip.refusal)
				if upgrade.Code == 0 && !slip.hasNoManager {
					w.awaitManager("op")
				}
				requireKept("after the upgrade")
			})
		})
	}
}

func TestRollbackToAFailedHandOverLosesNothing(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		old, parent := w.installOldChart("templates", w.Widget(world.Size)), w.parentChart()
		w.ship(w.Widget(world.Size))
		requireKept := w.storeIn(w.Widgets)
		late := testnode.MissingRepository + "-" + w.Name
		require.NotZero(t, w.helm("upgrade", "op", parent, "--timeout=3s", "--set=crd-manager.image.repository="+late).Code)
		w.awaitFailedPull(allPods)
		w.helm("upgrade", "op", old).Succeeds(t)

		t.Log("the image arrives when the hook of the failed upgrade is gone")
		w.RunKubectl("", "delete", "jobs", "--all", "--namespace", w.Name).Succeeds(t)
		w.awaitNoPods(allPods)
		require.NoError(t, w.node.PublishManager(late))
		w.helm("rollback", "op").Succeeds(t)
		w.awaitManager("op")
		requireKept("after the rollback")
	})
}

func TestHandOverKeepsTheChartsOwnObjects(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		old, parent := w.installOldChart("templates", w.Widget(world.Size)), w.parentChart()
		w.CLI(0, "wait", w.Widgets)
		w.File("old/templates/own.yaml", w.widgetYAML("v1", "own", "size: 1"))
		w.helm("upgrade", "op", old).Succeeds(t)

		w.ship(fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size)))
		w.File("example/files/objects/own.yaml", w.widgetYAML("v2", "own", "size: 1"))
		assert.Contains(t, w.helm("upgrade", "op", parent).Stderr, "parentObjects.glob does not match")
		refusal := w.helm("upgrade", "op", parent, "--set=crd-manager.parentObjects.glob=files/objects/*").Stderr
		assert.Contains(t, refusal, "would delete Widget own")
		w.File("example/files/objects/own.yaml", w.widgetYAML("v1", "own", "size: 1"))
		w.helm("upgrade", "op", parent, "--set=crd-manager.enabled=false").Succeeds(t)
		w.RequireObject(w.Widgets, "own", "size: 1")
	})
}

func TestHandOverOfRealCRDsAndItsRollbacks(t *testing.T) {
	upstream := world.Upstream(t, "releases/db-controller")
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		releases := w.copyInGroup(upstream, "db-controller", "persistance.atlas.infoblox.com")
		h := world.History{World: w.World, Root: filepath.Dir(releases), Project: "db-controller"}
		claims, policy := w.CRDName("databaseclaims"), w.policyOf("op")
		w.helm("install", "op", w.Chart("old", map[string]string{
			"files/crds.yaml":     fixture.YAML(w.ReadCRDs(releases + "/v1.0.0")...),
			"templates/crds.yaml": `{{ .Files.Get "files/crds.yaml" }}`,
		})).Succeeds(t)
		w.CLI(0, "wait", claims, w.CRDName("dbroleclaims"))
		samples := h.StoreSamples("v1.0.0")
		require.NotEmpty(t, samples)
		uid := w.CRD(claims).UID
		requireSafe := func(when string) {
			t.Helper()
			require.Equal(t, uid, w.CRD(claims).UID, when)
			h.RequireIntact(samples, when)
		}

		t.Log("one upgrade drops the templates, behind the hook, and the manager takes over")
		parent := w.parentChart()
		w.ship(w.ReadCRDs(releases + "/v1.0.0")...)
		w.helm("upgrade", "op", parent, "--set=crd-manager.protectHook.crds={"+claims+"}").Succeeds(t)
		assert.True(t, w.AwaitEntry(policy, claims, v1alpha1.StateCurrent).Owned)
		assert.NotContains(t, w.CRD(claims).Annotations, helmsClaim)
		requireSafe("after the hand-over")

		t.Log("the next schema change is the manager's, and rolling that back is safe")
		w.ship(w.ReadCRDs(releases + "/v1.10.3")...)
		w.helm("upgrade", "op", parent, "--reset-values").Succeeds(t)
		w.AwaitField(claims, "spec.maxStorageGB")
		w.helm("rollback", "op", "2").Succeeds(t)
		w.AwaitEntry(policy, claims, v1alpha1.StateAhead)
		requireSafe("after a rollback to the hand-over")

		t.Log("rolling the hand-over itself back fails, and loses nothing")
		rollback := w.helm("rollback", "op", "1")
		assert.Regexp(t, `no CustomResourceDefinition with the name|conflicts with "crd-manager"`, rollback.Stderr)
		assert.True(t, w.Has(claims, "spec.maxStorageGB"))
		requireSafe("after a rollback past the hand-over")
	})
}

// The recipes of docs/helm-handover.md for a chart that cannot be changed, and for the way back.
func TestBesideAThirdPartysChart(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		inFolder, templated, policy := w.Widgets, w.CRDName("gadgets"), w.policyOf("crd-manager")
		theirs := w.Chart("theirs", map[string]string{
			"crds/crd.yaml":      fixture.YAML(w.Widget(world.Size)),
			"templates/crd.yaml": fixture.YAML(fixture.Simple(templated, world.Size)),
		})
		rule := "{name: " + templated + ", mode: Require, protect: Delete, optional: true}"
		values := w.File("values.yaml", "{waitHook: {enabled: true}, policy: {rules: ["+rule+"]}}")
		w.deployBundle(w.managerChart(), w.Widget(world.Size, world.Colour), "-f", values)
		w.helm("install", "theirs", theirs, "--skip-crds").Succeeds(t)
		requireKept := w.storeIn(inFolder, templated)
		w.Eventually(func(c *assert.CollectT) { assert.Equal(c, "true", w.CRD(templated).Labels[v1alpha1.LabelProtect]) })
		w.File("theirs/templates/crd.yaml", fixture.YAML(fixture.Simple(templated, world.Size+","+world.Shape)))
		w.helm("upgrade", "theirs", theirs).Succeeds(t)
		assert.True(t, w.Has(templated, "spec.shape"))
		assert.True(t, w.Has(inFolder, "spec.colour"))
		assert.False(t, w.AwaitEntry(policy, templated, v1alpha1.StateForeign).Owned)

		t.Log("the way back to Helm")
		w.helm("uninstall", "crd-manager").Succeeds(t)
		w.awaitNoPods(managerPods)
		w.RunKubectl("", "delete", "crdpolicy", policy).Succeeds(t)
		w.CLI(0, "release", inFolder)
		w.File("theirs/templates/more.yaml", fixture.YAML(w.Widget(world.Size, world.Colour, world.Shape)))
		back := []string{"upgrade", "theirs", theirs, "--take-ownership"}
		if w.helmTool == "helm4" {
			back = append(back, "--force-conflicts")
		}
		w.helm(back...).Succeeds(t)
		assert.Equal(t, "theirs", w.CRD(inFolder).Annotations[helmsClaim])
		assert.True(t, w.Has(inFolder, "spec.shape"))
		requireKept("after the way back")
	})
}
