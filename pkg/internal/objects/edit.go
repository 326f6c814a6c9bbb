package objects

import (
	"cmp"
	"context"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Edit writes only the objects that edit changes, with their status. It goes past an object that is
// refused or too busy, and returns the first of those at the end. It refuses one that shows more
// at any of the given versions than at the storage version.
func (k *Kind) Edit(ctx context.Context, versions []string, edit func(harm.Object) (changed bool), progress Progress) error {
	var refused []RewriteError
	var conflict error
	err := k.eachPage(ctx, k.storage.Version, &cursor{}, progress, func(page *unstructured.UnstructuredList) error {
		for _, object := range page.Items {
			if !edit(object.Object) {
				continue
			}
			failure := RewriteError{Object: cache.MetaObjectToName(&object)}
			isHarmed, err := k.EditOne(ctx, failure.Object, versions, edit)
			failure.Err = ignoreDeleted(err)
			switch {
			case isHarmed:
				return failure // admission treats real writes unlike dry runs, so no other object is risked
			case apierrors.IsConflict(failure.Err):
				conflict = cmp.Or(conflict, error(failure))
			case refusal.OfObject(failure.Err).IsAboutContent():
				refused = append(refused, failure)
			case failure.Err != nil:
				return failure.Err
			}
		}
		return nil
	})
	if err = cmp.Or(err, conflict); err == nil && len(refused) > 0 {
		refused[0].Others = len(refused) - 1
		return refused[0]
	}
	return err
}

// EditOne is Edit for one object. IsHarmed means that admission took a value from it, although a dry run had passed.
func (k *Kind) EditOne(
	ctx context.Context, name cache.ObjectName, versions []string, edit func(harm.Object) bool,
) (isHarmed bool, err error) {
	err = retry.RetryOnConflict(editRetry, func() (err error) {
		isHarmed, err = k.edit(ctx, name, versions, edit)
		return err
	})
	return isHarmed, err
}

var editRetry = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.3, Jitter: 1}

func (k *Kind) edit(ctx context.Context, name cache.ObjectName, versions []string, edit func(harm.Object) bool) (isHarmed bool, err error) {
	read, err := k.Get(ctx, k.storage.Version, name)
	if err == nil {
		err = k.refuseHidden(ctx, read, versions)
	}
	if err == nil {
		err = k.confirmGeneration(ctx)
	}
	if err != nil {
		return false, err
	}
	edited := read.DeepCopy()
	if !edit(edited.Object) {
		return false, nil
	}
	// A status subresource is written apart from the rest.
	rest := edited.DeepCopy()
	if status, has := read.Object["status"]; has && k.hasStatusSubresource {
		rest.Object["status"] = status
	} else if k.hasStatusSubresource {
		delete(rest.Object, "status")
	}
	before, after := read.GetResourceVersion(), read
	if !reflect.DeepEqual(read, rest) {
		after, err = k.tryThenUpdate(ctx, k.update, rest)
	}
	if err == nil && !reflect.DeepEqual(rest, edited) {
		before = after.GetResourceVersion()
		edited.SetResourceVersion(before)
		edited.SetManagedFields(nil) // the server keeps its own
		after, err = k.tryThenUpdate(ctx, k.updateStatus, edited)
	}
	if err == nil {
		before = after.GetResourceVersion()
		after, err = k.disownLatest(ctx, after)
	}
	if err == nil && k.Admission.MayMutate {
		if read, err = k.Get(ctx, k.storage.Version, name); err == nil && edit(read.Object) {
			return false, refusal.Refusal{Cause: refusal.Altered, Reason: k.mutator() + " puts the value back"}
		}
	}
	return after.GetResourceVersion() != before && refusal.OfObject(err).Cause == refusal.Altered, err
}

// disownLatest retries by itself, since another try of the edit would find nothing left to do.
func (k *Kind) disownLatest(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object, err := k.disown(ctx, object)
	if !apierrors.IsConflict(err) {
		return object, err
	}
	err = retry.RetryOnConflict(editRetry, func() error {
		latest, err := k.Get(ctx, k.storage.Version, cache.MetaObjectToName(object))
		if err = cmp.Or(err, k.confirmGeneration(ctx)); err == nil {
			object, err = k.disown(ctx, latest)
		}
		return err
	})
	return object, err
}

// refuseHidden guards an object that is still stored at an older version, which storedVersions may not tell.
func (k *Kind) refuseHidden(ctx context.Context, read *unstructured.Unstructured, versions []string) error {
	for _, version := range versions {
		if version == k.storage.Version || k.hasWebhook {
			continue
		}
		view, err := k.Get(ctx, version, cache.MetaObjectToName(read))
		if err != nil {
			return err
		}
		// If it was written in between, our own write meets a conflict.
		if hidden := harm.Altered(view.Object, read.Object); len(hidden) > 0 && view.GetResourceVersion() == read.GetResourceVersion() {
			return refusal.Refusal{Cause: refusal.Altered, Reason: "a write would drop " + prose.Few(hidden) + ", which only " + version + " holds"}
		}
	}
	return nil
}
