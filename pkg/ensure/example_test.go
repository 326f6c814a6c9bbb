package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/ensure"
)

// An operator that used to install its CRDs with wrangler goes on where an update has to wait.
func ExampleCRDs() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	result, err := ensure.CRDs(context.Background(), config, os.DirFS("crds"),
		ensure.Owner("my-operator"), ensure.Version("v1.4.0"), ensure.AdoptIfUnclaimed())
	if blocked, isBlocked := errors.AsType[*ensure.BlockedError](err); isBlocked {
		log.Print(blocked)
	} else if err != nil {
		log.Fatal(err)
	}
	for _, crd := range result.CRDs {
		log.Print(crd.Name, " is ", crd.State)
	}
}

// Bad input is found before any request is sent.
func ExampleInputError() {
	files := fstest.MapFS{"crds/widgets.yaml": {Data: []byte(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
`)}}
	_, err := ensure.CRDs(context.Background(), &rest.Config{}, files, ensure.Accept("gadgets.example.com", "FieldRemoved:spec.colour"))
	_, isInput := errors.AsType[*ensure.InputError](err)
	fmt.Println(isInput, err)
	// Output: true accept: the files define no CRD "gadgets.example.com"
}
