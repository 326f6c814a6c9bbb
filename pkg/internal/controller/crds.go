package controller

import (
	"context"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

// onCRD tells the workers of a CRD that it has changed. A policy's status may also depend on a CRD
// that has no worker: one that a glob now matches, or one that has left the sources.
func (h *handler) onCRD(name string, object runtime.Object) error {
	if name == h.policyCRD.name {
		h.policyCRD.notify()
	}
	crd, _ := object.(*cachedCRD)
	for _, p := range h.activePolicies() {
		w := p.worker(name)
		if w != nil {
			w.notify()
		}
		live, err := h.policies.Cache().Get(p.name)
		if err != nil {
			continue
		}
		isMatched := slices.ContainsFunc(live.Spec.Rules,
			func(rule v1alpha1.Rule) bool { return plan.ReadsCluster(rule) && plan.Matches(rule.Name, name) })
		if isMatched || w == nil && (len(live.Status.Notes) > 0 || crd != nil && crd.policy == p.name) {
			h.enqueue(p.name)
		}
	}
	return nil
}

// cachedCRD is a CRD in the informer. Even metadata can hold a whole schema, in an annotation, so
// only a digest of it is kept.
type cachedCRD struct {
	metav1.PartialObjectMetadata
	metadata reconcile.Metadata
	// policy is the one that its label names.
	policy string
	// helmRelease names the one that claims it, if any.
	helmRelease string
}

func (c *cachedCRD) DeepCopyObject() runtime.Object {
	duplicate := *c
	return &duplicate
}

func toCached(crd *metav1.PartialObjectMetadata) *cachedCRD {
	cached := &cachedCRD{metadata: reconcile.MetadataOf(&crd.ObjectMeta), policy: crd.Labels[v1alpha1.LabelPolicy]}
	cached.helmRelease = marks.HelmRelease(&crd.ObjectMeta)
	cached.Name, cached.ResourceVersion = crd.Name, crd.ResourceVersion
	return cached
}

// pagedOnly makes the reflector use our paged list. Its streaming list needs a recent etcd.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

func newCRDInformer(clients *kube.Clients, onRestore func()) (informer cache.SharedIndexInformer) {
	crds := clients.Metadata.Resource(kube.CRDResource)
	informer = cache.NewSharedIndexInformerWithOptions(pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
			list := &metav1.List{}
			list.ResourceVersion, err = clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
				list.Items = append(list.Items, runtime.RawExtension{Object: toCached(crd)})
			})
			if err == nil && hasGoneBack(informer, list) {
				onRestore()
			}
			return list, err
		},
		WatchFuncWithContext: relistAfterRestore(crds, crds.Watch),
	}}, &metav1.PartialObjectMetadata{}, cache.SharedIndexInformerOptions{})
	_ = informer.SetTransform(func(object any) (any, error) { // fails only on a running informer
		if crd, isFull := object.(*metav1.PartialObjectMetadata); isFull {
			return toCached(crd), nil
		}
		return object, nil
	})
	return informer
}

// cachedMetadata returns what the informer has of a CRD.
func (h *handler) cachedMetadata(name string) reconcile.Metadata {
	store := h.crds.Informer().GetStore()
	missing := reconcile.Metadata{ResourceVersion: store.LastStoreSyncResourceVersion()}
	if object, exists, _ := store.GetByKey(name); exists {
		return object.(*cachedCRD).metadata
	}
	return missing
}

// crdNames returns those of the cluster's CRDs that pass the filter, sorted.
func (h *handler) crdNames(keep func(*cachedCRD) bool) (names []string) {
	for _, object := range h.crds.Informer().GetStore().List() {
		if crd := object.(*cachedCRD); crd.Name != h.policyCRD.name && keep(crd) {
			names = append(names, crd.Name)
		}
	}
	slices.Sort(names)
	return names
}
