package manager

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// Each test here has the API server refuse a write, and then takes the step that the message gives.

const freeze = "changes are frozen until Monday"

// denier denies requests, and returns its name and the way to let the manager through.
type denier func(w *world.World, requests string) (name string, exempt func())

func webhookDenier(answer admissionv1.AdmissionResponse) denier {
	return func(w *world.World, requests string) (string, func()) {
		var exempt atomic.Bool
		return w.ValidatingWebhook(requests, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			if exempt.Load() && request.UserInfo.Username == w.Name {
				return world.Admitted()
			}
			return answer
		}), func() { exempt.Store(true) }
	}
}

func policyDenier(reason metav1.StatusReason) denier {
	return func(w *world.World, requests string) (string, func()) {
		name := w.AdmissionPolicy(requests, `{expression: "false", message: `+freeze+`, reason: `+string(reason)+`}`)
		return name, func() {
			w.RunKubectl("", "patch", "validatingadmissionpolicy", name, "--type=json", "-p",
				`[{"op": "add", "path": "/spec/matchConditions/-", "value": {"name": "others", "expression": "request.userInfo.username `+
					`!= '`+w.Name+`'"}}]`,
			).Succeeds(w.T)
		}
	}
}

var deniers = map[string]denier{
	"webhook with 403": webhookDenier(world.Denied(http.StatusForbidden, freeze)),
	// As the validators that kubebuilder scaffolds do.
	"webhook with fields": webhookDenier(admissionv1.AdmissionResponse{
		Result: &apierrors.NewInvalid(schema.GroupKind{Kind: "Widget"}, "a",
			field.ErrorList{field.Forbidden(field.NewPath("spec"), freeze)}).ErrStatus,
	}),
	"policy with 403": policyDenier(metav1.StatusReasonForbidden),
	"policy with 422": policyDenier(metav1.StatusReasonInvalid),
}

func requireBlamesAdmission(t *testing.T, message, name string) {
	t.Helper()
	requireReadable(t, message, freeze)
	require.Contains(t, message, name)
	require.NotRegexp(t, `(?i)rbac|permission`, message)
	require.Contains(t, message, "exempt")
}

func TestAdmissionDeniesACRD(t *testing.T) {
	t.Parallel()
	for name, deny := range deniers {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			created := w.CRDName("gadgets")
			w.Install("someone", w.Widget(world.Size))
			name, exempt := deny(w, world.CRDWrites)
			w.Manager()
			w.Release(`{name: "*", adopt: IfUnclaimed}`, w.Widget(world.Size, world.Colour), fixture.Simple(created, world.Size))
			for _, crd := range []string{w.Widgets, created} {
				requireBlamesAdmission(t, w.Await(crd, v1alpha1.StateRejected, v1alpha1.ReasonAdmissionDenied).Message, name)
			}

			exempt()
			w.AwaitField(w.Widgets, "spec.colour")
			w.AwaitField(created, "spec.size")
			w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, false)
		})
	}
}

func TestAdmissionDeniesARewrite(t *testing.T) {
	t.Parallel()
	for name, deny := range deniers {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Manager()
			w.Release("", w.At("v1", world.Size))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.StoreWidget("a", "size: 1")
			name, exempt := deny(w, w.WidgetUpdates())
			w.Release("", w.At("v2", world.Size))
			message := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonMigrationFailed).Message
			requireBlamesAdmission(t, message, name)
			assert.Contains(t, message, "default/a")

			exempt()
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
			w.AwaitSpec(w.Widgets, "v2", "a", "size: 1")
		})
	}
}

func TestAdmissionChangesACRD(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)))
	name := w.MutatingWebhook(world.CRDWrites, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return world.Patched(
			`[{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties", "value": {"size": ` +
				`{"type": "integer"}}}]`,
		)
	})
	next := w.Path(w.Widget(world.Size, world.Colour))
	assert.Contains(t, w.CLI(1, "apply", "-f", next).Stdout, "mutating")

	w.RunKubectl("", "delete", "mutatingwebhookconfiguration", name).Succeeds(t)
	w.Eventually(func(c *assert.CollectT) {
		crd := w.CRD(w.Widgets)
		crd.Spec = w.Widget(world.Size, world.Colour).Spec
		kept, err := w.CRDs.Update(w.Ctx, crd, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		assert.Equal(c, crd.Spec.Versions, kept.Spec.Versions)
	})
	w.CLI(0, "apply", "-f", next)
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}

