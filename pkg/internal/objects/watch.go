package objects

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const (
	// storeTime is how long a write takes from its validation to the store.
	storeTime = 500 * time.Millisecond
	// The longest that an API server lets a request run.
	drainLimit = 65 * time.Second
	// Longer than client-go's ten retries of a watch that the server refuses for now.
	drainOpenLimit = 20 * time.Second
	// The API server accepts a watch that it cannot serve, and then says so in the first event.
	refusalWait = 100 * time.Millisecond
)

func (k *Kind) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if len(k.served) == 0 {
		return nil, errors.New("no version is served")
	}
	return k.clients.Metadata.Resource(k.storage.GroupResource().WithVersion(k.readableVersion())).Watch(ctx, options)
}

// LongestWrite is how long after a change of the spec an object can still be stored under the old one.
func (k *Kind) LongestWrite() time.Duration { return k.clients.ServerLag + k.Admission.Delay + storeTime }

// Changed is told of an object as it now reads at the watched version, or with no view if it was
// deleted. All reads it at the other versions too.
type Changed func(name cache.ObjectName, first harm.Views, all func() (harm.Views, error))

// Follow watches the first of the versions from resourceVersion on. It returns when it can no longer
// tell of every change, or ctx ends.
func (k *Kind) Follow(ctx context.Context, versions []string, resourceVersion string, changed Changed) error {
	if len(versions) == 0 {
		return ErrStorageNotServed
	}
	events, err := k.clients.Watcher.Resource(k.storage.GroupResource().WithVersion(versions[0])).Watch(ctx, metav1.ListOptions{ResourceVersion: resourceVersion})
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

// Drain is a watch opened ahead of a write to the CRD's spec. The API server ends it once it has
// taken up the new spec and finished the requests that began under the old one.
type Drain struct {
	events watch.Interface
	cancel context.CancelFunc
}

// OpenDrain returns a Drain that does not wait, if objects cannot be watched.
func (k *Kind) OpenDrain(ctx context.Context) Drain {
	ctx, cancel := context.WithCancel(ctx)
	// Kubernetes 1.30 never answers a watch of a kind that it cannot list.
	giveUp := time.AfterFunc(drainOpenLimit, cancel)
	// No object has this name, so nothing is sent.
	events, err := k.watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=-", ResourceVersion: "0"})
	switch {
	case !giveUp.Stop():
		return Drain{watch.NewFake(), cancel} // the server may only be slow, so this waits out the longest request
	case err != nil:
		return Drain{watch.NewEmptyWatch(), cancel}
	}
	return Drain{events, cancel}
}

// Wait returns when the watch has ended.
func (d Drain) Wait(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	select {
	case <-d.events.ResultChan():
	case <-limited.Done():
		d.events.Stop() // so that the next Wait does not start over
	}
	return ctx.Err()
}

// Close frees the watch.
func (d Drain) Close() {
	d.events.Stop()
	d.cancel()
}

// WatchUntilNewSpec sends each object that is written after resourceVersion, as read under the
// present spec. The channel is closed when the API server has finished the last request under that
// spec, or ctx ends. Its last events may be lost. It is nil if objects may not be watched. The caller has to end ctx.
func (k *Kind) WatchUntilNewSpec(ctx context.Context, versions []string, resourceVersion string) (<-chan harm.Views, error) {
	changes := make(chan harm.Views)
	var watching sync.WaitGroup
	for _, version := range versions {
		events, first, err := k.openWatch(ctx, version, resourceVersion)
		if apierrors.IsResourceExpired(err) {
			events, first, err = k.openWatch(ctx, version, "") // which starts with every object
		}
		if apierrors.IsForbidden(err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, events.Stop)
		watching.Go(func() {
			for event, isOpen := first, true; isOpen; event, isOpen = <-events.ResultChan() {
				if object, isObject := event.Object.(*unstructured.Unstructured); isObject && (event.Type == watch.Added || event.Type == watch.Modified) {
					select {
					case changes <- harm.Views{version: object.Object}:
					case <-ctx.Done():
					}
				}
			}
		})
	}
	go func() {
		watching.Wait()
		close(changes)
	}()
	return changes, nil
}

// openWatch returns a watch that is under way, with its first event if one came at once.
func (k *Kind) openWatch(ctx context.Context, version, resourceVersion string) (_ watch.Interface, first watch.Event, err error) {
	events, err := k.at(version).Watch(ctx, metav1.ListOptions{ResourceVersion: resourceVersion})
	if err != nil {
		return nil, first, err
	}
	isOpen := true
	select {
	case first, isOpen = <-events.ResultChan():
	case <-time.After(refusalWait):
	}
	switch {
	case !isOpen:
		err = errors.New("the watch of the objects ended at once")
	case first.Type == watch.Error:
		err = apierrors.FromObject(first.Object)
	default:
		return events, first, nil
	}
	events.Stop()
	return nil, first, err
}
