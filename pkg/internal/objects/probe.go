package objects

import (
	"context"
	"slices"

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

// ResourceVersion returns the present moment, as the objects count it.
func (k *Kind) ResourceVersion(ctx context.Context) (string, error) {
	list, err := k.listOne(ctx)
	if err != nil {
		return "", err
	}
	return list.GetResourceVersion(), nil
}

func (k *Kind) listOne(ctx context.Context) (*unstructured.UnstructuredList, error) {
	return k.at(k.readableVersion()).List(ctx, metav1.ListOptions{Limit: 1})
}

// Find returns the name of the first object whose metadata matches, or "".
func (k *Kind) Find(ctx context.Context, matches func(metav1.PartialObjectMetadata) bool) (name string, err error) {
	err = k.eachMetadataPage(ctx, func(page []metav1.PartialObjectMetadata) bool {
		if i := slices.IndexFunc(page, matches); i >= 0 {
			name = cache.MetaObjectToName(&page[i]).String()
		}
		return name == ""
	})
	return name, err
}

// ProbeConversion fails if the conversion webhook does, for any served version.
func (k *Kind) ProbeConversion(ctx context.Context) error {
	_, err := k.ConvertibleVersions(ctx, func(string) bool { return false })
	return err
}

// ConvertibleVersions gets one object at each served version, and returns those at which that works.
// It fails at any other, unless that is dispensable. A list would not show a dead webhook: the API
// server answers it from a cache of converted objects.
func (k *Kind) ConvertibleVersions(ctx context.Context, isDispensable func(version string) bool) (working []string, err error) {
	if !k.hasWebhook || len(k.served) == 0 {
		return k.served, nil
	}
	list, err := k.listOne(ctx)
	if err != nil || len(list.Items) == 0 {
		return k.served, err
	}
	for _, version := range k.served {
		switch _, err := k.Get(ctx, version, cache.MetaObjectToName(&list.Items[0])); {
		case ignoreDeleted(err) == nil:
			working = append(working, version)
		case refusal.OfObject(err).Cause != refusal.ConversionFailed || !isDispensable(version):
			return nil, err
		}
	}
	return working, nil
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
