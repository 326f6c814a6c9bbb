package ownership

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestAdoptsWhatAnOlderOperatorLeft(t *testing.T) {
	old := world.Upstream(t, "rancher/prometheus-federator/v0.4.3")
	w := world.Fresh(t, testcluster.Options{})
	for _, crd := range w.ReadCRDs(old) {
		crd.Labels = map[string]string{"team": "blue", "objectset.rio.cattle.io/hash": "0123"}
		crd.Annotations = map[string]string{
			"note":                              "ours",
			"objectset.rio.cattle.io/owner-gvk": "apiextensions.k8s.io/v1, Kind=CustomResourceDefinition",
		}
		w.Install("prometheus-federator", crd)
	}
	w.DefaultManager()
	w.AwaitCondition("default", v1alpha1.ConditionReady, true)
	for _, name := range world.EmbeddedCRDs {
		entry, crd := w.AwaitEntry("default", name, v1alpha1.StateCurrent), w.CRD(name)
		assert.True(t, entry.Owned)
		assert.Empty(t, compat.Gaps(&crd.Spec, &w.Variant(name, func(map[string]compat.Schema) {}).Spec))
		assert.Equal(t, "blue", crd.Labels["team"])
		assert.Equal(t, "ours", crd.Annotations["note"])
	}
	assert.True(t, w.Has(world.HelmCharts, "spec.plainHTTP"))
}

func TestEmbeddedSchemasMatchUpstream(t *testing.T) {
	folder := world.Upstream(t, "rancher/prometheus-federator/f722f29")
	w := world.Fresh(t, testcluster.Options{})
	theirs := w.ReadCRDs(folder+"/helmreleases.yaml", folder+"/projecthelmcharts.yaml")
	w.Install("prometheus-federator", theirs...)
	w.DefaultManager()
	for _, crd := range theirs {
		w.AwaitEntry("default", crd.Name, v1alpha1.StateCurrent)
		ours := w.CRD(crd.Name)
		comparison := compat.Compare(fixture.Stored(crd), &ours.Spec)
		assert.Empty(t, comparison.Findings)
		assert.Empty(t, comparison.Additions)
		assert.Equal(t, crd.Spec.Versions[0].AdditionalPrinterColumns, ours.Spec.Versions[0].AdditionalPrinterColumns)
	}
	spec := `helmApiVersion: null, values: {a: {b: [1, null]}}, projectNamespaceSelector: {matchLabels: {a: null}, ` +
		`matchExpressions: [{key: k, operator: In, values: [v]}]}`
	object := fixture.Object(world.ProjectCharts, "v1alpha1", "full", spec)
	object.SetKind("ProjectHelmChart")
	w.Store(world.ProjectCharts, object)
	w.AwaitSpec(world.ProjectCharts, "v1alpha1", "full", spec)
}

func TestAdoption(t *testing.T) {
	w := world.Shared(t)
	helms, argos := w.CRDName("helms"), w.CRDName("argos")
	w.Install("someone", w.Widget(world.Size))
	w.Install("helm", world.ClaimedByHelm(fixture.Simple(helms, world.Size)))
	w.Install("argocd-controller", fixture.Simple(argos, world.Size))
	sources := []*fixture.CRD{
		w.Widget(world.Size, world.Colour), fixture.Simple(helms, world.Size+","+world.Colour),
		fixture.Simple(argos, world.Size+","+world.Colour),
	}
	w.Manager()

	w.Release("", sources...)
	entry := w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonNotAdopted)
	assert.True(t, entry.Ready)
	assert.Equal(t, "someone", entry.Owner)
	assert.Equal(t, "FieldMissing:spec.colour", entry.Findings[0].ID)
	assert.Empty(t, w.Writes(w.Widgets, helms, argos))

	w.Release(`{name: "*", adopt: IfUnclaimed}`, sources...)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, "Helm release apps/theirs", w.Await(helms, v1alpha1.StateForeign, v1alpha1.ReasonClaimed).Owner)
	assert.Equal(t, "Argo CD", w.Await(argos, v1alpha1.StateForeign, v1alpha1.ReasonClaimed).Owner)
	assert.Empty(t, w.Writes(helms, argos))

	w.Release(`{name: "*", adopt: Always}`, sources...)
	w.Await(helms, v1alpha1.StateCurrent)
	w.Await(argos, v1alpha1.StateCurrent)
	assert.NotContains(t, w.CRD(helms).Annotations, "meta.helm.sh/release-name")
	assert.NotContains(t, w.CRD(helms).Labels, "app.kubernetes.io/managed-by")
}

