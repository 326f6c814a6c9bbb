package controller

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/admission"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

const (
	probeInterval   = time.Minute
	firstProbeRetry = 250 * time.Millisecond
	probeTimeout    = 35 * time.Second
	// API servers take a moment to follow a change of their webhooks.
	probeSettling = 2 * time.Second
	// readyWithout is how long a replica is kept out of its Service for lack of the policies.
	readyWithout = 10 * time.Second
	// drainPeriod is how long the webhook answers after the manager's work has stopped. A Service leads
	// to a terminating pod until every node's proxy has heard of it.
	drainPeriod = 5 * time.Second
)

// webhook is every replica's part in protect: Schema. A nil one is off.
type webhook struct {
	*manager
	*admission.Server
	policies cache.SharedIndexInformer
	events   events
	started  time.Time
	// changed asks the leader for a probe.
	changed chan struct{}
	// cancel ends what the answers depend on: the informer, the Events and the reading of the certificate.
	cancel context.CancelFunc

	mutex sync.Mutex
	// problem is why the last probe failed, or empty.
	problem string
}

// startWebhook returns a webhook that outlives ctx, until its stop.
func (m *manager) startWebhook(ctx context.Context) (*webhook, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.WebhookListen)
	if err != nil {
		return nil, fmt.Errorf("--webhook-listen: %w", err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	w := &webhook{manager: m, events: newEvents(ctx, m.clients.Config), started: time.Now(), changed: make(chan struct{}, 1), cancel: cancel}
	source := cache.NewListWatchFromClient(m.clients.PolicyWatchREST, v1alpha1.CRDPolicyResourceName, "", fields.Everything())
	resource := m.clients.Metadata.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName))
	source.WatchFuncWithContext = relistAfterRestore(resource, source.WatchFuncWithContext)
	w.policies = cache.NewSharedIndexInformer(pagedOnly{source}, &v1alpha1.CRDPolicy{}, 0, nil)
	go func() {
		// On a new cluster the leader has yet to create the kind, and an informer would back off for long.
		_ = untilListed(ctx, source)
		w.policies.RunWithContext(ctx)
	}()
	w.Server = admission.Serve(ctx, listener, m.WebhookCertDir, admission.Handler{
		Manager: m.id(), PolicyOf: w.policyOf, Prevented: w.prevented, IsReady: w.policies.HasSynced,
	}.Mux(), w.askForProbe)
	logrus.WithField("address", listener.Addr().String()).Info("Serving the webhook")
	return w, nil
}

// stop drains first if the manager was told to end, which ctx shows. One that has failed ends at once.
func (w *webhook) stop(ctx context.Context) {
	defer w.cancel()
	if ctx.Err() != nil {
		logrus.WithField("period", drainPeriod).Info("Draining the webhook")
		w.Drain()
		time.Sleep(drainPeriod)
	}
	_ = w.Close() // the process ends in any case
}

func untilListed(ctx context.Context, source *cache.ListWatch) error {
	return wait.Backoff{
		Duration: 100 * time.Millisecond, Factor: 1.3, Steps: 20, Cap: 5 * time.Second,
	}.DelayFunc().Until(
		ctx,
		true,
		true,
		func(ctx context.Context) (bool, error) {
			_, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
			return err == nil, nil
		},
	)
}

// isReady keeps a rollout from sending writes to a replica that would let them all through.
func (w *webhook) isReady() bool {
	return w.policies.HasSynced() || time.Since(w.started) > readyWithout
}

func (w *webhook) policyOf(live *plan.CRD) (string, compat.Accepted) {
	for _, name := range slices.Sorted(slices.Values(w.policies.GetStore().ListKeys())) {
		policy := w.policy(name)
		if policy == nil || policy.Spec.Manager != w.Name || policy.Status.ServedBy != "" && policy.Status.ServedBy != w.id() {
			continue
		}
		if accepted, protects := plan.ProtectsSchema(
			plan.Input{Policy: policy, Distribution: w.Distribution, Suspend: w.Suspend}, live,
		); protects {
			return name, accepted
		}
	}
	return "", nil
}

func (w *webhook) policy(name string) *v1alpha1.CRDPolicy {
	object, _, _ := w.policies.GetStore().GetByKey(name)
	policy, _ := object.(*v1alpha1.CRDPolicy)
	return policy
}

func (w *webhook) prevented(prevention admission.Prevention) {
	w.metrics.CountPrevention(prevention.Policy, prevention.CRD, prevention.Writer)
	if policy := w.policy(prevention.Policy); policy != nil {
		w.events.announce(policy.Name, policy.UID, status.PreventedEvent(prevention.CRD, prevention.Writer, prevention.Kept))
	}
}

func (w *webhook) askForProbe() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// whyNotInForce is empty if the API server calls the webhook.
func (w *webhook) whyNotInForce() string {
	if w == nil {
		return "the manager serves no webhook; set the chart's webhook.enabled"
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.problem
}

// watchInForce probes while this replica leads: at each change of a webhook configuration or of the
// certificate, and now and then for all else.
func (w *webhook) watchInForce(ctx context.Context, onChange func()) {
	if w == nil {
		return
	}
	w.setProblem("the webhook has not been tried yet")
	configurations := w.clients.Metadata.Resource(admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"))
	informer := cache.NewSharedIndexInformer(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return configurations.List(ctx, options)
		},
		WatchFuncWithContext: configurations.Watch,
	}}, &metav1.PartialObjectMetadata{}, 0, nil)
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { w.askForProbe() }, UpdateFunc: func(any, any) { w.askForProbe() }, DeleteFunc: func(any) { w.askForProbe() },
	})
	go informer.RunWithContext(ctx)
	go func() {
		for retry, isSettled := firstProbeRetry, false; ctx.Err() == nil; {
			next, err := w.probe(ctx)
			problem := ""
			if err != nil {
				problem, next, retry = err.Error(), retry, min(2*retry, probeInterval/4)
			} else if retry = firstProbeRetry; !isSettled {
				next = min(next, probeSettling)
			}
			if ctx.Err() == nil && w.setProblem(problem) {
				onChange()
			}
			select {
			case <-w.changed:
				retry, isSettled = firstProbeRetry, false
			case <-time.After(next):
				isSettled = true
			case <-ctx.Done():
			}
		}
	}()
}

// probe returns for how long its success holds.
func (w *webhook) probe(ctx context.Context) (time.Duration, error) {
	expires, err := w.ValidUntil()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return min(probeInterval, time.Until(expires)), admission.Probe(ctx, w.clients, w.id())
}

func (w *webhook) setProblem(problem string) (isNew bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	isNew, w.problem = w.problem != problem, problem
	return isNew
}
