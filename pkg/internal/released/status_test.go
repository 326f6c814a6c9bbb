package released_test

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/internal/released"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// People select Events by reason and type. These are the reasons that the docs name.
func TestReleasedEvents(t *testing.T) {
	events := []status.Event{
		status.LossEvent("c", nil, nil, ""), status.VersionInUseEvent("c", ""),
		status.CheckObjectsEvent("c", ""), status.PreventedEvent("c", "", ""),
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
