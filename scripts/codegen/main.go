// Command codegen writes wrangler's generated code for CRDPolicy. Run it with "make generate".
package main

import (
	controllergen "github.com/rancher/wrangler/v3/pkg/controller-gen"
	"github.com/rancher/wrangler/v3/pkg/controller-gen/args"
)

func main() {
	controllergen.Run(args.Options{
		OutputPackage: "github.com/crd-manager/crd-manager/pkg/generated",
		Boilerplate:   "scripts/codegen/boilerplate.txt",
		Groups: map[string]args.Group{
			"crdmanager.cattle.io": {
				// A folder rather than the type, so that this builds while generated files are missing.
				Types:         []any{"./pkg/apis/crdmanager.cattle.io/v1alpha1"},
				GenerateTypes: true,
			},
		},
	})
}
