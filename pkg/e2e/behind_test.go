package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func (o outcome) lastLine() string {
	text := strings.TrimSpace(o.stdout)
	return text[strings.LastIndex(text, "\n")+1:]
}

// ownGate is the gate of an operator that is released together with this world's manager.
func (w *world) ownGate() *gate.Gate {
	w.t.Helper()
	return w.gate(w.Config, gate.Policy(w.name).AtRevision(defaultRevision))
}

func (w *world) awaitMetric(manager *testcluster.Process, sample string) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		_, page := w.httpGet(manager, "/metrics")
		assert.Contains(c, page, "\n"+sample+"\n")
	})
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
			live: size, source: size + "," + colour, lacking: "spec.colour", reason: v1alpha1.ReasonNotAdopted,
		},
		"claimed by Helm": {
			mark:    claimedByHelm,
			live:    "ports: {type: array, items: {type: object, properties: {" + size + "}}}",
			source:  "ports: {type: array, items: {type: object, properties: {" + size + "," + shape + "}}}",
			lacking: "spec.ports[].shape", reason: v1alpha1.ReasonClaimed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", test.mark(w.widget(test.live)))
			source := w.widget(test.source)
			manager := w.manager()
			w.release("", source)

			entry := w.await(w.widgets, v1alpha1.StateForeign, test.reason)
			w.awaitGate(w.ownGate(), gate.ReasonRevisionNotReached, gate.ReasonNotReady)
			assert.True(t, entry.Ready && entry.Behind && entry.Degraded, "%+v", entry)
			assert.Contains(t, entry.Message, test.lacking)
			assert.Contains(t, entry.Message, "adopt")
			status := w.awaitPolicy(w.name, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {})
			assert.Contains(t, status.Summary, "behind")
			assert.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
			assert.True(t, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionSynced))
			require.True(t, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDegraded))
			behind := fmt.Sprintf("crd_manager_crd_behind{crd=%q,policy=%q} ", w.widgets, w.name)
			w.awaitMetric(manager, behind+"1")

			t.Log("its owner catches up")
			w.overwrite("someone", source)
			w.awaitGate(w.ownGate())
			w.awaitCondition(w.name, v1alpha1.ConditionDegraded, false)
			w.awaitCondition(w.name, v1alpha1.ConditionSynced, true)
			w.awaitMetric(manager, behind+"0")
			assert.Empty(t, w.writes(w.widgets))
		})
	}
}

func TestCommandsSayWhatIsBehind(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size))
	source := w.path(w.widget(size, colour))
	for _, command := range []string{"plan", "apply"} {
		summary := w.cli(0, command, "-f", source).lastLine()
		assert.Contains(t, summary, "behind")
		assert.NotContains(t, summary, "All in order")
		assert.NotContains(t, w.cli(1, command, "-f", source, "--strict").lastLine(), "All in order")
	}
	assert.Empty(t, w.writes())
	assert.Contains(t, w.cli(0, "apply", "-f", source, "--adopt", "IfUnclaimed", "--strict").lastLine(), "All in order")
	assert.True(t, w.has(w.widgets, "spec.colour"))
}

func TestStrictWantsEveryManagedCRDCurrent(t *testing.T) {
	w := shared(t)
	gadgets := fixture.Simple(w.crdName("gadgets"), size)
	w.install("someone", w.widget(size, colour), gadgets)
	for state, args := range map[string][]string{
		"Foreign": {"plan", "-f", w.path(gadgets)},
		"Ahead":   {"plan", "-f", w.path(w.widget(size)), "--adopt", "IfUnclaimed"},
	} {
		summary := w.cli(0, args...).lastLine()
		assert.NotContains(t, summary, "behind", state)
		assert.Contains(t, summary, map[string]string{"Foreign": "1 left to another owner, with no object checked.", "Ahead": "1 ahead of the source."}[state])
		assert.Contains(t, w.cli(1, append(args, "--strict")...).stdout, state)
	}
	required := w.file("policy.yaml", policyYAML(w.name, "rules: [{name: "+gadgets.Name+", mode: Require}]"))
	w.cli(0, "plan", "--policy-file", required, "--strict")
}

func TestCRDThatIsNotUpdatedIsNotInOrderWhileItLacksAField(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size))
	w.file("bundle/crds.yaml", fixture.YAML(w.widget(size, colour)))
	for _, rule := range []string{"mode: Require", "mode: CreateOnly, adopt: Always"} {
		policy := w.file("policy.yaml", policyYAML(w.name, "sources: [{directory: bundle}], rules: [{name: "+w.widgets+", "+rule+"}]"))
		args := []string{"apply", "--policy-file", policy, "--bundle-dir", filepath.Dir(policy)}
		shown := w.cli(0, args...).stdout
		assert.Contains(t, shown, "lacks field spec.colour", rule)
		assert.NotContains(t, shown, "All in order", rule)
		w.cli(1, append(args, "--strict")...)
	}
	assert.False(t, w.has(w.widgets, "spec.colour"))
}

