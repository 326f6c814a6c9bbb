package oneshot

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// objectsManager is not the field manager under which objects are rewritten, whose fields an apply would remove.
const objectsManager = "crd-manager-objects"

// ReadObjects returns the objects in files. None may be a CRD, which only the engine writes.
func ReadObjects(files []manifest.File) (objects []*unstructured.Unstructured, err error) {
	for _, file := range files {
		err := file.Documents(func(doc manifest.Document) error {
			object := &unstructured.Unstructured{Object: doc.Content}
			object.SetGroupVersionKind(doc.GroupVersionKind())
			switch {
			case doc.Kind == "" || doc.APIVersion == "" || object.GetName() == "":
				return errors.New("an object needs an apiVersion, a kind and a name")
			case object.GroupVersionKind().Group == kube.CRDResource.Group:
				return errors.New(`this is a CRD; give it to a policy, or to "crd-manager apply"`)
			}
			objects = append(objects, object)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// ApplyObject is a server-side apply that refuses unknown fields, where the server would prune them.
func ApplyObject(ctx context.Context, clients *kube.Clients, object *unstructured.Unstructured, defaultNamespace string) error {
	mapping, err := clients.Mapping(ctx, object.GroupVersionKind())
	if err != nil {
		return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
	}
	switch {
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(defaultNamespace)
	}
	body, err := object.MarshalJSON()
	if err == nil {
		_, err = clients.Dynamic.Resource(mapping.Resource).Namespace(
			object.GetNamespace(),
		).Patch(ctx, object.GetName(), types.ApplyPatchType, body,
			metav1.PatchOptions{FieldManager: objectsManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict})
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}
