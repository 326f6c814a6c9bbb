package e2e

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
)

// No fence can refuse the keys of a free-form field, so only the watch can save a value that comes late.
const freeOptions, closedOptions = "options: {type: object, x-kubernetes-preserve-unknown-fields: true}", "options: {type: object}"

func (w *world) requireLateValue() {
	w.t.Helper()
	w.awaitLiveSchema()
	w.labelAtEveryVersion("late")
	w.requireSpec("v1", "late", "options: {key: late}")
}

func (w *world) patchWidgetsCRD(patch string) {
	w.t.Helper()
	w.kubectl("", "patch", "crd", w.widgets, "--type", "json", "--patch", patch).succeeds(w.t)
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
			w := shared(t)
			w.inherit(w.widget(freeOptions))
			var hasFailed atomic.Bool
			proxy := w.newProxy()
			w.kubeconfig = proxy.kubeconfig()
			proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
				if isWatchOfAllObjects(request) && !hasFailed.Swap(true) {
					w.storeWidget("late", "options: {key: late}")
					fail(response)
					return
				}
				forward()
			})

			assert.Contains(t, w.cli(1, "apply", "-f", w.path(w.widget(closedOptions))).stdout, "default/late")
			w.requireLateValue()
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
			w := shared(t)
			w.inherit(w.widget(freeOptions))
			var writes atomic.Int32
			var failsRead atomic.Bool
			proxy := w.newProxy()
			w.kubeconfig = proxy.kubeconfig()
			proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
				var number int32
				if isCRDWrite(request) && request.Method == http.MethodPut {
					number = writes.Add(1)
				}
				if number == contraction {
					w.storeWidget("late", "options: {key: late}")
				}
				switch {
				case number == test.write && test.rival != "":
					w.patchWidgetsCRD("[" + test.rival + "]")
					forward()
				case number == test.write:
					if failsRead.Store(test.failsRead); test.isStored {
						proxy.forwardUnanswered(request)
					}
					response.Header().Set("Content-Type", "application/json")
					response.WriteHeader(http.StatusInternalServerError)
					_, _ = fmt.Fprintf(response, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 500, "message": %q}`, cmp.Or(test.message, "busy"))
				case strings.HasSuffix(request.URL.Path, w.widgets) && failsRead.Swap(false):
					http.Error(response, "busy", http.StatusInternalServerError)
				default:
					forward()
				}
			})

			assert.Contains(t, w.cli(1, "apply", "-f", w.path(w.widget(closedOptions))).stdout, "default/late")
			w.requireLateValue()
		})
	}
}

// The value's create begins just before the contraction, and is held in admission until the manager has been disturbed.
func TestLateValueIsKeptAlthoughTheManagerIsDisturbed(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*world){
		"by a label": func(w *world) { w.patchWidgetsCRD(`[{op: add, path: /metadata/labels/team, value: blue}]`) },
		"by a rule":  func(w *world) { w.release(`{name: "*", adopt: IfUnclaimed}`, w.widget(closedOptions)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			proxy := w.newProxy()
			w.kubeconfig = proxy.kubeconfig()
			w.manager()
			w.release("", w.widget(freeOptions))
			w.await(w.widgets, v1alpha1.StateCurrent)

			held, disturbed, contracted, written := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan error, 1)
			w.widgetWebhook("Validating", "CREATE", 10, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				if request.Name == "late" {
					close(held)
					<-disturbed
				}
				return admitted()
			})
			var writes atomic.Int32
			proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
				if isCRDWrite(request) && request.Method == http.MethodPut && writes.Add(1) == 1 {
					go func() { written <- w.tryCreate("v1", "late", "options: {key: late}") }()
					<-held
					defer close(contracted)
				}
				forward()
			})
			w.release("", w.widget(closedOptions))
			<-contracted
			disturb(w)
			w.heartbeats(1)
			close(disturbed)
			require.NoError(t, <-written)

			w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
			w.requireLateValue()
		})
	}
}

func isWatchOfAllObjects(request *http.Request) bool {
	return request.URL.Query().Has("watch") && !request.URL.Query().Has("fieldSelector")
}

// The API server ends the watch with the last request under the old spec, and does not wait for that request's event.
func TestLateValueIsKeptAlthoughItsEventNeverComes(t *testing.T) {
	w := shared(t)
	w.inherit(w.widget(freeOptions))
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	var writes atomic.Int32
	proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if isWatchOfAllObjects(request) {
			response.Header().Set("Content-Type", "application/json")
			assert.NoError(t, http.NewResponseController(response).Flush())
			proxy.forwardUnanswered(request)
			return
		}
		if isCRDWrite(request) && request.Method == http.MethodPut && writes.Add(1) == 1 {
			w.storeWidget("late", "options: {key: late}")
		}
		forward()
	})

	assert.Contains(t, w.cli(1, "apply", "-f", w.path(w.widget(closedOptions))).stdout, "default/late")
	w.requireLateValue()
}

func TestValueInTheBacklogOfTheWatchHoldsTheContraction(t *testing.T) {
	w := shared(t)
	w.inherit(w.widget(freeOptions))
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	var writes atomic.Int32
	proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if isWatchOfAllObjects(request) {
			w.storeWidget("late", "options: {key: late}")
		}
		if isCRDWrite(request) && request.Method == http.MethodPut {
			writes.Add(1)
		}
		forward()
	})

	assert.Contains(t, w.cli(1, "apply", "-f", w.path(w.widget(closedOptions))).stdout, "default/late")
	w.requireLateValue()
	assert.Zero(t, writes.Load())
}

func TestContractionThatTimedOutIsNotStoredLater(t *testing.T) {
	w := shared(t)
	w.inherit(w.widget(freeOptions))
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	delayed := make(chan *http.Request, 1)
	proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !isCRDWrite(request) || request.Method != http.MethodPut || len(delayed) > 0 {
			forward()
			return
		}
		w.storeWidget("late", "options: {key: late}")
		body, _ := io.ReadAll(request.Body)
		assert.Len(t, body, int(request.ContentLength))
		request = request.Clone(w.ctx)
		request.Body = io.NopCloser(bytes.NewReader(body))
		delayed <- request
		http.Error(response, "no answer in time", http.StatusGatewayTimeout)
	})

	assert.Contains(t, w.cli(1, "apply", "-f", w.path(w.widget(closedOptions))).stdout, "default/late")
	proxy.forwardUnanswered(<-delayed)
	w.requireLateValue()
	assert.NotContains(t, w.crd(w.widgets).Annotations, "crdmanager.cattle.io/cancelling")
}
