package reconcile_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

func TestReconcile(t *testing.T) {
	type steps = []plan.Action
	older, source := simple(a), simple(a+b)
	for _, test := range []struct {
		name  string
		setUp func(*harness)
		want  outcome
		steps steps
		spec  *fixture.CRD
	}{
		{"a missing CRD is created", func(*harness) {}, current, steps{plan.Create}, source},
		{"a current one is left", func(h *harness) { h.install(source) }, current, nil, source},
		{"an older one is expanded", func(h *harness) { h.install(older) }, current, steps{plan.Expand}, source},
		{"an unclaimed one is adopted", func(h *harness) {
			h.SetCRD(source)
			h.desired.Adopt = v1alpha1.AdoptIfUnclaimed
		}, current, steps{plan.Mark}, source},
		{"one that was there before is left", func(h *harness) { h.SetCRD(older) },
			outcome{v1alpha1.StateForeign, v1alpha1.ReasonNotAdopted, true, 0}, nil, older},
		{"the last status proves ownership", func(h *harness) {
			h.SetCRD(older)
			h.memory = reconcile.NewMemory(v1alpha1.CRDStatus{Owned: true, UID: h.CRD().UID})
		}, current, steps{plan.Expand}, source},
		{"a required one is not created", func(h *harness) { h.desired.Mode = v1alpha1.ModeRequire },
			outcome{v1alpha1.StateMissing, v1alpha1.ReasonRequired, false, 0}, nil, nil},
		{"suspend stops an update", func(h *harness) {
			h.install(older)
			h.desired.Suspend = true
		}, outcome{v1alpha1.StateBlocked, v1alpha1.ReasonSuspended, false, 0}, nil, older},
		{"a peer is to create it", func(h *harness) { h.peer = plan.Peer{Name: "other", Wait: time.Minute} },
			outcome{v1alpha1.StateMissing, v1alpha1.ReasonClaimed, false, 200 * time.Millisecond}, nil, nil},
		{"a peer took too long", func(h *harness) {
			h.peer = plan.Peer{Name: "other", Wait: time.Minute}
			h.when(func(request fakeserver.Request) bool { return request.Verb == "create crd" }, func() { h.peer = plan.Peer{} })
			time.Sleep(time.Minute)
		}, current, steps{plan.Create}, source},
		{"a peer holds it", func(h *harness) {
			h.SetCRD(source)
			h.peer = plan.Peer{Name: "other"}
		}, outcome{v1alpha1.StateForeign, v1alpha1.ReasonClaimed, true, 20 * time.Second}, nil, source},
		{"it is being deleted", func(h *harness) {
			h.install(older)
			h.edit(func(crd *fixture.CRD) { crd.DeletionTimestamp = ptr.To(metav1.Now()) })
		}, outcome{v1alpha1.StateTerminating, v1alpha1.ReasonDeleting, false, 0}, nil, older},
		{"discovery does not list it", func(h *harness) { h.Undiscovered = true },
			outcome{v1alpha1.StatePending, v1alpha1.ReasonNotServed, false, 100 * time.Millisecond}, steps{plan.Create}, source},
		{"another client creates it first", func(h *harness) {
			h.when(func(request fakeserver.Request) bool { return request.Verb == "create crd" }, func() { h.SetCRD(older) })
		}, outcome{v1alpha1.StateForeign, v1alpha1.ReasonNotAdopted, true, 0}, nil, older},
		{"another client adds a field first", func(h *harness) {
			h.install(older)
			h.when(func(request fakeserver.Request) bool { return request.Verb == "update crd" },
				func() { h.overwrite(simple(a + "c: {type: string}")) })
		}, outcome{v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, true, 0}, steps{plan.Expand}, simple(a + b + "c: {type: string}")},
		{"another client is always first", func(h *harness) {
			h.install(older)
			h.Intercept = func(request fakeserver.Request) error {
				if request.Verb == "update crd" {
					h.SetCRD(h.CRD())
				}
				return nil
			}
		}, outcome{v1alpha1.StateBlocked, v1alpha1.ReasonRequestFailed, false, 100 * time.Millisecond}, nil, older},
		{"admission undoes the write", func(h *harness) {
			h.install(older)
			h.Intercept = func(request fakeserver.Request) error {
				if request.CRD != nil {
					request.CRD.Spec = older.Spec
				}
				return nil
			}
		}, outcome{v1alpha1.StateRejected, v1alpha1.ReasonInvalid, false, 0}, steps{plan.Expand}, older},
		{"a dry run creates nothing", func(h *harness) { h.reconciler.DryRun = true }, current, steps{plan.Create}, nil},
		{"a dry run updates nothing", func(h *harness) {
			h.install(older)
			h.reconciler.DryRun = true
		}, current, steps{plan.Expand}, older},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			test.setUp(h)
			h.want(source)
			result := h.reconcile()
			assert.Equal(t, test.want, outcomeOf(result), result.Message)
			assert.Equal(t, test.steps, result.Steps)
			h.assertSpec(test.spec)
		})
	}
}

