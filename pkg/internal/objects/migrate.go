package objects

import (
	"context"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Migration is the move of a kind's objects to its storage version.
type Migration struct {
	// Dropped are the versions to take out of the objects' managedFields.
	Dropped []string
	// Going are still served, and are taken out too, but not of an object that a Helm release claims.
	// Where Helm's records may not be read, its entries alone tell that the release needs the version.
	Going []string
	// Refuse, if set, returns why an object is to be left as it is.
	Refuse func(*unstructured.Unstructured) error
}

// Migrate stores every object at the storage version. See Rewrite for the checkpoint and the error.
func (k *Kind) Migrate(ctx context.Context, migration Migration, checkpoint *Checkpoint, progress Progress) error {
	return k.Rewrite(ctx, checkpoint, func(object *unstructured.Unstructured) (bool, error) {
		if migration.Refuse != nil {
			if err := migration.Refuse(object); err != nil {
				return false, err
			}
		}
		if _, isHelms := marks.HelmClaim(&metav1.ObjectMeta{Annotations: object.GetAnnotations()}); isHelms {
			return MoveManagedFields(object, migration.Dropped)
		}
		return MoveManagedFields(object, slices.Concat(migration.Dropped, migration.Going))
	}, progress)
}

// TrimStoredVersions ends a migration. It returns ErrCRDChanged if the CRD is no longer the one under
// which the objects were rewritten.
func TrimStoredVersions(
	ctx context.Context, clients *kube.Clients, crd *apiextv1.CustomResourceDefinition,
) (*apiextv1.CustomResourceDefinition, error) {
	written, err := clients.CRDs.UpdateStatus(ctx, Trimmed(crd), metav1.UpdateOptions{FieldManager: marks.FieldManager})
	return written, ConflictAsChange(err)
}

// Trimmed returns the CRD as a migration leaves it.
func Trimmed(crd *apiextv1.CustomResourceDefinition) *apiextv1.CustomResourceDefinition {
	trimmed := *crd
	trimmed.Status.StoredVersions = []string{compat.StorageVersion(&crd.Spec)}
	return &trimmed
}

// ConflictAsChange returns ErrCRDChanged for a write to a CRD that someone else got ahead of.
func ConflictAsChange(err error) error {
	if refusal.Of(err).Cause == refusal.Transient &&
		(apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)) {
		return ErrCRDChanged
	}
	return err
}
