package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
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

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// Wrote counts and announces a write to a CRD. It is part of reconcile.Policy.
func (p *policy) Wrote(write reconcile.Write) {
	logrus.WithFields(logrus.Fields{"policy": p.name, "crd": write.CRD, "action": write.Action}).Info("Wrote")
	p.metrics.Writes.WithLabelValues(p.name, write.CRD, string(write.Action)).Inc()
	if write.IsRepair {
		p.metrics.Repairs.WithLabelValues(p.name, write.CRD).Inc()
	}
	if event, hasEvent := status.WriteEvent(write.CRD, write.Action, write.IsRepair, write.ConflictingManager); hasEvent {
		p.announce(event)
	}
}

// Lost logs and announces an accepted loss. It is part of reconcile.Policy.
func (p *policy) Lost(loss reconcile.Loss) {
	loss.Log(logrus.WithField("policy", p.name))
	p.announce(status.LossEvent(loss.CRD, loss.Report, loss.Backups, loss.Unreadable))
}

// VersionInUse announces who uses a version that goes. It is part of reconcile.Policy.
func (p *policy) VersionInUse(crd, note string) { p.announce(status.VersionInUseEvent(crd, note)) }

func (p *policy) announce(event status.Event) {
	if event.Reason == status.ReasonRecreated {
		p.metrics.Recreations.WithLabelValues(p.name, event.CRD).Inc()
	}
	announce(p.events, p.name, p.uid, event)
}

func announce(queue *eventQueue, policy string, uid types.UID, event status.Event) {
	kind, level := corev1.EventTypeNormal, logrus.InfoLevel
	if event.Warning {
		kind, level = corev1.EventTypeWarning, logrus.WarnLevel
	}
	logrus.WithFields(logrus.Fields{"policy": policy, "event": event.Reason}).Log(level, event.Message)
	now := metav1.Now()
	queue.Add(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", policy, now.UnixNano()), Namespace: metav1.NamespaceDefault},
		InvolvedObject: corev1.ObjectReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy", Name: policy, UID: uid},
		Related:        &corev1.ObjectReference{Kind: "CustomResourceDefinition", Name: event.CRD},
		Source:         corev1.EventSource{Component: marks.FieldManager},
		Type:           kind, Reason: event.Reason, Message: event.Message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
}

// Normal Events are paced. Hundreds at once would slow the server that is still establishing their CRDs.
const eventRate, eventBurst = 15, 40

// eventQueue has no limit. client-go's broadcaster drops what is past a thousand, and a policy
// can have twice as many CRDs.
type eventQueue = workqueue.Typed[*corev1.Event]

func newEventQueue(ctx context.Context, core corev1client.EventsGetter) *eventQueue {
	queue, sink := workqueue.NewTyped[*corev1.Event](), core.Events(metav1.NamespaceDefault)
	context.AfterFunc(ctx, queue.ShutDown)
	// Events are deduplicated and rate-limited per CRD. By default a policy's CRDs would share one limit.
	key := func(event *corev1.Event) string {
		return event.InvolvedObject.Name + "/" + event.Related.Name + "/" + event.Reason
	}
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		SpamKeyFunc: key, KeyFunc: func(event *corev1.Event) (string, string) { return key(event) + "/" + event.Message, "" },
	})
	write := func(seen *record.EventCorrelateResult) (err error) {
		if seen.Event.Count > 1 {
			if _, err = sink.Patch(ctx, seen.Event.Name, types.StrategicMergePatchType, seen.Patch, metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
				return err
			}
		}
		_, err = sink.Create(ctx, seen.Event, metav1.CreateOptions{})
		return err
	}
	isTransient := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && refusal.Of(err).Cause == refusal.Transient
	}
	go func() {
		pace := rate.NewLimiter(eventRate, eventBurst)
		for event, done := queue.Get(); !done; event, done = queue.Get() {
			if seen, err := correlator.EventCorrelate(event); err == nil && !seen.Skip {
				if event.Type == corev1.EventTypeNormal {
					_ = pace.Wait(ctx) // fails only when the write will too
				}
				// The log has the event too, so one that cannot be stored is let go.
				_ = retry.OnError(wait.Backoff{Duration: time.Second, Factor: 2, Steps: 6}, isTransient, func() error { return write(seen) })
			}
			queue.Done(event)
		}
	}()
	return queue
}
