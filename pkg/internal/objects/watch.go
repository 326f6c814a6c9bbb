package objects

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Changed is told of an object as it now reads at the watched version, or with no view if it was
// deleted. All reads it at the other versions too.
type Changed func(name cache.ObjectName, first harm.Views, all func() (harm.Views, error))

// Follow watches the first of the versions from resourceVersion on. It returns when it can no longer
// tell of every change, or ctx ends.
func (k *Kind) Follow(ctx context.Context, versions []string, resourceVersion string, changed Changed) error {
	if len(versions) == 0 {
		return ErrStorageNotServed
	}
	events, err := k.clients.Watcher.Resource(
		k.storage.GroupResource().WithVersion(versions[0]),
	).Watch(ctx, metav1.ListOptions{ResourceVersion: resourceVersion})
	if err != nil {
		return err
	}
	defer events.Stop()
	defer context.AfterFunc(ctx, events.Stop)()
	for event := range events.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			break
		}
		name, views := cache.MetaObjectToName(object), harm.Views{}
		if event.Type != watch.Deleted {
			views[versions[0]] = object.Object
		}
		changed(name, views, func() (harm.Views, error) { return views, k.complete(ctx, views, versions, name) })
	}
	return ctx.Err()
}
