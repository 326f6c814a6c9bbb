package e2e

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
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestObjectsMoveWhileTheirWebhookLives(t *testing.T) {
	t.Parallel()
	for name, keepsWebhook := range map[string]bool{"release 3 drops the webhook": false, "its webhook no longer converts": true} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", w.at("v1", size))
			require.NoError(t, w.applyUnforced("v1", "gitops", "size: 7"))
			webhook := w.newConverter()
			webhook.alive.Store(true)
			second := webhook.converted(w, certificateOf(webhook.Server))
			w.cli(0, "apply", "-f", w.path(second), "--adopt", "IfUnclaimed")
			assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions)

			webhook.alive.Store(false)
			third := w.at("v2", amount)
			if keepsWebhook {
				third.Spec.Conversion = second.Spec.Conversion
			}
			w.cli(0, "apply", "-f", w.path(third))
			w.requireSourceIsLive(third)
			assert.Equal(t, keepsWebhook, compat.HasWebhook(&w.crd(w.widgets).Spec))
			w.requireSpec("v2", "a", "amount: 7")
			require.NoError(t, w.applyUnforced("v2", "gitops", "amount: 7"))
		})
	}
}

func TestMigrationWithoutRightsIsOnlyANote(t *testing.T) {
	w := shared(t)
	w.inherit(w.at("v1", size))
	w.storeWidget("a", "size: 1")
	_, w.kubeconfig = w.user(w.name + "-crds")
	w.grant(w.name+"-crds", `[{apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io], resources: [customresourcedefinitions, crdpolicies], verbs: ["*"]}]`)
	crd := w.printed(0, "apply", "-f", w.path(fixture.New(w.widgets, fixture.Version("v1", size), fixture.Version("v2", size))))[0]
	assert.True(t, crd.Ready && crd.State == "Current", "%+v", crd)
	assert.Contains(t, crd.Message, "cannot list")
	assert.Equal(t, []string{"v1", "v2"}, w.crd(w.widgets).Status.StoredVersions)
}

func TestWebhookThatOurLastSourceDeclaredIsRetired(t *testing.T) {
	w := shared(t)
	webhook := w.newConverter()
	silent := fixture.New(w.widgets, fixture.Version("v1", colour), fixture.Version("v2", colour))
	first := silent.DeepCopy()
	first.Spec.Conversion = webhook.converted(w, certificateOf(webhook.Server)).Spec.Conversion
	w.install("someone", first)
	w.store(w.widgets, fixture.Object(w.widgets, "v2", "a", "colour: red"))

	t.Log("one that no source of ours declared stays")
	webhook.alive.Store(true)
	w.cli(0, "apply", "-f", w.path(silent), "--adopt", "IfUnclaimed")
	require.True(t, compat.HasWebhook(&w.crd(w.widgets).Spec))

	w.cli(0, "apply", "-f", w.path(first))
	webhook.alive.Store(false)
	silent.Spec.Names.ShortNames = []string{w.name}
	w.cli(0, "apply", "-f", w.path(silent))
	require.False(t, compat.HasWebhook(w.awaitLiveSchema()))
	w.requireSpec("v1", "a", "colour: red")
}

func TestInheritedWebhookGoesWithTheLastOtherVersion(t *testing.T) {
	w := shared(t)
	webhook := w.newConverter()
	w.install("someone", webhook.converted(w, certificateOf(webhook.Server)))
	w.store(w.widgets, fixture.Object(w.widgets, "v2", "a", "amount: 7"))
	w.cli(0, "apply", "-f", w.path(w.at("v2", amount)), "--adopt", "IfUnclaimed")
	assert.False(t, compat.HasWebhook(w.awaitLiveSchema()))
	w.requireSpec("v2", "a", "amount: 7")
}

func TestOlderSourceDoesNotBringBackItsWebhook(t *testing.T) {
	w := shared(t)
	newer := labelled("2.0.0", fixture.New(w.widgets, fixture.Version("v1", colour), fixture.Version("v2", colour)))
	w.install("someone", newer)
	w.storeWidget("a", "colour: red")
	older, dead := labelled("1.0.0", newer.DeepCopy()), w.newConverter()
	older.Spec.Conversion = dead.converted(w, certificateOf(dead.Server)).Spec.Conversion
	assert.Contains(t, w.cli(0, "apply", "-f", w.path(older), "--adopt", "IfUnclaimed").stdout, "the conversion settings are kept")
	assert.False(t, compat.HasWebhook(w.awaitLiveSchema()))
	w.requireSpec("v1", "a", "colour: red")
}

