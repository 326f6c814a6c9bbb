package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	// A review holds two objects, each within the API server's limit of 3 MiB.
	maxReview = 8 << 20
	// Each review in progress takes many times its size in memory.
	concurrentReviews = 4
)

// Prevention is a write that would have narrowed a CRD.
type Prevention struct {
	Policy, CRD, Writer string
	// Kept completes "crd-manager kept ...".
	Kept string
}

// Handler answers admission reviews. Its functions must not block.
type Handler struct {
	// Manager is the same for all replicas.
	Manager string
	// PolicyOf names the policy that protects the CRD's schema, if any, with the findings that it accepts.
	PolicyOf func(*plan.CRD) (string, compat.Accepted)
	// Prevented is not called for a dry run.
	Prevented func(Prevention)
	// IsReady reports whether PolicyOf knows the policies.
	IsReady func() bool

	slots chan struct{}
}

// Mux serves the handler at /mutate.
func (h Handler) Mux() http.Handler {
	h.slots = make(chan struct{}, concurrentReviews)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mutate", h.serve)
	return mux
}

func (h Handler) serve(w http.ResponseWriter, request *http.Request) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-request.Context().Done():
		return
	}
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxReview)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is no AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if err := h.answer(request.Context(), review.Request, response); err != nil {
		response.Warnings = []string{"crd-manager cannot read this update, and lets it through: " + err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}) // the API server has gone on
}

func (h Handler) answer(ctx context.Context, request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) error {
	if request.Operation != admissionv1.Update || request.Resource != metav1.GroupVersionResource(kube.CRDResource) ||
		request.SubResource != "" {
		return nil
	}
	u, err := decode(request)
	if err != nil {
		return err
	}
	isDryRun := ptr.Deref(request.DryRun, false)
	if isDryRun && u.sent.Annotations[probeAnnotation] == h.Manager && h.IsReady() {
		answered := &plan.CRD{ObjectMeta: *u.sent.ObjectMeta.DeepCopy(), Spec: u.sent.Spec}
		answered.Annotations[probeAnnotation] = probeAnswer
		return setPatch(response, u.sent, answered)
	}
	way := detour{u, h.Manager}
	carried, isOnDetour := way.carried()
	if isOnDetour && carried != "" {
		finished, err := way.finish(carried)
		if err != nil {
			return err
		}
		return setPatch(response, u.sent, finished)
	}
	policy, accepted := h.PolicyOf(u.live)
	if policy == "" {
		return nil
	}
	if u.fieldManager = u.writer(); u.passes() {
		return nil
	}
	out := u.widen(ctx, accepted)
	switch {
	case isOnDetour:
		if out.crd, err = way.carry(out.crd); err != nil {
			return err
		}
	case needsDetour(&u.sent.Spec, &out.crd.Spec):
		return setPatch(response, u.sent, way.begin())
	}
	if out.kept != "" {
		response.Warnings = warnings(u.live.Name, policy, out.kept)
	}
	// After a timeout the API server stores the write as it was sent.
	if out.kept != "" && !isDryRun && ctx.Err() == nil {
		h.Prevented(Prevention{Policy: policy, CRD: u.live.Name, Writer: cmp.Or(u.fieldManager, u.user.Username), Kept: out.kept})
	}
	return setPatch(response, u.sent, out.crd)
}

func decode(request *admissionv1.AdmissionRequest) (update, error) {
	u := update{live: &plan.CRD{}, sent: &plan.CRD{}, user: request.UserInfo}
	var options metav1.UpdateOptions
	var decoding errgroup.Group
	decoding.Go(func() error { return utiljson.Unmarshal(request.OldObject.Raw, u.live) })
	err := utiljson.Unmarshal(request.Object.Raw, u.sent)
	if len(request.Options.Raw) > 0 {
		err = errors.Join(err, utiljson.Unmarshal(request.Options.Raw, &options))
	}
	u.fieldManager = options.FieldManager
	return u, errors.Join(err, decoding.Wait())
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func setPatch(response *admissionv1.AdmissionResponse, sent, stored *plan.CRD) (err error) {
	var patch []operation
	if !compat.Equal(&sent.Spec, &stored.Spec) {
		patch = append(patch, operation{"replace", "/spec", &stored.Spec})
	}
	if !equality.Semantic.DeepEqual(&sent.ObjectMeta, &stored.ObjectMeta) {
		patch = append(patch, operation{"replace", "/metadata", &stored.ObjectMeta})
	}
	if len(patch) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(patch)
	}
	return err
}
