package upgrades

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestObjectsMoveWhileTheirWebhookLives(t *testing.T) {
	t.Parallel()
	for name, keepsWebhook := range map[string]bool{"release 3 drops the webhook": false, "its webhook no longer converts": true} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.At("v1", world.Size))
			require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 7"))
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			second := webhook.Converted(w, world.CertificateOf(webhook.Server))
			w.CLI(0, "apply", "-f", w.Path(second), "--adopt", "IfUnclaimed")
			assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)

			webhook.Alive.Store(false)
			third := w.At("v2", world.Amount)
			if keepsWebhook {
				third.Spec.Conversion = second.Spec.Conversion
			}
			w.CLI(0, "apply", "-f", w.Path(third))
			requireSourceIsLive(w, third)
			assert.Equal(t, keepsWebhook, compat.HasWebhook(&w.CRD(w.Widgets).Spec))
			w.RequireSpec("v2", "a", "amount: 7")
			require.NoError(t, applyUnforced(w, "v2", "gitops", "amount: 7"))
		})
	}
}

func TestMigrationWithoutRightsIsOnlyANote(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.At("v1", world.Size))
	w.StoreWidget("a", "size: 1")
	_, w.UserKubeconfig = w.NewUser(w.Name + "-crds")
	w.Grant(w.Name+"-crds",
		`[{apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io], resources: [customresourcedefinitions, crdpolicies], verbs: ["*"]}]`)
	crd := w.Printed(0, "apply", "-f", w.Path(fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size))))[0]
	assert.True(t, crd.Ready && crd.State == "Current", "%+v", crd)
	assert.Contains(t, crd.Message, "cannot list")
	assert.Equal(t, []string{"v1", "v2"}, w.CRD(w.Widgets).Status.StoredVersions)
}

func TestWebhookThatOurLastSourceDeclaredIsRetired(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	silent := fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour))
	first := silent.DeepCopy()
	first.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	w.Install("someone", first)
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v2", "a", "colour: red"))

	t.Log("one that no source of ours declared stays")
	webhook.Alive.Store(true)
	w.CLI(0, "apply", "-f", w.Path(silent), "--adopt", "IfUnclaimed")
	require.True(t, compat.HasWebhook(&w.CRD(w.Widgets).Spec))

	w.CLI(0, "apply", "-f", w.Path(first))
	webhook.Alive.Store(false)
	silent.Spec.Names.ShortNames = []string{w.Name}
	w.CLI(0, "apply", "-f", w.Path(silent))
	require.False(t, compat.HasWebhook(awaitLiveSchema(w)))
	w.RequireSpec("v1", "a", "colour: red")
}

func TestInheritedWebhookGoesWithTheLastOtherVersion(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	w.Install("someone", webhook.Converted(w, world.CertificateOf(webhook.Server)))
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v2", "a", "amount: 7"))
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Amount)), "--adopt", "IfUnclaimed")
	assert.False(t, compat.HasWebhook(awaitLiveSchema(w)))
	w.RequireSpec("v2", "a", "amount: 7")
}

func TestOlderSourceDoesNotBringBackItsWebhook(t *testing.T) {
	w := world.Shared(t)
	newer := labelled("2.0.0", fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour)))
	w.Install("someone", newer)
	w.StoreWidget("a", "colour: red")
	older, dead := labelled("1.0.0", newer.DeepCopy()), w.NewConverter()
	older.Spec.Conversion = dead.Converted(w, world.CertificateOf(dead.Server)).Spec.Conversion
	assert.Contains(t, w.CLI(0, "apply", "-f", w.Path(older), "--adopt", "IfUnclaimed").Stdout, "the conversion settings are kept")
	assert.False(t, compat.HasWebhook(awaitLiveSchema(w)))
	w.RequireSpec("v1", "a", "colour: red")
}

func TestDeadWebhookGoesOnceThatIsAccepted(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	source := fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour))
	old := source.DeepCopy()
	old.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	old.Spec.Versions[0].Storage, old.Spec.Versions[1].Storage = true, false
	w.Install("someone", old)
	w.StoreWidget("a", "colour: red")
	webhook.Close()

	source.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
	args := []string{"apply", "-f", w.Path(source), "--adopt", "IfUnclaimed"}
	assert.Contains(t, w.CLI(1, args...).Stdout, "=ConversionChanged:None")
	w.CLI(0, append(args, "--accept", "ConversionChanged:None")...)
	requireSourceIsLive(w, source)
	w.RequireSpec("v2", "a", "colour: red")
}

func TestWebhookAddressThatWasSetAtRunTimeIsKept(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	source := webhook.Converted(w, nil)
	working := source.Spec.Conversion.Webhook.ClientConfig
	working.CABundle = world.CertificateOf(webhook.Server)
	source.Spec.Conversion.Webhook.ClientConfig = &apiextv1.WebhookClientConfig{URL: ptr.To("https://127.0.0.1:1/placeholder")}
	w.Install("someone", source)
	w.Edit("operator", w.Widgets, func(crd *fixture.CRD) { crd.Spec.Conversion.Webhook.ClientConfig = working })
	w.StoreWidget("a", "size: 7")

	for _, shortName := range []string{"a", "b"} {
		source.Spec.Names.ShortNames = append(source.Spec.Names.ShortNames, w.Name+shortName)
		for _, command := range []string{"plan", "apply"} {
			assert.Contains(t, w.CLI(0, command, "-f", w.Path(source), "--adopt", "IfUnclaimed").Stdout,
				`address is kept, since field manager "operator" set it`)
		}
	}
	awaitLiveSchema(w)
	w.RequireSpec("v1", "a", "size: 7")
}

