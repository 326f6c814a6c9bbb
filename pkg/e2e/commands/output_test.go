package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestAStrictPlanFailsForAWebhookThatItCannotTry(t *testing.T) {
	w := world.Shared(t)
	converter := w.NewConverter()
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)))
	next := w.Path(converter.Converted(w, world.CertificateOf(converter.Server)))
	w.CLI(0, "plan", "-f", next, "--strict")
	w.StoreWidget("a", "size: 1")
	assert.Contains(t, w.CLI(0, "plan", "-f", next).Stdout, "1 not checked")
	assert.Contains(t, w.CLI(1, "plan", "-f", next, "--strict").Stdout, "Not checked: ")
}

func TestAuditNamesAHeldUpdateAndADroppedCRD(t *testing.T) {
	w := world.Shared(t)
	gadgets := fixture.Simple(w.CRDName("gadgets"), world.Size)
	w.Install("kubectl", gadgets)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.StoreWidget("a", "colour: red")
	next := w.Path(w.Widget(world.Size, world.Shape))
	w.CLI(1, "apply", "-f", next)

	assert.Contains(t, w.CLI(0, "audit", w.Widgets).Stdout, "UnfinishedUpdate: "+w.Widgets)
	assert.Contains(t, w.CLI(0, "audit", gadgets.Name, "--sources", next).Stdout, "NotInSource: "+gadgets.Name)
	w.CLI(0, "apply", "-f", next, "--accept", world.ColourRemoved)
	assert.NotContains(t, w.CLI(0, "audit", w.Widgets).Stdout, "UnfinishedUpdate")
}

func TestStatusAndEventsKeepToWhatNeedsAPerson(t *testing.T) {
	w := world.Shared(t)
	gadgets := w.CRDName("gadgets")
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour), fixture.Simple(gadgets, world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Await(gadgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "colour: red")
	w.Release("", w.Widget(world.Size), fixture.Simple(gadgets, world.Size))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.Await(gadgets, v1alpha1.StateCurrent)

	problems := w.CLI(0, "status", w.Name, "--problems").Stdout
	assert.Regexp(t, w.Widgets+` +Blocked +yes +ObjectsHarmed`, problems)
	assert.NotContains(t, problems, gadgets)
	named := w.CLI(0, "status", gadgets).Stdout
	assert.Contains(t, named, gadgets)
	assert.NotContains(t, named, w.Widgets)
	w.CLI(2, "status", w.CRDName("gizmos"))

	assert.Contains(t, w.AwaitEvent(w.Name, "Blocked").Message, "default/a")
	events, err := w.Kube.CoreV1().Events(metav1.NamespaceDefault).
		List(w.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.Name})
	require.NoError(t, err)
	for _, event := range events.Items {
		assert.NotEqual(t, "Current", event.Reason)
		assert.True(t, event.Type == "Normal" || strings.Contains(event.Message, "default/a"), event.Message)
	}
}

func TestAGateInAPodWithNoTokenSaysSo(t *testing.T) {
	w := world.Shared(t)
	result := w.Exec(w.File("empty", ""), "", "env", "KUBERNETES_SERVICE_HOST=127.0.0.1", w.Program, "wait", w.Widgets, "--timeout=0s")
	assert.Contains(t, result.Stderr, "automountServiceAccountToken")
}
