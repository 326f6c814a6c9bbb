package main

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

type operator struct {
	widgets dynamic.NamespaceableResourceInterface
	release int
	field   string
}

// run reconciles each Widget when it changes, and once a second.
func (o operator) run(ctx context.Context) error {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return o.widgets.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return o.widgets.Watch(ctx, options)
		},
	}
	informer := cache.NewSharedInformer(source, &unstructured.Unstructured{}, time.Second)
	err := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { report(ctx, "watch", err) })
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { o.reconcile(ctx, object.(*unstructured.Unstructured).DeepCopy()) },
		UpdateFunc: func(before, after any) {
			old, widget := before.(*unstructured.Unstructured), after.(*unstructured.Unstructured)
			isResync := old.GetResourceVersion() == widget.GetResourceVersion()
			// Not on a change of the status, which each reconcile makes.
			if isResync || old.GetGeneration() != widget.GetGeneration() {
				o.reconcile(ctx, widget.DeepCopy())
			}
		},
	})
	if err != nil {
		return err
	}
	informer.RunWithContext(ctx)
	return nil
}

// reconcile copies the spec into the status, and counts. An annotation such as example.com/colour has it
// set that field of the spec first.
func (o operator) reconcile(ctx context.Context, widget *unstructured.Unstructured) {
	client := o.widgets.Namespace(widget.GetNamespace())
	spec := section(widget, "spec")
	wanted := widget.GetAnnotations()["example.com/"+o.field]
	if wanted != "" && spec[o.field] != wanted {
		spec[o.field] = wanted
		widget.Object["spec"] = spec
		stored, err := client.Update(ctx, widget, metav1.UpdateOptions{})
		if err != nil {
			report(ctx, "update", err)
			return
		}
		reportPruned(widget, stored, "spec")
		widget = stored
	}

	reconciles, _ := section(widget, "status")["reconciles"].(int64)
	status := map[string]any{"release": int64(o.release), "reconciles": reconciles + 1}
	for _, field := range []string{"size", o.field} {
		if spec[field] != nil {
			status[field] = spec[field]
		}
	}
	widget.Object["status"] = status
	stored, err := client.UpdateStatus(ctx, widget, metav1.UpdateOptions{})
	if err != nil {
		report(ctx, "update-status", err)
		return
	}
	reportPruned(widget, stored, "status")
}

// section returns a copy of the spec or the status, which is empty if the Widget has none.
func section(widget *unstructured.Unstructured, name string) map[string]any {
	fields := map[string]any{}
	found, _ := widget.Object[name].(map[string]any)
	maps.Copy(fields, found)
	return fields
}

// report leaves out what every controller meets on a healthy cluster, and gets over by trying again.
func report(ctx context.Context, action string, err error) {
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsResourceExpired(err) {
		slog.Error("Failed", "action", action, "error", err)
	}
}

func reportPruned(sent, stored *unstructured.Unstructured, name string) {
	kept := section(stored, name)
	for field, value := range section(sent, name) {
		if !reflect.DeepEqual(value, kept[field]) {
			slog.Error("Pruned", "widget", cache.MetaObjectToName(sent), "field", name+"."+field)
		}
	}
}