func TestStorageThatTheNewWebhookDoesNotKnow(t *testing.T) {
	t.Parallel()
	for name, hasObjects := range map[string]bool{"moves if there are no objects": false, "is not ready otherwise": true} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.At("v1alpha1", world.Size))
			if hasObjects {
				w.Store(w.Widgets, fixture.Object(w.Widgets, "v1alpha1", "a", "size: 1"))
			}
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			webhook.RefusesAlpha.Store(true)
			crd := w.Printed(world.AnyCode, "apply", "-f", w.Path(webhook.Converted(w, world.CertificateOf(webhook.Server))), "--adopt",
				"IfUnclaimed")[0]
			require.Equal(t, !hasObjects, crd.Ready, "%+v", crd)
			if !hasObjects {
				w.StoreWidget("b", "size: 2")
			}
		})
	}
}

func TestVersionStaysUntilItsReleaseIsReady(t *testing.T) {
	w := world.Shared(t)
	gadgets := w.CRDName("gadgets")
	w.Install("someone", w.At("v1", world.Size, world.Shape), fixture.Simple(gadgets, world.Colour))
	w.StoreWidget("a", "size: 1")
	w.Store(gadgets, fixture.Object(gadgets, "v1", "g", "colour: red"))
	w.Manager()
	w.Release(`{name: "*", adopt: IfUnclaimed, assumeNewer: true}`, w.At("v2", world.Size), fixture.Simple(gadgets, "colour: {type: integer}"))

	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady)
	assert.True(t, entry.Ready)
	assert.Contains(t, entry.Message, gadgets)
	assert.Equal(t, []string{"v1"}, w.CRD(w.Widgets).Status.StoredVersions, "storage moves at the Switch")
	w.StoreWidget("by-the-old-operator", "size: 2, shape: round")

	w.PatchObject(gadgets, "v1", "g", `{"spec": {"colour": null}}`)
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.PatchObject(w.Widgets, "v1", "by-the-old-operator", `{"spec": {"shape": null}}`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	requireSourceIsLive(w, w.At("v2", world.Size))
}

func TestCRDsThatOnlyTheirContractionsMakeReadyDoNotWaitForEachOther(t *testing.T) {
	w := world.Shared(t)
	var args []string
	for _, name := range []string{w.Widgets, w.CRDName("gadgets")} {
		w.Install("someone", fixture.New(name, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour)))
		args = append(args, "-f", w.Path(fixture.New(name, fixture.Version("v2", "colour: {type: integer}"))))
	}
	w.CLI(0, append([]string{"apply", "--strict", "--adopt", "IfUnclaimed"}, args...)...)
}

func TestVersionStaysForACRDThatWaitsButCannotGetReady(t *testing.T) {
	w := world.Shared(t)
	const number = "colour: {type: integer}"
	v, gadgets := fixture.Version, w.CRDName("gadgets")
	w.Install("someone", fixture.New(w.Widgets, v("v1", world.Colour), v("v2", world.Colour)),
		fixture.New(gadgets, v("v1", world.Colour+","+world.Shape), v("v2", world.Colour+","+world.Shape)))
	w.Store(gadgets, fixture.Object(gadgets, "v2", "g", "colour: red"))
	// Removing shape is harmless, and the wait for this webhook keeps gadgets at it for a while.
	rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [gadgets], operations: [UPDATE]}`, w.Name)
	w.ValidatingWebhook(rule, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse { return world.Admitted() })
	source := w.Path(w.At("v2", number), fixture.New(gadgets, v("v2", number)))
	w.CLI(1, "apply", "-f", source, "--adopt", "IfUnclaimed", "--assume-newer")
	assert.Contains(t, compat.ServedVersions(&w.CRD(w.Widgets).Spec), "v1")
}

func TestRuleKeepsAVersionServed(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.At("v1", world.Size))
	w.StoreWidget("a", "size: 1")
	w.Manager()
	next := w.At("v2", world.Size, world.Shape)
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed, versions: [v1, v2]}", next)
	assert.True(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Ready)
	w.RequireSpec("v1", "a", "size: 1")
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	awaitLiveSchema(w)
	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"shape": "round"}}`)
	labelAtEveryVersion(w, "a")
	w.RequireSpec("v2", "a", "size: 1, shape: round")

	w.Release("", next)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	requireSourceIsLive(w, next)
}

func TestUsersOfAVersionThatGoesAreNamed(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.At("v1", world.Size))
	object := fixture.Object(w.Widgets, "v1", "a", "size: 1")
	object, err := w.Objects(w.Widgets, "v1").Create(w.Ctx, object, metav1.CreateOptions{FieldManager: "helm"})
	require.NoError(t, err)
	owner := metav1.OwnerReference{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Name: "a", UID: object.GetUID()}
	_, err = w.Kube.CoreV1().ConfigMaps("default").Create(w.Ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name, OwnerReferences: []metav1.OwnerReference{owner}}}, metav1.CreateOptions{})
	require.NoError(t, err)

	notes := strings.Join(w.Printed(0, "plan", "-f", w.Path(w.At("v2", world.Size)), "--adopt", "IfUnclaimed")[0].Notes, "\n")
	for _, user := range []string{"field managers helm", "configmaps default/" + w.Name} {
		assert.Contains(t, notes, user)
	}
	manager := w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.At("v2", world.Size))
	w.AwaitOutput(manager, "field managers helm")
}
