package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

const (
	// maxHold is how long a status waits for CRDs that are being worked on. Most work ends sooner,
	// and then makes one status write, and Ready does not flicker.
	maxHold = 5 * time.Second
	// busyInterval spaces the writes while longer work goes on. A status of hundreds of CRDs,
	// written for each that finishes, would slow the server that has to finish the rest.
	busyInterval = time.Second
)

// publish writes the policy's status, if that has changed, and an Event for each transition.
func (p *policy) publish(live *v1alpha1.CRDPolicy) error {
	var items []status.Item
	var busySince time.Time
	for _, w := range p.allWorkers() {
		state := w.state()
		items = append(items, status.Item{Desired: state.desired, Status: state.status})
		if state.busySince.After(busySince) {
			busySince = state.busySince
		}
	}
	if wait := p.hold(busySince); wait > 0 {
		p.policies.EnqueueAfter(p.name, wait)
		return nil
	}
	slices.SortFunc(items, func(a, b status.Item) int { return cmp.Compare(a.Desired.Name, b.Desired.Name) })
	loaded := p.current()
	own, other := p.revisions(live)
	next := status.Next(status.Input{
		Policy: live, Items: items, SourceFailures: loaded.failures, Unmatched: loaded.unmatched, Notes: p.notes(loaded),
		Sources: loaded.snapshot.Digests, ServedBy: p.id(), LeaderElection: p.LeaderElect, Origin: p.originOf(p.name),
		Distribution: p.Distribution, RemoveAfter: p.RemoveAfter, Revision: own, OtherRevision: other, Guarded: p.guards.inForce(),
		WebhookProblem: p.webhook.Load().whyNotInForce(), Now: metav1.Now().Rfc3339Copy(),
	})
	next.LastServedTime = live.Status.LastServedTime
	// The time alone is worth a write only to a new leader, and not after a mere restart: at rest nothing is written.
	isTakenUp := !p.hasPublished && (next.LastServedTime == nil || time.Since(next.LastServedTime.Time) > resyncPeriod)
	if !equality.Semantic.DeepEqual(next, live.Status) || isTakenUp {
		next.LastServedTime = new(metav1.Now())
		updated := *live
		updated.Status, updated.ManagedFields = next, nil
		if _, err := p.clients.Policies.UpdateStatus(p.ctx, &updated, metav1.UpdateOptions{FieldManager: marks.FieldManager}); err != nil {
			return err
		}
		p.publishedAt = time.Now()
		for _, event := range status.Events(live.Status, next) {
			p.announce(event)
		}
	}
	p.hasPublished = true
	p.metrics.SetStatus(p.name, next)
	return nil
}

// hold returns how long to delay the status write: until maxHold after a worker last became busy,
// but no more than maxHold in all. busySince is zero if no worker is busy.
func (p *policy) hold(busySince time.Time) time.Duration {
	p.heldSince = cmp.Or(p.heldSince, time.Now())
	wait := min(time.Until(busySince.Add(maxHold)), time.Until(p.heldSince.Add(maxHold)))
	if !busySince.IsZero() {
		wait = max(wait, time.Until(p.publishedAt.Add(busyInterval)))
	}
	if wait <= 0 {
		p.heldSince = time.Time{}
	}
	return wait
}

// revisions returns at most one revision. own is the manager's, if the policy and all its sources
// belong to it. other is set in the middle of a rollout, when one of them names a different one.
func (p *policy) revisions(live *v1alpha1.CRDPolicy) (own, other string) {
	loaded := p.current()
	for _, revision := range append([]string{live.Annotations[v1alpha1.AnnotationRevision]}, loaded.snapshot.Revisions...) {
		if p.Revision != "" && revision != "" && revision != p.Revision {
			return "", revision
		}
	}
	if len(loaded.failures) > 0 {
		return "", ""
	}
	return p.Revision, ""
}

// WithdrawRevisions shuts the gates of all other revisions. It is part of reconcile.Policy.
func (p *policy) WithdrawRevisions(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := p.clients.Policies.Get(ctx, p.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		own, _ := p.revisions(live)
		listed := len(live.Status.ReadyRevisions)
		live.Status.ReadyRevisions = slices.DeleteFunc(live.Status.ReadyRevisions, func(revision string) bool { return revision != own })
		if len(live.Status.ReadyRevisions) < listed {
			_, err = p.clients.Policies.UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: marks.FieldManager})
		}
		return err
	})
}

// Progressed publishes how a scan or rewrite is going. It is part of reconcile.Policy.
func (p *policy) Progressed(ctx context.Context, progress reconcile.Progress) {
	if w := p.worker(progress.Name); w != nil {
		p.metrics.ObjectsDone.WithLabelValues(p.name, progress.Name, string(progress.Action)).Set(float64(progress.Done))
		p.metrics.ObjectsToDo.WithLabelValues(p.name, progress.Name, string(progress.Action)).Set(float64(progress.Total))
		w.setProgress(ctx, progress)
		p.enqueue(p.name)
	}
}
