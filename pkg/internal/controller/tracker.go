package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// tracker keeps one CRD at its target, in a goroutine of its own: a migration can take an hour,
// and one CRD's trouble must never delay another's.
type tracker struct {
	name    string
	session *install.Session
	// changed is called whenever there is something new to publish.
	changed func()
	ctx     context.Context
	stop    context.CancelFunc
	wake    chan struct{}

	mutex     sync.Mutex
	target    plan.Target
	cancelRun context.CancelFunc
	mustRun   bool
	// outcome is nil until there is one for the present target.
	outcome *plan.Outcome
	// busySince is set while the outcome is about to be replaced.
	busySince time.Time
	// rewritten is how far a rewrite has come under the outcome's generation of the CRD.
	rewritten int
}

func newTracker(ctx context.Context, target plan.Target, changed func()) *tracker {
	t := &tracker{name: target.Name, target: target, changed: changed, wake: make(chan struct{}, 1), busySince: time.Now()}
	t.ctx, t.stop = context.WithCancel(ctx)
	return t
}

func (t *tracker) run() {
	for t.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(t.ctx)
		result := t.session.Converge(ctx, t.begin(cancel))
		if t.finish(ctx, result) {
			t.changed()
			t.idle(ctx, result)
		}
		cancel()
	}
}

func (t *tracker) begin(cancel context.CancelFunc) plan.Target {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.cancelRun, t.mustRun = cancel, false
	if t.busySince.IsZero() {
		t.busySince = time.Now()
	}
	return t.target
}

// finish reports whether the result is still that of the present target.
func (t *tracker) finish(ctx context.Context, result install.Result) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if ctx.Err() != nil {
		return false
	}
	if result.Err != nil && !errors.Is(result.Err, objects.ErrCRDChanged) {
		logrus.WithField("crd", t.name).WithError(result.Err).Warn("Trying again")
	}
	if result.IsProvisional() {
		if t.busySince.IsZero() {
			t.busySince = time.Now()
		}
		if result.Unknown && t.outcome != nil {
			return true // keep what was last known
		}
	} else {
		t.busySince = time.Time{}
	}
	t.outcome = &result.Outcome
	return true
}

// idle returns when there is a reason to run again.
func (t *tracker) idle(ctx context.Context, result install.Result) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		result.Due(ctx)
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		}
		t.mutex.Lock()
		mustRun := t.mustRun
		t.mutex.Unlock()
		if mustRun || t.session.Stale() {
			return
		}
	}
}

func (t *tracker) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// notice looks the CRD up under the lock, so that an older sighting never follows a newer one.
func (t *tracker) notice(sightingOf func(name string) install.Sighting) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.session.Notice(sightingOf(t.name))
	t.signal()
}

// rerunIf has the CRD decided again if its outcome, which may be nil, passes the test.
func (t *tracker) rerunIf(test func(*plan.Outcome) bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if test(t.outcome) {
		t.mustRun = true
		t.signal()
	}
}

// retarget ends the work for the old target at once: it may be what suspend is meant to stop.
func (t *tracker) retarget(target plan.Target) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	isSame := t.target.Same(target)
	if t.target = target; isSame {
		return
	}
	t.outcome, t.busySince = nil, time.Now()
	if t.cancelRun != nil {
		t.cancelRun()
	}
}

// working publishes the progress of a pass over objects.
func (t *tracker) working(ctx context.Context, outcome plan.Outcome, action plan.Action, done, total int) {
	t.mutex.Lock()
	// A Blocked update is tried again and again. That is news only once it gets further.
	last := t.outcome
	isRetry := last != nil && last.State == v1alpha1.StateBlocked && last.Degraded && last.Generation == outcome.Generation &&
		(action == plan.Inspect || done <= t.rewritten)
	if ctx.Err() == nil && !isRetry {
		if action != plan.Inspect && total > 0 {
			t.rewritten = done
			outcome.Migration, t.busySince = &v1alpha1.Migration{Done: done, Total: total}, time.Time{}
		}
		t.outcome = &outcome
	}
	t.mutex.Unlock()
	t.changed()
}

func (t *tracker) snapshot() (target plan.Target, outcome *plan.Outcome, busySince time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.target, t.outcome, t.busySince
}
