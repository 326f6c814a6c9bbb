package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const oneField, twoFields = "a: {type: string}", "a: {type: string}, b: {type: string}"

func desiredWith(properties string) plan.Desired {
	return plan.Desired{Name: fakeserver.Name, Policy: "mine", Source: fixture.Source(fixture.Simple(fakeserver.Name, properties)),
		Distribution: v1alpha1.DistributionOther, Rule: plan.Rule{Mode: v1alpha1.ModeManage, Adopt: v1alpha1.AdoptNever}}
}

// testWorker is a worker with the real reconciler, on a fake server whose events it is told of.
type testWorker struct {
	*worker
	server          *fakeserver.Server
	runs, published atomic.Int32
	// gate holds each run back after its last request, until it is closed.
	gate chan struct{}
}

func startTestWorker(t *testing.T) *testWorker {
	t.Helper()
	w := &testWorker{server: fakeserver.New(), gate: make(chan struct{})}
	h := &handler{ctx: t.Context(), scheduler: schedule.New(reconcile.New(w.server.Clients, "v1.34.0"))}
	w.worker = h.newWorker(t.Context(), desiredWith(twoFields),
		reconcile.Request{Memory: reconcile.NewMemory(v1alpha1.CRDStatus{}), Policy: reconcile.NoPolicy{}}, nil,
		func() { w.published.Add(1) })
	w.metadata = func() reconcile.Metadata {
		crd, resourceVersion, _ := w.server.Watch()
		if crd == nil {
			return reconcile.Metadata{ResourceVersion: resourceVersion}
		}
		return reconcile.MetadataOf(&crd.ObjectMeta)
	}
	inner := w.reconcile
	w.reconcile = func(ctx context.Context, desired plan.Desired) reconcile.Result {
		w.runs.Add(1)
		result := inner(ctx, desired)
		select {
		case <-w.gate:
		case <-ctx.Done():
		}
		return result
	}
	_, _, changed := w.server.Watch()
	go func() {
		for {
			select {
			case <-changed:
				_, _, changed = w.server.Watch()
				w.notify()
			case <-w.ctx.Done():
				return
			}
		}
	}()
	go w.run()
	synctest.Wait()
	return w
}

func (w *testWorker) release() {
	close(w.gate)
	synctest.Wait()
}

func (w *testWorker) hasSpecOf(desired plan.Desired) bool {
	live := w.server.CRD()
	return live != nil && compat.Equal(fixture.Stored(fixture.Definition(desired.Source)), &live.Spec)
}

func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestWorkerRunsAgainOnlyForAReason(t *testing.T) {
	for _, test := range []struct {
		name  string
		event func(*testWorker)
		runs  int32
	}{
		{"its own write", func(*testWorker) {}, 1},
		{"an event that changes nothing", func(w *testWorker) { w.server.SetCRD(w.server.CRD()) }, 1},
		{"the same desired CRD", func(w *testWorker) { w.setDesired(desiredWith(twoFields)) }, 1},
		{"another desired CRD", func(w *testWorker) { w.setDesired(desiredWith(twoFields + ", c: {type: string}")) }, 2},
		{"an overwrite", func(w *testWorker) { w.server.SetCRD(fixture.Simple(fakeserver.Name, oneField)) }, 2},
		{"a delete", func(w *testWorker) { w.server.SetCRD(nil) }, 2},
		{"a resync", func(w *testWorker) { w.requeue() }, 2},
		{"a resync and then an event", func(w *testWorker) {
			w.requeue()
			w.notify()
		}, 2},
	} {
		for moment, isIdle := range map[string]bool{"while idle": true, "at the end of a run": false} {
			t.Run(test.name+" "+moment, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := startTestWorker(t)
					if isIdle {
						w.release()
					}
					test.event(w)
					synctest.Wait()
					if !isIdle {
						w.release()
					}
					assert.Equal(t, test.runs, w.runs.Load())
					state := w.state()
					require.NotNil(t, state.status)
					assert.Equal(t, v1alpha1.StateCurrent, state.status.State)
					assert.Zero(t, state.busySince)
					assert.True(t, w.hasSpecOf(state.desired))

					pass(time.Hour)
					assert.Equal(t, test.runs, w.runs.Load(), "time alone is no reason")
				})
			})
		}
	}
}

func TestSetDesiredCutsARunShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startTestWorker(t)
		w.release()
		w.setDesired(desiredWith(oneField))
		pass(time.Second)
		require.EqualValues(t, 1, w.published.Load(), "the removal is still under way")
		assert.Nil(t, w.state().status, "the last status was for another source")

		suspended := desiredWith(oneField)
		suspended.Suspend = true
		w.setDesired(suspended)
		pass(time.Minute)
		assert.True(t, w.hasSpecOf(desiredWith(twoFields)))
		assert.Equal(t, v1alpha1.ReasonSuspended, w.state().status.Reason)
		assert.EqualValues(t, 2, w.published.Load(), "the run that was cut short has no result")
	})
}

func TestWorkerRetriesAndKeepsTheLastKnownStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startTestWorker(t)
		w.release()
		var isBack atomic.Bool
		w.server.Intercept = func(fakeserver.Request) error {
			if isBack.Load() {
				return nil
			}
			return errors.New("connection refused")
		}
		began := time.Now()
		w.requeue()
		pass(time.Second)
		assert.EqualValues(t, 1+4, w.runs.Load(), "at 0, 100, 300 and 700 ms")
		assert.True(t, w.state().status.Ready)
		assert.Equal(t, began, w.state().busySince)

		isBack.Store(true)
		pass(time.Hour)
		assert.EqualValues(t, 1+5, w.runs.Load())
		assert.Zero(t, w.state().busySince)
	})
}

func TestSetProgress(t *testing.T) {
	blocked := plan.Status{State: v1alpha1.StateBlocked, Reason: v1alpha1.ReasonObjectsHarmed, Degraded: true, Generation: 1}
	inspecting := plan.Status{State: v1alpha1.StateBlocked, Reason: v1alpha1.ReasonInspecting, Generation: 1}
	later, migrating := inspecting, plan.Status{State: v1alpha1.StateMigrating, Generation: 1}
	later.Generation++
	counted := migrating
	counted.Migration = &v1alpha1.Migration{Done: 1, Total: 2}
	for _, test := range []struct {
		name     string
		last     *plan.Status
		progress reconcile.Progress
		want     plan.Status
		isBusy   bool
	}{
		{"a first scan shows", nil, reconcile.Progress{Status: inspecting, Action: plan.Inspect}, inspecting, true},
		{"a repeated one does not", &blocked, reconcile.Progress{Status: inspecting, Action: plan.Inspect, Done: 1, Total: 2}, blocked, true},
		{"one under a new spec does", &blocked, reconcile.Progress{Status: later, Action: plan.Inspect}, later, true},
		{"a rewrite that is only tried does not", &blocked, reconcile.Progress{Status: migrating, Action: plan.Migrate}, blocked, true},
		{"one that gets further shows at once", &blocked, reconcile.Progress{Status: migrating, Action: plan.Migrate, Done: 1, Total: 2},
			counted, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := (&handler{}).newWorker(t.Context(), desiredWith(oneField), reconcile.Request{}, nil, nil)
			w.status = test.last
			w.setProgress(t.Context(), test.progress)
			assert.Equal(t, &test.want, w.state().status)
			assert.Equal(t, test.isBusy, !w.state().busySince.IsZero())
		})
	}
}