func TestAdoptedCRDIsRepairedThoughItsInstallersFieldManagerStays(t *testing.T) {
	w := shared(t)
	w.install("argocd-controller", w.widget(size))
	w.manager()
	w.release(`{name: `+w.widgets+`, adopt: Always}`, w.widget(size, colour))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.release(`{name: `+w.widgets+`, adopt: IfUnclaimed}`, w.widget(size, colour))
	w.await(w.widgets, v1alpha1.StateCurrent)

	w.kubectl(fixture.YAML(w.widget(size)), "replace", "-f", "-").succeeds(t)
	w.eventually(func(c *assert.CollectT) { assert.True(c, w.has(w.widgets, "spec.colour")) })
}

func TestManagerOfAnotherRevisionIsDegraded(t *testing.T) {
	t.Parallel()
	stamp := map[string]string{v1alpha1.AnnotationRevision: "other"}
	for name, stampOne := range map[string]func(w *world){
		"ConfigMap": func(w *world) {
			_, err := w.Kube.CoreV1().ConfigMaps(w.name).Create(w.ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "crds", Annotations: stamp}, Data: map[string]string{"crds": fixture.YAML(w.widget(size))},
			}, metav1.CreateOptions{})
			require.NoError(w.t, err)
			w.manager()
			w.setPolicy(w.name, "sources: [{configMap: crds}]")
		},
		"policy": func(w *world) {
			w.manager("--policy-file", w.file("policy.yaml", fixture.YAML(v1alpha1.CRDPolicy{
				TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy"},
				ObjectMeta: metav1.ObjectMeta{Name: w.name, Annotations: stamp},
				Spec:       v1alpha1.CRDPolicySpec{Sources: []v1alpha1.Source{{Directory: w.folder(w.widget(size))}}},
			})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			stampOne(w)
			degraded := w.awaitCondition(w.name, v1alpha1.ConditionDegraded, true)
			assert.Equal(t, v1alpha1.ReasonRevisionMismatch, degraded.Reason)
			assert.Contains(t, degraded.Message, "revision other")
			w.awaitGate(w.ownGate(), gate.ReasonRevisionNotReached)
			assert.Contains(t, w.exec(w.kubeconfig, "", binary, "status", w.name).stdout, degraded.Message)
		})
	}
}

func TestPlanShowsThatTheManagerIsBlocked(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size))
	w.limit()
	w.manager()
	// The person who plans may do all that the manager may not.
	plan := func(code int) outcome {
		t.Helper()
		result := w.exec(w.Kubeconfig, "", binary, "plan", "--policy", w.name, "--bundle-dir", w.bundles)
		assert.Equal(t, code, result.code, "%s%s", result.stdout, result.stderr)
		return result
	}
	adopt := "{name: " + w.widgets + ", adopt: IfUnclaimed}"

	t.Log("it may not update the CRD")
	w.release(adopt, w.widget(size, colour))
	entry := w.await(w.widgets, v1alpha1.StateRejected, v1alpha1.ReasonForbidden)
	assert.Contains(t, plan(1).stdout, entry.Message)
	w.grant(w.name, mayUpdateCRDs)
	w.await(w.widgets, v1alpha1.StateCurrent)
	plan(0)

	t.Log("it may not read the objects")
	w.release(adopt, w.widget(size))
	entry = w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonForbidden)
	shown := plan(1).stdout
	assert.Contains(t, shown, entry.Message)
	assert.NotContains(t, shown, "All in order")
}

func TestPlanOfASourceThatOnlyTheManagerHas(t *testing.T) {
	w := shared(t)
	w.install("someone", w.widget(size, colour))
	w.storeWidget("in-use", "colour: red")
	w.manager()
	adopt := "{name: " + w.widgets + ", adopt: IfUnclaimed}"
	w.release(adopt, w.widget(size, colour))
	w.await(w.widgets, v1alpha1.StateCurrent)
	elsewhere := []string{"plan", "--policy", w.name, "--bundle-dir", t.TempDir()}
	assert.Contains(t, w.cli(0, elsewhere...).stdout, "manager", "it says whose result this is")

	w.release(adopt, w.widget(size))
	w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	shown := w.cli(1, elsewhere...).stdout
	for _, text := range []string{"Blocked", "FieldRemoved:spec.colour", "default/in-use"} {
		assert.Contains(t, shown, text)
	}
	assert.Equal(t, false, fixture.Content(w.cli(1, append(elsewhere, "-o", "json")...).stdout)["ok"])

	t.Log("the manager lacks the source too")
	w.setPolicy(w.name, "sources: [{directory: nowhere}]")
	w.awaitSourceFailure("nowhere")
	broken := w.exec(w.kubeconfig, "", binary, elsewhere...)
	assert.NotZero(t, broken.code)
	assert.Contains(t, broken.stdout+broken.stderr, "nowhere")
}