func TestDeadWebhookGoesOnceThatIsAccepted(t *testing.T) {
	w := shared(t)
	webhook := w.newConverter()
	webhook.alive.Store(true)
	source := fixture.New(w.widgets, fixture.Version("v1", colour), fixture.Version("v2", colour))
	old := source.DeepCopy()
	old.Spec.Conversion = webhook.converted(w, certificateOf(webhook.Server)).Spec.Conversion
	old.Spec.Versions[0].Storage, old.Spec.Versions[1].Storage = true, false
	w.install("someone", old)
	w.storeWidget("a", "colour: red")
	webhook.Close()

	source.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
	args := []string{"apply", "-f", w.path(source), "--adopt", "IfUnclaimed"}
	assert.Contains(t, w.cli(1, args...).stdout, "=ConversionChanged:None")
	w.cli(0, append(args, "--accept", "ConversionChanged:None")...)
	w.requireSourceIsLive(source)
	w.requireSpec("v2", "a", "colour: red")
}

func TestWebhookAddressThatWasSetAtRunTimeIsKept(t *testing.T) {
	w := shared(t)
	webhook := w.newConverter()
	webhook.alive.Store(true)
	source := webhook.converted(w, nil)
	working := source.Spec.Conversion.Webhook.ClientConfig
	working.CABundle = certificateOf(webhook.Server)
	source.Spec.Conversion.Webhook.ClientConfig = &apiextv1.WebhookClientConfig{URL: ptr.To("https://127.0.0.1:1/placeholder")}
	w.install("someone", source)
	w.edit("operator", w.widgets, func(crd *fixture.CRD) { crd.Spec.Conversion.Webhook.ClientConfig = working })
	w.storeWidget("a", "size: 7")

	for _, shortName := range []string{"a", "b"} {
		source.Spec.Names.ShortNames = append(source.Spec.Names.ShortNames, w.name+shortName)
		for _, command := range []string{"plan", "apply"} {
			assert.Contains(t, w.cli(0, command, "-f", w.path(source), "--adopt", "IfUnclaimed").stdout, `address is kept, since field manager "operator" set it`)
		}
	}
	w.awaitLiveSchema()
	w.requireSpec("v1", "a", "size: 7")
}

func TestStorageThatTheNewWebhookDoesNotKnow(t *testing.T) {
	t.Parallel()
	for name, hasObjects := range map[string]bool{"moves if there are no objects": false, "is not ready otherwise": true} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", w.at("v1alpha1", size))
			if hasObjects {
				w.store(w.widgets, fixture.Object(w.widgets, "v1alpha1", "a", "size: 1"))
			}
			webhook := w.newConverter()
			webhook.alive.Store(true)
			webhook.refusesAlpha.Store(true)
			crd := w.printed(anyCode, "apply", "-f", w.path(webhook.converted(w, certificateOf(webhook.Server))), "--adopt", "IfUnclaimed")[0]
			require.Equal(t, !hasObjects, crd.Ready, "%+v", crd)
			if !hasObjects {
				w.storeWidget("b", "size: 2")
			}
		})
	}
}

func TestVersionStaysUntilItsReleaseIsReady(t *testing.T) {
	w := shared(t)
	gadgets := w.crdName("gadgets")
	w.install("someone", w.at("v1", size, shape), fixture.Simple(gadgets, colour))
	w.storeWidget("a", "size: 1")
	w.store(gadgets, fixture.Object(gadgets, "v1", "g", "colour: red"))
	w.manager()
	w.release(`{name: "*", adopt: IfUnclaimed, assumeNewer: true}`, w.at("v2", size), fixture.Simple(gadgets, "colour: {type: integer}"))

	entry := w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonReleaseNotReady)
	assert.True(t, entry.Ready)
	assert.Contains(t, entry.Message, gadgets)
	assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions, "the objects do not wait")
	w.storeWidget("by-the-old-operator", "size: 2, shape: round")

	w.patchObject(gadgets, "v1", "g", `{"spec": {"colour": null}}`)
	w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.patchObject(w.widgets, "v1", "by-the-old-operator", `{"spec": {"shape": null}}`)
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.requireSourceIsLive(w.at("v2", size))
}

