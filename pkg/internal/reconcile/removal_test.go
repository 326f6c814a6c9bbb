package reconcile_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func blocked(reason string, requeueAfter time.Duration) outcome {
	return outcome{v1alpha1.StateBlocked, reason, true, requeueAfter}
}

func isFenced(crd *fixture.CRD) bool {
	return crd != nil && plan.DecideUnfence(crd).Action != plan.NoOp
}

func isFence(request fakeserver.Request) bool { return !request.DryRun && isFenced(request.CRD) }

func TestRemovingAField(t *testing.T) {
	before, after := simple(a+b), simple(a)
	for _, test := range []struct {
		name  string
		setUp func(*harness)
		want  outcome
		spec  *fixture.CRD
	}{
		{"that no object uses", func(*harness) {}, current, after},
		{"that an object uses", func(h *harness) { h.put("two", "b: x") }, blocked(v1alpha1.ReasonObjectsHarmed, 0), before},
		{"whose loss is accepted", func(h *harness) {
			h.put("two", "b: x")
			h.desired.Accepted, _ = compat.ParseAccepted([]string{"FieldRemoved:spec.b"})
		}, current, after},
		{"that comes into use at the last moment", func(h *harness) { h.when(isFence, func() { h.put("two", "b: x") }) },
			blocked(v1alpha1.ReasonObjectsHarmed, 0), before},
		{"when objects may not be read", func(h *harness) { h.refuse("list objects", errForbidden) },
			blocked(v1alpha1.ReasonForbidden, time.Second), before},
		{"when objects cannot be converted", func(h *harness) { h.refuse("list objects", errConversion) },
			blocked(v1alpha1.ReasonConversionUnavailable, time.Second), before},
		{"when earlier revisions cannot be withdrawn", func(h *harness) { h.withdrawErr = errForbidden },
			blocked(v1alpha1.ReasonRequestFailed, 100*time.Millisecond), before},
		{"when the server refuses the source", func(h *harness) {
			h.Intercept = func(request fakeserver.Request) error {
				assert.False(h.t, isFence(request), "no step is taken toward an end that is refused")
				if request.CRD != nil && compat.Equal(&request.CRD.Spec, fixture.Stored(after)) {
					return errInvalid
				}
				return nil
			}
		}, outcome{v1alpha1.StateRejected, v1alpha1.ReasonInvalid, true, 0}, before},
		{"in a dry run", func(h *harness) { h.reconciler.DryRun = true }, current, before},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(before)
			h.put("one", "a: x")
			h.want(after)
			test.setUp(h)
			result := h.reconcile()
			assert.Equal(t, test.want, outcomeOf(result), result.Message)
			h.assertSpec(test.spec)
			require.Len(t, result.Changes, 1)
			assert.Equal(t, "FieldRemoved:spec.b", result.Changes[0].ID())
			assert.Empty(t, h.Requests("update objects"))
		})
	}
}

func TestAFenceIsLiftedWhenTheRunIsCutShort(t *testing.T) {
	for name, cause := range map[string]error{"by a shutdown": context.Canceled, "but not by a former leader": reconcile.ErrNotLeader} {
		run(t, name, func(t *testing.T, h *harness) {
			h.install(simple(a + b))
			h.want(simple(a))
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			h.when(isFence, func() { cancel(cause) })
			h.reconcileUntil(ctx)
			assert.Equal(t, errors.Is(cause, reconcile.ErrNotLeader), isFenced(h.CRD()))

			// The next leader lifts it, even if its source is broken.
			h.memory, h.desired.Source, h.desired.SourceFailed = reconcile.NewMemory(v1alpha1.CRDStatus{}), nil, true
			assert.Equal(t, v1alpha1.ReasonSourceFailed, h.reconcile().Reason)
			h.assertSpec(simple(a + b))
		})
	}
}

