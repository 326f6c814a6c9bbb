package objects

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

// ProbeList fails if the first page of objects cannot be listed or, with all set, any page.
func (k *Kind) ProbeList(ctx context.Context, all bool) error {
	return k.eachMetadataPage(ctx, func([]metav1.PartialObjectMetadata) bool { return all })
}

func (k *Kind) eachMetadataPage(ctx context.Context, visit func([]metav1.PartialObjectMetadata) bool) error {
	if len(k.served) == 0 {
		return nil
	}
	return eachMetadataPage(ctx, k.clients, k.storage.GroupResource().WithVersion(k.readableVersion()), visit)
}

func (k *Kind) listOne(ctx context.Context) (*unstructured.UnstructuredList, error) {
	return k.at(k.readableVersion()).List(ctx, metav1.ListOptions{Limit: 1})
}

// IsEmpty reports whether the kind has no object.
func (k *Kind) IsEmpty(ctx context.Context) (bool, error) {
	list, err := k.listOne(ctx)
	return err == nil && len(list.Items) == 0, err
}

// ProbeConversion fails if the conversion webhook does, for any served version.
func (k *Kind) ProbeConversion(ctx context.Context) error {
	_, err := k.Unconvertible(ctx, func(string) bool { return false })
	return err
}

// Unconvertible gets one object at each served version, and returns the dispensable ones at which
// the webhook fails. A failure at any other is an error. A list would not show a dead webhook: the
// API server answers it from a cache of converted objects.
func (k *Kind) Unconvertible(ctx context.Context, isDispensable func(version string) bool) (map[string]refusal.Refusal, error) {
	if !k.hasWebhook || len(k.served) == 0 {
		return nil, nil
	}
	list, err := k.listOne(ctx)
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	failures := map[string]refusal.Refusal{}
	for _, version := range k.served {
		switch _, err := k.Get(ctx, version, cache.MetaObjectToName(&list.Items[0])); {
		case ignoreDeleted(err) == nil:
		case refusal.OfObject(err).Cause != refusal.ConversionFailed || !isDispensable(version):
			return nil, err
		default:
			failures[version] = refusal.OfObject(err)
		}
	}
	return failures, nil
}

// GetEach reads every object from the store, at the storage version. With the webhook dead, that
// fails for one which is stored at another.
func (k *Kind) GetEach(ctx context.Context) error {
	return k.eachPage(ctx, k.storage.Version, &cursor{}, func(int, int) {}, func(page *unstructured.UnstructuredList) error {
		for _, object := range page.Items {
			if _, err := k.Get(ctx, k.storage.Version, cache.MetaObjectToName(&object)); ignoreDeleted(err) != nil {
				return err
			}
		}
		return nil
	})
}

// RoundTrip returns an object as it would read after being written back, by a dry run.
func (k *Kind) RoundTrip(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	dryRun := metav1.UpdateOptions{FieldManager: marks.FieldManager, DryRun: []string{metav1.DryRunAll}}
	return k.at(object.GroupVersionKind().Version).Namespace(object.GetNamespace()).Update(ctx, object, dryRun)
}
