package reconcile_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

// lastOfItsRelease is the schedule of a CRD for which all the others wait.
type lastOfItsRelease struct{ reported plan.Standing }

func (*lastOfItsRelease) Release() plan.Release { return plan.Alone }

func (l *lastOfItsRelease) Report(status plan.Status) { l.reported = max(l.reported, status.Standing) }

func (*lastOfItsRelease) Admit(plan.Decision, bool) func(context.Context) error { return nil }

func (*lastOfItsRelease) Limit(_ context.Context, _ reconcile.Work, work func() error) error {
	return work()
}

func TestTheOthersDoNotWaitForWorkThatFollowsARemoval(t *testing.T) {
	for name, source := range map[string]*fixture.CRD{"of a field with a default": simple(a), "of a version": onlyV2()} {
		run(t, name, func(t *testing.T, h *harness) {
			h.install(simple(a + "b: {type: string, default: z}"))
			h.put("one", "a: x")
			h.want(source)
			var schedule lastOfItsRelease
			var atLastRewrite plan.Standing
			h.Intercept = func(request fakeserver.Request) error {
				if request.Verb == "update objects" {
					atLastRewrite = schedule.reported
				}
				return nil
			}
			result := h.reconciler.Reconcile(t.Context(),
				reconcile.Request{Desired: h.desired, Memory: h.memory, Cache: h, Policy: h, Schedule: &schedule})
			assert.Equal(t, current, outcomeOf(result))
			assert.Equal(t, plan.ReadyToRemove, atLastRewrite)
		})
	}
}