func TestCRDsThatOnlyTheirContractionsMakeReadyDoNotWaitForEachOther(t *testing.T) {
	w := shared(t)
	var args []string
	for _, name := range []string{w.widgets, w.crdName("gadgets")} {
		w.install("someone", fixture.New(name, fixture.Version("v1", colour), fixture.Version("v2", colour)))
		args = append(args, "-f", w.path(fixture.New(name, fixture.Version("v2", "colour: {type: integer}"))))
	}
	w.cli(0, append([]string{"apply", "--strict", "--adopt", "IfUnclaimed"}, args...)...)
}

func TestVersionStaysForACRDThatWaitsButCannotGetReady(t *testing.T) {
	w := shared(t)
	const number = "colour: {type: integer}"
	v, gadgets := fixture.Version, w.crdName("gadgets")
	w.install("someone", fixture.New(w.widgets, v("v1", colour), v("v2", colour)), fixture.New(gadgets, v("v1", colour+","+shape), v("v2", colour+","+shape)))
	w.store(gadgets, fixture.Object(gadgets, "v2", "g", "colour: red"))
	// Removing shape is harmless, and the wait for this webhook keeps gadgets at it for a while.
	rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [gadgets], operations: [UPDATE]}`, w.name)
	w.validatingWebhook(rule, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse { return admitted() })
	source := w.path(w.at("v2", number), fixture.New(gadgets, v("v2", number)))
	w.cli(1, "apply", "-f", source, "--adopt", "IfUnclaimed", "--assume-newer")
	assert.Contains(t, compat.ServedVersions(&w.crd(w.widgets).Spec), "v1")
}

func TestRuleKeepsAVersionServed(t *testing.T) {
	w := shared(t)
	w.install("someone", w.at("v1", size))
	w.storeWidget("a", "size: 1")
	w.manager()
	next := w.at("v2", size, shape)
	w.release("{name: "+w.widgets+", adopt: IfUnclaimed, versions: [v1, v2]}", next)
	assert.True(t, w.await(w.widgets, v1alpha1.StateCurrent).Ready)
	w.requireSpec("v1", "a", "size: 1")
	assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions)
	w.awaitLiveSchema()
	w.patchObject(w.widgets, "v2", "a", `{"spec": {"shape": "round"}}`)
	w.labelAtEveryVersion("a")
	w.requireSpec("v2", "a", "size: 1, shape: round")

	w.release("", next)
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.requireSourceIsLive(next)
}

func TestUsersOfAVersionThatGoesAreNamed(t *testing.T) {
	w := shared(t)
	w.install("someone", w.at("v1", size))
	object := fixture.Object(w.widgets, "v1", "a", "size: 1")
	object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "team-a"})
	object, err := w.objects(w.widgets, "v1").Create(w.ctx, object, metav1.CreateOptions{FieldManager: "helm"})
	require.NoError(t, err)
	owner := metav1.OwnerReference{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Name: "a", UID: object.GetUID()}
	_, err = w.Kube.CoreV1().ConfigMaps("default").Create(w.ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name, OwnerReferences: []metav1.OwnerReference{owner}}}, metav1.CreateOptions{})
	require.NoError(t, err)

	notes := strings.Join(w.printed(0, "plan", "-f", w.path(w.at("v2", size)), "--adopt", "IfUnclaimed")[0].Notes, "\n")
	for _, user := range []string{"field managers helm", "Helm release team-a/shop", "configmaps default/" + w.name} {
		assert.Contains(t, notes, user)
	}
	manager := w.manager()
	w.release("{name: "+w.widgets+", adopt: IfUnclaimed}", w.at("v2", size))
	w.awaitOutput(manager, "Helm release team-a/shop")
}

// Only five CRDs of this size are updated at a time. Those that wait for the others must make room for them.
func TestLargeCRDsThatTakeTurnsDoNotWaitForEachOther(t *testing.T) {
	w := shared(t)
	bulk := ", bulk: {type: string, description: " + strings.Repeat("x", 430_000) + "}"
	var next []*fixture.CRD
	for _, plural := range []string{"as", "bs", "cs", "ds", "es", "fs"} {
		w.install("someone", fixture.New(w.crdName(plural), fixture.Version("v1", colour), fixture.Version("v2", colour+bulk)))
		next = append(next, fixture.New(w.crdName(plural), fixture.Version("v2", "colour: {type: integer}"+bulk)))
	}
	w.cli(0, "apply", "--strict", "--adopt", "IfUnclaimed", "-f", w.path(next...))
	for _, crd := range next {
		assert.Equal(t, []string{"v2"}, compat.VersionNames(&w.crd(crd.Name).Spec))
	}
}
