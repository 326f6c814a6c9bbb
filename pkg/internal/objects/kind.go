// Package objects reads and rewrites the objects that are stored under a CRD.
package objects

import (
	"context"
	"errors"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Kind is the objects of one generation of one CRD. It does not hold on to the CRD's schemas.
type Kind struct {
	// Admission decides whether a rewrite is dry-run first.
	Admission kube.Admission

	clients    *kube.Clients
	crd        metav1.ObjectMeta
	storage    schema.GroupVersionResource
	served     []string
	hasWebhook bool
	// hasStatusSubresource is about the storage version.
	hasStatusSubresource bool
}

// Of returns the objects of a live CRD.
func Of(clients *kube.Clients, crd *apiextv1.CustomResourceDefinition) *Kind {
	return &Kind{
		clients: clients,
		crd:     metav1.ObjectMeta{Name: crd.Name, UID: crd.UID, Generation: crd.Generation},
		storage: schema.GroupVersionResource{
			Group: crd.Spec.Group, Version: compat.StorageVersion(&crd.Spec), Resource: crd.Spec.Names.Plural,
		},
		served:     compat.ServedVersions(&crd.Spec),
		hasWebhook: compat.HasWebhook(&crd.Spec),

		hasStatusSubresource: compat.Subresources(&crd.Spec, compat.StorageVersion(&crd.Spec)).Status != nil,
	}
}

func (k *Kind) at(version string) dynamic.NamespaceableResourceInterface {
	return k.clients.Dynamic.Resource(k.storage.GroupResource().WithVersion(version))
}

// readableVersion is the storage version if that is served, since it needs the least conversion.
func (k *Kind) readableVersion() string {
	if len(k.served) == 0 || slices.Contains(k.served, k.storage.Version) {
		return k.storage.Version
	}
	return k.served[0]
}

// Get reads one object from the store, as a list may not.
func (k *Kind) Get(ctx context.Context, version string, name cache.ObjectName) (*unstructured.Unstructured, error) {
	return k.at(version).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
}

// ignoreDeleted drops the error for a deleted object. A version that is not served is a 404 too,
// but one that names no object.
func ignoreDeleted(err error) error {
	var status apierrors.APIStatus
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && errors.As(err, &status) {
		if details := status.Status().Details; details != nil && details.Name != "" && details.Group != "" {
			return nil
		}
	}
	return err
}

// Through is Of, for objects that are read and written through another version than the storage version.
func Through(clients *kube.Clients, crd *apiextv1.CustomResourceDefinition, version string) *Kind {
	kind := Of(clients, crd)
	kind.storage.Version, kind.hasStatusSubresource = version, compat.Subresources(&crd.Spec, version).Status != nil
	return kind
}

// IsDeleted reports whether an error is the one for an object that does not exist.
func IsDeleted(err error) bool { return err != nil && ignoreDeleted(err) == nil }
