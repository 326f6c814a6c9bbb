// Command operator is two small operators for the gate's tests, one on controller-runtime and one
// on wrangler. Each prints the objects that it reconciles.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	lasso "github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

func main() {
	framework := flag.String("framework", "controller-runtime", "controller-runtime or wrangler")
	gated := flag.Bool("gate", false, "wait for the CRDs")
	patience := flag.Duration("start-timeout", time.Minute, "how long the framework may take to start")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *framework, *gated, *patience); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, framework string, gated bool, patience time.Duration) error {
	restConfig, err := kube.Config("", "")
	if err != nil {
		return err
	}
	operate, needs := replicate, []gate.Requirement{
		gate.CRD("volumereplications.replication.storage.openshift.io", "v1alpha1"),
		gate.CRD("volumereplicationclasses.replication.storage.openshift.io", "v1alpha1"),
	}
	if framework == "wrangler" {
		operate, needs = federate, []gate.Requirement{gate.Policy("default")}
	}
	if gated {
		crds, err := gate.New(restConfig, needs...)
		if err != nil {
			return err
		}
		if err := crds.Wait(ctx); err != nil {
			return err
		}
	}
	return operate(ctx, restConfig, patience)
}

func replicate(ctx context.Context, restConfig *rest.Config, patience time.Duration) error {
	manager, err := ctrl.NewManager(restConfig,
		ctrl.Options{Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{CacheSyncTimeout: patience}})
	if err != nil {
		return err
	}
	kind := &unstructured.Unstructured{}
	kind.SetGroupVersionKind(
		schema.GroupVersionKind{Group: "replication.storage.openshift.io", Version: "v1alpha1", Kind: "VolumeReplication"},
	)
	err = ctrl.NewControllerManagedBy(manager).For(
		kind,
	).Complete(
		reconcile.Func(func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
			fmt.Println("reconciled", request)
			return ctrl.Result{}, nil
		}),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func federate(ctx context.Context, restConfig *rest.Config, patience time.Duration) error {
	factory, err := generic.NewFactoryFromConfigWithOptions(restConfig, nil)
	if err != nil {
		return err
	}
	resource := schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1alpha1", Resource: "projecthelmcharts"}
	factory.ControllerFactory().ForResourceKind(resource, "ProjectHelmChart", true).RegisterHandler(ctx, "print",
		lasso.SharedControllerHandlerFunc(func(key string, object runtime.Object) (runtime.Object, error) {
			fmt.Println("reconciled", key)
			return object, nil
		}))
	started := make(chan error, 1)
	go func() { started <- factory.Start(ctx, 1) }()
	select {
	case err = <-started:
	case <-time.After(patience): // as a liveness probe would
		err = errors.New("the controllers did not start")
	}
	if err == nil {
		<-ctx.Done()
	}
	return err
}
