package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	lassocache "github.com/rancher/lasso/pkg/cache"
	lassoclient "github.com/rancher/lasso/pkg/client"
	lasso "github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	crdmanager "github.com/crd-manager/crd-manager/pkg/generated/controllers/crdmanager.cattle.io"
	generated "github.com/crd-manager/crd-manager/pkg/generated/controllers/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
)

const (
	policyThreads = 4
	// resyncPeriod is how often every source is read and every CRD reconciled, though no event asked.
	resyncPeriod = 10 * time.Minute
)

// handler holds the controllers and workers of a manager. It lives from gaining the lease to losing it,
// or to a restore of etcd.
type handler struct {
	*manager
	// ctx ends with the leadership. Lasso gives handlers no context of their own.
	ctx       context.Context
	cancel    context.CancelCauseFunc
	scheduler *schedule.Scheduler
	policies  generated.CRDPolicyController
	crds      lasso.Controller
	events    events
	guards    *guardWatch
	// ConfigMaps and folders are watched only once a policy uses one, so a manager that has none
	// needs no right to them.
	watchConfigMaps func()
	watchFolder     func(directory string, recursive bool)
	// policyCRD is the worker for the CRD of CRDPolicy itself.
	policyCRD *worker

	mutex   sync.Mutex
	active  map[string]*policy
	workers sync.WaitGroup
	// running has the workers of each CRD, of any policy, until they have returned.
	running map[string][]*worker
}

// Register wires every handler.
func (h *handler) Register(ctx context.Context) error {
	// A policy changed, or was enqueued because its sources were read or a worker has a new status.
	h.policies.OnChange(ctx, "crd-manager-policy", h.onPolicy)
	// A CRD changed. A repair starts here: onCRD notifies the CRD's worker, which calls Reconcile
	// and then enqueues the policy, so that onPolicy publishes the result.
	h.crds = newController(ctx, "crd", newCRDInformer(h.clients, func() { h.cancel(errRestored) }), h.onCRD)
	// A source changed. Helm's records have onHelmRecord, for as long as a policy follows their namespace.
	h.watchConfigMaps = sync.OnceFunc(func() {
		go func() { _ = newController(ctx, "configmap", h.newConfigMapInformer(), h.onConfigMap).Start(ctx, 1) }()
	})
	h.watchFolder = watchFolders(ctx, h.BundleDir, h.onFolder)
	// A delete guard came or went, which changes the protection that statuses report.
	h.guards = watchGuards(ctx, h.admission, h.enqueueAll)
	// The API server began or ceased to call the webhook, which they report too.
	h.webhook.Load().watchInForce(ctx, h.enqueueAll)
	// A policy was updated, resynced or deleted. OnChange cannot tell these from an enqueue.
	_, err := h.policies.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: h.onPolicyUpdate, DeleteFunc: h.wakePeersOf})
	return err
}

// lead runs the controllers. It returns when ctx has ended and every worker has stopped.
func (m *manager) lead(ctx context.Context) error {
	for {
		err := m.runHandler(ctx)
		if !errors.Is(err, errRestored) {
			return err
		}
		logrus.WithError(err).Warn("Starting afresh")
	}
}

func (m *manager) runHandler(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	reconciler := reconcile.New(m.clients, m.gitVersion)
	reconciler.Helm = m.helm
	h := &handler{
		manager: m, ctx: ctx, cancel: cancel, scheduler: schedule.New(reconciler), events: newEvents(ctx, m.clients.Config),
		active: map[string]*policy{}, running: map[string][]*worker{},
	}
	defer h.stop()
	if m.Backup {
		reconciler.Backups = backup.NewSecrets(m.core.Secrets(cmp.Or(m.BackupNamespace, m.Namespace)))
	}
	m.metrics.Leader.Set(1)

	factory, err := newFactory(m.clients.Config)
	if err != nil {
		return err
	}
	h.policies = factory.Crdmanager().V1alpha1().CRDPolicy()
	if err := h.Register(ctx); err != nil {
		return err
	}

	// Lasso's start ignores cancellation while the API server is down, so it is not waited for.
	failed := make(chan error, 1)
	go func() {
		if err := h.start(factory); err != nil {
			failed <- err
		}
	}()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), errRestored) {
		return errRestored
	}
	return err
}

func newFactory(config *rest.Config) (*crdmanager.Factory, error) {
	// Lasso would look our one kind up in discovery, and give up for good if that request failed.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.SchemeGroupVersion.WithKind("CRDPolicy"), meta.RESTScopeRoot)
	clients, err := lassoclient.NewSharedClientFactory(config, &lassoclient.SharedClientFactoryOptions{Scheme: schemes.All, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	caches := lassocache.NewSharedCachedFactory(clients, &lassocache.SharedCacheFactoryOptions{DefaultResync: resyncPeriod})
	controllers := lasso.NewSharedControllerFactory(caches, &lasso.SharedControllerFactoryOptions{
		// Lasso's own retries slow down to minutes, and gates wait on a policy's status.
		DefaultRateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[any](10*time.Millisecond, time.Second),
	})
	return crdmanager.NewFactoryFromConfigWithOptions(config, &crdmanager.FactoryOptions{SharedControllerFactory: controllers})
}

func (h *handler) start(factory *crdmanager.Factory) error {
	// Lasso would block for as long as the kind CRDPolicy is missing, so its CRD is installed first.
	if err := h.bootstrap(); err != nil {
		return err
	}
	if err := factory.Start(h.ctx, policyThreads); err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	logrus.Info("Serving policies")
	return nil
}

func newController(ctx context.Context, name string, informer cache.SharedIndexInformer, onChange lasso.HandlerFunc) lasso.Controller {
	return lasso.New(name, informer, func(context.Context) error {
		go informer.RunWithContext(ctx)
		return nil
	}, onChange, nil)
}

// startWorker runs a worker, unless the leadership has ended.
func (h *handler) startWorker(w *worker) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.ctx.Err() != nil {
		return
	}
	h.running[w.name] = append(h.running[w.name], w)
	h.workers.Go(func() {
		w.run()
		h.mutex.Lock()
		defer h.mutex.Unlock()
		h.running[w.name] = slices.DeleteFunc(h.running[w.name], func(other *worker) bool { return other == w })
		if len(h.running[w.name]) == 0 {
			delete(h.running, w.name)
		}
	})
}

// awaitStoppedWorkers returns when the workers of a CRD that were told to stop have done so, or ctx ends.
// Such a worker still lifts its fence, and could not tell that from the fence of its successor.
func (h *handler) awaitStoppedWorkers(ctx context.Context, crd string) error {
	h.mutex.Lock()
	stopping := slices.DeleteFunc(slices.Clone(h.running[crd]), func(w *worker) bool { return w.ctx.Err() == nil })
	h.mutex.Unlock()
	for _, w := range stopping {
		select {
		case <-w.done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (h *handler) stop() {
	h.mutex.Lock() // so that startWorker adds none once the wait has begun
	h.cancel(nil)
	h.mutex.Unlock()
	h.workers.Wait()
	h.metrics.StopLeading()
}

func (h *handler) activePolicies() []*policy {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Collect(maps.Values(h.active))
}

// enqueue avoids wrangler's Enqueue, which is rate-limited.
func (h *handler) enqueue(policy string) { h.policies.EnqueueAfter(policy, 0) }

func (h *handler) enqueueAll() {
	for _, p := range h.activePolicies() {
		h.enqueue(p.name)
	}
}