func TestInvalidSourceIsExplained(t *testing.T) {
	w := world.Shared(t)
	twoStorages := fixture.New(w.CRDName("twins"), fixture.Version("v1", world.Size), fixture.Version("v2", world.Size))
	twoStorages.Spec.Versions[0].Storage = true
	invalid := map[string]*fixture.CRD{
		"exactly one version": twoStorages,
		"compilation failed":  fixture.Simple(w.CRDName("rules"), `size: {type: integer, x-kubernetes-validations: [{rule: "self.nope > 1"}]}`),
		"must be of type":     fixture.Simple(w.CRDName("defaults"), `size: {type: integer, default: {a: [1]}}`),
	}
	var sources, mended []*fixture.CRD
	for _, crd := range invalid {
		sources, mended = append(sources, crd), append(mended, fixture.Simple(crd.Name, world.Size))
	}
	w.Manager()
	w.Release("", sources...)
	for cause, crd := range invalid {
		message := w.Await(crd.Name, v1alpha1.StateRejected, v1alpha1.ReasonInvalid).Message
		requireReadable(t, message, cause)
		assert.Contains(t, message, "the source")
	}
	w.Release("", mended...)
	w.AwaitCondition(w.Name, v1alpha1.ConditionSynced, true)
}

func TestInvalidObjectIsExplained(t *testing.T) {
	t.Parallel()
	// The API server forgives an unchanged value, but not under a rule that reads oldSelf.
	const secret, reason = "hunter2", "the password has expired"
	for name, test := range map[string]struct{ schema, spec, path, mend string }{
		"field": {
			`password: {type: string, x-kubernetes-validations: [{rule: "self != oldSelf || self.size() > 8", message: ` + reason + `}]}`,
			"password: " + secret, "spec.password", `{"password": "long enough"}`,
		},
		"object": {
			`login: {type: object, properties: {password: {type: string}}, x-kubernetes-validations: [{rule: "self != oldSelf || ` +
				`self.password.size() > 8", message: ` + reason + `}]}`,
			"login: {password: " + secret + "}", "spec.login", `{"login": {"password": "long enough"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			manager := w.Manager()
			w.Release("", w.At("v1", test.schema))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.StoreWidget("a", test.spec)
			w.Release(`{name: `+w.Widgets+`, accept: ["VersionRemoved:v1"]}`, w.At("v2", test.schema))
			message := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed).Message
			requireReadable(t, message, reason)
			assert.Contains(t, message, "default/a")
			assert.Contains(t, message, test.path)
			assert.NotContains(t, message+manager.Output(), secret)

			w.PatchObject(w.Widgets, "v2", "a", `{"spec": `+test.mend+`}`)
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
		})
	}
}

func TestOwnerReferenceThatWeMayNotClear(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{AdmissionPlugins: []string{"OwnerReferencesPermissionEnforcement"}})
	w.Limit()
	w.Grant(w.Name, world.MayUpdateCRDs)
	owner, err := w.Kube.CoreV1().Namespaces().Get(w.Ctx, w.Name, metav1.GetOptions{})
	require.NoError(t, err)
	// One needs an update, and the other only our marks.
	sources := []*fixture.CRD{w.Widget(world.Size, world.Colour), fixture.Simple(w.CRDName("gadgets"), world.Size)}
	for _, source := range sources {
		theirs := fixture.Simple(source.Name, world.Size)
		theirs.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID}}
		w.Install("old-operator", theirs)
	}
	w.Manager()
	w.Release(world.AdoptAlways, sources...)
	for _, source := range sources {
		message := w.Await(source.Name, v1alpha1.StateRejected, v1alpha1.ReasonForbidden).Message
		requireReadable(t, message, "cannot set an ownerRef")
		assert.NotContains(t, message, "Grant")

		w.Follow(message)
		w.Await(source.Name, v1alpha1.StateCurrent)
		assert.Empty(t, w.CRD(source.Name).OwnerReferences)
	}
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}
