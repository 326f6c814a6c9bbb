package schedule

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func from(source, name string) plan.Desired {
	crd := fixture.Source(fixture.Simple(name, "a: {type: string}"))
	crd.From = source
	return plan.Desired{Name: name, Source: crd}
}

func members(all ...plan.Desired) (each []member) {
	releases := &Releases{}
	releases.Set(all)
	for _, desired := range all {
		each = append(each, releases.member(desired))
	}
	return each
}

func TestAReleaseIsASourceWithItsGroups(t *testing.T) {
	optional := from("one", "optional.a.com")
	optional.Optional = true
	all := members(from("one", "x.a.com"), from("one", "y.b.com"), from("two", "z.b.com"), from("two", "z.c.com"),
		plan.Desired{Name: "required.c.com"}, from("three", "x.d.com"), optional)
	for _, m := range all {
		m.rest(plan.Status{}, false)
	}
	assert.Equal(t, []string{"required.c.com", "y.b.com", "z.b.com", "z.c.com"}, all[0].Release().Holding(plan.CanSwitch))
	assert.Equal(t, plan.ReadyToRemove, all[5].Release().Reached)
}

func TestWhatARunReportsOnlyRises(t *testing.T) {
	all := members(from("one", "x.a.com"), from("one", "y.a.com"))
	x, y := all[0], all[1]
	assert.Equal(t, plan.CannotStart, y.Release().Reached)
	assert.Empty(t, y.Release().Stopped, "it has yet to be looked at")

	x.rest(plan.Status{Standing: plan.ReadyToSwitch}, false)
	x.Report(plan.Status{})
	assert.Equal(t, plan.Release{Reached: plan.ReadyToSwitch, Stopped: map[string]plan.Standing{"x.a.com": plan.ReadyToSwitch}}, y.Release())
	x.Report(plan.Status{Standing: plan.CanRemove})
	assert.Equal(t, plan.Release{Reached: plan.CanRemove, Stopped: map[string]plan.Standing{}}, y.Release())

	x.rest(plan.Status{Standing: plan.ReadyToSwitch, Degraded: true}, false)
	x.Report(plan.Status{Standing: plan.CanRemove})
	assert.Equal(t, plan.ReadyToSwitch, y.Release().Reached, "no fence goes up for each retry of a failure")
	x.Report(plan.Status{Standing: plan.ReadyToRemove})
	assert.Equal(t, plan.ReadyToRemove, y.Release().Reached)

	changed := from("one", "x.a.com")
	changed.AssumeNewer = true
	x.releases.Set([]plan.Desired{changed, y.desired})
	x.rest(plan.Status{Standing: plan.ReadyToRemove}, false)
	assert.Equal(t, plan.CannotStart, y.Release().Reached, "that was about the last desired state")
}

func TestWaitingForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := members(from("one", "x.a.com"), from("one", "y.a.com"))
		x, y := all[0], all[1]
		timeOf := func(wait func(context.Context)) time.Duration {
			began := time.Now()
			wait(t.Context())
			return time.Since(began)
		}
		time.AfterFunc(time.Minute, func() { x.rest(plan.Status{}, false) })
		assert.Equal(t, time.Minute, timeOf(func(ctx context.Context) { require.NoError(t, y.await(ctx, plan.CanSwitch)) }))

		resting := plan.Status{Standing: plan.CanSwitch, Awaits: plan.CanSwitch, HeldBy: []string{"x.a.com"}}
		y.rest(resting, false)
		assert.Empty(t, x.Release().Stopped, "it goes on when the other does")
		time.AfterFunc(time.Minute, func() { x.rest(plan.Status{}, false) })
		time.AfterFunc(time.Hour, func() { x.Report(plan.Status{Standing: plan.CanSwitch}) })
		assert.Equal(t, time.Hour, timeOf(y.onChange(resting)))

		x.rest(plan.Status{Standing: plan.ReadyToRemove, RemoveAt: time.Now()}, false)
		x.begin()
		assert.Equal(t, plan.CanRemove, y.Release().Reached, "its wait is over, so it has to look again")
	})
}

