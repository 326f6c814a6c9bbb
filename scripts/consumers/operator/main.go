// Command operator is a small wrangler operator that installs its CRDs with ensure.CRDs. It runs as
// the release that its argument names, and writes each widget back with that name in a label.
package main

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"log"
	"os"

	lasso "github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"github.com/rancher/wrangler/v3/pkg/signals"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/crd-manager/crd-manager/pkg/ensure"
)

//go:embed releases
var releases embed.FS

func main() {
	if err := run(signals.SetupSignalContext(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, release string) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	files, err := fs.Sub(releases, "releases/"+release)
	if err != nil {
		return err
	}
	_, err = ensure.CRDs(ctx, config, files, ensure.Owner("my-operator"), ensure.AdoptIfUnclaimed())
	if blocked, isBlocked := errors.AsType[*ensure.BlockedError](err); isBlocked {
		log.Print("going on: ", blocked)
	} else if err != nil {
		return err
	}
	if err := startController(ctx, config, release); err != nil {
		return err
	}
	log.Print("started")
	<-ctx.Done()
	return nil
}

func startController(ctx context.Context, config *rest.Config, release string) error {
	version := schema.GroupVersion{Group: "example.com", Version: map[string]string{"v1": "v1alpha1", "v2": "v1"}[release]}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(version.WithKind("Widget"), &unstructured.Unstructured{})
	scheme.AddKnownTypeWithName(version.WithKind("WidgetList"), &unstructured.UnstructuredList{})
	metav1.AddToGroupVersion(scheme, version)
	controllers, err := lasso.NewSharedControllerFactoryFromConfig(config, scheme)
	if err != nil {
		return err
	}
	widgets := generic.NewController[*unstructured.Unstructured, *unstructured.UnstructuredList](version.WithKind("Widget"),
		"widgets", true, controllers)
	widgets.OnChange(ctx, "label", func(_ string, widget *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if widget == nil || widget.GetLabels()["release"] == release {
			return widget, nil
		}
		widget = widget.DeepCopy()
		widget.SetLabels(map[string]string{"release": release})
		return widgets.Update(widget)
	})
	return controllers.Start(ctx, 1)
}
