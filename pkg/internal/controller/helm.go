package controller

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
)

// followed are the namespaces whose Helm releases some policy follows.
type followed struct {
	mutex   sync.Mutex
	watches map[string]*releaseWatch
}

// releaseWatch is the watch of one namespace, which ends when its last follower has gone.
type releaseWatch struct {
	followers int
	stop      context.CancelFunc
}

func (f *followed) namespaces() (names []string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for name := range f.watches {
		names = append(names, name)
	}
	return names
}

// follow watches the metadata of a namespace's release records until ctx ends.
func (h *handler) follow(ctx context.Context, namespace string) {
	f := &h.followed
	f.mutex.Lock()
	defer f.mutex.Unlock()
	watch := f.watches[namespace]
	if watch == nil {
		watching, stop := context.WithCancel(h.ctx)
		watch = &releaseWatch{stop: stop}
		f.watches[namespace] = watch
		for _, resource := range []schema.GroupVersionResource{helm.Secrets, helm.ConfigMaps} {
			informer := h.newRecordInformer(resource, namespace)
			go func() {
				_ = newController(watching, "helm-"+resource.Resource, informer, h.onHelmRecord).Start(watching, 1)
			}()
		}
	}
	watch.followers++
	context.AfterFunc(ctx, func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		if watch.followers--; watch.followers == 0 {
			watch.stop()
			delete(f.watches, namespace)
		}
	})
}

func (h *handler) newRecordInformer(resource schema.GroupVersionResource, namespace string) cache.SharedIndexInformer {
	isRecord := func(options *metav1.ListOptions) { options.LabelSelector = helm.Selector }
	informer := metadatainformer.NewFilteredMetadataInformer(h.clients.Metadata, resource, namespace, 0, nil, isRecord).Informer()
	_ = informer.SetTransform(func(object any) (any, error) { // fails only on a running informer
		if meta, isMeta := object.(*metav1.PartialObjectMetadata); isMeta {
			meta.Labels, meta.Annotations, meta.ManagedFields = nil, nil, nil // an event is all that is needed
		}
		return object, nil
	})
	return informer
}

// onHelmRecord has the sources read again, and wakes the CRDs that a Helm release holds or claims.
func (h *handler) onHelmRecord(key string, _ runtime.Object) error {
	record, _ := cache.ParseObjectName(key)
	for _, p := range h.activePolicies() {
		p.reloadIf(func(spec v1alpha1.Source) bool {
			return spec.HelmReleases != nil && slices.Contains(spec.HelmReleases.Namespaces, record.Namespace)
		})
		for _, w := range p.allWorkers() {
			if state := w.state(); state.status != nil && state.status.DependsOnHelm() && state.desired.Hold.By == "" {
				w.requeue()
			}
		}
	}
	return nil
}

// helmClaims returns the Helm releases that claim a snapshot's templated CRDs.
func (h *handler) helmClaims(snapshot *source.Snapshot) map[string]string {
	claims := map[string]string{}
	for _, crd := range snapshot.CRDs {
		if !crd.IsTemplated() {
			continue
		}
		if object, exists, _ := h.crds.Informer().GetStore().GetByKey(crd.Name); exists && object.(*cachedCRD).policy == "" {
			claims[crd.Name] = object.(*cachedCRD).helmRelease
		}
	}
	return claims
}
