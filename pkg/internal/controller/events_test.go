package controller

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// eventServer takes a millisecond for each Event, and notes when each came, by type.
type eventServer struct {
	mutex    sync.Mutex
	arrivals map[string][]time.Time
}

func (s *eventServer) RoundTrip(request *http.Request) (*http.Response, error) {
	time.Sleep(time.Millisecond)
	var event corev1.Event
	body, _ := io.ReadAll(request.Body)
	if err := json.Unmarshal(body, &event); err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.arrivals[event.Type] = append(s.arrivals[event.Type], time.Now())
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return &http.Response{StatusCode: http.StatusCreated, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func TestLargestPolicyLosesNoEventAndNoWarningWaits(t *testing.T) {
	defer logrus.SetLevel(logrus.GetLevel())
	logrus.SetLevel(logrus.ErrorLevel)
	synctest.Test(t, func(t *testing.T) {
		server, began := &eventServer{arrivals: map[string][]time.Time{}}, time.Now()
		events := newEvents(t.Context(), &rest.Config{
			Host: "http://127.0.0.1", Transport: server, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
		})
		for _, isWarning := range []bool{false, true} {
			for i := range manifest.MaxCRDs {
				crd := fmt.Sprintf("kind%ds.example.com", i)
				events.announce("mine", "", status.Event{Warning: isWarning, Reason: "Blocked", CRD: crd, Message: crd + " is Blocked."})
			}
		}
		pass(time.Hour)

		for eventType, seconds := range map[string]float64{
			corev1.EventTypeWarning: 0, corev1.EventTypeNormal: float64(manifest.MaxCRDs-eventBurst) / eventRate,
		} {
			arrivals := server.arrivals[eventType]
			assert.Len(t, arrivals, manifest.MaxCRDs, eventType)
			assert.InDelta(t, seconds, arrivals[len(arrivals)-1].Sub(began).Seconds(), 2, eventType)
		}
	})
}
