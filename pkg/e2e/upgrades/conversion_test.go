package upgrades

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestConversionWebhookFromArrivalToRetirement(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	w.Manager()
	w.Release("", w.At("v1", world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 7")

	t.Log("the release's own operator serves the webhook, and waits behind the gate")
	placeholder := []byte("\n")
	w.Release("", webhook.Converted(w, placeholder))
	assert.True(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonConversionUnavailable).Ready)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
	w.CLI(0, "wait", "--policy", w.Name, w.Widgets+"/v2", "--field", w.Widgets+":spec.amount", "--timeout=0s")
	assert.Equal(t, "v1", compat.StorageVersion(&w.CRD(w.Widgets).Spec))

	injected := world.CertificateOf(webhook.Server)
	w.Edit("cainjector", w.Widgets, func(crd *fixture.CRD) { crd.Spec.Conversion.Webhook.ClientConfig.CABundle = injected })
	webhook.Alive.Store(true)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, injected, compat.CABundle(&w.CRD(w.Widgets).Spec))

	t.Log("a dead one is Degraded, and Ready")
	webhook.Alive.Store(false)
	wider := fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Amount+","+world.Colour))
	wider.Spec.Conversion = webhook.Converted(w, placeholder).Spec.Conversion
	w.Release("", wider)
	entry := w.Await(w.Widgets, v1alpha1.StateCurrent, v1alpha1.ReasonConversionUnavailable)
	assert.True(t, entry.Ready && entry.Degraded)
	assert.Equal(t, injected, compat.CABundle(&w.CRD(w.Widgets).Spec))

	t.Log("retiring it does not wait for it, since the object has moved already")
	retired := w.At("v2", world.Amount, world.Colour)
	retired.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
	w.Release("", retired)
	w.Await(w.Widgets, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate)
	assert.Equal(t, retired.Spec.Conversion, w.CRD(w.Widgets).Spec.Conversion)
	w.AwaitSpec(w.Widgets, "v2", "a", "amount: 7")
}

func TestNoObjectsNeedNoWebhook(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size)))
	w.CLI(0, "apply", "-f", w.Path(w.NewConverter().Converted(w, nil)))
	assert.Equal(t, "v2", compat.StorageVersion(&w.CRD(w.Widgets).Spec))
}

// installConverted sets the CRD up as another installer would, stored at v1, with an object that
// has been listed at both versions. From then on the API server's cache answers lists by itself.
func installConverted(w *world.World, webhook *world.Converter) *fixture.CRD {
	w.T.Helper()
	webhook.Alive.Store(true)
	crd := webhook.Converted(w, world.CertificateOf(webhook.Server))
	crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = true, false
	w.Install("someone", crd)
	w.StoreWidget("a", "size: 7")
	for _, version := range []string{"v1", "v2"} {
		w.Eventually(func(c *assert.CollectT) {
			cached, err := w.Objects(w.Widgets, version).List(w.Ctx, metav1.ListOptions{ResourceVersion: "0"})
			require.NoError(c, err)
			assert.Len(c, cached.Items, 1)
		})
	}
	return crd
}

func TestStorageStaysWhileTheWebhookIsDead(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	installConverted(w, webhook)
	webhook.Alive.Store(false)
	next := webhook.Converted(w, world.CertificateOf(webhook.Server))

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(next), "--adopt", "IfUnclaimed").Stdout, "conversion webhook")
	require.Equal(t, "v1", compat.StorageVersion(&w.CRD(w.Widgets).Spec))

	w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: Always}", next)
	assert.True(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonConversionUnavailable).Degraded)
	require.Equal(t, "v1", compat.StorageVersion(&w.CRD(w.Widgets).Spec))
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 8}}`)

	webhook.Alive.Store(true)
	w.Await(w.Widgets, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate)
	assert.Equal(t, "v2", compat.StorageVersion(&w.CRD(w.Widgets).Spec))
	w.AwaitSpec(w.Widgets, "v2", "a", "amount: 8")
}

func TestWebhookThatDiesAtRestIsNoticed(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	crd := installConverted(w, webhook)
	w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", crd)
	w.Await(w.Widgets, v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate)

	webhook.Close()
	assert.Equal(t, v1alpha1.ReasonConversionUnavailable, w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true).Reason)
	assert.NoError(t, w.OwnGate().Check(w.Ctx), "the operator that serves the webhook must be able to start")
}
