package upstream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestProjectsGoToTheirNewestReleaseAndBack(t *testing.T) {
	for _, h := range projects(t) {
		t.Run(h.Project, func(t *testing.T) {
			h.World = world.New(t, h.Cluster).WithFastBinary()
			h.CLI(0, "apply", "-f", h.Oldest())
			samples := h.StoreSamples(h.Releases[0])
			h.Printed(world.AnyCode, "apply", "-f", h.Newest())

			for _, crd := range h.Printed(world.AnyCode, "apply", "-f", h.Oldest(), "--rollback") {
				assert.Equal(t, "Current", crd.State, "%s: %s", crd.Name, crd.Message)
			}
			h.RequireIntact(samples, "after the rollback")
			oldest := h.ReadCRDs(h.Oldest())
			for _, source := range oldest {
				live := h.CRD(source.Name)
				comparison := compat.Compare(&live.Spec, fixture.Stored(source))
				assert.Empty(t, comparison.Additions, source.Name)
				if len(comparison.Findings) == 0 {
					assert.True(t, compat.Equal(&live.Spec, fixture.Stored(source)), "%s differs from its file", source.Name)
				}
				for _, finding := range comparison.Findings {
					assert.Equal(t, compat.UnknownFieldsPruned, finding.Kind, "%s: %s", source.Name, finding.ID())
				}
				assert.Equal(t, []string{compat.StorageVersion(&source.Spec)}, live.Status.StoredVersions, source.Name)
			}
			// Some of them are too large for the annotation of a client-side apply.
			h.RunKubectl(fixture.YAML(oldest...), "apply", "--server-side", "--force-conflicts", "-f", "-").Succeeds(t)
			h.RequireIntact(samples, "after kubectl apply")
		})
	}
}