func TestRemovingAVersion(t *testing.T) {
	const v1, v2 = "example.com/v1", "example.com/v2"
	both := []string{"v1", "v2"}
	refuseOne := func(h *harness) {
		h.Intercept = func(request fakeserver.Request) error {
			if request.Verb == "update objects" && request.Object == "one" {
				return errDenied
			}
			return nil
		}
	}
	for _, test := range []struct {
		name           string
		setUp          func(*harness)
		want           outcome
		storedVersions []string
		// one and two are the versions that those objects are stored at.
		one, two string
	}{
		{"migrates its objects", func(*harness) {}, current, []string{"v2"}, v2, v2},
		{"stops short of a refused object", refuseOne, blocked(v1alpha1.ReasonMigrationFailed, time.Second), both, v1, v2},
		{"waits for permission", func(h *harness) { h.refuse("update objects", errForbidden) }, blocked(v1alpha1.ReasonForbidden, time.Second),
			both, v1, v1},
		{"waits out a failed trim", func(h *harness) { h.refuse("update crd/status", errDown) },
			blocked(v1alpha1.ReasonRequestFailed, 100*time.Millisecond), both, v2, v2},
		{"starts again if storage is moved back", func(h *harness) {
			h.when(func(request fakeserver.Request) bool { return request.Verb == "update crd/status" }, func() {
				h.overwrite(fixture.New(widgets, fixture.Version("v2", a), fixture.Version("v1", a)))
				h.put("two", "a: y")
			})
		}, current, []string{"v2"}, v2, v2},
		{"in a dry run touches nothing", func(h *harness) { h.reconciler.DryRun = true }, current, []string{"v1"}, v1, v1},
	} {
		run(t, test.name, func(t *testing.T, h *harness) {
			h.install(simple(a))
			one := fixture.Object(widgets, "v1", "one", "a: x")
			one.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubectl", APIVersion: v1}})
			h.Put(one)
			h.put("two", "a: y")
			h.want(onlyV2())
			test.setUp(h)
			result := h.reconcile()
			assert.Equal(t, test.want, outcomeOf(result), result.Message)
			assert.Equal(t, test.storedVersions, h.CRD().Status.StoredVersions)
			assert.Equal(t, test.one, h.Object("one").GetAPIVersion())
			assert.Equal(t, test.two, h.Object("two").GetAPIVersion())

			h.Intercept, h.reconciler.DryRun = nil, false
			assert.Equal(t, current, outcomeOf(h.reconcile()))
			h.assertSpec(onlyV2())
			assert.Equal(t, []metav1.ManagedFieldsEntry{{Manager: "kubectl", APIVersion: v2}}, h.Object("one").GetManagedFields())
			assert.Equal(t, v2, h.Object("two").GetAPIVersion())
			assert.True(t,
				slices.ContainsFunc(h.progress, func(p reconcile.Progress) bool { return p.State == v1alpha1.StateMigrating && p.Done == 2 }))
		})
	}

	for wait, entry := range map[time.Duration]string{0: v2, time.Hour: v1} {
		run(t, "writes an object once, with a wait of "+wait.String(), func(t *testing.T, h *harness) {
			h.install(simple(a))
			one := fixture.Object(widgets, "v1", "one", "a: x")
			one.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubectl", APIVersion: v1}})
			h.Put(one)
			h.want(onlyV2())
			h.desired.RemoveAfter = wait
			assert.Equal(t, current, outcomeOf(h.reconcile()).now())
			assert.Len(t, h.Requests("update objects"), 1)
			assert.Equal(t, v2, h.Object("one").GetAPIVersion())
			assert.Equal(t, entry, h.Object("one").GetManagedFields()[0].APIVersion)
		})
	}

	run(t, "writes an object again once a field has gone too", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.put("one", "a: x, b: y")
		h.want(onlyV2())
		h.desired.Accepted, _ = compat.ParseAccepted([]string{"FieldRemoved:spec.b"})
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		assert.Len(t, h.Requests("update objects"), 2)
	})

	run(t, "retries only the refused object", func(t *testing.T, h *harness) {
		h.install(simple(a))
		h.put("one", "a: x")
		h.put("two", "a: y")
		h.want(onlyV2())
		refuseOne(h)
		h.reconcile()
		h.ClearRequests()
		result := h.reconcile()
		assert.Equal(t, blocked(v1alpha1.ReasonMigrationFailed, 2*time.Second), outcomeOf(result))
		assert.Contains(t, result.Message, "default/one")
		assert.Equal(t, []fakeserver.Request{{Verb: "update objects", Object: "one"}}, h.Requests("update objects"))
	})
}

