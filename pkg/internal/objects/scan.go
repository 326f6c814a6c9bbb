package objects

import (
	"cmp"
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Visitor is given each object of a scan, one at a time, though not on the goroutine that calls Progress.
type Visitor func(harm.Views)

// Progress is told after each page how many objects are done, of how many as far as is known.
type Progress func(done, total int)

// Scan visits every object that exists throughout, as read at each of the versions. It returns the
// resourceVersion from which a watch shows all that the scan may have missed.
func (k *Kind) Scan(ctx context.Context, versions []string, visit Visitor, progress Progress) (resourceVersion string, err error) {
	if len(versions) == 0 {
		return "", ErrStorageNotServed
	}
	// A page is visited while the next is listed, or the server and the visitor would take turns.
	var visiting sync.WaitGroup
	at := &cursor{}
	err = k.eachPage(ctx, versions[0], at, progress, func(page *unstructured.UnstructuredList) error {
		resourceVersion = cmp.Or(resourceVersion, page.GetResourceVersion())
		all := map[cache.ObjectName]harm.Views{}
		for _, object := range page.Items {
			all[cache.MetaObjectToName(&object)] = harm.Views{versions[0]: object.Object}
		}
		for _, version := range versions[1:] {
			// A continue token names a key and a moment, and so is the same page at any version.
			same, err := k.at(version).List(ctx, metav1.ListOptions{Limit: at.pager.limit, Continue: at.next})
			if err != nil && !apierrors.IsResourceExpired(err) {
				return err
			}
			for i := 0; err == nil && i < len(same.Items); i++ {
				views := all[cache.MetaObjectToName(&same.Items[i])]
				if first := (unstructured.Unstructured{Object: views[versions[0]]}); views != nil &&
					first.GetResourceVersion() == same.Items[i].GetResourceVersion() {
					views[version] = same.Items[i].Object
				}
			}
		}
		var existing []harm.Views
		for _, object := range page.Items {
			views := all[cache.MetaObjectToName(&object)]
			if err := k.complete(ctx, views, versions, cache.MetaObjectToName(&object)); err != nil {
				return err
			}
			if len(views) > 0 {
				existing = append(existing, views)
			}
		}
		visiting.Wait()
		visiting.Go(func() {
			for _, views := range existing {
				visit(views)
			}
		})
		if len(page.Items) == 1 {
			visiting.Wait() // an object that fills a page is too large to hold beside another
		}
		return ctx.Err()
	})
	visiting.Wait()
	return resourceVersion, cmp.Or(err, ctx.Err()) // a visitor that was cut short says nothing about its object
}

// complete reads an object anew that changed between two lists. It empties the views of one that has gone.
func (k *Kind) complete(ctx context.Context, views harm.Views, versions []string, name cache.ObjectName) error {
	if len(views) == len(versions) {
		return nil
	}
	for _, version := range versions {
		object, err := k.Get(ctx, version, name)
		if err != nil {
			clear(views)
			return ignoreDeleted(err)
		}
		views[version] = object.Object
	}
	return nil
}

// cursor is a place in a paged list.
type cursor struct {
	next     string
	done     int
	finished bool
	pager    pager
}

// eachPage moves the cursor past each page that was visited without an error.
func (k *Kind) eachPage(
	ctx context.Context, version string, at *cursor, progress Progress, visit func(*unstructured.UnstructuredList) error,
) error {
	for !at.finished {
		var page *unstructured.UnstructuredList
		err := at.pager.list(ctx, at.next, func(ctx context.Context, options metav1.ListOptions) (_ int, err error) {
			if page, err = k.at(version).List(ctx, options); err != nil {
				return 0, err
			}
			return len(page.Items), nil
		})
		var status apierrors.APIStatus
		if apierrors.IsResourceExpired(err) && errors.As(err, &status) && at.next != "" {
			// The snapshot was compacted. The server offers to go on from the same key, and
			// newer objects are no worse for us.
			if at.next = status.Status().Continue; at.next != "" {
				continue
			}
			*at = cursor{}
		}
		if err == nil {
			err = visit(page)
		}
		if err != nil {
			return err
		}
		*at = cursor{next: page.GetContinue(), done: at.done + len(page.Items), finished: page.GetContinue() == "", pager: at.pager}
		progress(at.done, at.done+int(ptr.Deref(page.GetRemainingItemCount(), 0)))
	}
	return nil
}
