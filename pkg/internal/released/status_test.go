package released_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/released"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// People select Events by reason and type. These reasons are no constants of the Go API.
func TestReleasedEvents(t *testing.T) {
	withCRD := func(ready metav1.ConditionStatus, crd v1alpha1.CRDStatus) v1alpha1.CRDPolicyStatus {
		return v1alpha1.CRDPolicyStatus{CRDs: []v1alpha1.CRDStatus{crd}, Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Status: ready}, {Type: v1alpha1.ConditionDegraded},
		}}
	}
	ready := withCRD(metav1.ConditionTrue, v1alpha1.CRDStatus{UID: "old"})
	recreated := withCRD(metav1.ConditionFalse, v1alpha1.CRDStatus{UID: "new"})
	events := append(status.Events(ready, recreated), status.Events(recreated, ready)...)
	events = append(events, status.LossEvent("c", nil, nil, ""), status.VersionInUseEvent("c", ""),
		status.CheckObjectsEvent("c", ""), status.PreventedEvent("c", "", ""))
	for _, write := range []struct {
		action   plan.Action
		isRepair bool
	}{{action: plan.Expand}, {action: plan.Contract}, {action: plan.Expand, isRepair: true}} {
		event, _ := status.WriteEvent("c", write.action, write.isRepair, "")
		events = append(events, event)
	}
	var items []string
	for _, event := range events {
		eventType := "Normal"
		if event.Warning {
			eventType = "Warning"
		}
		items = append(items, event.Reason+" has type "+eventType)
	}
	released.Check(t, "events", items)
}

// A policy's status lists what a CRD lacks among its findings.
func TestReleasedGapIDs(t *testing.T) {
	var items []string
	for _, gap := range []compat.Gap{
		{Version: "v1"}, {Field: "spec.size"}, {Field: "spec.size", Type: "integer"},
		{Subresource: "status"}, {Subresource: "status", Unwanted: true}, {Identity: "Cluster"},
	} {
		items = append(items, gap.ID())
	}
	released.Check(t, "gaps", items)
}
