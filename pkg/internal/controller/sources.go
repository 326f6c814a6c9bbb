package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

const (
	retryUnavailable = time.Second
	// A broken source is read again after retryFailed, and then ever less often.
	retryFailed    = 10 * time.Second
	maxRetryFailed = 2 * time.Minute
	fetchTimeout   = time.Minute
)

// loader keeps one generation of one policy's sources read. It has a goroutine of its own, so that
// a slow source delays no other policy.
type loader struct {
	generation int64
	specs      []v1alpha1.Source
	options    source.Options
	reload     chan struct{}
	stop       context.CancelFunc
	// snapshot is nil until the first load. The policy's mutex guards it.
	snapshot *source.Snapshot
}

// snapshotFor returns the policy's sources as last read, or nil while they are read for the first time.
func (p *policy) snapshotFor(live *v1alpha1.CRDPolicy) *source.Snapshot {
	options := p.loadOptions(live)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.loader != nil && p.loader.generation == live.Generation && p.loader.options.Revisions == options.Revisions {
		return p.loader.snapshot
	}
	if p.loader != nil {
		defer p.loader.stop() // after the new one has joined the watches that both need
	}
	previous := p.firstRead.take(p.name)
	if p.loaded != nil {
		previous = p.loaded.snapshot
	}
	ctx, stop := context.WithCancel(p.ctx)
	p.loader = &loader{generation: live.Generation, specs: live.Spec.Sources, options: options, reload: make(chan struct{}, 1), stop: stop}
	for _, spec := range live.Spec.Sources {
		for _, namespace := range ptr.Deref(spec.HelmReleases, v1alpha1.HelmReleasesSource{}).Namespaces {
			p.follow(ctx, namespace)
		}
	}
	go p.keepLoading(ctx, p.loader, previous)
	return nil
}

func (p *policy) keepLoading(ctx context.Context, l *loader, previous *source.Snapshot) {
	sources, pause := p.environment().Entries(l.specs), retryFailed
	for ctx.Err() == nil {
		// Watch first and load second, so that no change is missed.
		for _, spec := range l.specs {
			if spec.ConfigMap != "" {
				p.watchConfigMaps()
			} else if name, recursive := source.LocalPath(p.BundleDir, spec); name != "" {
				p.watchFolder(name, recursive)
			}
		}
		var retry <-chan time.Time
		if snapshot, err := p.loadSources(ctx, sources, l, previous); err == nil {
			p.mutex.Lock()
			l.snapshot, previous = snapshot, snapshot
			p.mutex.Unlock()
			if p.enqueue(p.name); len(snapshot.Failures) > 0 {
				retry = time.After(pause)
			}
			if slices.ContainsFunc(snapshot.Failures, source.IsRetriable) {
				pause = min(2*pause, maxRetryFailed)
			} else {
				pause = retryFailed
			}
		} else if ctx.Err() == nil {
			logrus.WithField("policy", p.name).WithError(err).Warn("Trying again")
			if retry = time.After(retryUnavailable); l.snapshot == nil {
				p.metrics.SetUnpublished(p.name)
			}
		}
		select {
		case <-ctx.Done():
		case <-l.reload:
		case <-retry:
		}
	}
}

func (m *manager) loadOptions(policy *v1alpha1.CRDPolicy) source.Options {
	rules := policy.Spec.Rules
	return source.Options{
		Revisions: source.Revisions{Policy: policy.Annotations[v1alpha1.AnnotationRevision], Manager: m.Revision},
		Ignores:   func(crd string) bool { return plan.Ignores(rules, crd) },
	}
}

func (m *manager) environment() *source.Environment {
	return &source.Environment{
		BundleDir: m.BundleDir, Bundles: m.Bundles, ConfigMaps: m.core.ConfigMaps(m.Namespace), Secrets: m.core.Secrets(m.Namespace),
		// A list that is nil would allow any address.
		Fetch:   fetch.Options{Allowed: append(fetch.AllowList{}, m.AllowSources...), Timeout: fetchTimeout},
		Cluster: func(ctx context.Context) (chart.Cluster, error) { return source.ClusterOf(ctx, m.clients) },
		Helm:    func(context.Context) (*helm.Reader, error) { return m.helm, nil },
	}
}

// reloadIf has the policy's sources read again, if one of them has changed.
func (p *policy) reloadIf(hasChanged func(v1alpha1.Source) bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.loader != nil && slices.ContainsFunc(p.loader.specs, hasChanged) {
		select {
		case p.loader.reload <- struct{}{}:
		default: // one is due already
		}
	}
}

func (h *handler) onConfigMap(key string, _ runtime.Object) error {
	for _, p := range h.activePolicies() {
		p.reloadIf(func(spec v1alpha1.Source) bool { return h.Namespace+"/"+spec.ConfigMap == key })
	}
	return nil
}

func (h *handler) onFolder() {
	for _, p := range h.activePolicies() {
		p.reloadIf(func(spec v1alpha1.Source) bool {
			name, _ := source.LocalPath(h.BundleDir, spec)
			return name != ""
		})
	}
}

func (h *handler) newConfigMapInformer() cache.SharedIndexInformer {
	informer := metadatainformer.NewFilteredMetadataInformer(h.clients.Metadata,
		corev1.SchemeGroupVersion.WithResource("configmaps"), h.Namespace, 0, nil, nil).Informer()
	_ = informer.SetTransform(func(object any) (any, error) { // fails only on a running informer
		if meta, isMeta := object.(*metav1.PartialObjectMetadata); isMeta {
			meta.Annotations, meta.ManagedFields = nil, nil // kubectl keeps a copy of the data there
		}
		return object, nil
	})
	return informer
}
