package upgrades

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// No fence can refuse the keys of a free-form field, so only the watch can save a value that comes late.
const freeOptions, closedOptions = "options: {type: object, x-kubernetes-preserve-unknown-fields: true}", "options: {type: object}"

func requireLateValue(w *world.World) {
	w.T.Helper()
	awaitLiveSchema(w)
	labelAtEveryVersion(w, "late")
	w.RequireSpec("v1", "late", "options: {key: late}")
}

func patchWidgetsCRD(w *world.World, patch string) {
	w.T.Helper()
	w.RunKubectl("", "patch", "crd", w.Widgets, "--type", "json", "--patch", patch).Succeeds(w.T)
}

func TestLateValueIsKeptAlthoughItsWatchFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(http.ResponseWriter){
		"it is refused":   func(response http.ResponseWriter) { http.Error(response, "busy", http.StatusServiceUnavailable) },
		"it ends at once": func(response http.ResponseWriter) { response.Header().Set("Content-Type", "application/json") },
		"it starts too far back": func(response http.ResponseWriter) {
			response.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(response, `{"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(freeOptions))
			var hasFailed atomic.Bool
			proxy := w.NewProxy()
			w.UserKubeconfig = proxy.Kubeconfig()
			proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
				if isWatchOfAllObjects(request) && !hasFailed.Swap(true) {
					w.StoreWidget("late", "options: {key: late}")
					fail(response)
					return
				}
				forward()
			})

			assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(closedOptions))).Stdout, "default/late")
			requireLateValue(w)
		})
	}
}

func TestLateValueIsKeptAlthoughAWriteFails(t *testing.T) {
	t.Parallel()
	const contraction, undo = 1, 2
	for name, test := range map[string]struct {
		write int32
		// With isStored, only the answer is lost. With failsRead, the next read of the CRD fails too.
		isStored, failsRead bool
		// rival, if set, is another writer's patch that makes the write conflict.
		rival string
		// message, if set, is what the failure says.
		message string
	}{
		"the contraction's answer is lost": {write: contraction, isStored: true},
		"and so is the next one":           {write: contraction, isStored: true, failsRead: true},
		"the undo is refused":              {write: undo},
		"the undo's answer is lost":        {write: undo, isStored: true},
		"the undo's webhook is down":       {write: undo, message: `failed calling webhook "check.example.com": EOF`},
		"the undo meets a new label":       {write: undo, rival: `{op: add, path: /metadata/labels/team, value: theirs}`},
		"the undo meets a new column":      {write: undo, rival: `{op: add, path: /spec/versions/0/additionalPrinterColumns, value: [{name: theirs, type: string, jsonPath: .a}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(freeOptions))
			var writes atomic.Int32
			var failsRead atomic.Bool
			proxy := w.NewProxy()
			w.UserKubeconfig = proxy.Kubeconfig()
			proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
				var number int32
				if world.IsCRDWrite(request) && request.Method == http.MethodPut {
					number = writes.Add(1)
				}
				if number == contraction {
					w.StoreWidget("late", "options: {key: late}")
				}
				switch {
				case number == test.write && test.rival != "":
					patchWidgetsCRD(w, "["+test.rival+"]")
					forward()
				case number == test.write:
					if failsRead.Store(test.failsRead); test.isStored {
						proxy.ForwardUnanswered(request)
					}
					response.Header().Set("Content-Type", "application/json")
					response.WriteHeader(http.StatusInternalServerError)
					_, _ = fmt.Fprintf(response, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 500, "message": %q}`, cmp.Or(test.message, "busy"))
				case strings.HasSuffix(request.URL.Path, w.Widgets) && failsRead.Swap(false):
					http.Error(response, "busy", http.StatusInternalServerError)
				default:
					forward()
				}
			})

			assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(closedOptions))).Stdout, "default/late")
			requireLateValue(w)
		})
	}
}

// The value's create begins just before the contraction, and is held in admission until the manager has been disturbed.
func TestLateValueIsKeptAlthoughTheManagerIsDisturbed(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*world.World){
		"by a label": func(w *world.World) { patchWidgetsCRD(w, `[{op: add, path: /metadata/labels/team, value: blue}]`) },
		"by a rule":  func(w *world.World) { w.Release(`{name: "*", adopt: IfUnclaimed}`, w.Widget(closedOptions)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			proxy := w.NewProxy()
			w.UserKubeconfig = proxy.Kubeconfig()
			w.Manager()
			w.Release("", w.Widget(freeOptions))
			w.Await(w.Widgets, v1alpha1.StateCurrent)

			held, disturbed, contracted, written := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan error, 1)
			w.WidgetWebhook("Validating", "CREATE", 10, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				if request.Name == "late" {
					close(held)
					<-disturbed
				}
				return world.Admitted()
			})
			var writes atomic.Int32
			proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
				if world.IsCRDWrite(request) && request.Method == http.MethodPut && writes.Add(1) == 1 {
					go func() { written <- tryCreate(w, "v1", "late", "options: {key: late}") }()
					<-held
					defer close(contracted)
				}
				forward()
			})
			w.Release("", w.Widget(closedOptions))
			<-contracted
			disturb(w)
			w.Heartbeats(1)
			close(disturbed)
			require.NoError(t, <-written)

			w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
			requireLateValue(w)
		})
	}
}

func isWatchOfAllObjects(request *http.Request) bool {
	return request.URL.Query().Has("watch") && !request.URL.Query().Has("fieldSelector")
}

// The API server ends the watch with the last request under the old spec, and does not wait for that request's event.
func TestLateValueIsKeptAlthoughItsEventNeverComes(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(freeOptions))
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	var writes atomic.Int32
	proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if isWatchOfAllObjects(request) {
			response.Header().Set("Content-Type", "application/json")
			assert.NoError(t, http.NewResponseController(response).Flush())
			proxy.ForwardUnanswered(request)
			return
		}
		if world.IsCRDWrite(request) && request.Method == http.MethodPut && writes.Add(1) == 1 {
			w.StoreWidget("late", "options: {key: late}")
		}
		forward()
	})

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(closedOptions))).Stdout, "default/late")
	requireLateValue(w)
}

func TestValueInTheBacklogOfTheWatchHoldsTheContraction(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(freeOptions))
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	var writes atomic.Int32
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if isWatchOfAllObjects(request) {
			w.StoreWidget("late", "options: {key: late}")
		}
		if world.IsCRDWrite(request) && request.Method == http.MethodPut {
			writes.Add(1)
		}
		forward()
	})

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(closedOptions))).Stdout, "default/late")
	requireLateValue(w)
	assert.Zero(t, writes.Load())
}

func TestContractionThatTimedOutIsNotStoredLater(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(freeOptions))
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	delayed := make(chan *http.Request, 1)
	proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !world.IsCRDWrite(request) || request.Method != http.MethodPut || len(delayed) > 0 {
			forward()
			return
		}
		w.StoreWidget("late", "options: {key: late}")
		body, _ := io.ReadAll(request.Body)
		assert.Len(t, body, int(request.ContentLength))
		request = request.Clone(w.Ctx)
		request.Body = io.NopCloser(bytes.NewReader(body))
		delayed <- request
		http.Error(response, "no answer in time", http.StatusGatewayTimeout)
	})

	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(closedOptions))).Stdout, "default/late")
	proxy.ForwardUnanswered(<-delayed)
	requireLateValue(w)
	assert.NotContains(t, w.CRD(w.Widgets).Annotations, "crdmanager.cattle.io/cancelling")
}
