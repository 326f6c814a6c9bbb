package bundle

import (
	"fmt"
	"io/fs"
	"sync"

	helmcrds "github.com/k3s-io/helm-controller/pkg/crds"

	"github.com/crd-manager/crd-manager/crds"
	"github.com/crd-manager/crd-manager/pkg/internal/manifest"
)

var embedded = map[string]func() (*manifest.Set, error){
	"prometheus-federator": sync.OnceValues(func() (*manifest.Set, error) {
		const name = "embedded/prometheus-federator"
		var files manifest.Files
		if err := files.AddFolder(crds.Files, "prometheus-federator", name); err != nil {
			return nil, err
		}
		return manifest.Decode(name, files.List)
	}),
	"helm-controller": sync.OnceValues(func() (*manifest.Set, error) {
		upstream, err := helmcrds.List()
		if err != nil {
			return nil, err
		}
		var set manifest.Set
		for _, definition := range upstream {
			crd, err := manifest.New(definition, "embedded/helm-controller")
			if err != nil {
				return nil, err
			}
			set.CRDs = append(set.CRDs, crd)
		}
		return &set, nil
	}),
}

// Embedded returns a bundle that is compiled in.
func Embedded(name string) (*manifest.Set, error) {
	load, found := embedded[name]
	if !found {
		return nil, fmt.Errorf("this version of crd-manager has no embedded bundle %q", name)
	}
	return load()
}

// PolicyCRD returns the CRD of CRDPolicy itself.
var PolicyCRD = sync.OnceValues(func() (*manifest.CRD, error) {
	const name = "crdmanager.cattle.io_crdpolicies.yaml"
	data, err := fs.ReadFile(crds.Files, name)
	if err != nil {
		return nil, err
	}
	set, err := manifest.Decode(name, []manifest.File{{Name: name, Data: data}})
	if err != nil {
		return nil, err
	}
	return set.CRDs[0], nil
})
