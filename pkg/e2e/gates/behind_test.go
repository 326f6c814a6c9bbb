package gates

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func lastLine(o world.Outcome) string {
	text := strings.TrimSpace(o.Stdout)
	return text[strings.LastIndex(text, "\n")+1:]
}

func TestForeignCRDBehindItsSourceIsDegraded(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		mark                  func(*fixture.CRD) *fixture.CRD
		live, source, lacking string
		reason                string
	}{
		"unclaimed": {
			mark: func(crd *fixture.CRD) *fixture.CRD { return crd },
			live: world.Size, source: world.Size + "," + world.Colour, lacking: "spec.colour", reason: v1alpha1.ReasonNotAdopted,
		},
		"claimed by Helm": {
			mark:    world.ClaimedByHelm,
			live:    "ports: {type: array, items: {type: object, properties: {" + world.Size + "}}}",
			source:  "ports: {type: array, items: {type: object, properties: {" + world.Size + "," + world.Shape + "}}}",
			lacking: "spec.ports[].shape", reason: v1alpha1.ReasonClaimed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", test.mark(w.Widget(test.live)))
			source := w.Widget(test.source)
			manager := w.Manager()
			w.Release("", source)

			entry := w.Await(w.Widgets, v1alpha1.StateForeign, test.reason)
			w.AwaitGate(w.OwnGate(), gate.ReasonRevisionNotReached, gate.ReasonNotReady)
			assert.True(t, entry.Ready && entry.Behind && entry.Degraded, "%+v", entry)
			assert.Contains(t, entry.Message, test.lacking)
			assert.Contains(t, entry.Message, "adopt")
			status := w.AwaitPolicy(w.Name, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {})
			assert.Contains(t, status.Summary, "behind")
			assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
			assert.True(t, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionSynced))
			require.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDegraded))
			behind := fmt.Sprintf("crd_manager_crd_behind{crd=%q,policy=%q} ", w.Widgets, w.Name)
			w.AwaitMetric(manager, behind+"1")

			t.Log("its owner catches up")
			w.Overwrite("someone", source)
			w.AwaitGate(w.OwnGate())
			w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, false)
			w.AwaitCondition(w.Name, v1alpha1.ConditionSynced, true)
			w.AwaitMetric(manager, behind+"0")
			assert.Empty(t, w.Writes(w.Widgets))
		})
	}
}

func TestCommandsSayWhatIsBehind(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	source := w.Path(w.Widget(world.Size, world.Colour))
	for _, command := range []string{"plan", "apply"} {
		summary := lastLine(w.CLI(0, command, "-f", source))
		assert.Contains(t, summary, "behind")
		assert.NotContains(t, summary, "All in order")
		assert.NotContains(t, lastLine(w.CLI(1, command, "-f", source, "--strict")), "All in order")
	}
	assert.Empty(t, w.Writes())
	assert.Contains(t, lastLine(w.CLI(0, "apply", "-f", source, "--adopt", "IfUnclaimed", "--strict")), "All in order")
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}

func TestAdoptedCRDIsRepairedThoughItsInstallersFieldManagerStays(t *testing.T) {
	w := world.Shared(t)
	w.Install("argocd-controller", w.Widget(world.Size))
	w.Manager()
	w.Release(`{name: `+w.Widgets+`, adopt: Always}`, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release(`{name: `+w.Widgets+`, adopt: IfUnclaimed}`, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)

	w.RunKubectl(fixture.YAML(w.Widget(world.Size)), "replace", "-f", "-").Succeeds(t)
	w.Eventually(func(c *assert.CollectT) { assert.True(c, w.Has(w.Widgets, "spec.colour")) })
}

func TestManagerOfAnotherRevisionIsDegraded(t *testing.T) {
	t.Parallel()
	stamp := map[string]string{v1alpha1.AnnotationRevision: "other"}
	for name, stampOne := range map[string]func(w *world.World){
		"ConfigMap": func(w *world.World) {
			_, err := w.Kube.CoreV1().ConfigMaps(w.Name).Create(w.Ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "crds", Annotations: stamp}, Data: map[string]string{"crds": fixture.YAML(w.Widget(world.Size))},
			}, metav1.CreateOptions{})
			require.NoError(w.T, err)
			w.Manager()
			w.SetPolicy(w.Name, "sources: [{configMap: crds}]")
		},
		"policy": func(w *world.World) {
			w.Manager("--policy-file", w.File("policy.yaml", fixture.YAML(v1alpha1.CRDPolicy{
				TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy"},
				ObjectMeta: metav1.ObjectMeta{Name: w.Name, Annotations: stamp},
				Spec:       v1alpha1.CRDPolicySpec{Sources: []v1alpha1.Source{{Directory: w.Folder(w.Widget(world.Size))}}},
			})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			stampOne(w)
			degraded := w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
			assert.Equal(t, v1alpha1.ReasonRevisionMismatch, degraded.Reason)
			assert.Contains(t, degraded.Message, "revision other")
			w.AwaitGate(w.OwnGate(), gate.ReasonRevisionNotReached)
			assert.Contains(t, w.Exec(w.UserKubeconfig, "", world.Binary, "status", w.Name).Stdout, degraded.Message)
		})
	}
}

func TestPlanShowsThatTheManagerIsBlocked(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	w.Limit()
	w.Manager()
	// The person who plans may do all that the manager may not.
	plan := func(code int) world.Outcome {
		t.Helper()
		result := w.Exec(w.Kubeconfig, "", world.Binary, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles)
		assert.Equal(t, code, result.Code, "%s%s", result.Stdout, result.Stderr)
		return result
	}
	adopt := "{name: " + w.Widgets + ", adopt: IfUnclaimed}"

	t.Log("it may not update the CRD")
	w.Release(adopt, w.Widget(world.Size, world.Colour))
	entry := w.Await(w.Widgets, v1alpha1.StateRejected, v1alpha1.ReasonForbidden)
	assert.Contains(t, plan(1).Stdout, entry.Message)
	w.Grant(w.Name, world.MayUpdateCRDs)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	plan(0)

	t.Log("it may not read the objects")
	w.Release(adopt, w.Widget(world.Size))
	entry = w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonForbidden)
	shown := plan(1).Stdout
	assert.Contains(t, shown, entry.Message)
	assert.NotContains(t, shown, "All in order")
}

func TestPlanOfASourceThatOnlyTheManagerHas(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	w.StoreWidget("in-use", "colour: red")
	w.Manager()
	adopt := "{name: " + w.Widgets + ", adopt: IfUnclaimed}"
	w.Release(adopt, w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	elsewhere := []string{"plan", "--policy", w.Name, "--bundle-dir", t.TempDir()}
	assert.Contains(t, w.CLI(0, elsewhere...).Stdout, "manager", "it says whose result this is")

	w.Release(adopt, w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	shown := w.CLI(1, elsewhere...).Stdout
	for _, text := range []string{"Blocked", "FieldRemoved:spec.colour", "default/in-use"} {
		assert.Contains(t, shown, text)
	}
	assert.Equal(t, false, fixture.Content(w.CLI(1, append(elsewhere, "-o", "json")...).Stdout)["ok"])

	t.Log("the manager lacks the source too")
	w.SetPolicy(w.Name, "sources: [{directory: nowhere}]")
	w.AwaitSourceFailure("nowhere")
	broken := w.Exec(w.UserKubeconfig, "", world.Binary, elsewhere...)
	assert.NotZero(t, broken.Code)
	assert.Contains(t, broken.Stdout+broken.Stderr, "nowhere")
}
