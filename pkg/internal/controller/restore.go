package controller

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// When etcd is restored from a snapshot, objects go back to earlier resourceVersions, and no watch
// tells of that. All that the caches and the workers know is then wrong, so the manager starts afresh.
var errRestored = errors.New("the cluster has gone back to an earlier state, as after a restore of etcd")

// relistAfterRestore has an informer list again, in place of resuming its watch, if etcd may have been
// restored: the API server was down, or has not reached the resourceVersion that the watch resumes from.
// The server would accept such a watch, and send nothing until it had got there.
func relistAfterRestore(resource metadata.ResourceInterface, start cache.WatchFuncWithContext) cache.WatchFuncWithContext {
	return func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		events, err := start(ctx, options)
		if utilnet.IsConnectionRefused(err) {
			return nil, apierrors.NewResourceExpired(err.Error())
		}
		if err != nil {
			return nil, err
		}
		// This comes second, so that a restore after it ends the watch.
		now, err := resource.List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil && !isBefore(now.ResourceVersion, options.ResourceVersion) {
			return events, nil
		}
		events.Stop()
		return nil, apierrors.NewResourceExpired("the API server may not have reached resourceVersion " + options.ResourceVersion)
	}
}

// hasGoneBack reports whether a list, or a CRD in it, is older than what the informer has. A restore
// may raise the list's resourceVersion, but leaves each object's as it was in the snapshot.
func hasGoneBack(informer cache.SharedIndexInformer, list *metav1.List) bool {
	for _, item := range list.Items {
		listed := item.Object.(*cachedCRD)
		known, exists, _ := informer.GetStore().GetByKey(listed.Name)
		if exists && isBefore(listed.ResourceVersion, known.(*cachedCRD).ResourceVersion) {
			return true
		}
	}
	return isBefore(list.ResourceVersion, informer.LastSyncResourceVersion())
}

// isBefore is false if the two cannot be compared.
func isBefore(resourceVersion, other string) bool {
	order, err := resourceversion.CompareResourceVersion(resourceVersion, other)
	return err == nil && order < 0
}
