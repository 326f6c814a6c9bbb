package node

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// stopManager gives the manager's new pod no node to run on. It changes neither the revision nor the hooks.
const stopManager = `--set-json=crd-manager.affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
	{"nodeSelectorTerms": [{"matchExpressions": [{"key": "no-such-label", "operator": "Exists"}]}]}}}`

func TestSubchartGatesRollsAndRollsBack(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		op := w.operator()
		awaitShutGates := func(count int) {
			w.Eventually(func(c *assert.CollectT) {
				logs := w.logs("wait-for-crds")
				require.Len(c, logs, count)
				assert.Contains(c, logs[count-1], "Waiting for policy")
			})
			assert.Len(t, w.logs("operator"), count-1, "the new pod's operator has not started")
		}

		t.Log("the operator waits for its manager")
		op.deploy(stopManager).Succeeds(t)
		awaitShutGates(1)
		w.RequireAbsent(w.Widgets)
		op.deploy("--reset-values").Succeeds(t)
		first := w.awaitManager("op")
		op.storeWidget(1, "a", "size: 1, colour: red")
		op.awaitWork(1, "a", "size: 1, colour: red")

		t.Log("a changed CRD file, here from a Windows editor, rolls both pods, and the new operator waits for it")
		op.editCRD("colour: {type: string}", "colour: {type: string}\n                weight: {type: integer}")
		op.editCRD("\n", "\r\n")
		op.editCRD("apiVersion: apiextensions", "\ufeffapiVersion: apiextensions")
		op.deploy(stopManager).Succeeds(t)
		awaitShutGates(2)
		op.awaitWork(1, "a", "size: 1, colour: red")
		op.deploy("--reset-values").Succeeds(t)
		second := w.awaitManager("op")
		assert.NotEqual(t, first, second)
		assert.Equal(t, second, op.awaitGatedRollout())
		assert.True(t, w.Has(w.Widgets, "spec.weight"))

		t.Log("a rollback takes nothing away that is in use")
		op.storeWidget(1, "heavy", "size: 2, weight: 3")
		w.helm("rollback", "op", "2").Succeeds(t)
		assert.Equal(t, first, w.awaitManager("op"))
		assert.Equal(t, first, op.awaitGatedRollout())
		op.awaitWork(1, "a", "size: 1, colour: red")
		w.AwaitSpec(w.Widgets, "v1alpha1", "heavy", "size: 2, weight: 3")
		assert.Empty(t, op.errorsOf(1))
	})
}

// The other tests rely on the operator to tell of any harm.
func TestOperatorReportsPrunedValuesAndFailedRequests(t *testing.T) {
	w := shared(t, "helm4")
	op := w.operator()
	awaitError := func(pattern string) {
		w.Eventually(func(c *assert.CollectT) { assert.Regexp(c, pattern, strings.Join(op.errorsOf(1), "")) })
	}
	op.deploy("--set=crd-manager.enabled=false").Succeeds(t)
	op.storeWidget(1, "a", "size: 1, colour: red")
	op.awaitWork(1, "a", "size: 1, colour: red")

	setStatus := func(properties string) {
		w.Edit("other", w.Widgets, func(crd *fixture.CRD) {
			status := fixture.Schema("{type: object, properties: {" + properties + "}}")
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"] = *status
		})
	}
	setStatus("reconciles: {type: integer}")
	awaitError("msg=Pruned widget=default/a field=status.colour")
	setStatus("reconciles: {type: integer, maximum: 0}")
	awaitError("msg=Failed action=update-status")
	w.Edit("other", w.Widgets, func(crd *fixture.CRD) { crd.Spec.Versions[0].Served = false })
	awaitError("msg=Failed action=watch")
	assert.Empty(t, op.errorsOf(2))
}

func TestSubchartTakesACompressedFile(t *testing.T) {
	w := shared(t, "helm3")
	parent := w.parentChart()
	require.NoError(t, os.Remove(parent+"/files/crds/widgets.yaml"))
	w.File("example/files/crds/widgets.yaml.gz", string(world.Gzipped(t, fixture.YAML(w.Widget(world.Size)))))
	assert.Contains(t, w.helm("install", "op", parent).Stderr, "matches no file")
	w.helm("install", "op", parent, "--set=crd-manager.parentCRDs.glob=files/crds/*").Succeeds(t)
	w.AwaitEntry(w.policyOf("op"), w.Widgets, v1alpha1.StateCurrent)
	assert.True(t, w.Has(w.Widgets, "spec.size"))
}

func TestSubchartWithALargeBundle(t *testing.T) {
	folder := world.Upstream(t, "releases/prometheus-operator/v0.93.0")
	w := fresh(t, "helm3")
	op := w.operator()
	w.CopyFolder(folder, "example/charts/definitions/files")
	w.File("example/charts/definitions/Chart.yaml", "{apiVersion: v2, name: definitions, version: 1.0.0}")
	const values = "--set=crd-manager.parentCRDs.chart=definitions,crd-manager.parentCRDs.glob=files/*.yaml"
	op.deploy(values).Succeeds(t)
	op.awaitGatedRollout()
	w.CLI(0, "wait", "-f", folder, "--timeout=0s")
	w.RequireAbsent(world.HelmReleases)

	t.Log("now that their CRDs are there, the chart's monitoring objects are accepted too")
	w.helmTool = "helm4"
	op.deploy(values, "--set=crd-manager.serviceMonitor.enabled=true",
		"--set=crd-manager.alerts.enabled=true,crd-manager.alerts.labels.a=b").Succeeds(t)
	w.RunKubectl("", "get", "-n", w.Name, "servicemonitor/crd-manager-op", "prometheusrule/crd-manager-op").Succeeds(t)
}
