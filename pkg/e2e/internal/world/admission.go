package world

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// Admission here sees only the world's own CRDs and their objects, so it is safe on the shared cluster.

// The requests that a webhook or an admission policy can be given.
const (
	CRDWrites = `{apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], resources: [customresourcedefinitions], operations: [CREATE, UPDATE]}`
	// A dry run of one of these shows that the API server has loaded the configuration.
	probeCreates = `{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}`
)

// WidgetUpdates names this world's group, since the manager waits out the timeout of any webhook that might apply.
func (w *World) WidgetUpdates() string {
	return `{apiGroups: [` + w.Name + `.example.com], apiVersions: ["*"], resources: [widgets], operations: [UPDATE]}`
}

type admitter func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse

func Admitted() admissionv1.AdmissionResponse { return admissionv1.AdmissionResponse{Allowed: true} }

func Denied(code int32, message string) admissionv1.AdmissionResponse {
	return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: code, Message: message}}
}

func Patched(jsonPatch string) admissionv1.AdmissionResponse {
	return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(jsonPatch), PatchType: ptr.To(admissionv1.PatchTypeJSONPatch)}
}

// ValidatingWebhook returns the name of the webhook and its configuration, once it is in force.
func (w *World) ValidatingWebhook(requests string, admit admitter) string {
	w.T.Helper()
	return w.admissionWebhook("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", requests, admit)
}

// MutatingWebhook is validatingWebhook for one that may answer with a patch.
func (w *World) MutatingWebhook(requests string, admit admitter) string {
	w.T.Helper()
	return w.admissionWebhook("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", requests, admit)
}

func (w *World) admissionWebhook(kind, resource, requests string, admit admitter) string {
	w.T.Helper()
	var probed atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		answer := Admitted()
		if review.Request.Resource.Resource == "configmaps" {
			probed.Store(true)
		} else {
			answer = admit(review.Request)
		}
		answer.UID = review.Request.UID
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &answer})
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	w.T.Cleanup(server.Close)

	name := w.AdmissionName()
	caBundle, err := json.Marshal(CertificateOf(server))
	require.NoError(w.T, err)
	w.CreateAdmission(kind, resource, name, fmt.Sprintf(`webhooks: [{name: %s, clientConfig: {url: %q, caBundle: %s}, rules: [%s, %s],
		matchConditions: [%s], admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 5}]`,
		name, server.URL, caBundle, requests, probeCreates, w.ownRequests(name)))
	w.Eventually(func(c *assert.CollectT) {
		require.NoError(c, w.probeAdmission(name))
		assert.True(c, probed.Load())
	})
	return name
}

// AdmissionPolicy denies requests by a validation in YAML. It returns the name of the
// ValidatingAdmissionPolicy and its binding, once they are in force.
func (w *World) AdmissionPolicy(requests, validation string) string {
	w.T.Helper()
	name := w.AdmissionName()
	w.CreateAdmission(
		"ValidatingAdmissionPolicy",
		"validatingadmissionpolicies",
		name,
		fmt.Sprintf(`spec: {matchConstraints: {resourceRules: [%s, %s]},
		matchConditions: [%s], validations: [{expression: "request.resource.resource != 'configmaps'"}, %s]}`,
			requests, probeCreates, w.ownRequests(name), validation),
	)
	w.CreateAdmission("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", name,
		"spec: {policyName: "+name+", validationActions: [Deny]}")
	w.Eventually(func(c *assert.CollectT) { assert.ErrorContains(c, w.probeAdmission(name), name) })
	return name
}

func (w *World) AdmissionName() string {
	w.Releases++
	return fmt.Sprintf("admission-%d.%s.example.org", w.Releases, w.Name)
}

// ownRequests is the match condition for this world's CRDs, their objects, and the probe.
func (w *World) ownRequests(probe string) string {
	return fmt.Sprintf(
		`{name: own, expression: "request.resource.group == '%[1]s' || has(request.name) && (request.name.endsWith('.%[1]s') || `+
			`request.name == '%[2]s')"}`,
		w.Name+".example.com", probe,
	)
}

func (w *World) probeAdmission(name string) error {
	_, err := w.Kube.CoreV1().ConfigMaps(w.Name).Create(w.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (w *World) CreateAdmission(kind, resource, name, fields string) {
	w.T.Helper()
	client := w.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource})
	content := fixture.Content(
		fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, fields),
	)
	_, err := client.Create(w.Ctx, &unstructured.Unstructured{Object: content},
		metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	require.NoError(w.T, err)
	w.T.Cleanup(func() { _ = client.Delete(context.Background(), name, metav1.DeleteOptions{}) }) // the test may have done so
}

// WidgetWebhook is a Mutating or Validating webhook whose rule names this world's group alone, so
// that no other test has to wait for its timeout.
func (w *World) WidgetWebhook(kind, operation string, timeoutSeconds int, admit admitter) string {
	w.T.Helper()
	resource := strings.ToLower(kind) + "webhookconfigurations"
	rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [widgets], operations: [%s]}`, w.Name, operation)
	name := w.admissionWebhook(kind+"WebhookConfiguration", resource, rule, admit)
	patch := fmt.Sprintf(`[{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": %d}]`, timeoutSeconds)
	_, err := w.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource}).
		Patch(w.Ctx, name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.T, err)
	return name
}
