package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestDryRunGoesOnPastAVersionThatItOnlyPretendsToDrop(t *testing.T) {
	run(t, "a removal follows the drop", func(t *testing.T, h *harness) {
		const retyped = "a: {type: integer},"
		h.install(fixture.New(widgets, fixture.Version("v2", retyped+b), fixture.Version("v1", a)))
		h.put("w", "a: text")
		h.want(fixture.New(widgets, fixture.Version("v2", retyped)))
		h.desired.Accepted, h.reconciler.DryRun = compat.Accepted{{Finding: compat.Finding{Kind: compat.VersionRemoved, Subject: "v1"}}}, true

		result := h.reconcile()
		assert.Equal(t, current, outcomeOf(result).now(), result.Message)
		assert.Contains(t, result.Steps[:len(result.Steps)-1], plan.DropVersions)
	})
}