func TestModes(t *testing.T) {
	w := world.Shared(t)
	once, needed, ignored, typo := w.CRDName("onces"), w.CRDName("needs"), w.CRDName("ignores"), w.CRDName("typos")
	rules := fmt.Sprintf("{name: %s, mode: CreateOnly}, {name: %s, mode: Require}, {name: %s, mode: Ignore}", once, needed, ignored)
	all := func(properties string) []*fixture.CRD {
		return []*fixture.CRD{fixture.Simple(once, properties), fixture.Simple(needed, properties), fixture.Simple(ignored, properties)}
	}
	w.Manager()
	w.Release(rules, all(world.Size)...)
	w.Await(once, v1alpha1.StateCurrent)
	w.Await(needed, v1alpha1.StateMissing)
	assert.Contains(t, w.AwaitCondition(w.Name, v1alpha1.ConditionReady, false).Message, needed)

	w.Install("someone", fixture.Simple(needed, world.Size))
	w.Release(rules, all(world.Size+","+world.Colour)...)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	assert.False(t, w.Has(once, "spec.colour"))
	assert.Empty(t, w.Writes(needed, ignored))

	t.Log("a rule that does nothing is never silently fine")
	w.Release(rules+`, {name: "*.nowhere.example.com", adopt: Always}`, all(world.Size)...)
	assert.Equal(t, v1alpha1.ReasonRuleMatchesNothing, w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true).Reason)
	w.Release(rules+", {name: "+typo+"}", all(world.Size)...)
	assert.True(t, w.Await(typo, v1alpha1.StateMissing, v1alpha1.ReasonNoSource).Degraded)
}

func TestRequireGlobFollowsTheCluster(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.SetPolicy(w.Name, fmt.Sprintf("rules: [{name: %q, mode: Require, protect: Prune}]", w.CRDName("*")))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, false)
	w.Install("someone", w.Widget(world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	assert.Equal(t, v1alpha1.ProtectionMarkers, w.Await(w.Widgets, v1alpha1.StateForeign).Protection)
}

func TestSuspend(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager("--suspend")
	source := fmt.Sprintf("sources: [{directory: %s}]", w.Folder(w.Widget(world.Size, world.Colour)))
	w.SetPolicy(w.Name, source)
	w.Await(w.Widgets, v1alpha1.StateMissing, v1alpha1.ReasonSuspended)
	require.Zero(t, manager.Stop())
	w.Manager()
	w.Await(w.Widgets, v1alpha1.StateCurrent)

	w.SetPolicy(w.Name, source+", suspend: true")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Replace("old-operator", w.Widget(world.Size))
	assert.False(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonSuspended).Ready)
	assert.Len(t, w.Writes(w.Widgets), 1)
	w.SetPolicy(w.Name, source)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}

func TestTwoPoliciesDoNotFight(t *testing.T) {
	w := world.Shared(t)
	first, second := w.Name+"-a", w.Name+"-b"
	spec := func(properties ...string) string {
		return fmt.Sprintf(`sources: [{directory: %s}], rules: [{name: "*", adopt: Always}]`, w.Folder(w.Widget(properties...)))
	}
	w.AwaitOutput(w.Manager("--name", w.Name+"-bootstrap"), "Serving policies")
	w.SetPolicy(second, spec(world.Size, world.Shape))
	w.SetPolicy(first, spec(world.Size, world.Colour))
	w.Manager()
	for round := 1; round <= 3; round++ {
		w.AwaitEntry(first, w.Widgets, v1alpha1.StateCurrent)
		assert.Equal(t, "policy "+first, w.AwaitEntry(second, w.Widgets, v1alpha1.StateForeign).Owner)
		assert.Len(t, w.Writes(w.Widgets), round)
		if round < 3 {
			w.DeleteCRD(w.Widgets)
		}
	}

	require.NoError(t, w.Policies.Delete(w.Ctx, first, metav1.DeleteOptions{}))
	assert.True(t, w.AwaitEntry(second, w.Widgets, v1alpha1.StateCurrent).Owned)
}

func TestTwoManagersDoNotFight(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	w.Release(`{name: "*", adopt: Always}`, w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	rivalSource := fmt.Sprintf(`sources: [{directory: %s}], rules: [{name: "*", adopt: Always}]`, w.Folder(w.Widget(world.Size, world.Colour)))

	t.Log("one of another name, with a policy of its own")
	other := w.Name + "-other"
	w.Manager("--name", other)
	w.SetPolicy(other, "manager: "+other+", "+rivalSource)
	w.AwaitEntry(other, w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonClaimed)

	t.Log("an erased label does not hand the CRD over, even while its manager is down")
	require.Zero(t, manager.Stop())
	w.Replace("old-operator", w.Widget(world.Size))
	w.Heartbeats(2)
	assert.Len(t, w.Writes(w.Widgets), 1)
	w.Manager()
	w.Eventually(func(c *assert.CollectT) { assert.Equal(c, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy]) })

	t.Log("one of the same name in another namespace, with its own idea of the policy")
	w.CreateNamespace(other)
	namesake := w.Manager("--namespace", other, "--policy-file", w.File("policy.yaml", world.PolicyYAML(w.Name, rivalSource)))
	w.AwaitOutput(namesake, "Standing down")
	w.Heartbeats(4)
	assert.Len(t, w.Writes(w.Widgets), 2)
	assert.Equal(t, w.Name+"/"+w.Name, w.AwaitPolicy(w.Name, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {}).ServedBy)
}

func TestManagerThatMovedTakesItsPoliciesAlong(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	require.Zero(t, manager.Stop())
	require.NoError(t, w.Kube.CoordinationV1().Leases(w.Name).Delete(w.Ctx, "crd-manager-"+w.Name, metav1.DeleteOptions{}))

	w.CreateNamespace(w.Name + "-new")
	w.Manager("--namespace", w.Name+"-new")
	w.Release("", w.Widget(world.Size, world.Colour))
	w.AwaitField(w.Widgets, "spec.colour")
}
