package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestTwoThousandFindings(t *testing.T) {
	w := world.Shared(t)
	var properties, values []string
	for i := range 2000 {
		name := fmt.Sprintf("field%04dWithANameAsLongAsThoseOfRealOperatorsAre", i)
		properties, values = append(properties, name+": {type: integer}"), append(values, name+": 1")
	}
	w.Manager()
	w.Release("", w.Widget(properties...))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("full", strings.Join(values, ", "))
	w.Release("", w.Widget(world.Size))
	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	assert.Len(t, entry.Findings, 10)
	assert.Contains(t, entry.Message, "1999 other findings")
	assert.Less(t, len(entry.Message), 500)
	assert.Equal(t, 2000, strings.Count(w.CLI(1, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles, "--all").Stdout, `- "FieldRemoved:`))
}

func TestCRDThatIsTooLarge(t *testing.T) {
	w := world.Shared(t)
	// Each is past another limit: etcd's own, its client's, and the API server's.
	sizes := map[string]int{w.Widgets: 1_700_000, w.CRDName("larges"): 2_500_000, w.CRDName("huges"): 3_300_000}
	w.Install("someone", w.Widget(world.Size))
	var described, stripped []*fixture.CRD
	for name, bytes := range sizes {
		crd := fixture.Simple(name, world.Size+","+world.Colour)
		stripped = append(stripped, crd.DeepCopy())
		compat.RootSchema(&crd.Spec, "v1").Description = strings.Repeat("x", bytes)
		described = append(described, crd)
	}
	const rules = `{name: "*", adopt: IfUnclaimed}`
	w.Manager()
	w.Release(rules, described...)
	for name := range sizes {
		message := w.Await(name, v1alpha1.StateRejected, v1alpha1.ReasonTooLarge).Message
		assert.Contains(t, message, "descriptions")
		assert.NotContains(t, message, "tried again")
	}
	attempts := func() int {
		return len(w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "customresourcedefinitions" }))
	}
	before := attempts()
	w.Heartbeats(3)
	assert.Equal(t, before, attempts())

	w.Release(rules, stripped...)
	for name := range sizes {
		w.AwaitField(name, "spec.colour")
	}
}

// Only five CRDs of this size are updated at a time. Those that wait for the others must make room for them.
func TestLargeCRDsThatTakeTurnsDoNotWaitForEachOther(t *testing.T) {
	w := world.Shared(t)
	bulk := ", bulk: {type: string, description: " + strings.Repeat("x", 430_000) + "}"
	var next []*fixture.CRD
	for _, plural := range []string{"as", "bs", "cs", "ds", "es", "fs"} {
		w.Install("someone", fixture.New(w.CRDName(plural), fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour+bulk)))
		next = append(next, fixture.New(w.CRDName(plural), fixture.Version("v2", "colour: {type: integer}"+bulk)))
	}
	w.CLI(0, "apply", "--strict", "--adopt", "IfUnclaimed", "-f", w.Path(next...))
	for _, crd := range next {
		assert.Equal(t, []string{"v2"}, compat.VersionNames(&w.CRD(crd.Name).Spec))
	}
}
