package controller

import (
	"context"
	"fmt"
	"sync"

	lasso "github.com/rancher/lasso/pkg/controller"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	crdmanager "github.com/crd-manager/crd-manager/pkg/generated/controllers/crdmanager.cattle.io"
	generated "github.com/crd-manager/crd-manager/pkg/generated/controllers/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

const policyWorkers = 4

// term is the manager at work, from gaining the lease to losing it.
type term struct {
	*manager
	// ctx ends with the term. Lasso's handlers are given no context of their own.
	ctx      context.Context
	engine   *install.Engine
	policies generated.CRDPolicyController
	crds     lasso.Controller
	recorder record.EventRecorder
	sources  *sourceWatch
	guard    *guardWatch
	// shared tracks the CRDPolicy CRD itself.
	shared *tracker

	// By policy name: the manager that we stand down for, and the resourceVersion that peers know of.
	standingDown, toldPeers sync.Map

	mutex   sync.Mutex
	served  map[string]*servedPolicy
	running sync.WaitGroup
}

// serveTerm wires every handler, and returns when ctx ends and the last write is over.
func (m *manager) serveTerm(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	t := &term{manager: m, ctx: ctx, engine: install.NewEngine(m.clients, m.gitVersion), served: map[string]*servedPolicy{}}
	defer t.end(cancel)
	m.metrics.Leader.Set(1)

	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// A flood of one kind of event must not crowd out a Warning of another.
		SpamKeyFunc: func(event *corev1.Event) string { return event.InvolvedObject.Name + "/" + event.Reason },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: m.kube.CoreV1().Events("")})
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	t.recorder = broadcaster.NewRecorder(scheme, corev1.EventSource{Component: marks.FieldManager})

	factory, err := crdmanager.NewFactoryFromConfigWithOptions(m.clients.Config, &crdmanager.FactoryOptions{})
	if err != nil {
		return err
	}
	t.policies = factory.Crdmanager().V1alpha1().CRDPolicy()
	t.sources = newSourceWatch(t)
	t.guard = watchGuard(ctx, m.kube, t.enqueueAll)

	// Lasso would block for as long as the kind is missing, so that comes first.
	if err := t.bootstrap(); err != nil {
		return err
	}
	informer := newCRDInformer(m.clients)
	t.crds = lasso.New("crd", informer, func(ctx context.Context) error {
		go informer.RunWithContext(ctx)
		return nil
	}, lasso.HandlerFunc(t.onCRD), nil)
	t.policies.OnChange(ctx, "crd-manager-policy", t.onPolicy)

	// Lasso's start ignores cancellation while the API server is down.
	started := make(chan error, 1)
	go func() {
		if err := t.crds.Start(ctx, 1); err != nil {
			started <- err
			return
		}
		t.start(t.shared)
		started <- factory.Start(ctx, policyWorkers)
	}()
	select {
	case err := <-started:
		if err != nil {
			return fmt.Errorf("starting the controllers: %w", err)
		}
		logrus.Info("Serving policies")
	case <-ctx.Done():
	}
	<-ctx.Done()
	return nil
}

// start runs a tracker, unless the term has ended.
func (t *term) start(tracker *tracker) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(tracker.run)
	}
}

func (t *term) end(cancel context.CancelFunc) {
	t.mutex.Lock()
	cancel()
	t.mutex.Unlock()
	t.running.Wait()
	for _, policy := range t.servedPolicies() {
		t.metrics.Forget(policy.name, "")
	}
	t.metrics.Leader.Set(0)
}

// enqueue avoids wrangler's Enqueue, which is rate-limited.
func (t *term) enqueue(policy string) { t.policies.EnqueueAfter(policy, 0) }

func (t *term) enqueueAll() {
	for _, policy := range t.servedPolicies() {
		t.enqueue(policy.name)
	}
}

func (t *term) allPolicies() []*v1alpha1.CRDPolicy {
	policies, _ := t.policies.Cache().List(labels.Everything()) // a cache does not fail
	return policies
}
