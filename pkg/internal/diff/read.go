package diff

import (
	"bytes"
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// MayHoldObjects reports whether a file names one of the CRDs' groups. A repository's other files
// need not be Kubernetes objects, or even YAML.
func (r *Result) MayHoldObjects(text []byte) bool {
	return slices.ContainsFunc(r.CRDs, func(d Difference) bool {
		return bytes.Contains(text, []byte(cmp.Or(d.before, d.after).Spec().Group+"/"))
	})
}

// Manifests returns the objects in files, and the names of the files that are templates.
func Manifests(files []manifest.File) (manifests []Manifest, templates []string, err error) {
	for _, file := range files {
		var own []Manifest
		err := file.Objects(func(doc manifest.Document) error {
			object := unstructured.Unstructured{Object: doc.Content}
			object.SetGroupVersionKind(doc.GroupVersionKind()) // the items of a typed list need not name it
			own = append(own, Manifest{file.Name, object})
			return nil
		})
		switch {
		case err != nil && bytes.Contains(file.Data, []byte("{{")):
			templates = append(templates, file.Name)
		case err != nil:
			return nil, nil, err
		default:
			manifests = append(manifests, own...)
		}
	}
	return manifests, templates, nil
}
