package controller

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

func TestWarningDoesNotWaitBehindPacedEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const normal = eventBurst + 2*eventRate
		var sent sync.WaitGroup
		delays, began := map[string]time.Duration{}, time.Now()
		core := &corefake.FakeCoreV1{Fake: &clienttesting.Fake{}}
		core.AddReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
			defer sent.Done()
			event := action.(clienttesting.CreateAction).GetObject().(*corev1.Event)
			delays[event.Type] = time.Since(began)
			return true, event, nil
		})

		sent.Add(normal + 1)
		queue := newEventQueue(t.Context(), core)
		for i := range normal {
			announce(queue, "mine", "", status.Event{Reason: "Current", CRD: fmt.Sprint("crd-", i), Message: fmt.Sprint("crd-", i, " is current")})
		}
		announce(queue, "mine", "", status.Event{Warning: true, Reason: "Lost", CRD: "crd"})
		sent.Wait()

		assert.Zero(t, delays[corev1.EventTypeWarning])
		assert.InDelta(t, 2, delays[corev1.EventTypeNormal].Seconds(), 0.1)
	})
}
