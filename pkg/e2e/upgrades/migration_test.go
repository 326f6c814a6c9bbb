package upgrades

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// The apply command has no watch on the CRD, so only the guards of the rewrite itself stand here.
func TestRivalNarrowsDuringARewrite(t *testing.T) {
	t.Parallel()
	for moment, isTheMoment := range map[string]func(*http.Request) bool{
		"before a page is read": func(r *http.Request) bool {
			return strings.HasSuffix(r.URL.Path, "/widgets") && r.URL.Query().Has("continue")
		},
		"before an update": world.IsObjectWrite,
	} {
		t.Run(moment, func(t *testing.T) {
			w := world.Shared(t)
			w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
			w.ApplyMany(520)
			proxy := w.NewProxy()
			w.UserKubeconfig = proxy.Kubeconfig()
			var once sync.Once
			var rewriting, narrowed atomic.Bool
			proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
				// The inspection that comes first reads pages too.
				if world.IsObjectWrite(request) {
					rewriting.Store(true)
				}
				if rewriting.Load() && isTheMoment(request) {
					once.Do(func() { w.NarrowSchema() })
					narrowed.Store(true)
				}
				forward()
			})
			next := w.Path(w.At("v2", world.Size, world.Colour))
			w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", next)
			require.True(t, narrowed.Load(), "the CRD was never narrowed")
			w.CLI(0, "apply", "-f", next)
			stored := w.List("v2")
			require.Len(t, stored, 520)
			for _, object := range stored {
				require.Equal(t, map[string]any{"colour": "red"}, object.Object["spec"], object.GetName())
			}
		})
	}
}