func TestACommandTakesUpACRDThatOthersHadHeld(t *testing.T) {
	held := plan.Status{Standing: plan.CanSwitch, Awaits: plan.CanSwitch, HeldBy: []string{"x.a.com"}}
	for standing, resumes := range map[plan.Standing]bool{plan.CannotStart: false, plan.ReadyToSwitch: true} {
		synctest.Test(t, func(t *testing.T) {
			all := members(from("one", "x.a.com"), from("one", "y.a.com"))
			x, y := all[0], all[1]
			time.AfterFunc(time.Minute, func() { x.finish(t.Context(), plan.Status{Standing: standing}, true) })
			assert.Equal(t, resumes, y.finish(t.Context(), held, true))
			assert.Equal(t, resumes, len(x.Release().Stopped) == 0, "nobody waits for a CRD that has finished")
		})
	}
}

func TestACRDDoesNotWaitForThoseThatItHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := members(from("one", "x.a.com"), from("one", "y.a.com"))
		x, y := all[0], all[1]
		x.Report(plan.Status{Standing: plan.CannotStart, Awaits: plan.CanRemove})
		go y.finish(t.Context(), plan.Status{Standing: plan.CanSwitch, Awaits: plan.CanSwitch, HeldBy: []string{"x.a.com"}}, true)

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.NoError(t, x.await(ctx, plan.CanRemove))
		assert.Equal(t, []string{"y.a.com"}, x.Release().Holding(plan.CanRemove))
	})
}

func TestAHoldStopsTheWholeRelease(t *testing.T) {
	held := from("one", "x.a.com")
	held.Hold = plan.HoldOfHelm("team/op")
	all := members(held, from("one", "y.a.com"))
	all[0].rest(plan.Status{Standing: plan.ReadyToRemove}, false)
	assert.Equal(t, plan.ReadyToSwitch, all[1].Release().Reached)
	assert.Equal(t, []string{"Helm release team/op"}, all[1].Release().Holding(plan.CanRemove))
}

func TestTakingTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, desired := New(&reconcile.Reconciler{}), from("one", "x.a.com")
		begin := func() *turn {
			turn := &turn{limits: &s.limits, member: members(desired)[0], source: desired.Source}
			turn.begin(t.Context())
			return turn
		}
		keepsOthersWaiting := func() bool {
			if !s.limits.runs.TryAcquire(runBytes) {
				return true
			}
			s.limits.runs.Release(runBytes)
			return false
		}
		inspect := plan.Decision{Action: plan.Inspect}
		require.True(t, s.limits.updates.TryAcquire(updateBytes), "as long migrations would")
		time.AfterFunc(time.Hour, func() { s.limits.updates.Release(updateBytes) })

		repair := begin()
		assert.True(t, keepsOthersWaiting())
		assert.Nil(t, repair.Admit(inspect, true), "a repair does not wait for them")
		assert.False(t, keepsOthersWaiting(), "nor does anything wait for its inspection")
		repair.end()

		update, began := begin(), time.Now()
		assert.Nil(t, update.Admit(plan.Decision{Action: plan.Expand}, false))
		require.NoError(t, update.Admit(inspect, false)(t.Context()))
		assert.Equal(t, time.Hour, time.Since(began))
		assert.Nil(t, update.Admit(inspect, false))
		require.NoError(t, update.Admit(plan.Decision{Action: plan.AwaitRelease}, false)(t.Context()))
		assert.True(t, s.limits.updates.TryAcquire(updateBytes), "it gave its memory to the CRDs that it waited for")

		require.NoError(t, update.Limit(t.Context(), reconcile.ProbeWork, func() error {
			assert.False(t, keepsOthersWaiting(), "a conversion webhook that hangs holds nobody up")
			return nil
		}))
	})
}

func TestOnlyASmallInstallGoesAtOnce(t *testing.T) {
	source := from("one", "x.a.com").Source
	for size, isAtOnce := range map[int]bool{5 << 20: true, 7 << 20: false} {
		s := New(&reconcile.Reconciler{})
		s.AdmitAtOnce(slices.Repeat([]*manifest.CRD{source}, size/source.Size()))
		assert.Equal(t, isAtOnce, s.limits.runs.TryAcquire(5<<20))
	}
}
