package node

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"

	policyv1 "k8s.io/api/policy/v1"
)

const missingManager = "--set=crd-manager.image.repository=" + testnode.MissingRepository

func TestReplacedPodKeepsToItsOwnRevision(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		op := w.operator()
		op.startFirstRelease()
		op.writeColour("a", "red", "size: 1")

		op.checkOut(2)
		rules := `--set-json=crd-manager.policy.rules=[{"name": "` + w.Widgets + `", "removeAfter": "0s", "accept": ["VersionRemoved:v1alpha1"]}]`
		op.deploy(missingManager, rules).Succeeds(t)
		w.awaitFailedPull(managerPods)
		w.deletePods(managerPods)
		w.Eventually(func(c *assert.CollectT) {
			assert.Len(c, w.logs("manager"), 2)
			assert.Contains(c, w.lastLog("manager"), "Loaded")
		})
		op.restart()
		op.writeColour("a", "blue", "size: 1")
		assert.Empty(t, op.errorsOf(1))

		t.Log("it has no files of its own, and still repairs")
		record := w.CRD(w.Widgets).Annotations[v1alpha1.AnnotationRecord]
		w.Edit("rival", w.Widgets, func(crd *fixture.CRD) {
			delete(compat.RootSchema(&crd.Spec, "v1alpha1").Properties["spec"].Properties, "size")
			crd.Spec.Versions[0].Served = false // so that the operator's own writes prune nothing meanwhile
		})
		w.AwaitSpec(w.Widgets, "v1alpha1", "a", "size: 1, colour: blue")
		assert.Equal(t, record, w.CRD(w.Widgets).Annotations[v1alpha1.AnnotationRecord])

		w.helm("rollback", "op", "1", "--wait").Succeeds(t)
		w.awaitManager("op")
		op.restart()
		op.awaitWork(1, "a", "size: 1, colour: blue")
		op.checkOut(1)
		op.awaitSource()
	})
}

func TestGateStartsInAPodThatRunsAsRoot(t *testing.T) {
	w := shared(t, "helm4")
	w.RunKubectl("", "label", "namespace", w.Name, "pod-security.kubernetes.io/enforce-").Succeeds(t)
	op := w.operator()
	template := w.read(op.chart + "/templates/operator.yaml")
	w.File("example/templates/operator.yaml", strings.NewReplacer(
		"      serviceAccountName:", "      securityContext: {runAsUser: 0}\n      serviceAccountName:", "runAsNonRoot: true", "runAsUser: 0",
	).Replace(template))
	op.startFirstRelease()
}

func TestWaitingPodTellsWhatHoldsTheUpgrade(t *testing.T) {
	w := shared(t, "helm3")
	op := w.operator()
	op.startFirstRelease()
	op.checkOut(2)
	w.ship(w.At("v1alpha1", "size: {type: string}"))
	assert.NotZero(t, op.deploy("--wait", "--timeout=3s").Code)
	w.Eventually(func(c *assert.CollectT) {
		described := w.RunKubectl("", "describe", "pods", "--namespace", w.Name, "--selector", operatorPods).Stdout
		assert.Regexp(c, "Warning +WaitingForCRDs .*"+w.Widgets+": Blocked.*spec.size.*default/a", described)
	})
}

func TestUninstallLeavesNoFenceAndNoLease(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		chart, policy := w.managerChart(), w.policyOf("crd-manager")
		w.deployBundle(chart, w.Widget(world.Size, world.Colour))
		isFenced := func() bool { return len(compat.Fenced(&w.CRD(w.Widgets).Spec)) > 0 }
		slowFence := `--set-json=env=[{"name": "CRD_MANAGER_SERVER_LAG", "value": "10m"}]`
		bundle := "--set-file=bundles.widgets=" + w.File("widgets.yaml", fixture.YAML(w.Widget(world.Size)))
		w.helm("upgrade", "crd-manager", chart, bundle, slowFence, "--set=removeAfter=0s").Succeeds(t)
		w.Eventually(func(c *assert.CollectT) { assert.True(c, isFenced()) })
		// A manager that is quick may lift its fence itself, before its rights are gone. This one is not.
		w.RunKubectl("", "delete", "clusterrolebinding/crd-manager."+w.Name, "rolebinding/crd-manager", "--namespace", w.Name).Succeeds(t)

		w.helm("uninstall", "crd-manager").Succeeds(t)
		assert.False(t, isFenced())
		w.StoreWidget("a", "colour: red")
		assert.Empty(t,
			w.RunKubectl("", "get", "leases,jobs,serviceaccount/crd-manager-unfence", "--ignore-not-found", "--namespace", w.Name).Stdout)

		w.deployBundle(chart, w.Widget(world.Size))
		w.AwaitEntry(policy, w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
		assert.NotContains(t, w.lastLog("manager"), "Standing by")
	})
}

func TestInstallWithAMissingImageCanBeUninstalled(t *testing.T) {
	w := shared(t, "helm4")
	w.helm("install", "op", w.parentChart(), missingManager).Succeeds(t)
	w.helm("uninstall", "op", "--timeout=20s").Succeeds(t)
}

func TestManagerThatCannotReadItsSourcesNeverReplacesOneThatCan(t *testing.T) {
	w := shared(t, "helm3")
	chart, policy := w.managerChart(), w.policyOf("crd-manager")
	w.deployBundle(chart, w.Widget(world.Size))
	served := w.AwaitPolicy(policy, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {}).LastServedTime
	require.NotNil(t, served)
	assert.Regexp(t, `LAST SERVED.*\n.* \d+s +\d+s\n`, w.RunKubectl("", "get", "crdpolicy", policy).Stdout)

	var fields []string
	for i := range 60000 {
		fields = append(fields, fmt.Sprintf(`"f%d": {"type": "string"}`, i))
	}
	large := strings.Replace(fixture.YAML(w.Widget("placeholder: {type: object}")), "placeholder:",
		"large:\n                properties: {"+strings.Join(fields, ",")+"}", 1)
	bundle := w.File("large", base64.StdEncoding.EncodeToString(world.Gzipped(t, large)))
	limited := []string{"upgrade", "crd-manager", chart, "--set-file=bundles.widgets=" + bundle, "--set=resources.limits.memory=64Mi"}
	w.helm(limited...).Succeeds(t)
	w.Eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.RunKubectl("", "get", "pods", "--namespace", w.Name, "--output=json").Stdout, "OOMKilled")
	})
	assert.Contains(t,
		w.RunKubectl("", "rollout", "status", "deployment/crd-manager", "--namespace", w.Name, "--watch=false").Stdout,
		"1 old replicas")
	assert.False(t, w.Has(w.Widgets, "spec.large"))
}

func TestTwoReplicasOnOneNodeCanBeEvicted(t *testing.T) {
	w := shared(t, "helm4")
	w.deployBundle(w.managerChart(), w.Widget(world.Size), "--set=replicas=2")
	for _, pod := range w.pods(t, managerPods) {
		assert.NoError(t, w.Kube.CoreV1().Pods(w.Name).EvictV1(w.Ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}))
	}
}
