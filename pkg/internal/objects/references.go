package objects

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const concurrentSearches = 4

// Owner is a CRD as owner references see it.
type Owner struct {
	CRD  string
	kind schema.GroupKind
	// resource is at the version that a reference should name.
	resource     schema.GroupVersionResource
	served       []string
	isNamespaced bool
}

// OwnerOf does not hold on to the CRD's schemas.
func OwnerOf(crd *apiextv1.CustomResourceDefinition) Owner {
	kind := Of(nil, crd)
	return Owner{
		CRD: crd.Name, kind: schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, served: compat.ServedVersions(&crd.Spec),
		resource: kind.storage.GroupResource().WithVersion(kind.readableVersion()), isNamespaced: crd.Spec.Scope == apiextv1.NamespaceScoped,
	}
}

// References are the versions at which owner references name each kind, and the resources in which
// they do. The objects are found again when needed, since most references are in order. It is safe
// for concurrent use.
type References struct {
	mutex sync.Mutex
	found map[schema.GroupVersionKind]map[schema.GroupVersionResource]bool
}

// Add takes in one object's references.
func (r *References) Add(resource schema.GroupVersionResource, object metav1.Object) {
	for _, reference := range object.GetOwnerReferences() {
		owner := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		r.mutex.Lock()
		if r.found == nil {
			r.found = map[schema.GroupVersionKind]map[schema.GroupVersionResource]bool{}
		}
		if r.found[owner] == nil {
			r.found[owner] = map[schema.GroupVersionResource]bool{}
		}
		r.found[owner][resource] = true
		r.mutex.Unlock()
	}
}

// Search takes in the references of whole resources, and returns those that could not be listed.
func (r *References) Search(ctx context.Context, clients *kube.Clients, resources []schema.GroupVersionResource) (unread []string) {
	failed := make([]string, len(resources))
	var group errgroup.Group
	group.SetLimit(concurrentSearches)
	for i, resource := range resources {
		group.Go(func() error {
			if err := eachMetadata(ctx, clients, resource, func(object *metav1.ObjectMeta) { r.Add(resource, object) }); err != nil &&
				!apierrors.IsNotFound(err) {
				failed[i] = resource.GroupResource().String()
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.Sorted(slices.Values(slices.DeleteFunc(failed, func(name string) bool { return name == "" })))
}

// StaleReference is an owner reference at a version that is not served.
type StaleReference struct {
	// Resource and Object are the dependent, and Index is the reference's place in its list.
	Resource schema.GroupVersionResource
	Object   cache.ObjectName
	Index    int
	Version  string
	OwnerUID types.UID
	// OwnerExists makes it safe to fix. Garbage collection deletes an object once it can tell that its owner is gone.
	OwnerExists bool
}

func (s StaleReference) String() string {
	return s.Resource.GroupResource().String() + " " + s.Object.String()
}

// Stale returns the stale references to a CRD's objects. Those of one object come last first, so
// that they can be removed in turn.
func (r *References) Stale(ctx context.Context, clients *kube.Clients, owner Owner) (stale []StaleReference, err error) {
	isStale := func(named schema.GroupVersionKind) bool {
		return named.GroupKind() == owner.kind && len(owner.served) > 0 && !slices.Contains(owner.served, named.Version)
	}
	resources := map[schema.GroupVersionResource]bool{}
	r.mutex.Lock()
	for named, in := range r.found {
		if isStale(named) {
			maps.Copy(resources, in)
		}
	}
	r.mutex.Unlock()
	if len(resources) == 0 {
		return nil, nil
	}
	owners := map[types.UID]cache.ObjectName{}
	if err := eachMetadata(
		ctx, clients, owner.resource, func(object *metav1.ObjectMeta) { owners[object.UID] = cache.MetaObjectToName(object) },
	); err != nil {
		return nil, err
	}
	for resource := range resources {
		err := eachMetadata(ctx, clients, resource, func(object *metav1.ObjectMeta) {
			for i, reference := range slices.Backward(object.OwnerReferences) {
				if named := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind); isStale(named) {
					found := owners[reference.UID]
					exists := found.Name == reference.Name && (!owner.isNamespaced || found.Namespace == object.Namespace)
					stale = append(stale, StaleReference{resource, cache.MetaObjectToName(object), i, named.Version, reference.UID, exists})
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(stale, func(a, b StaleReference) int { return cmp.Compare(a.String(), b.String()) })
	return stale, nil
}

// FixReference has a reference name a served version. The dependent is written at the given
// version of its resource, and only after a dry run in which it loses nothing.
func FixReference(ctx context.Context, clients *kube.Clients, owner Owner, stale StaleReference, version string) error {
	dependents := &Kind{clients: clients, storage: stale.Resource.GroupResource().WithVersion(version)}
	return ignoreDeleted(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object, err := dependents.Get(ctx, version, stale.Object)
		if err != nil {
			return err
		}
		repoint(object, stale.OwnerUID, owner.resource.GroupVersion())
		if _, err = dependents.update(ctx, object, metav1.DryRunAll); err == nil {
			_, err = dependents.update(ctx, object)
		}
		return err
	}))
}

func repoint(object *unstructured.Unstructured, owner types.UID, to schema.GroupVersion) {
	references := object.GetOwnerReferences()
	for i := range references {
		if references[i].UID == owner {
			references[i].APIVersion = to.String()
		}
	}
	object.SetOwnerReferences(references)
}
