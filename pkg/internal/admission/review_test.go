package admission_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/admission"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	widgets             = "widgets.example.com"
	size, colour, shape = "size: {type: integer},", "colour: {type: string},", "shape: {type: string},"
)

// review is one update of a CRD, and the manager that is asked about it.
type review struct {
	t          *testing.T
	ctx        context.Context
	live, sent *fixture.CRD
	request    admissionv1.AdmissionRequest
	options    metav1.UpdateOptions

	policy    string
	accepted  compat.Accepted
	isReady   bool
	prevented []admission.Prevention
	// whileAnswering, if set, is called in the middle of the review.
	whileAnswering func()
}

func definition(versions ...compat.Version) *fixture.CRD {
	crd := fixture.New(widgets, versions...)
	apiextv1.SetDefaults_CustomResourceDefinition(crd)
	crd.UID, crd.ResourceVersion = "uid", "7"
	return crd
}

func v1(properties string) *fixture.CRD { return definition(fixture.Version("v1", properties)) }

// newReview has an old operator replace a CRD that the policy "shop" protects.
func newReview(t *testing.T, live, sent *fixture.CRD) *review {
	r := &review{t: t, ctx: t.Context(), live: live, sent: sent, policy: "shop", isReady: true}
	live.Labels = map[string]string{v1alpha1.LabelPolicy: "shop", v1alpha1.LabelProtectSchema: "true"}
	r.options.FieldManager = "old-operator"
	r.request = admissionv1.AdmissionRequest{
		UID: "request", Operation: admissionv1.Update, Resource: metav1.GroupVersionResource(kube.CRDResource),
	}
	r.request.UserInfo.Username = "alice"
	return r
}

// newNarrowing is a review of an update that removes spec.colour.
func newNarrowing(t *testing.T) *review { return newReview(t, v1(size+colour), v1(size)) }

func (r *review) encode(value any) []byte {
	text, err := json.Marshal(value)
	require.NoError(r.t, err)
	return text
}

func (r *review) policyOf(*fixture.CRD) (string, compat.Accepted) {
	if r.whileAnswering != nil {
		r.whileAnswering()
	}
	return r.policy, r.accepted
}

// post goes to a new handler each time, as each call may reach another replica.
func (r *review) post(body []byte) *httptest.ResponseRecorder {
	handler := admission.Handler{
		Manager:   "ours",
		PolicyOf:  r.policyOf,
		Prevented: func(prevention admission.Prevention) { r.prevented = append(r.prevented, prevention) },
		IsReady:   func() bool { return r.isReady },
	}
	response := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(r.ctx, http.MethodPost, "/mutate", bytes.NewReader(body))
	handler.Mux().ServeHTTP(response, request)
	return response
}

// ask returns the webhook's answer, which always allows the write, and the CRD with its patch applied.
func (r *review) ask() (*admissionv1.AdmissionResponse, *fixture.CRD) {
	r.t.Helper()
	request := r.request
	request.OldObject = runtime.RawExtension{Raw: r.encode(r.live)}
	request.Options = runtime.RawExtension{Raw: r.encode(r.options)}
	if request.Object.Raw == nil {
		request.Object.Raw = r.encode(r.sent)
	}
	asked := admissionv1.AdmissionReview{Request: &request}
	asked.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	var answer admissionv1.AdmissionReview
	require.NoError(r.t, json.Unmarshal(r.post(r.encode(asked)).Body.Bytes(), &answer))
	require.Equal(r.t, asked.TypeMeta, answer.TypeMeta)
	require.Equal(r.t, request.UID, answer.Response.UID)
	require.True(r.t, answer.Response.Allowed)
	if answer.Response.Patch == nil {
		return answer.Response, r.sent
	}

	require.Equal(r.t, new(admissionv1.PatchTypeJSONPatch), answer.Response.PatchType)
	patch, err := jsonpatch.DecodePatch(answer.Response.Patch)
	require.NoError(r.t, err)
	patched, err := patch.Apply(request.Object.Raw)
	require.NoError(r.t, err)
	stored := &fixture.CRD{}
	require.NoError(r.t, json.Unmarshal(patched, stored))
	return answer.Response, stored
}

func specWrittenBy(manager string) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`)}}
}
