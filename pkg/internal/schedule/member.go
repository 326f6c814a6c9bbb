package schedule

import (
	"context"
	"slices"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// member is one CRD's access to its release, under one desired state.
type member struct {
	releases *Releases
	desired  plan.Desired
}

func (r *Releases) member(desired plan.Desired) member {
	if r == nil {
		r = &Releases{}
		r.Set([]plan.Desired{desired})
	}
	return member{r, desired}
}

// with does nothing if the policy has come to desire something else. The run is then about to be cancelled.
func (m member) with(do func(*entry)) {
	m.releases.mutex.Lock()
	defer m.releases.mutex.Unlock()
	if e := m.releases.crds[m.desired.Name]; e != nil && e.desired.Same(m.desired) {
		do(e)
	}
}

// Release returns how the other CRDs stand.
func (m member) Release() (others plan.Release) {
	m.with(func(e *entry) { others = e.others() })
	return others
}

// begin notes that a CRD whose wait has ended has to look again before the others may remove anything.
func (m member) begin() {
	m.with(func(e *entry) {
		if e.standing == plan.ReadyToRemove && !e.removeAt.IsZero() && !time.Now().Before(e.removeAt) {
			e.set(plan.CanRemove, false)
		}
	})
}

// Report is for a run that is under way. Each run begins from nothing, so only a higher standing is news.
func (m member) Report(status plan.Status) {
	m.with(func(e *entry) {
		e.setAwaits(status.Awaits)
		// After a failure, the others close their fences only when this CRD has got past it.
		isFirstRound := status.Standing == plan.CanSwitch || status.Standing == plan.CanRemove
		switch {
		case status.Standing < status.Awaits:
			e.set(status.Standing, true) // it waits for more than it can give, and so must not be waited for
		case status.Standing > e.standing && (!e.hasFailed || !isFirstRound):
			e.set(status.Standing, false)
		}
	})
}

// rest is for the end of a run. A CRD that only rests for the others has not stopped: it goes on when they do.
func (m member) rest(status plan.Status, goesOn bool) {
	m.with(func(e *entry) {
		e.setAwaits(status.Awaits)
		restsForOthers := status.Awaits != plan.CannotStart && status.Standing >= status.Awaits
		e.hasFailed, e.removeAt = status.Degraded && status.Reason != v1alpha1.ReasonObjectsHarmed, status.RemoveAt
		e.set(status.Standing, !goesOn && !restsForOthers)
	})
}

// finish is rest for a command, which has no later run. A CRD that others have held waits while any is still at
// work, and reports whether they have come far enough after all. If not, it has stopped for good.
func (m member) finish(ctx context.Context, status plan.Status, mayResume bool) (resumes bool) {
	m.rest(status, false)
	m.with(func(e *entry) {
		e.release.atWork--
		e.release.notify()
	})
	for isHeld := len(status.HeldBy) > 0 && mayResume; ; {
		var changed <-chan struct{}
		m.with(func(e *entry) {
			switch others := e.others(); {
			case isHeld && others.Reached >= status.Awaits && ctx.Err() == nil:
				resumes = true
				e.release.atWork++
			case isHeld && e.release.atWork > 0 && ctx.Err() == nil:
				changed = e.release.changed
			default:
				e.set(e.standing, true)
			}
		})
		if changed == nil {
			return resumes
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// await returns when the other CRDs have reached a standing, or one has stopped short of it.
func (m member) await(ctx context.Context, standing plan.Standing) error {
	return m.until(ctx, func(others plan.Release) bool { return others.Reached >= standing || len(others.Holding(standing)) > 0 })
}

// onChange returns a function that waits until the other CRDs would give a resting one another status.
func (m member) onChange(status plan.Status) func(context.Context) {
	standing, heldBy := status.Awaits, status.HeldBy
	return func(ctx context.Context) {
		_ = m.until(ctx, func(others plan.Release) bool {
			holding := others.Holding(standing)
			if len(holding) > 0 {
				return !slices.Equal(holding, heldBy)
			}
			return len(heldBy) > 0 && others.Reached >= standing
		})
	}
}

func (m member) until(ctx context.Context, holds func(plan.Release) bool) error {
	for {
		var changed <-chan struct{}
		var others plan.Release
		m.with(func(e *entry) { others, changed = e.others(), e.release.changed })
		if changed != nil && holds(others) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
