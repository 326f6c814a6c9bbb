package controller

import (
	"fmt"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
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

func announce(queue eventQueue, policy string, uid types.UID, event status.Event) {
	kind, level := corev1.EventTypeNormal, logrus.InfoLevel
	if event.Warning {
		kind, level = corev1.EventTypeWarning, logrus.WarnLevel
	}
	logrus.WithFields(logrus.Fields{"policy": policy, "event": event.Reason}).Log(level, event.Message)
	now := metav1.Now()
	queue.add(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", policy, now.UnixNano()), Namespace: metav1.NamespaceDefault},
		InvolvedObject: corev1.ObjectReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy", Name: policy, UID: uid},
		Related:        &corev1.ObjectReference{Kind: "CustomResourceDefinition", Name: event.CRD},
		Source:         corev1.EventSource{Component: marks.FieldManager},
		Type:           kind, Reason: event.Reason, Message: event.Message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
}
