package upgrades

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestBlockedUntilMended(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.Release("",
		w.Widget(world.Size, "mode: {type: string, pattern: '^old-'}", "tier: {type: string, default: low}", "dead: {type: string, default: x}"),
	)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("big", "size: 99, tier: high")
	w.StoreWidget("moded", "mode: old-secret, tier: high")
	w.StoreWidget("tiered", "size: 1")

	w.Release(
		"",
		w.Widget("size: {type: integer, maximum: 10}", "mode: {type: string, pattern: '^new-'}",
			"tier: {type: string, default: mid}", world.Colour),
	)
	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	assert.True(t, entry.Ready)
	harmed := map[string][]string{}
	for _, finding := range entry.Findings {
		harmed[finding.ID] = finding.Objects
	}
	assert.Equal(
		t,
		map[string][]string{
			"BoundTightened:spec.size": {"default/big"}, "PatternChanged:spec.mode": {"default/moded"},
			"FieldRemoved:spec.dead": nil,
		},
		harmed,
	)
	assert.Equal(t, []v1alpha1.Kept{{ID: "FieldRemoved:spec.dead", Reason: v1alpha1.KeptReleaseHeld}}, entry.Kept)
	assert.NotContains(t, fixture.YAML(entry), "secret", "findings never hold values")

	w.PatchObject(w.Widgets, "v1", "big", `{"spec": {"size": 10}}`)
	w.PatchObject(w.Widgets, "v1", "moded", `{"spec": {"mode": "new-1"}}`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitSpec(w.Widgets, "v1", "tiered", "size: 1, tier: low")
}

func TestRollbackIsAheadUntilAccepted(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release("", w.Widget(world.Size))
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource).Message, "set rollback: true")
	w.Release("{name: "+w.Widgets+", accept: ['FieldRemoved:spec']}", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}

func TestRestoredCRDIsNotContracted(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	backup := w.CRD(w.Widgets)
	w.DeleteCRD(w.Widgets)
	backup.ResourceVersion, backup.UID = "", ""
	w.Install("restorer", backup)

	// Its objects may be yet to come.
	assert.Contains(t, w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size))).Stdout, "Ahead")
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}

func TestObjectsThatCannotBeReadBlock(t *testing.T) {
	w := world.Shared(t)
	w.Limit()
	w.Grant(w.Name, world.MayUpdateCRDs)
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release("", w.Widget(world.Size, world.Shape))
	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonForbidden)
	assert.True(t, entry.Ready)
	assert.Contains(t, entry.Message, `cannot list resource "widgets"`)

	w.Grant(w.Name, "[{apiGroups: ["+w.Name+".example.com], resources: [widgets], verbs: [list]}]")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}

func isFenced(w *world.World) bool {
	spec := &w.CRD(w.Widgets).Spec
	return harm.Unfence(spec) != spec
}

func TestObjectWrittenAfterTheFirstInspection(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.BeforeCRDWrite(func(number int) {
		if number == 1 {
			w.StoreWidget("late", "colour: red")
		}
	})
	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.Widget(world.Size))).Stdout, "default/late")
	w.AwaitSpec(w.Widgets, "v1", "late", "colour: red")
	assert.False(t, isFenced(w))
}

func TestObjectWrittenAfterTheLastInspection(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour, "tier: {type: string, default: low}")))
	verdicts := make(chan error, 2)
	w.BeforeCRDWrite(func(number int) {
		if number == 2 {
			for name, spec := range map[string]string{"late": "colour: red", "innocent": "size: 1"} {
				if _, err := w.Objects(w.Widgets, "v1").Create(w.Ctx, fixture.Object(w.Widgets, "v1", name, spec), metav1.CreateOptions{}); err != nil {
					verdicts <- err
				}
			}
		}
	})
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)))
	require.Len(t, verdicts, 1)
	refusal := <-verdicts
	assert.True(t, apierrors.IsInvalid(refusal))
	require.ErrorContains(t, refusal, "crd-manager is about to remove")
	w.AwaitSpec(w.Widgets, "v1", "innocent", "size: 1")
}

func TestFenceDoesNotOutliveItsUpdate(t *testing.T) {
	w := world.Shared(t)
	first, second := w.Path(w.Widget(world.Size, world.Colour)), w.Path(w.Widget(world.Size))
	w.CLI(0, "apply", "-f", first)
	proxy := w.NewProxy()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if strings.HasSuffix(request.URL.Path, "/widgets") && !request.URL.Query().Has("watch") && isFenced(w) {
			<-request.Context().Done() // the last inspection never ends
			return
		}
		forward()
	})
	fenceAnd := func(end func(*testcluster.Process)) {
		applying := w.Start(proxy.Kubeconfig(), world.Binary, "apply", "-f", second)
		w.Eventually(func(c *assert.CollectT) { assert.True(c, isFenced(w)) })
		end(applying)
	}
	fenceAnd(func(p *testcluster.Process) { p.Stop() })
	assert.False(t, isFenced(w), "after SIGTERM")

	fenceAnd((*testcluster.Process).Kill)
	w.CLI(0, "apply", "-f", first)
	assert.False(t, isFenced(w), "after a kill and a rollback")
	w.StoreWidget("a", "colour: red")
}

func TestRuleThatLeansOnABoundThatHasToWait(t *testing.T) {
	w := world.Shared(t)
	const costly = `names: {type: array, maxItems: 50, items: {type: string, maxLength: 200}, x-kubernetes-validations: [{rule: ` +
		`"self.all(a, self.exists_one(b, a == b))"}]}`
	w.CLI(0, "apply", "-f", w.Path(w.Widget("groups: {type: array, items: {type: object, properties: {"+world.Size+"}}}")))
	w.StoreWidget("many", "groups: [{}, {}, {}]")
	next := w.Path(w.Widget("groups: {type: array, maxItems: 2, items: {type: object, properties: {" + world.Size + ", " + costly + "}}}"))
	assert.Contains(t, w.CLI(1, "apply", "-f", next).Stdout, "BoundTightened:spec.groups")
	assert.True(t, w.Has(w.Widgets, "spec.groups[].names"))
	w.PatchObject(w.Widgets, "v1", "many", `{"spec": {"groups": []}}`)
	w.CLI(0, "apply", "-f", next)
}
