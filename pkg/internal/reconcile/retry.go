package reconcile

import (
	"errors"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const (
	firstRetry    = 100 * time.Millisecond
	maxQuickRetry = 10 * time.Second
	// Each try of a migration reads every object.
	migrationRetry = 10 * time.Minute
)

// pace is how soon a failure is tried again: after first, and twice as late each time up to the limit.
type pace struct{ first, limit time.Duration }

var (
	// likelyToPass is for a lost request, webhookPace for a webhook that is down, and needsPerson for the rest.
	likelyToPass = pace{firstRetry, maxQuickRetry}
	webhookPace  = pace{time.Second, maxQuickRetry}
	needsPerson  = pace{time.Second, probeInterval}
)

// retries has the back-off of each pace, since the last run that went well.
type retries map[pace]workqueue.TypedRateLimiter[struct{}]

// retryAfter counts a failure.
func (m *Memory) retryAfter(at pace) time.Duration {
	if m.retries[at] == nil {
		m.retries[at] = workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](at.first, at.limit)
	}
	return m.retries[at].When(struct{}{})
}

// postponement is why an optional action has failed, and when it is tried again.
type postponement struct {
	why   string
	until time.Time
}

func (m *Memory) postpone(action plan.Action, err error) {
	failure, wait := refusal.OfObject(err), probeInterval
	switch refused, isRefused := errors.AsType[objects.RewriteError](err); {
	case failure.Cause == refusal.Forbidden:
	case failure.Cause == refusal.Transient || failure.Cause == refusal.ConversionFailed:
		wait = maxQuickRetry
	case isRefused:
		failure.Reason, wait = refused.Error(), migrationRetry
	}
	if m.postponed == nil {
		m.postponed = map[plan.Action]postponement{}
	}
	m.postponed[action] = postponement{failure.Reason, time.Now().Add(wait)}
}

// stillPostponed returns the reasons of the actions that are not to be tried again yet.
func (m *Memory) stillPostponed() map[plan.Action]string {
	reasons := map[plan.Action]string{}
	for action, postponed := range m.postponed {
		reasons[action] = postponed.why
	}
	return reasons
}

// forgetDue is for the start of a run, so that a run tries no action twice.
func (m *Memory) forgetDue() {
	maps.DeleteFunc(m.postponed, func(_ plan.Action, postponed postponement) bool { return !time.Now().Before(postponed.until) })
}

// mayPostpone is false of a lost request while old values are removed: typed clients fail until that is done.
func mayPostpone(decision plan.Decision, err error) bool {
	isLost := refusal.OfObject(err).Cause == refusal.Transient && !apierrors.IsNotFound(err)
	return decision.IsOptional() && (decision.Action != plan.RemoveOldValues || !isLost)
}
