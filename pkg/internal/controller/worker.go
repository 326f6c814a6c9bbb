package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
)

// worker reconciles one CRD again and again, in a goroutine of its own: a migration can take an
// hour, and one CRD's trouble must never delay another's.
type worker struct {
	name      string
	ctx       context.Context
	stop      context.CancelFunc
	reconcile func(context.Context, plan.Desired) reconcile.Result
	metadata  func() reconcile.Metadata
	// onStatus is called when there is a new status.
	onStatus func()
	// done is closed when run has returned.
	done chan struct{}

	mutex sync.Mutex
	// stale asks for another run although the CRD has not changed: a resync, or a change of a peer.
	stale bool
	// notified is closed, and replaced, when stale is set or the CRD has an event.
	notified  chan struct{}
	cancelRun context.CancelFunc
	// changedPeers are the policies that have changed since the last run began.
	changedPeers sets.Set[string]
	workerState
}

// workerState is what a policy's status takes from a worker.
type workerState struct {
	desired plan.Desired
	// status is nil until there is one for desired.
	status *plan.Status
	// busySince is zero once the status is final, and else when work on it began. It delays publishing.
	busySince time.Time
	isRunning bool
}

func (h *handler) newWorker(
	ctx context.Context, desired plan.Desired, request reconcile.Request, releases *schedule.Releases, onStatus func(),
) *worker {
	w := &worker{name: desired.Name, onStatus: onStatus, done: make(chan struct{}), notified: make(chan struct{}), cancelRun: func() {}}
	w.desired, w.busySince = desired, time.Now()
	w.ctx, w.stop = context.WithCancel(ctx)
	w.metadata = func() reconcile.Metadata { return h.cachedMetadata(w.name) }
	w.reconcile = func(ctx context.Context, desired plan.Desired) reconcile.Result {
		if err := h.awaitStoppedWorkers(ctx, w.name); err != nil {
			return reconcile.Result{Err: err}
		}
		request.Desired, request.Cache = desired, w
		return h.scheduler.Reconcile(ctx, request, releases)
	}
	return w
}

// run reconciles, publishes and waits, until the worker is stopped. The wait ends on a notification
// that idle accepts, or when ctx is cancelled: by AwaitRequeue, or by setDesired.
func (w *worker) run() {
	defer close(w.done)
	for w.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(w.ctx)
		desired, notified := w.begin(cancel)
		if result := w.reconcile(ctx, desired); w.finish(ctx, result) {
			w.onStatus()
			go func() {
				result.AwaitRequeue(ctx)
				cancel()
			}()
			w.idle(ctx, result, notified)
		}
		cancel()
	}
}

func (w *worker) begin(cancel context.CancelFunc) (plan.Desired, <-chan struct{}) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.cancelRun, w.stale, w.isRunning, w.changedPeers = cancel, false, true, nil
	w.setBusy()
	return w.desired, w.notified
}

func (w *worker) setBusy() {
	if w.busySince.IsZero() {
		w.busySince = time.Now()
	}
}

// finish keeps the result, unless the run was cut short.
func (w *worker) finish(ctx context.Context, result reconcile.Result) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.isRunning = false; ctx.Err() != nil {
		return false
	}
	if result.Err != nil && !errors.Is(result.Err, objects.ErrCRDChanged) {
		logrus.WithField("crd", w.name).WithError(result.Err).Warn("Trying again")
	}
	if w.setBusy(); !result.IsProvisional() {
		w.busySince = time.Time{}
	}
	if !result.Unknown || w.status == nil {
		w.status = &result.Status
	}
	return true
}

// idle returns when there is a reason to run again. The event for one of our own writes is not
// one, since the result already describes that resourceVersion.
func (w *worker) idle(ctx context.Context, result reconcile.Result, notified <-chan struct{}) {
	for stale := false; !stale; {
		select {
		case <-ctx.Done():
			return
		case <-notified:
		}
		w.mutex.Lock()
		stale, notified = w.stale || w.changedPeers.Has(result.Peer) || result.IsOutdatedBy(w.metadata()), w.notified
		w.mutex.Unlock()
	}
}

// Cached implements reconcile.Cache.
func (w *worker) Cached() (reconcile.Metadata, <-chan struct{}) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.metadata(), w.notified
}

// notify tells the worker that its CRD has had an event.
func (w *worker) notify() { w.wake(false) }

// requeue has the worker run again, whatever its CRD shows.
func (w *worker) requeue() { w.wake(true) }

// peerChanged has the worker run again if it has left its CRD to that policy, or is about to.
func (w *worker) peerChanged(policy string) {
	w.mutex.Lock()
	matters := w.isRunning || w.status != nil && w.status.Peer == policy
	if matters {
		w.changedPeers = w.changedPeers.Union(sets.New(policy))
	}
	w.mutex.Unlock()
	if matters {
		w.notify()
	}
}

func (w *worker) wake(stale bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.stale = w.stale || stale
	close(w.notified)
	w.notified = make(chan struct{})
}

// setDesired cancels the current run if desired has changed, so that suspend stops a migration at once.
func (w *worker) setDesired(desired plan.Desired) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.desired.Same(desired) {
		w.status, w.busySince = nil, time.Now()
		w.cancelRun()
	}
	w.desired = desired
}

// setProgress shows a scan or rewrite in the status. The retries of a Blocked update keep the
// Blocked status, unless they rewrite objects, so that it does not flicker.
func (w *worker) setProgress(ctx context.Context, progress reconcile.Progress) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	last, isRewriting := w.status, progress.Action != plan.Inspect && progress.Total > 0
	if ctx.Err() != nil ||
		last != nil && last.State == v1alpha1.StateBlocked && last.Degraded && last.Generation == progress.Generation && !isRewriting {
		return
	}
	if isRewriting {
		progress.Migration, w.busySince = &v1alpha1.Migration{Done: progress.Done, Total: progress.Total}, time.Time{}
	}
	w.status = &progress.Status
}

func (w *worker) state() workerState {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.workerState
}
