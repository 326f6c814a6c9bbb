package world

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// Converter is an operator's webhook. What is spec.size in v1 is spec.amount in v2.
type Converter struct {
	*httptest.Server
	Alive atomic.Bool
	// DropsColour makes it a webhook whose v2 has no place for spec.colour.
	DropsColour atomic.Bool
	// ListsColour makes it one whose v2 has spec.colour in capitals, in the list spec.paints.
	ListsColour atomic.Bool
	// RefusesAlpha makes it a webhook that does not know v1alpha1.
	RefusesAlpha atomic.Bool
	// Also is what else it does to each object, or why it cannot convert it. Set it ahead of Alive.
	Also func(object map[string]any, toV2 bool) error
}

func (w *World) NewConverter() *Converter {
	c := &Converter{}
	c.Server = httptest.NewUnstartedServer(c)
	c.Config.ErrorLog = log.New(io.Discard, "", 0)
	c.StartTLS()
	w.T.Cleanup(c.Close)
	return c
}

func (c *Converter) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	var review apiextv1.ConversionReview
	if !c.Alive.Load() || json.NewDecoder(request.Body).Decode(&review) != nil {
		http.Error(response, "down", http.StatusServiceUnavailable)
		return
	}
	review.Response = &apiextv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	from, to := "amount", "size"
	if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v2") {
		from, to = to, from
	}
	for _, raw := range review.Request.Objects {
		object := fixture.Content(string(raw.Raw))
		if c.RefusesAlpha.Load() && strings.Contains(object["apiVersion"].(string)+review.Request.DesiredAPIVersion, "alpha") {
			review.Response.Result = metav1.Status{Status: metav1.StatusFailure, Message: "unknown version"}
		}
		object["apiVersion"] = review.Request.DesiredAPIVersion
		if spec, _ := object["spec"].(map[string]any); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
		if spec, _ := object["spec"].(map[string]any); c.DropsColour.Load() && to == "amount" {
			delete(spec, "colour")
		}
		if spec, _ := object["spec"].(map[string]any); c.ListsColour.Load() {
			respellColour(spec)
		}
		if c.Also != nil {
			if err := c.Also(object, to == "amount"); err != nil {
				review.Response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			}
		}
		converted, _ := json.Marshal(object)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: converted})
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(review)
}

func respellColour(spec map[string]any) {
	if name, isV1 := spec["colour"].(string); isV1 {
		spec["paints"] = []any{map[string]any{"coat": 1, "name": strings.ToUpper(name)}}
		delete(spec, "colour")
	} else if paints, isV2 := spec["paints"].([]any); isV2 {
		spec["colour"] = strings.ToLower(paints[0].(map[string]any)["name"].(string))
		delete(spec, "paints")
	}
}

// Converted is this world's CRD with v1 and v2, stored at v2.
func (c *Converter) Converted(w *World, caBundle []byte) *fixture.CRD {
	crd := fixture.New(w.Widgets, fixture.Version("v1", Size), fixture.Version("v2", Amount))
	crd.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"}, ClientConfig: &apiextv1.WebhookClientConfig{URL: &c.URL, CABundle: caBundle},
	}}
	return crd
}
