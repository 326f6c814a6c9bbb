package controller

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// A folder is read once it has been still this long, and not in the middle of a copy.
const stillness = 300 * time.Millisecond

// sourceWatch has policies loaded again when their sources change. It watches ConfigMaps or
// folders only once a policy uses one.
type sourceWatch struct {
	term       *term
	configMaps func() cache.SharedIndexInformer
	folders    func() *fsnotify.Watcher

	mutex sync.Mutex
	read  map[string]*corev1.ConfigMap
}

func newSourceWatch(t *term) *sourceWatch {
	w := &sourceWatch{term: t, read: map[string]*corev1.ConfigMap{}}
	w.configMaps, w.folders = sync.OnceValue(w.watchConfigMaps), sync.OnceValue(w.watchFolders)
	return w
}

// follow comes before each load, so that no change falls between the two.
func (w *sourceWatch) follow(sources []v1alpha1.Source) {
	for _, source := range sources {
		if !filepath.IsLocal(source.Directory) || w.term.BundleDir == "" || w.folders() == nil {
			continue
		}
		// The folders above tell when this one appears, or when a mounted ConfigMap swaps its links.
		for dir := filepath.Clean(source.Directory); ; dir = filepath.Dir(dir) {
			_ = w.folders().Add(filepath.Join(w.term.BundleDir, dir)) // the load reports what is missing
			if dir == "." {
				break
			}
		}
	}
}

func (w *sourceWatch) reload(uses func(v1alpha1.Source) bool) {
	for _, policy := range w.term.servedPolicies() {
		if spec := policy.spec.Load(); spec != nil && slices.ContainsFunc(spec.Sources, uses) {
			policy.invalidate()
			w.term.enqueue(policy.name)
		}
	}
}

func (w *sourceWatch) watchFolders() *fsnotify.Watcher {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		logrus.WithError(err).Error("Cannot watch --bundle-dir; a change there takes a restart")
		return nil
	}
	go func() {
		defer watcher.Close()
		var still <-chan time.Time
		for {
			select {
			case <-w.term.ctx.Done():
				return
			case <-watcher.Events:
				still = time.After(stillness)
			case <-watcher.Errors: // events were lost
				still = time.After(stillness)
			case <-still:
				w.reload(func(source v1alpha1.Source) bool { return source.Directory != "" })
			}
		}
	}()
	return watcher
}

func (w *sourceWatch) watchConfigMaps() cache.SharedIndexInformer {
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	informer := metadatainformer.NewFilteredMetadataInformer(w.term.clients.Metadata, resource, w.term.Namespace, 0, nil, nil).Informer()
	_ = informer.SetTransform(func(object any) (any, error) { // fails only on a running informer
		if meta, isMeta := object.(*metav1.PartialObjectMetadata); isMeta {
			meta.Annotations, meta.ManagedFields = nil, nil
		}
		return object, nil
	})
	changed := func(object any) {
		name, err := cache.DeletionHandlingObjectToName(object)
		if err != nil {
			return
		}
		w.mutex.Lock()
		if read := w.read[name.Name]; read != nil && read.ResourceVersion != w.versionIn(informer, name.Name) {
			delete(w.read, name.Name)
		}
		_, isUnchanged := w.read[name.Name]
		w.mutex.Unlock()
		if !isUnchanged {
			w.reload(func(source v1alpha1.Source) bool { return source.ConfigMap == name.Name })
		}
	}
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: changed})
	go informer.RunWithContext(w.term.ctx)
	return informer
}

// versionIn is empty for a ConfigMap that the informer does not have.
func (w *sourceWatch) versionIn(informer cache.SharedIndexInformer, name string) string {
	if object, exists, _ := informer.GetStore().GetByKey(w.term.Namespace + "/" + name); exists {
		return object.(metav1.Object).GetResourceVersion()
	}
	return ""
}

// configMap asks the API server only for a ConfigMap that has changed.
func (w *sourceWatch) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	informer := w.configMaps()
	synced, version := informer.HasSynced(), w.versionIn(informer, name)
	w.mutex.Lock()
	read := w.read[name]
	w.mutex.Unlock()
	switch {
	case read != nil && read.ResourceVersion == version:
		return read, nil
	case synced && version == "":
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	read, err := w.term.kube.CoreV1().ConfigMaps(w.term.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.read[name] = read
	return read, nil
}
