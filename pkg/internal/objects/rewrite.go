package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
)

const (
	// Concurrency is how many objects of one CRD are rewritten at a time.
	Concurrency = 8
	maxAttempts = 20
	// Clients that write all the time can keep a pass from ever moving nothing, as when they leave
	// out a default. Their writes are stored at the storage version all the same.
	maxPasses = 4
)

var (
	// ErrCRDChanged means that the CRD is no longer the one that the work began on.
	ErrCRDChanged = errors.New("the CRD changed meanwhile")
	// ErrStorageNotServed means that objects cannot be rewritten, however often that is tried.
	ErrStorageNotServed = errors.New("the storage version is not served, and a read at another version may hide values")
)

// Mutator edits an object, as read at the storage version, and says whether it changed it.
type Mutator func(*unstructured.Unstructured) (changed bool, err error)

// Checkpoint is how far the rewriting of a kind has come. Its zero value is the start.
type Checkpoint struct {
	// These hold for one generation of the CRD.
	generation int64
	cursor     cursor
	refused    []RewriteError
	// moved counts the objects that this pass has changed in the store.
	moved, movedInAll int
	passes            int

	// stored has the resourceVersion at which each object is known to be stored at storage.
	storage string
	stored  map[types.UID]string
}

// Refused returns the objects that the last call of Rewrite went past.
func (c *Checkpoint) Refused() []RewriteError { return c.refused }

// Moved counts the writes that changed an object in the store.
func (c *Checkpoint) Moved() int { return c.movedInAll }

func (c *Checkpoint) resume(k *Kind) {
	if storage := string(k.crd.UID) + "/" + k.storage.Version; c.storage != storage {
		*c = Checkpoint{storage: storage, stored: map[types.UID]string{}}
	}
	if c.generation != k.crd.Generation || c.generation == 0 {
		*c = Checkpoint{generation: k.crd.Generation, storage: c.storage, stored: c.stored}
	}
}

// RewriteError is an object that could not be rewritten.
type RewriteError struct {
	Object cache.ObjectName
	Err    error
	// Others is the number of other objects that were refused too.
	Others int
}

// Error leaves out the values that the server's message quotes.
func (e RewriteError) Error() string {
	return fmt.Sprintf("%s: %s", e.Object, refusal.OfObject(e.Err).Reason)
}

func (e RewriteError) Unwrap() error { return e.Err }

// Rewrite stores every object at the storage version, as the mutator leaves it, going on from the
// checkpoint. An unchanged update moves an object's resourceVersion only if its stored form was
// another, so it goes over the objects until a pass moves none. It goes past an object that is
// refused, and returns the first of those at the end. Called again, it tries only them.
func (k *Kind) Rewrite(ctx context.Context, checkpoint *Checkpoint, mutate Mutator, progress Progress) error {
	if !slices.Contains(k.served, k.storage.Version) {
		return ErrStorageNotServed
	}
	checkpoint.resume(k)
	if err := k.retryRefused(ctx, checkpoint, mutate); err != nil {
		return err
	}
	for ; ; checkpoint.cursor, checkpoint.moved, progress = (cursor{}), 0, func(int, int) {} {
		err := k.eachPage(ctx, k.storage.Version, &checkpoint.cursor, progress, func(page *unstructured.UnstructuredList) error {
			refused, err := k.rewriteAll(ctx, page.Items, checkpoint, mutate)
			checkpoint.refused = append(checkpoint.refused, refused...)
			return err
		})
		if err != nil {
			return err
		}
		if len(checkpoint.refused) > 0 {
			first := checkpoint.refused[0]
			first.Others = len(checkpoint.refused) - 1
			return first
		}
		if checkpoint.passes++; checkpoint.moved == 0 || checkpoint.passes >= maxPasses {
			checkpoint.generation = 0 // so that another call verifies again
			return nil
		}
	}
}

// retryRefused reads a few objects at a time, since all may be large.
func (k *Kind) retryRefused(ctx context.Context, checkpoint *Checkpoint, mutate Mutator) error {
	var stillRefused []RewriteError
	for few := range slices.Chunk(checkpoint.refused, Concurrency) {
		var page []unstructured.Unstructured
		for _, refused := range few {
			object, err := k.Get(ctx, k.storage.Version, refused.Object)
			if ignoreDeleted(err) != nil {
				return err
			} else if err == nil {
				page = append(page, *object)
			}
		}
		refused, err := k.rewriteAll(ctx, page, checkpoint, mutate)
		if err != nil {
			return err
		}
		stillRefused = append(stillRefused, refused...)
	}
	checkpoint.refused = stillRefused
	return nil
}

// rewriteAll returns the failures that are one object's own, and stops at any other.
func (k *Kind) rewriteAll(
	ctx context.Context, page []unstructured.Unstructured, checkpoint *Checkpoint, mutate Mutator,
) (refused []RewriteError, err error) {
	if len(page) == 0 {
		return nil, nil
	}
	if err := k.confirmGeneration(ctx); err != nil {
		return nil, err
	}
	type result struct {
		resourceVersion string
		moved           bool
		failure         RewriteError
	}
	results := make([]result, len(page))
	group, ctx := errgroup.WithContext(ctx)
	if group.SetLimit(Concurrency); len(k.Admission.Mutators) > 0 {
		group.SetLimit(1) // a webhook may treat real writes unlike dry runs, and then harms one object at most
	}
	for i := range page {
		known, r := checkpoint.stored[page[i].GetUID()], &results[i]
		group.Go(func() error {
			r.failure.Object = cache.MetaObjectToName(&page[i])
			r.resourceVersion, r.moved, r.failure.Err = k.rewrite(ctx, &page[i], known, mutate)
			if r.failure.Err == nil || refusal.OfObject(r.failure.Err).IsAboutContent() && !r.moved {
				return nil
			}
			return r.failure
		})
	}
	err = group.Wait()
	for i, r := range results {
		if r.failure.Err != nil {
			refused = append(refused, r.failure)
			continue
		}
		checkpoint.stored[page[i].GetUID()] = r.resourceVersion
		if r.moved {
			checkpoint.moved, checkpoint.movedInAll = checkpoint.moved+1, checkpoint.movedInAll+1
		}
	}
	if err != nil {
		return nil, err
	}
	return refused, nil
}

// confirmGeneration follows every read. A narrower schema hides values, and writing back what was
// read under it would destroy them.
func (k *Kind) confirmGeneration(ctx context.Context) error {
	now, err := k.clients.Metadata.Resource(kube.CRDResource).Get(ctx, k.crd.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (now.UID != k.crd.UID || now.Generation != k.crd.Generation) {
		return ErrCRDChanged
	}
	return err
}

// rewrite skips an object that is still at the known resourceVersion, and reads one again after a conflict.
func (k *Kind) rewrite(
	ctx context.Context, object *unstructured.Unstructured, known string, mutate Mutator,
) (resourceVersion string, moved bool, err error) {
	name := cache.MetaObjectToName(object)
	for attempt := 1; ; attempt++ {
		read := object.GetResourceVersion()
		changed, err := mutate(object)
		if err != nil || !changed && known != "" && read == known {
			return read, false, err
		}
		if object, err = k.tryThenUpdate(ctx, k.update, object); err == nil {
			object, err = k.disown(ctx, object)
		}
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return object.GetResourceVersion(), object.GetResourceVersion() != read, ignoreDeleted(err)
		}
		if object, err = k.Get(ctx, k.storage.Version, name); err == nil {
			err = k.confirmGeneration(ctx)
		}
		if err != nil {
			return "", false, ignoreDeleted(err)
		}
	}
}
