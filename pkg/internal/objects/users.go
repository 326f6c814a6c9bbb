package objects

import (
	"cmp"
	"context"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

// Users are those who have written a kind's objects at one version.
type Users struct {
	Managers sets.Set[string]
	// HelmReleases are those whose last write to an object was at that version.
	HelmReleases sets.Set[cache.ObjectName]
}

// UsersOf reads the users of some versions from the objects' metadata. It returns nil if there are no objects.
func (k *Kind) UsersOf(ctx context.Context, versions []string) (users map[string]Users, err error) {
	err = eachMetadata(ctx, k.clients, k.storage.GroupResource().WithVersion(k.readableVersion()), func(object *metav1.ObjectMeta) {
		if users == nil {
			users = map[string]Users{}
			for _, version := range versions {
				users[version] = Users{sets.New[string](), sets.New[cache.ObjectName]()}
			}
		}
		for _, entry := range object.ManagedFields {
			if of, isAsked := users[path.Base(entry.APIVersion)]; isAsked && entry.Manager != marks.FieldManager {
				of.Managers.Insert(entry.Manager)
			}
		}
		if release, isClaimed := marks.HelmClaim(object); isClaimed {
			if of, isAsked := users[lastHelmVersion(object)]; isAsked {
				of.HelmReleases.Insert(cache.NamespacedNameAsObjectName(release))
			}
		}
	})
	return users, err
}

// NamedVersions returns the versions in the objects' managedFields, and the number of objects.
func (k *Kind) NamedVersions(ctx context.Context) (versions sets.Set[string], count int, err error) {
	versions = sets.New[string]()
	err = eachMetadata(ctx, k.clients, k.storage.GroupResource().WithVersion(k.readableVersion()), func(object *metav1.ObjectMeta) {
		count++
		for _, entry := range object.ManagedFields {
			versions.Insert(path.Base(entry.APIVersion))
		}
	})
	return versions, count, err
}

// lastHelmVersion is that of the newest entry by Helm. A tool that links Helm writes under its own name, and then any entry counts.
func lastHelmVersion(object *metav1.ObjectMeta) string {
	entries := slices.DeleteFunc(slices.Clone(object.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || entry.Manager == marks.FieldManager
	})
	if byHelm := slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool {
		return !marks.IsHelm(entry.Manager)
	}); len(byHelm) > 0 {
		entries = byHelm
	}
	if len(entries) == 0 {
		return ""
	}
	return path.Base(slices.MaxFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		byTime := ptr.Deref(a.Time, metav1.Time{}).Compare(ptr.Deref(b.Time, metav1.Time{}).Time)
		return cmp.Or(byTime, version.CompareKubeAwareVersionStrings(path.Base(a.APIVersion), path.Base(b.APIVersion)))
	}).APIVersion)
}

// Dependents are the objects whose owner references name one kind at one version.
type Dependents struct {
	Count int
	// First is the resource and name of one of them.
	First string
}

// FindDependents searches the resources that this account may list, and passes over the rest.
func FindDependents(
	ctx context.Context, clients *kube.Clients, resources []schema.GroupVersionResource,
) map[schema.GroupVersionKind]Dependents {
	found := map[schema.GroupVersionKind]Dependents{}
	for _, resource := range resources {
		_ = eachMetadata(ctx, clients, resource, func(object *metav1.ObjectMeta) {
			for _, reference := range object.OwnerReferences {
				owner := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
				dependents := found[owner]
				if dependents.Count++; dependents.First == "" {
					dependents.First = resource.GroupResource().String() + " " + cache.MetaObjectToName(object).String()
				}
				found[owner] = dependents
			}
		})
	}
	return found
}

func eachMetadata(ctx context.Context, clients *kube.Clients, resource schema.GroupVersionResource, visit func(*metav1.ObjectMeta)) error {
	return eachMetadataPage(ctx, clients, resource, func(page []metav1.PartialObjectMetadata) bool {
		for i := range page {
			visit(&page[i].ObjectMeta)
		}
		return true
	})
}