func TestARepairDoesNotWaitForWorkOnObjects(t *testing.T) {
	run(t, "a delete", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.want(simple(a))
		// The run is then waiting for its fence to settle.
		const deleteAfter = time.Second
		began := time.Now()
		time.AfterFunc(deleteAfter, func() { h.SetCRD(nil) })
		assert.Equal(t, outcome{v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, true, 0}, outcomeOf(h.reconcile()))
		assert.Equal(t, deleteAfter, time.Since(began))
		h.assertSpec(simple(a + b))
	})
}

// Until the API server has taken up the repair, it hides the values that hold the update.
func TestObjectsAreNotReadAtOnceAfterAHeldFieldIsPutBack(t *testing.T) {
	run(t, "an overwrite", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.put("one", "b: x")
		h.want(simple(a))
		require.Equal(t, v1alpha1.ReasonObjectsHarmed, h.reconcile().Reason)
		h.overwrite(simple(a))
		began := time.Now()
		h.when(func(request fakeserver.Request) bool { return request.Verb == "list objects" }, func() {
			assert.Equal(t, 2*time.Second, time.Since(began))
		})
		assert.Equal(t, v1alpha1.ReasonObjectsHarmed, h.reconcile().Reason)
		h.assertSpec(simple(a + b))
	})
}

func TestAcceptedChangeOfType(t *testing.T) {
	for name, test := range map[string]struct {
		refusal error
		spec    string
		want    outcome
	}{
		"removes the old value":      {nil, "a: x", current},
		"says so if that is refused": {errDenied, "a: x, b: x", blocked(v1alpha1.ReasonOldValuesRemain, 10*time.Minute)},
	} {
		run(t, name, func(t *testing.T, h *harness) {
			h.install(simple(a + b))
			h.put("one", "a: x, b: x")
			h.want(simple(a + "b: {type: integer}"))
			h.desired.Accepted, _ = compat.ParseAccepted([]string{"TypeChanged:spec.b"})
			h.refuse("update objects", test.refusal)
			result := h.reconcile()
			assert.Equal(t, test.want, outcomeOf(result))
			assert.Equal(t, fixture.Content("{"+test.spec+"}"), h.Object("one").Object["spec"])

			h.Intercept, h.memory = nil, reconcile.NewMemory(v1alpha1.CRDStatus{})
			assert.Equal(t, current, outcomeOf(h.reconcile()), "after a restart")
			assert.Equal(t, fixture.Content("{a: x}"), h.Object("one").Object["spec"])
		})
	}
}

// savedBackups keeps the text of each backup, or refuses with err.
type savedBackups struct {
	texts []string
	err   error
}

func (s *savedBackups) Save(_ context.Context, harmed *backup.Backup) (string, error) {
	var text strings.Builder
	_, err := harmed.WriteTo(&text)
	if err = cmp.Or(s.err, err); err == nil {
		s.texts = append(s.texts, text.String())
	}
	return harmed.ID(), err
}

func (s *savedBackups) Try(context.Context, *backup.Backup) error { return s.err }

func TestAValueOfTheOldTypeIsRemovedOnlyOnceItIsBackedUp(t *testing.T) {
	run(t, "although it came after the contraction", func(t *testing.T, h *harness) {
		saved := &savedBackups{}
		h.reconciler.Backups = saved
		h.install(simple(a + b))
		h.put("one", "b: early")
		retyped := simple(a + "b: {type: integer}")
		h.want(retyped)
		h.desired.Accepted, _ = compat.ParseAccepted([]string{"TypeChanged:spec.b"})
		h.when(func(request fakeserver.Request) bool {
			return request.Verb == "list objects" && len(h.losses) > 0
		}, func() {
			h.put("one", "b: late")
			saved.err = errDown
		})
		assert.Equal(t, v1alpha1.ReasonBackupFailed, h.reconcile().Reason)
		assert.Equal(t, fixture.Content("{b: late}"), h.Object("one").Object["spec"])

		saved.err = nil
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		assert.Empty(t, h.Object("one").Object["spec"])
		assert.Contains(t, saved.texts[len(saved.texts)-1], "b: late")
		assert.Len(t, h.losses, 2)
	})
}

