package reconcile_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const freeA, closedA = "a: {type: object, x-kubernetes-preserve-unknown-fields: true},", "a: {type: object},"

func writes(request fakeserver.Request, crd *fixture.CRD) bool {
	return request.CRD != nil && !request.DryRun && compat.Equal(&request.CRD.Spec, fixture.Stored(crd))
}

func TestAWriteThatHidesALateValueIsTakenBack(t *testing.T) {
	free, closed := simple(freeA), simple(closedA)
	for _, test := range []struct {
		name string
		// meet answers the first try to take the write back.
		meet func(h *harness, stop context.CancelCauseFunc) error
		// atOnce is the spec after that run, and later after one more.
		atOnce, later *fixture.CRD
	}{
		{"by the next run", func(*harness, context.CancelCauseFunc) error { return errDown }, closed, free},
		{"in a shutdown", func(_ *harness, stop context.CancelCauseFunc) error { stop(nil); return context.Canceled }, free, free},
		{"but not by a former leader", func(_ *harness, stop context.CancelCauseFunc) error {
			stop(reconcile.ErrNotLeader)
			return context.Canceled
		}, closed, free},
		{"once admission lets it", func(*harness, context.CancelCauseFunc) error { return errDenied }, closed, free},
		{"beside what another writer adds", func(h *harness, _ context.CancelCauseFunc) error {
			h.overwrite(simple(closedA + b))
			return nil
		}, simple(freeA + b), simple(freeA + b)},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(free)
			h.want(closed)
			ctx, stop := context.WithCancelCause(t.Context())
			defer stop(nil)
			isMet := false
			h.Intercept = func(request fakeserver.Request) error {
				switch {
				case request.CRD == nil || request.DryRun || isMet:
				case writes(request, closed):
					h.put("late", "a: {key: late}")
				case h.Object("late") != nil:
					isMet = true
					return test.meet(h, stop)
				}
				return nil
			}
			assert.NotEqual(t, current, outcomeOf(h.reconcileUntil(ctx)))
			require.True(t, isMet)
			h.assertSpec(test.atOnce)
			h.reconcile()
			h.assertSpec(test.later)
		})
	}
}

func TestAShutdownDuringAContractionStillSavesALateValue(t *testing.T) {
	run(t, "although the answer is lost", func(t *testing.T, h *harness) {
		free, closed := simple(freeA), simple(closedA)
		h.install(free)
		h.want(closed)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		h.Intercept = func(request fakeserver.Request) error {
			if !writes(request, closed) {
				return nil
			}
			h.put("late", "a: {key: late}")
			h.SetCRD(request.CRD)
			stop()
			return context.Canceled
		}
		h.reconcileUntil(ctx)
		require.NotNil(t, h.Object("late"))
		h.assertSpec(free)
	})
}

func TestAKindThatIsWrittenAllTheTimeIsUpdatedToo(t *testing.T) {
	for _, test := range []struct {
		name, before, after, accept string
		listErr                     error
		undone                      int
	}{
		{name: "at the third try", before: freeA, after: closedA, undone: 2},
		{name: "as is one that cannot be listed afterwards", before: freeA, after: closedA, listErr: errForbidden, undone: 2},
		{name: "at once behind a fence", before: a + b, after: a},
		{name: "at once if the loss is accepted", before: freeA, after: closedA, accept: "UnknownFieldsPruned:spec.a"},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(test.before))
			h.want(simple(test.after))
			if test.accept != "" {
				h.desired.Accepted, _ = compat.ParseAccepted([]string{test.accept})
			}
			h.ListsMetadata = true
			h.Intercept = func(request fakeserver.Request) error {
				if request.Verb == "probe objects" {
					h.put("busy", "")
					return test.listErr
				}
				return nil
			}
			result := h.reconcile()
			assert.Equal(t, current, outcomeOf(result))
			h.assertSpec(simple(test.after))
			assert.Len(t, slices.DeleteFunc(result.Steps, func(step plan.Action) bool { return step != plan.Restore }), test.undone)
			assert.Equal(t, test.undone > 0, len(result.Notes) > 0, result.Notes)
		})
	}
}

func TestNoLossIsToldOfAWriteThatWasNotStored(t *testing.T) {
	run(t, "although lifting the fence changes the spec", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.put("one", "b: x")
		h.want(simple(a))
		h.desired.Accepted, _ = compat.ParseAccepted([]string{"FieldRemoved:spec.b"})
		h.Intercept = func(request fakeserver.Request) error {
			if writes(request, simple(a)) {
				return errDown
			}
			return nil
		}
		for range 2 {
			require.Error(t, h.reconcile().Err)
		}
		assert.Empty(t, h.losses)
		h.Intercept = nil
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		assert.Len(t, h.losses, 1)
	})
}