func TestRivalHidesAValueThatOnlyAKeptVersionHas(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
	w.StoreWidget("a", "size: 1, colour: red")
	next := w.Path(w.At("v2", world.Size))
	w.CLI(1, "apply", "-f", next)
	w.NarrowSchema()
	assert.Contains(t, w.CLI(1, "apply", "-f", next, "--all").Stdout, "puts back what was kept of spec.colour")
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null}}`)
	w.CLI(0, "apply", "-f", next)
}

func TestRewriteKeepsWhatOnlyTheNextTypeHolds(t *testing.T) {
	w := world.Shared(t)
	const asMap, asFields = "tags: {type: object, additionalProperties: {type: string}}",
		"tags: {type: object, properties: {a: {type: string}}}"
	w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, fixture.Version("v2", asFields), fixture.Version("v1", asMap))))
	w.StoreWidget("a", "tags: {a: one, b: two}")
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", asMap)))
	w.AwaitSpec(w.Widgets, "v2", "a", "tags: {a: one, b: two}")
}

func TestRollbackAfterAMigrationKeepsTheOlderFields(t *testing.T) {
	w := world.Shared(t)
	first, second := w.Path(w.At("v1", world.Size, world.Colour)), w.Path(w.At("v2", world.Size))
	w.CLI(0, "apply", "-f", first)
	w.CLI(0, "apply", "-f", second)
	assert.Contains(t, w.CLI(0, "apply", "-f", first).Stdout, "Ahead")
	w.StoreWidget("a", "colour: red")
	w.AwaitSpec(w.Widgets, "v1", "a", "colour: red")
	assert.Contains(t, w.CLI(1, "apply", "-f", second).Stdout, "FieldRemoved:spec.colour")
}

func TestFailingMigrationIsReportedOnce(t *testing.T) {
	w := world.Shared(t)
	w.Limit()
	w.Grant(w.Name, world.MayUpdateCRDs)
	w.Grant(w.Name, "[{apiGroups: ["+w.Name+".example.com], resources: [widgets], verbs: [list, watch]}]")
	w.Manager()
	w.Release("", w.At("v1", world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.ApplyMany(1)
	w.Release("", w.At("v2", world.Colour))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonForbidden)
	attempts := func() int {
		return len(w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Name == "o-0" && r.Verb == "update" }))
	}
	// A status that is worked out from a stale cache gets a conflict, and changes nothing.
	stored := func() []testcluster.Request {
		return slices.DeleteFunc(w.Writes(w.Name), func(r testcluster.Request) bool { return r.Code == http.StatusConflict })
	}
	statuses, before := stored(), attempts()
	w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, attempts(), before+2) })
	assert.Len(t, stored(), len(statuses))
}

func TestFailedRewriteNeverTrims(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Colour)))
	w.ApplyMany(3)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if world.IsObjectWrite(request) && strings.HasSuffix(request.URL.Path, "/o-1") {
			http.Error(response, "an admission webhook denies this", http.StatusBadRequest)
			return
		}
		forward()
	})
	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(w.At("v2", world.Colour))).Stdout, "cannot be rewritten: default/o-1")
	assert.Equal(t, []string{"v1", "v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	w.AwaitSpec(w.Widgets, "v1", "o-1", "colour: red")
}

func TestValueThatOnlyTheOldVersionHolds(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
	w.StoreWidget("a", "size: 1, colour: red")
	both := fixture.New(w.Widgets, fixture.Version("v1", world.Size+","+world.Colour), fixture.Version("v2", world.Size+","+world.Shape))
	blocked := w.CLI(1, "apply", "-f", w.Path(both)).Stdout
	assert.Contains(t, blocked, "StorageChanged:v2: moves storage to version v2, so 1 object would lose a value at spec.colour")
	assert.NotContains(t, blocked, "not ready", "the old storage version carries spec.shape")

	t.Log("someone moves storage and stops serving v1; the value is still stored")
	both.Spec.Versions[0].Served = false
	w.Overwrite("someone", both)
	next := w.Path(w.At("v2", world.Size, world.Shape))
	assert.Contains(t, w.CLI(1, "apply", "-f", next).Stdout,
		"VersionRemoved:v1: removes version v1, so 1 object would lose a value at spec.colour")
	w.AwaitSpec(w.Widgets, "v2", "a", "size: 1, colour: red")

	w.CLI(0, "apply", "-f", next, "--accept", "FieldRemoved:spec.colour")
	w.AwaitSpec(w.Widgets, "v2", "a", "size: 1")
}

func TestObjectAtTheNewVersionIsNotJudgedByTheOld(t *testing.T) {
	w := world.Shared(t)
	v1, v2 := fixture.Version("v1", world.Size), fixture.VersionOf("v2",
		fixture.Schema("{type: object, properties: {spec: {type: object, required: [shape], properties: {"+world.Size+","+world.Shape+"}}}}"))
	w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, v1)))
	w.StoreWidget("old", "size: 1")
	w.Overwrite("someone", fixture.New(w.Widgets, v1, v2)) // and migrates nothing
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v2", "new", "shape: round"))

	blocked := w.CLI(1, "apply", "-f", w.Path(fixture.New(w.Widgets, v2))).Stdout
	assert.Contains(t, blocked, "default/old")
	assert.NotContains(t, blocked, "default/new")
}

func TestVersionThatWasNeverStoredLeavesManagedFields(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, fixture.Version("v1", world.Colour), fixture.Version("v2", world.Colour))))
	w.ApplyMany(1)
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Colour)))
	w.Eventually(func(c *assert.CollectT) {
		assert.NoError(c, w.ServerSideApply(w.Ctx, "gitops", "v2", "o-0", "colour: blue"))
	})
	assert.Equal(t, w.Name+".example.com/v2", w.List("v2")[0].GetManagedFields()[0].APIVersion)
}

func TestRivalHidesAValueThatTheSourceCannotBringBack(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
	w.StoreWidget("a", "size: 1, colour: red")
	w.NarrowSchema()
	next := w.Path(w.At("v2", world.Size))
	for range 2 {
		assert.Contains(t, w.CLI(1, "apply", "-f", next).Stdout, "Another writer removed fields")
	}
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size, world.Colour)))
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")
}
