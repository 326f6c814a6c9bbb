package controller

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
)

// Normal Events are paced. Hundreds at once would slow the server that is still establishing their CRDs.
const eventRate, eventBurst = 15, 40

// eventQueue has a queue for each type of Event, so that no warning waits behind the paced ones. They
// have no limit: client-go's broadcaster drops what is past a thousand, and a policy can have twice as many CRDs.
type eventQueue map[string]*workqueue.Typed[*corev1.Event]

func newEventQueue(ctx context.Context, core corev1client.EventsGetter) eventQueue {
	queues := eventQueue{}
	for eventType, limit := range map[string]rate.Limit{corev1.EventTypeNormal: eventRate, corev1.EventTypeWarning: rate.Inf} {
		queues[eventType] = workqueue.NewTyped[*corev1.Event]()
		context.AfterFunc(ctx, queues[eventType].ShutDown)
		go sendEvents(ctx, queues[eventType], core.Events(metav1.NamespaceDefault), rate.NewLimiter(limit, eventBurst))
	}
	return queues
}

func (q eventQueue) add(event *corev1.Event) { q[event.Type].Add(event) }

func sendEvents(ctx context.Context, queue *workqueue.Typed[*corev1.Event], sink corev1client.EventInterface, pace *rate.Limiter) {
	// Events are deduplicated and rate-limited per CRD. By default a policy's CRDs would share one limit.
	key := func(event *corev1.Event) string {
		return event.InvolvedObject.Name + "/" + event.Related.Name + "/" + event.Reason
	}
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		SpamKeyFunc: key, KeyFunc: func(event *corev1.Event) (string, string) { return key(event) + "/" + event.Message, "" },
	})
	isTransient := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && refusal.Of(err).Cause == refusal.Transient
	}
	for event, done := queue.Get(); !done; event, done = queue.Get() {
		if seen, err := correlator.EventCorrelate(event); err == nil && !seen.Skip && pace.Wait(ctx) == nil {
			// The log has the event too, so one that cannot be stored is let go.
			_ = retry.OnError(wait.Backoff{Duration: time.Second, Factor: 2, Steps: 6}, isTransient, func() error { return writeEvent(ctx, sink, seen) })
		}
		queue.Done(event)
	}
}

func writeEvent(ctx context.Context, sink corev1client.EventInterface, seen *record.EventCorrelateResult) (err error) {
	if seen.Event.Count > 1 {
		if _, err = sink.Patch(ctx, seen.Event.Name, types.StrategicMergePatchType, seen.Patch, metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	_, err = sink.Create(ctx, seen.Event, metav1.CreateOptions{})
	return err
}
