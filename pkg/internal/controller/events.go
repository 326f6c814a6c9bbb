package controller

import (
	"context"
	"hash/crc32"

	"github.com/rancher/wrangler/v3/pkg/schemes"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

const (
	// Normal Events are paced. Hundreds at once would slow the server that is still establishing their CRDs.
	eventRate, eventBurst = 15, 40
	// A recorder drops what is past a thousand waiting Events, and a policy can have twice as many CRDs.
	recordersPerType = 4
	// annotationCRD names the CRD that an Event is about.
	annotationCRD = "crdmanager.cattle.io/crd"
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
	p.events.announce(p.name, p.uid, event)
}

// events has client-go's recorders, by type of Event, so that no warning waits behind the paced ones.
type events map[string][]record.EventRecorder

// newEvents sends Events until ctx ends.
func newEvents(ctx context.Context, config *rest.Config) events {
	paced := rest.CopyConfig(config)
	paced.QPS, paced.Burst = eventRate, eventBurst
	// Events are deduplicated and rate-limited per CRD. By default a policy's CRDs would share one limit.
	key := func(event *corev1.Event) string {
		return event.InvolvedObject.Name + "/" + event.Annotations[annotationCRD] + "/" + event.Reason
	}
	perCRD := record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: key, KeyFunc: func(event *corev1.Event) (string, string) { return key(event) + "/" + event.Message, "" },
	})
	all := events{}
	for eventType, config := range map[string]*rest.Config{corev1.EventTypeNormal: paced, corev1.EventTypeWarning: config} {
		sink := &corev1client.EventSinkImpl{Interface: corev1client.NewForConfigOrDie(config).Events(metav1.NamespaceDefault)}
		for range recordersPerType {
			broadcaster := record.NewBroadcaster(record.WithContext(ctx), perCRD)
			broadcaster.StartRecordingToSink(sink)
			all[eventType] = append(all[eventType], broadcaster.NewRecorder(schemes.All, corev1.EventSource{Component: marks.FieldManager}))
		}
	}
	return all
}

// announce logs an event, and records it on a policy.
func (e events) announce(policy string, uid types.UID, event status.Event) {
	eventType, level := corev1.EventTypeNormal, logrus.InfoLevel
	if event.Warning {
		eventType, level = corev1.EventTypeWarning, logrus.WarnLevel
	}
	logrus.WithFields(logrus.Fields{"policy": policy, "event": event.Reason}).Log(level, event.Message)
	object := &corev1.ObjectReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy", Name: policy, UID: uid}
	// A CRD keeps to one recorder, which counts its repeated Events.
	recorder := e[eventType][crc32.ChecksumIEEE([]byte(event.CRD))%recordersPerType]
	recorder.AnnotatedEventf(object, map[string]string{annotationCRD: event.CRD}, eventType, event.Reason, "%s", event.Message)
}
