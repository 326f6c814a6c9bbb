package upstream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestAuditOfFreshRealCRDsHasNoError(t *testing.T) {
	all := projects(t)
	w := all[0].World
	for _, h := range all {
		w.Install("someone", w.ReadCRDs(h.Newest())...)
		h.StoreSamples(h.Releases[len(h.Releases)-1])
	}
	report, code := w.Audit()
	assert.Zero(t, code, "%+v", report)
	assert.Empty(t, report.Unchecked)
	assert.Positive(t, report.Objects)
	t.Logf("%d CRDs, %d objects: %v", report.CRDs, report.Objects, world.Troubles(report))
}