func TestMigrationThatNothingDependsOnIsTriedAgain(t *testing.T) {
	run(t, "without permission", func(t *testing.T, h *harness) {
		h.install(simple(a))
		h.put("one", "a: x")
		h.want(fixture.New(widgets, fixture.Version("v1", a), fixture.Version("v2", a)))
		h.refuse("update objects", errForbidden)
		result := h.reconcile()
		assert.Equal(t, current.after(time.Minute), outcomeOf(result))
		assert.Contains(t, result.Message, "were not moved to v2")

		h.Intercept = nil
		result.AwaitRequeue(t.Context())
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		assert.Equal(t, []string{"v2"}, h.CRD().Status.StoredVersions)
	})
}

func TestTheWaitIsStored(t *testing.T) {
	run(t, "and any later run finishes the job", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.want(simple(a))
		h.desired.RemoveAfter = time.Hour
		assert.Equal(t, current.after(time.Hour), outcomeOf(h.reconcile()))
		h.assertSpec(simple(a + b))

		time.Sleep(20 * time.Minute)
		h.memory, h.writes = reconcile.NewMemory(v1alpha1.CRDStatus{}), nil
		result := h.reconcile()
		assert.Equal(t, current.after(40*time.Minute), outcomeOf(result))
		assert.Empty(t, h.writes)
		result.AwaitRequeue(t.Context())
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		h.assertSpec(simple(a))
	})
	run(t, "and harm is told at once", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.want(simple(a))
		h.desired.RemoveAfter = time.Hour
		result, began := h.reconcile(), time.Now()
		time.AfterFunc(time.Minute, func() { h.put("one", "b: x") })
		result.AwaitRequeue(t.Context())
		assert.Equal(t, time.Minute, time.Since(began))
		assert.Equal(t, v1alpha1.ReasonObjectsHarmed, h.reconcile().Reason)
	})
}

func TestARefusedFenceHoldsTheRemoval(t *testing.T) {
	run(t, "and leaves no watch open", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.want(simple(a))
		h.Intercept = func(request fakeserver.Request) error {
			if isFence(request) {
				return errInvalid
			}
			return nil
		}
		began := time.Now()
		assert.Equal(t, blocked(v1alpha1.ReasonInspectionFailed, 0), outcomeOf(h.reconcile()))
		h.assertSpec(simple(a + b))

		h.desired.Accepted, _ = compat.ParseAccepted([]string{"FieldRemoved:spec.b"})
		assert.Equal(t, current, outcomeOf(h.reconcile()))
		assert.Less(t, time.Since(began), 30*time.Second)
	})
}

func TestOneAccountOfARunThatIsRetried(t *testing.T) {
	run(t, "by a command", func(t *testing.T, h *harness) {
		h.install(simple(a + b))
		h.put("one", "b: x")
		h.want(simple(a + "b: {type: integer}, c: {type: string}"))
		h.desired.Accepted, _ = compat.ParseAccepted([]string{"TypeChanged:spec.b"})
		hasFailed := false
		h.Intercept = func(request fakeserver.Request) error {
			switch {
			case request.Verb == "update objects" && !hasFailed:
				hasFailed = true
				return errDown
			case request.Verb == "update objects":
				return errDenied
			}
			return nil
		}
		result := h.scheduler.Finish(t.Context(), reconcile.Request{Desired: h.desired, Memory: h.memory, Cache: h, Policy: h}, nil)
		assert.Equal(t, v1alpha1.ReasonOldValuesRemain, result.Reason)
		assert.Equal(t, []plan.Action{plan.Expand, plan.Fence, plan.Contract}, result.Steps)
		assert.Equal(t, []string{"adds spec.c"}, result.Additions)
		require.Len(t, result.Changes, 1)
		assert.Equal(t, []string{"default/one"}, result.Changes[0].Loss.Objects)
	})
}
