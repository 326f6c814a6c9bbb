package histories

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const (
	// serverLag leaves a busy machine some room within the 5 s that an API server may be behind.
	serverLag = 3500 * time.Millisecond
	// slowestWrite is how long a request's body, or its admission, may take.
	slowestWrite = 3500 * time.Millisecond
	// admittedPlural names the kinds whose writes pass the admission webhook.
	admittedPlural = "gadgets"
	// holdPrefix starts a field manager that asks that webhook to hold the write, as in "hold-2s".
	holdPrefix = "hold-"
)

// historyServers are what all histories share.
type historyServers struct {
	prompt, lagging dynamic.Interface
	canary          *canary
	conversion      *apiextv1.CustomResourceConversion

	mutex sync.Mutex
	tally map[string]int
}

func (s *historyServers) count(what string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.tally[what]++
}

func newHistoryServers(w *world.World) *historyServers {
	lagging, err := w.AddLaggingAPIServer(serverLag)
	require.NoError(w.T, err)
	s := &historyServers{prompt: slowBodyClient(w.Config), lagging: slowBodyClient(lagging), tally: map[string]int{}}
	s.canary = startCanary(w, s.prompt, s.lagging)

	mux := http.NewServeMux()
	mux.Handle("/convert", reviewHandler(moveSpecs))
	mux.Handle("/admit", reviewHandler(s.holdWrite))
	webhooks := httptest.NewUnstartedServer(mux)
	webhooks.Config.ErrorLog = log.New(io.Discard, "", 0)
	webhooks.EnableHTTP2 = true
	webhooks.StartTLS()
	w.T.Cleanup(webhooks.Close)

	address := webhooks.URL + "/convert"
	s.conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
		ConversionReviewVersions: []string{
			"v1",
		},
		ClientConfig: &apiextv1.WebhookClientConfig{URL: &address, CABundle: world.CertificateOf(webhooks)},
	}}
	caBundle, err := json.Marshal(world.CertificateOf(webhooks))
	require.NoError(w.T, err)
	w.CreateAdmission("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", w.AdmissionName(), fmt.Sprintf(
		`webhooks: [{name: slow.example.org, clientConfig: {url: %q, caBundle: %s}, admissionReviewVersions: [v1], sideEffects: `+
			`None, timeoutSeconds: 4,
		rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%[3]s, %[3]s/status], operations: [CREATE, UPDATE]}]}]`,
		webhooks.URL+"/admit",
		caBundle,
		admittedPlural,
	))
	return s
}

func reviewHandler[Review any](answer func(*Review)) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		var review Review
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		answer(&review)
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(review)
	}
}

// moveSpecs converts without loss: what is spec.v1 at v1 is spec.v2 at v2.
func moveSpecs(review *apiextv1.ConversionReview) {
	request := review.Request
	review.Request, review.Response = nil, &apiextv1.ConversionResponse{UID: request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range request.Objects {
		object := fixture.Content(string(raw.Raw))
		from, to := path.Base(fmt.Sprint(object["apiVersion"])), path.Base(request.DesiredAPIVersion)
		object["apiVersion"] = request.DesiredAPIVersion
		spec, _ := object["spec"].(map[string]any)
		if nested, found := spec[from]; found {
			delete(spec, from)
			spec[to] = nested
		}
		converted, _ := json.Marshal(object)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: converted})
	}
}

func (s *historyServers) holdWrite(review *admissionv1.AdmissionReview) {
	var options metav1.UpdateOptions
	_ = json.Unmarshal(review.Request.Options.Raw, &options) // a write without options is not held
	if delay, err := time.ParseDuration(strings.TrimPrefix(options.FieldManager, holdPrefix)); err == nil {
		s.count(sawHeldWrite)
		time.Sleep(delay)
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
}

type bodyDelayKey struct{}

// withSlowBody has a request send its body late. The API server picks the CRD's spec before it reads that.
func withSlowBody(ctx context.Context, delay time.Duration) context.Context {
	return context.WithValue(ctx, bodyDelayKey{}, delay)
}

type lateBody struct {
	io.ReadCloser
	due time.Time
}

func (b lateBody) Read(data []byte) (int, error) {
	time.Sleep(time.Until(b.due))
	return b.ReadCloser.Read(data)
}

func slowBodyClient(config *rest.Config) dynamic.Interface {
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	config.Wrap(func(server http.RoundTripper) http.RoundTripper {
		return world.RoundTripper(func(request *http.Request) (*http.Response, error) {
			if delay, isSlow := request.Context().Value(bodyDelayKey{}).(time.Duration); isSlow && request.Body != nil {
				request = request.Clone(request.Context())
				request.Body = lateBody{request.Body, time.Now().Add(delay)}
			}
			return server.RoundTrip(request)
		})
	})
	return dynamic.NewForConfigOrDie(config)
}
