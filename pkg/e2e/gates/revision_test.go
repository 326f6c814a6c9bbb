package gates

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestPolicyGateDoesNotNeedTheManager(t *testing.T) {
	w := world.Shared(t)
	manager, bystander := w.Manager(), w.Manager("--name", w.Name+"-bystander")
	w.Agree(bystander, "", false)
	w.Release("", w.Widget(world.Size, world.Colour))
	w.RunKubectl("", "wait", "--for=condition=Ready", "--timeout=2m", "crdpolicy/"+w.Name).Succeeds(t)
	w.Agree(manager, "", true)
	w.Agree(bystander, "next", false)
	require.Zero(t, manager.Stop())
	w.Agree(bystander, "", true)

	t.Log("from here on the status is stale, and says Ready")
	w.Overwrite("someone", w.Widget(world.Size, world.Colour, world.Shape))
	w.Agree(bystander, "", true)
	w.Overwrite("someone", w.Widget(world.Size))
	w.Agree(bystander, "", false)
	w.AwaitGate(w.Gate(w.Config, gate.Policy(w.Name)), gate.ReasonStale)
	w.DeleteCRD(w.Widgets)
	w.AwaitGate(w.Gate(w.Config, gate.Policy(w.Name)), gate.ReasonMissing)
	w.Agree(bystander, "", false)
}

func TestRulesWithVersionsFieldsAndOptional(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager()
	w.SetPolicy(
		w.Name,
		fmt.Sprintf("rules: [{name: %s, mode: Require, versions: [v2], fields: [spec.colour]}, {name: %s, mode: Require, optional: true}]",
			w.Widgets, w.CRDName("extras")),
	)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonRequirementNotMet).Message, "version v2")
	w.Overwrite("someone", fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Size)))
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateForeign, v1alpha1.ReasonRequirementNotMet).Message, "lacks field spec.colour in v2")
	w.Agree(manager, "", false)
	w.Overwrite("someone", fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour)))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	w.Agree(manager, "", true)
}

func TestRollingUpgrade(t *testing.T) {
	w := world.Shared(t)
	gadgets := w.CRDName("gadgets")
	sources := map[string]string{
		"1": w.Folder(w.Widget(world.Size, world.Colour)),
		"2": w.Folder(w.Widget(world.Size, world.Shape), fixture.Simple(gadgets, world.Size)),
	}
	fields := map[string]string{"1": "colour: red", "2": "shape: round"}
	var manager *testcluster.Process
	// roll starts a revision's operator, which writes its field the moment that its gate opens,
	// and only then that revision's manager.
	roll := func(revision, object string) {
		t.Helper()
		g, written := w.Gate(w.Config, gate.Policy(w.Name).AtRevision(revision)), make(chan error, 1)
		go func() {
			err := g.Wait(w.Ctx)
			if err == nil {
				_, err = w.Objects(w.Widgets, "v1").Create(w.Ctx, fixture.Object(w.Widgets, "v1", object, fields[revision]), metav1.CreateOptions{})
			}
			written <- err
		}()
		if manager != nil {
			require.Zero(t, manager.Stop())
		}
		manager = w.Manager("--revision", revision, "--policy-file",
			w.File(revision+".yaml", world.PolicyYAML(w.Name, "sources: [{directory: "+sources[revision]+"}]")))
		w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
			assert.Equal(c, revision, status.Revision)
			assert.Contains(c, status.ReadyRevisions, revision)
		})
		require.NoError(t, <-written)
		w.AwaitSpec(w.Widgets, "v1", object, fields[revision])
	}
	roll("1", "first")
	w.Agree(manager, "2", false)
	roll("2", "second")
	w.Await(w.Widgets, v1alpha1.StateBlocked)
	w.Agree(manager, "1", true)

	t.Log("contracting shuts the old revision's gate")
	w.PatchObject(w.Widgets, "v1", "first", `{"spec": {"colour": null}}`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Agree(manager, "1", false)
	roll("1", "third")
	w.Await(w.Widgets, v1alpha1.StateAhead)
	roll("2", "fourth")

	t.Log("the old revision does not wait for a CRD that only the new one has")
	w.SetPolicy(w.Name, "sources: [{directory: "+sources["2"]+"}], rules: [{name: "+w.CRDName("absents")+", mode: Require}]")
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, false)
	w.Agree(manager, "2", false)
	w.Agree(manager, "1", true)
}

func TestEarlierRevisionStillNeedsWhatItWasReadyWith(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	manager := w.Manager("--revision", "1")
	w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, fields: [spec.colour]}]")
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	require.Zero(t, manager.Stop())
	manager = w.Manager("--revision", "2")
	w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, fields: [spec.shape]}]")
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, false)
	w.Agree(manager, "1", true)
	w.Overwrite("someone", w.Widget(world.Size))
	w.Agree(manager, "1", false)
}

func TestRefusedContractionStrandsNoRevision(t *testing.T) {
	w := world.Shared(t)
	manager := w.Manager("--revision", "1")
	w.Release("", w.Widget(world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	require.Zero(t, manager.Stop())
	manager = w.Manager("--revision", "2")
	rescoped := w.Widget(world.Size)
	rescoped.Spec.Scope = "Cluster"
	w.Release("", rescoped)
	w.Await(w.Widgets, v1alpha1.StateRejected)
	w.Agree(manager, "1", true)
}

func TestRevisionIsNotListedFromAnotherRevisionsSources(t *testing.T) {
	w := world.Shared(t)
	configMap, err := w.Kube.CoreV1().ConfigMaps(w.Name).Create(w.Ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "crds", Annotations: map[string]string{v1alpha1.AnnotationRevision: "1"}},
		Data:       map[string]string{"crds": fixture.YAML(w.Widget(world.Size))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	manager := w.Manager("--revision", "2")
	w.SetPolicy(w.Name, "sources: [{configMap: crds}]")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Agree(manager, "2", false)

	configMap.Annotations[v1alpha1.AnnotationRevision], configMap.Data["crds"] = "2", fixture.YAML(w.Widget(world.Size, world.Colour))
	_, err = w.Kube.CoreV1().ConfigMaps(w.Name).Update(w.Ctx, configMap, metav1.UpdateOptions{})
	require.NoError(t, err)
	w.AwaitGate(w.Gate(w.Config, gate.Policy(w.Name).AtRevision("2")))
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}

func TestKstatusJudgesRightly(t *testing.T) {
	w := world.Shared(t)
	judged := func() status.Status {
		policy, err := w.Dynamic.Resource(world.ResourceOf(world.PolicyCRD, "v1alpha1")).Get(w.Ctx, w.Name, metav1.GetOptions{})
		require.NoError(t, err)
		result, err := status.Compute(policy)
		require.NoError(t, err)
		return result.Status
	}
	w.AwaitOutput(w.Manager("--name", w.Name+"-bootstrap"), "Serving policies")
	w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require}]")
	assert.Equal(t, status.InProgressStatus, judged(), "new")

	manager := w.Manager()
	w.Await(w.Widgets, v1alpha1.StateMissing)
	assert.Equal(t, status.InProgressStatus, judged(), "not ready")
	w.Install("someone", w.Widget(world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	assert.Equal(t, status.CurrentStatus, judged())

	require.Zero(t, manager.Stop())
	w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, versions: [v2]}]")
	assert.Equal(t, status.InProgressStatus, judged(), "changed, and not observed")
	w.AwaitGate(w.Gate(w.Config, gate.Policy(w.Name)), gate.ReasonNotReady)
}
