package reconcile_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func (h *harness) migrateOthersForAnHour() {
	end, wasEmpty := h.reconciler.FillUpdateRoom()
	assert.True(h.t, wasEmpty)
	time.AfterFunc(time.Hour, end)
}

func (h *harness) timeToCurrent() time.Duration {
	began := time.Now()
	assert.Equal(h.t, current, outcomeOf(h.reconcile()))
	return time.Since(began)
}

func TestTakingTurns(t *testing.T) {
	run(t, "an update waits", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.migrateOthersForAnHour()
		h.want(simple(a))
		assert.GreaterOrEqual(t, h.timeToCurrent(), time.Hour)
	})
	run(t, "and again after it gave way to the CRDs of its group", func(t *testing.T, h *harness) {
		h.install(simple(a))
		h.want(onlyV2())
		sibling := plan.Desired{Name: "gadgets.example.com"}
		h.release = &reconcile.Release{}
		h.release.Set([]plan.Desired{h.desired, sibling})
		time.AfterFunc(time.Minute, func() {
			h.migrateOthersForAnHour()
			h.release.GiveUp(sibling, reconcile.Result{Status: plan.Status{Ready: true}})
		})
		time.AfterFunc(time.Hour, func() { assert.Equal(t, "v1", compat.StorageVersion(&h.CRD().Spec)) })
		assert.GreaterOrEqual(t, h.timeToCurrent(), time.Hour)
	})
	run(t, "a repair that inspects objects does not", func(t *testing.T, h *harness) {
		h.install(simple(a))
		h.migrateOthersForAnHour()
		h.overwrite(simple("a: {type: integer},"))
		assert.Less(t, h.timeToCurrent(), time.Minute)
		h.assertSpec(simple(a))
	})
	run(t, "a conversion webhook that hangs holds nobody up", func(t *testing.T, h *harness) {
		h.install(withWebhook())
		h.put("one", "a: x")
		h.when(func(request fakeserver.Request) bool { return request.Verb == "get objects" }, func() { assert.False(t, h.reconciler.KeepsOthersWaiting()) })
		h.reconcile()
	})
}

func TestOnlyASmallInstallGoesAtOnce(t *testing.T) {
	source := fixture.Source(simple(a))
	for name, size := range map[string]int{"small": 5 << 20, "large": 7 << 20} {
		run(t, name, func(t *testing.T, h *harness) {
			h.reconciler.AdmitAtOnce(slices.Repeat([]*manifest.CRD{source}, size/source.Size()))
			h.when(func(request fakeserver.Request) bool { return request.Verb == "create crd" }, func() {
				assert.Equal(t, name == "large", h.reconciler.KeepsOthersWaiting())
			})
			h.install(simple(a))
		})
	}
}
