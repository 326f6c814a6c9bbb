package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
)

// policy is what the handler holds for one of its CRDPolicies.
type policy struct {
	*handler
	name string
	uid  types.UID
	// ctx ends when the policy goes, and with it the workers and the loading of sources.
	ctx    context.Context
	cancel context.CancelFunc

	releases schedule.Releases

	mutex   sync.Mutex
	loader  *loader
	loaded  *loaded
	workers map[string]*worker

	// These belong to onPolicy, which lasso never runs twice at once for a policy.
	heldSince, publishedAt time.Time
	hasPublished           bool
	rights                 rightsReview
}

// loaded is one generation of a policy, with its sources read. It is never changed.
type loaded struct {
	generation int64
	snapshot   *source.Snapshot
	inCluster  []string
	helmClaims map[string]string

	desired   map[string]plan.Desired
	unmatched []v1alpha1.Rule
	failures  []error
}

// onPolicy has the policy's sources loaded, gives each of its CRDs to a worker, and publishes
// what the workers know. It waits for none of them: each enqueues the policy when it is done.
func (h *handler) onPolicy(name string, live *v1alpha1.CRDPolicy) (*v1alpha1.CRDPolicy, error) {
	var err error
	switch {
	case live == nil || live.Spec.Manager != h.Name || h.ctx.Err() != nil:
		if h.forget(name); h.originOf(name) == plan.FromPolicyFile && live == nil {
			h.metrics.SetUnpublished(name)
		}
	case live.Status.ServedBy != h.id():
		err = h.claim(live)
	default:
		err = h.activate(live).sync(live)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || h.ctx.Err() != nil {
		return nil, nil // the informer will deliver the newer policy
	}
	if err != nil {
		h.metrics.SetUnpublished(name)
	}
	return nil, err
}

// onPolicyUpdate is called for a real change, and with the same object twice for a resync.
func (h *handler) onPolicyUpdate(before, after any) {
	live := after.(*v1alpha1.CRDPolicy)
	if before.(*v1alpha1.CRDPolicy).ResourceVersion != live.ResourceVersion {
		h.wakePeersOf(live)
		return
	}
	if p := h.activePolicy(live.Name); p != nil {
		p.reloadIf(func(v1alpha1.Source) bool { return true })
		for _, w := range p.allWorkers() {
			w.requeue()
		}
	}
}

func (h *handler) activePolicy(name string) *policy {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.active[name]
}

// activate starts afresh for a policy that was deleted and created again.
func (h *handler) activate(live *v1alpha1.CRDPolicy) *policy {
	if p := h.activePolicy(live.Name); p != nil && p.uid == live.UID {
		return p
	}
	h.forget(live.Name)
	p := &policy{handler: h, name: live.Name, uid: live.UID, workers: map[string]*worker{}}
	p.ctx, p.cancel = context.WithCancel(h.ctx)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.active[p.name] = p
	return p
}

// forget stops all work for a policy. Its CRDs stay as they are.
func (h *handler) forget(name string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if p := h.active[name]; p != nil {
		p.cancel()
		delete(h.active, name)
	}
	h.metrics.Forget(name, "")
}

func (p *policy) sync(live *v1alpha1.CRDPolicy) error {
	snapshot := p.snapshotFor(live)
	if snapshot == nil {
		// The workers go on as they were until the new sources are read, but suspend cannot wait.
		for _, w := range p.allWorkers() {
			desired := w.state().desired
			desired.Suspend = desired.Suspend || live.Spec.Suspend
			w.setDesired(desired)
		}
		return nil
	}
	var inCluster []string
	if slices.ContainsFunc(live.Spec.Rules, plan.ReadsCluster) {
		inCluster = p.crdNames(func(*cachedCRD) bool { return true })
	}
	next, last := &loaded{
		generation: live.Generation, snapshot: snapshot, inCluster: inCluster, helmClaims: p.helmClaims(snapshot),
	}, p.current()
	if last == nil || last.generation != live.Generation || last.snapshot != snapshot ||
		!slices.Equal(last.inCluster, inCluster) || !maps.Equal(last.helmClaims, next.helmClaims) {
		p.assign(p.load(live, next), live)
	}
	return p.publish(live)
}

// load fills in what follows from the sources and the rules.
func (p *policy) load(live *v1alpha1.CRDPolicy, next *loaded) *loaded {
	snapshot := next.snapshot
	next.desired, next.failures = map[string]plan.Desired{}, snapshot.Failures
	all, unmatched, err := plan.DesiredOrSuspended(plan.Input{
		Policy: live, CRDs: snapshot.CRDs, LastRead: snapshot.LastRead, SourceFailed: len(snapshot.Failures) > 0, InCluster: next.inCluster,
		Distribution: p.Distribution, Suspend: p.Suspend, Origin: p.originOf(p.name), RemoveAfter: p.RemoveAfter, HelmClaims: next.helmClaims,
	})
	if next.unmatched = unmatched; err != nil {
		next.failures = append(slices.Clone(next.failures), err)
	}
	p.releases.Set(all)
	for _, desired := range all {
		next.desired[desired.Name] = desired
	}
	if last := p.current(); last == nil || last.generation != live.Generation {
		logrus.WithFields(logrus.Fields{"policy": p.name, "crds": len(all), "skippedObjects": snapshot.Skipped}).Info("Loaded")
	}
	return next
}

// assign makes the workers match the desired CRDs.
func (p *policy) assign(next *loaded, live *v1alpha1.CRDPolicy) {
	entries := live.Status.ByName()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.loaded = next
	for name, w := range p.workers {
		if _, stays := next.desired[name]; !stays {
			w.stop()
			delete(p.workers, name)
			p.metrics.Forget(p.name, name)
		}
	}
	for name, desired := range next.desired {
		if w := p.workers[name]; w != nil {
			w.setDesired(desired)
			continue
		}
		// Counters start at zero, or increase() would miss their first step.
		p.metrics.Repairs.WithLabelValues(p.name, name)
		p.metrics.Recreations.WithLabelValues(p.name, name)
		request := reconcile.Request{Memory: reconcile.NewMemory(entries[name]), Policy: p}
		p.workers[name] = p.newWorker(p.ctx, desired, request, &p.releases, func() { p.enqueue(p.name) })
		p.startWorker(p.workers[name])
	}
}

func (p *policy) current() *loaded {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.loaded
}

func (p *policy) worker(crd string) *worker {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.workers[crd]
}

func (p *policy) allWorkers() []*worker {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Collect(maps.Values(p.workers))
}
