package ownership

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestAlarmOverTheDistributionsCRDEnds(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{Build: "+k3s1"})
	const server = "k3s-supervisor@node-1"
	asSource := func(map[string]compat.Schema) {}
	oldest := func(properties map[string]compat.Schema) {
		world.Older(properties)
		delete(properties, "valuesContent")
	}
	raised := func(name string) v1alpha1.CRDStatus {
		t.Helper()
		entry := w.AwaitEntry("default", name, v1alpha1.StateForeign, v1alpha1.ReasonDistributionOverwritten)
		require.True(t, entry.Degraded)
		return entry
	}
	ended := func(name string) {
		t.Helper()
		require.False(t, w.AwaitEntry("default", name, v1alpha1.StateForeign, v1alpha1.ReasonProvidedByDistribution).Degraded)
	}
	// One of the distribution's CRDs is older than our source, and one newer.
	w.Install(server, w.Variant(world.HelmCharts, world.Older), w.Variant(world.HelmChartConfigs, world.Newer))

	t.Log("overwritten before any manager saw the distribution's own")
	w.Overwrite("prometheus-federator", w.Variant(world.HelmCharts, oldest))
	w.Overwrite("prometheus-federator", w.Variant(world.HelmChartConfigs, oldest))
	manager := w.DefaultManager()
	raised(world.HelmChartConfigs)
	w.Overwrite("kubectl-edit", w.Variant(world.HelmChartConfigs, asSource))
	ended(world.HelmChartConfigs)
	w.Overwrite("kubectl-edit", w.Variant(world.HelmCharts, world.Older))
	w.Overwrite(server, w.Variant(world.HelmCharts, world.Older)) // which moves no field manager
	w.Follow(raised(world.HelmCharts).Message)
	ended(world.HelmCharts)
	w.AwaitCondition("default", v1alpha1.ConditionDegraded, false)

	t.Log("that command does not silence the next overwrite")
	w.Overwrite("prometheus-federator", w.Variant(world.HelmCharts, oldest))
	raised(world.HelmCharts)

	t.Log("what the distribution wrote is remembered over a restart")
	for name, edit := range map[string]func(map[string]compat.Schema){world.HelmCharts: world.Older, world.HelmChartConfigs: world.Newer} {
		w.Replace(server, w.Variant(name, edit))
		ended(name)
		w.Overwrite("prometheus-federator", w.Variant(name, oldest))
		raised(name)
	}
	require.Zero(t, manager.Stop())
	w.Overwrite("kubectl-edit", w.Variant(world.HelmCharts, world.Older))
	w.Overwrite("kubectl-edit", w.Variant(world.HelmChartConfigs, asSource))
	w.DefaultManager()
	ended(world.HelmCharts)
	raised(world.HelmChartConfigs) // all of our source is not all that the distribution had
	w.Overwrite("kubectl-edit", w.Variant(world.HelmChartConfigs, world.Newer))
	ended(world.HelmChartConfigs)
	w.AwaitCondition("default", v1alpha1.ConditionDegraded, false)
	assert.Empty(t, w.Writes(world.HelmCharts, world.HelmChartConfigs))
}

// requireFirstRepair narrows the CRD, and requires that to be the only repair that the manager
// has told of. Events are sent in order, so none can still be on its way.
func requireFirstRepair(w *world.World, manager *testcluster.Process) {
	w.T.Helper()
	w.Edit("narrower", w.Widgets, func(crd *fixture.CRD) {
		delete(compat.RootSchema(&crd.Spec, compat.StorageVersion(&crd.Spec)).Properties["spec"].Properties, "colour")
	})
	w.AwaitField(w.Widgets, "spec.colour")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	var warnings []string
	w.Eventually(func(c *assert.CollectT) {
		events, err := w.Kube.CoreV1().Events("").List(w.Ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + w.Name})
		require.NoError(c, err)
		warnings = nil
		for _, event := range events.Items {
			if event.Reason == "Repaired" || event.Reason == string(v1alpha1.StateContested) {
				warnings = append(warnings, event.Message)
			}
		}
		assert.Contains(c, fmt.Sprint(warnings), "narrower")
	})
	assert.Len(w.T, warnings, 1)
	_, metrics := w.HTTPGet(manager, "/metrics")
	assert.Regexp(w.T, `(?m)^crd_manager_crd_repairs_total\{crd="`+w.Widgets+`".*\} 1$`, metrics)
}

func TestRewordingRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	for name, reword := range map[string]func(w *world.World){
		"no descriptions": func(w *world.World) { w.Overwrite("old-operator", w.Widget(world.Size, world.Colour)) },
		"other words": func(w *world.World) {
			w.Overwrite("old-operator", w.Widget(world.Size, "colour: {type: string, description: Hue.}"))
		},
		"no printer columns": func(w *world.World) {
			w.Edit("old-operator", w.Widgets, func(crd *fixture.CRD) { crd.Spec.Versions[0].AdditionalPrinterColumns = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			source := w.Widget(world.Size, "colour: {type: string, description: The colour of the widget.}")
			source.Spec.Versions[0].AdditionalPrinterColumns = []apiextv1.CustomResourceColumnDefinition{
				{Name: "Size", Type: "integer", JSONPath: ".spec.size"},
			}
			w.Install("old-operator", w.Widget(world.Size, world.Colour))
			manager := w.Manager()
			w.Release(`{name: "*", adopt: IfUnclaimed}`, source)
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			for range 6 { // five repairs in a row make a CRD Contested
				reword(w)
				require.False(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Degraded)
			}
			requireFirstRepair(w, manager)
		})
	}
}

func TestCAInjectedDuringAnUpdateRaisesNoAlarm(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	ca := world.CertificateOf(webhook.Server)
	theirs := webhook.Converted(w, ca)
	theirs.Spec.Versions[0].Storage, theirs.Spec.Versions[1].Storage = true, false
	w.Install("old-operator", theirs)
	w.StoreWidget("a", "size: 7")

	// Every other write of the update loses a race with a new CA.
	var injections atomic.Int32
	var updated atomic.Bool
	w.BeforeCRDWrite(func(number int) {
		if number%2 == 0 && !updated.Load() {
			injections.Add(1)
			assert.NoError(t, w.TryEdit(w.Ctx, "cainjector", w.Widgets, func(crd *fixture.CRD) {
				crd.Spec.Conversion.Webhook.ClientConfig.CABundle = bytes.Repeat(ca, 1+number)
			}))
		}
	})
	manager := w.Manager()
	source := w.At("v2", world.Amount, world.Colour)
	source.Spec.Conversion = webhook.Converted(w, nil).Spec.Conversion
	w.Release(`{name: `+w.Widgets+`, adopt: IfUnclaimed, accept: ["VersionRemoved:v1"]}`, source)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	updated.Store(true)
	require.GreaterOrEqual(t, injections.Load(), int32(2))
	assert.Greater(t, len(compat.CABundle(&w.CRD(w.Widgets).Spec)), len(ca))
	w.AwaitSpec(w.Widgets, "v2", "a", "amount: 7")
	requireFirstRepair(w, manager)
}