func TestRefusalsBackOff(t *testing.T) {
	const ms = time.Millisecond
	quick := []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms, 6400 * ms, 10 * time.Second}
	slow := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 16 * time.Second, 32 * time.Second, time.Minute}
	for _, test := range []struct {
		name, verb         string
		err                error
		state              v1alpha1.State
		reason             string
		transient, unknown bool
		waits              []time.Duration
	}{
		{"a failed read", "get crd", errDown, v1alpha1.StatePending, v1alpha1.ReasonRequestFailed, true, true, quick},
		{"a failed write", "update crd", errDown, v1alpha1.StateBlocked, v1alpha1.ReasonRequestFailed, true, false, quick},
		{"failed discovery", "get discovery", errDown, v1alpha1.StatePending, v1alpha1.ReasonNotServed, true, true, quick},
		{"no permission", "update crd", errForbidden, v1alpha1.StateRejected, v1alpha1.ReasonForbidden, false, false, slow},
		{"admission", "update crd", errDenied, v1alpha1.StateRejected, v1alpha1.ReasonAdmissionDenied, false, false, slow},
		{"an invalid source", "update crd", errInvalid, v1alpha1.StateRejected, v1alpha1.ReasonInvalid, false, false, []time.Duration{0, 0}},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(a))
			h.want(simple(a + b))
			h.refuse(test.verb, test.err)
			for _, wait := range test.waits {
				result := h.reconcile()
				assert.Equal(t, outcome{test.state, test.reason, false, wait}, outcomeOf(result))
				assert.Equal(t, test.transient, result.Err != nil)
				assert.Equal(t, test.unknown, result.Unknown)
			}

			h.Intercept = nil
			assert.Equal(t, current, outcomeOf(h.reconcile()))
			h.refuse("get crd", errDown)
			assert.Equal(t, quick[0], h.reconcile().RequeueAfter, "success starts the count again")
		})
	}
}

func TestRepair(t *testing.T) {
	for _, test := range []struct {
		name     string
		drift    func(*harness)
		action   plan.Action
		isRepair bool
	}{
		{"a delete", func(h *harness) { h.SetCRD(nil) }, plan.Create, true},
		{"an overwrite of the spec", func(h *harness) { h.overwrite(simple(a)) }, plan.Expand, true},
		{"an overwrite of the marks too", func(h *harness) { h.SetCRD(simple(a)) }, plan.Expand, true},
		{"erased marks", func(h *harness) { h.SetCRD(simple(a + b)) }, plan.Mark, true},
		{"new wording", func(h *harness) { h.overwrite(simple(a + "b: {type: string, description: theirs}")) }, plan.Expand, false},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(a + b))
			test.drift(h)
			assert.Equal(t, current, outcomeOf(h.reconcile()))
			assert.Equal(t, []reconcile.Write{{CRD: widgets, Action: test.action, IsRepair: test.isRepair}}, h.writes)
			h.assertSpec(simple(a + b))
			assert.Equal(t, "mine", h.CRD().Labels[v1alpha1.LabelPolicy])
		})
	}
}

func TestAnotherWriterKeepsComingBack(t *testing.T) {
	fight := func(h *harness, theirs *fixture.CRD) reconcile.Result {
		h.install(simple(a + b))
		for range 5 {
			h.overwrite(theirs)
			require.Equal(h.t, []plan.Action{plan.Expand}, h.reconcile().Steps)
		}
		h.overwrite(theirs)
		return h.reconcile()
	}
	run(t, "with a field less", func(t *testing.T, h *harness) {
		result := fight(h, simple(a))
		assert.Equal(t, outcome{v1alpha1.StateContested, v1alpha1.ReasonRivalWriter, false, 2 * time.Second}, outcomeOf(result))
		h.assertSpec(simple(a))

		result.AwaitRequeue(t.Context())
		result = h.reconcile()
		assert.Equal(t, outcome{v1alpha1.StateContested, v1alpha1.ReasonRivalWriter, true, (4 + 15) * time.Second}, outcomeOf(result))
		h.assertSpec(simple(a + b))

		result.AwaitRequeue(t.Context())
		assert.Equal(t, current, outcomeOf(h.reconcile()))
	})
	run(t, "with other wording", func(t *testing.T, h *harness) {
		theirs := simple(a + "b: {type: string, description: theirs}")
		result := fight(h, theirs)
		assert.Equal(t, current.after(2*time.Second), outcomeOf(result))
		h.assertSpec(theirs)

		result.AwaitRequeue(t.Context())
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		h.assertSpec(simple(a + b))
	})
}

