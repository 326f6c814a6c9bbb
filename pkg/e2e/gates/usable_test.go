package gates

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const sizeAsText = "size: {type: string}"

// mismatch is a live CRD that has every version and field of an operator's, and still fails its writes.
type mismatch struct {
	name         string
	live, wanted *fixture.CRD
	// cause is what a message has to name.
	cause string
}

func allMismatches(w *world.World) []mismatch {
	list := func(item string) string { return "ports: {type: array, items: {type: " + item + "}}" }
	return []mismatch{
		{"no status subresource", w.Reporting(world.Size), w.Reporting(world.Size, "status"), "status"},
		{"no scale subresource", w.Reporting(world.Size, "status"), w.Reporting(world.Size, "status", "scale"), "scale"},
		{"a status subresource that the operator does not know", w.Reporting(world.Size, "status"), w.Reporting(world.Size), "status"},
		{"another type", w.Widget(world.Size), w.Widget(sizeAsText), "spec.size"},
		{"another type of item", w.Widget(list("integer")), w.Widget(list("string")), "spec.ports[]"},
		{"only whole numbers", w.Widget(world.Size), w.Widget("size: {type: number}"), "spec.size"},
	}
}

func TestGateOnManifestsComparesTypesAndSubresources(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	for _, m := range allMismatches(w) {
		t.Log(m.name)
		w.Overwrite("someone", m.live)
		g := w.Gate(w.Config, gate.Manifests(m.wanted))
		require.ErrorContains(t, g.Check(w.Ctx), m.cause, m.name)
		shut := w.CLI(1, "wait", "-f", w.Path(m.wanted), "--timeout=0s", "--termination-log=")
		assert.Contains(t, shut.Stdout+shut.Stderr, m.cause, m.name)
		w.Overwrite("someone", m.wanted)
		w.AwaitGate(g)
	}

	t.Log("a live CRD that takes more than the operator writes is fine")
	for _, wider := range []string{"size: {type: number}", "size: {x-kubernetes-int-or-string: true}",
		"size: {x-kubernetes-preserve-unknown-fields: true}"} {
		w.Overwrite("someone", w.Reporting(wider, "status", "scale"))
		assert.NoError(t, w.Gate(w.Config, gate.Manifests(w.Reporting(world.Size, "status"))).Check(w.Ctx), wider)
	}
}

func TestPolicyGateComparesTypesAndSubresources(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	w.Manager()
	plain := w.Gate(w.Config, gate.Policy(w.Name))
	for _, m := range allMismatches(w) {
		t.Log(m.name)
		w.Overwrite("someone", m.live)
		w.Release("", m.wanted)
		entry := w.Await(w.Widgets, v1alpha1.StateForeign)
		require.False(t, entry.Ready, m.name)
		assert.Contains(t, entry.Message, m.cause, m.name)
		require.Error(t, plain.Check(w.Ctx), m.name)
		require.Error(t, w.OwnGate().Check(w.Ctx), m.name)
		w.Overwrite("someone", m.wanted)
		w.AwaitGate(w.OwnGate())
	}
	assert.Empty(t, w.Writes(w.Widgets))
}

func TestBlockedChangeOfTypeIsNotReady(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size))
	w.StoreWidget("a", "size: 7")
	w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.Widget(sizeAsText))
	assert.False(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed).Ready)
	require.Error(t, w.OwnGate().Check(w.Ctx))

	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": null}}`)
	w.AwaitGate(w.OwnGate())
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": "large"}}`)
}

func TestGateSeesTypesAndSubresourcesWhileTheManagerIsDown(t *testing.T) {
	w := world.Shared(t)
	source := w.Reporting(world.Size, "status")
	w.Install("someone", source)
	manager := w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", source)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	require.Zero(t, manager.Stop())
	for name, changed := range map[string]*fixture.CRD{"type": w.Reporting(sizeAsText, "status"), "subresource": w.Reporting(world.Size)} {
		w.Overwrite("someone", changed)
		require.Error(t, w.OwnGate().Check(w.Ctx), name)
		w.Overwrite("someone", source)
		w.AwaitGate(w.OwnGate())
	}
}

func TestRollbackThatTheLiveCRDCannotServe(t *testing.T) {
	t.Parallel()
	// The second release also adds a field, which does the first one's operator no harm.
	for holder, second := range map[string]func(w *world.World) *fixture.CRD{
		"SubresourceRemoved:status": func(w *world.World) *fixture.CRD { return w.Reporting(world.Size+","+world.Colour, "status") },
		"TypeChanged:spec.size":     func(w *world.World) *fixture.CRD { return w.Reporting(sizeAsText + "," + world.Colour) },
	} {
		t.Run(holder, func(t *testing.T) {
			w := world.Shared(t)
			first := w.Reporting(world.Size)
			w.Install("someone", first)
			w.Manager()
			rule := func(accept ...string) string {
				return fmt.Sprintf("{name: %s, adopt: IfUnclaimed, accept: [%s]}", w.Widgets, strings.Join(accept, ", "))
			}
			for _, release := range []*fixture.CRD{first, second(w)} {
				w.Release(rule(), release)
				w.Await(w.Widgets, v1alpha1.StateCurrent)
			}

			w.Release(rule(), first)
			entry := w.Await(w.Widgets, v1alpha1.StateAhead)
			assert.False(t, entry.Ready)
			require.True(t, entry.Degraded)
			assert.NotContains(t, entry.Message, "spec.colour")
			assert.Contains(t, w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true).Message, "rollback: true")
			require.Error(t, w.OwnGate().Check(w.Ctx))
			w.CLI(1, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles)

			t.Log("the rollback goes through once its findings are accepted")
			w.Release(rule(holder, "FieldRemoved:spec.colour"), first)
			w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
			w.AwaitGate(w.OwnGate())
			w.StoreWidget("a", "size: 1")
			w.PatchObject(w.Widgets, "v1", "a", `{"status": {"size": 1}}`)
			assert.Contains(t, w.List("v1")[0].Object, "status", "the first release's operator writes it through the main resource")
		})
	}
}
