package upstream

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

			rollback := []string{"apply", "-f", h.Oldest(), "--rollback"}
			printed := h.Printed(world.AnyCode, rollback...)
			if h.Project == "source-controller" {
				// Its v1beta1 comes back without a field that a sample uses, and a write through it would prune that.
				const held, finding = "helmrepositories.source.toolkit.fluxcd.io", "FieldRemoved:spec.type"
				i := slices.IndexFunc(printed, func(crd world.PrintedCRD) bool { return crd.Name == held })
				require.Equal(t, []string{finding}, printed[i].AcceptLines())
				printed = h.Printed(0, append(rollback, "--accept", held+"="+finding)...)
			}
			for _, crd := range printed {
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