func TestConversionWebhookIsProbed(t *testing.T) {
	run(t, "as it fails and comes back", func(t *testing.T, h *harness) {
		h.install(withWebhook())
		h.put("one", "a: x")
		h.refuse("get objects", errConversion)
		result, began := h.reconcile(), time.Now()
		assert.Equal(t, outcome{v1alpha1.StateCurrent, v1alpha1.ReasonConversionUnavailable, true, 0}, outcomeOf(result))
		h.Intercept = func(request fakeserver.Request) error {
			if request.Verb == "get objects" && time.Since(began) < 25*time.Second {
				return errConversion
			}
			return nil
		}
		result.AwaitRequeue(t.Context())
		assert.Equal(t, 30*time.Second, time.Since(began))
		assert.Equal(t, current, outcomeOf(h.reconcile()))
	})
	run(t, "unless the objects are not ours to read", func(t *testing.T, h *harness) {
		h.SetCRD(withWebhook())
		h.desired.Mode = v1alpha1.ModeRequire
		h.refuse("list objects", errForbidden)
		assert.Equal(t, outcome{v1alpha1.StateForeign, v1alpha1.ReasonRequired, true, 0}, outcomeOf(h.reconcile()))
	})
}

func TestIsOutdatedBy(t *testing.T) {
	touch := func(h *harness) { h.SetCRD(h.CRD()) }
	for _, test := range []struct {
		name      string
		inTrouble bool
		change    func(*harness)
		want      bool
	}{
		{"our own write", false, func(*harness) {}, false},
		{"our own write, in trouble", true, func(*harness) {}, false},
		{"a new spec", false, func(h *harness) { h.overwrite(simple(a)) }, true},
		{"a new label", false, func(h *harness) { h.edit(func(crd *fixture.CRD) { crd.Labels["new"] = "" }) }, true},
		{"a delete", false, func(h *harness) { h.SetCRD(nil) }, true},
		{"a new status", false, touch, false},
		{"a new status, in trouble", true, touch, true},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(a))
			lagging, _ := h.Cached()
			h.want(simple(a + b))
			h.Undiscovered = test.inTrouble
			result := h.reconcile()
			test.change(h)
			cached, _ := h.Cached()
			assert.Equal(t, test.want, result.IsOutdatedBy(cached))
			assert.False(t, result.IsOutdatedBy(lagging))
		})
	}
}

func TestAwaitRequeue(t *testing.T) {
	const never = time.Hour
	for _, test := range []struct {
		name, spec string
		// changeAfter is when the object changes.
		changeAfter time.Duration
		watchErr    error
		want        time.Duration
	}{
		{"a current CRD does not wait for objects", "a: x", time.Minute, nil, never},
		{"a blocked one does", "b: x", time.Minute, nil, time.Minute},
		{"but not without a pause", "b: x", time.Millisecond, nil, time.Second},
		{"and polls if it may not watch", "b: x", time.Minute, errForbidden, 11 * time.Second},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(a + b))
			h.put("one", test.spec)
			h.want(simple(a))
			result := h.reconcile()

			h.refuse("watch objects", test.watchErr)
			defer time.AfterFunc(test.changeAfter, func() { h.put("one", "") }).Stop()
			ctx, cancel := context.WithTimeout(t.Context(), never)
			defer cancel()
			began := time.Now()
			result.AwaitRequeue(ctx)
			assert.Equal(t, test.want, time.Since(began))
		})
	}
}

func TestLargeBusyObjectsAreLeftToARecount(t *testing.T) {
	const list = "list: {type: array, items: {type: integer}},"
	large := "list: [" + strings.Repeat("1, ", 6000) + "]"
	for _, test := range []struct {
		name, busy, spec string
		want             time.Duration
	}{
		{"if they hold the update", "holder", "b: x, " + large, 5 * time.Second},
		{"which delays no correction of another", "other", large, 2 * time.Second},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(list + b))
			h.put("holder", "b: x")
			h.want(simple(list))
			result := h.reconcile()

			time.AfterFunc(2*time.Second, func() {
				for range 3 {
					h.put(test.busy, test.spec)
				}
				h.put("holder", "")
			})
			began := time.Now()
			result.AwaitRequeue(t.Context())
			assert.Equal(t, test.want, time.Since(began))
			assert.Equal(t, current, outcomeOf(h.reconcile()))
		})
	}
}
