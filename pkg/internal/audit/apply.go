package audit

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// failingApply are the objects whose managedFields name a version that cannot hold their values.
type failingApply struct {
	objects []string
	// readAt is the version at which they were read, and so one at which server-side apply fails.
	readAt             string
	versions, managers sets.Set[string]
	paths              sets.Set[fieldpath.Path]
}

func (f *failingApply) add(object *unstructured.Unstructured, failures []harm.ApplyFailure) {
	if len(failures) == 0 {
		return
	}
	if len(f.objects) == 0 {
		f.readAt = object.GroupVersionKind().Version
		f.versions, f.managers, f.paths = sets.New[string](), sets.New[string](), sets.New[fieldpath.Path]()
	}
	f.objects = append(f.objects, cache.MetaObjectToName(object).String())
	for _, failure := range failures {
		f.versions.Insert(failure.Version)
		f.managers.Insert(failure.Manager)
		f.paths.Insert(failure.Paths...)
	}
}

func (s subject) applyFails() []Result {
	f := s.failingApply
	if len(f.objects) == 0 {
		return nil
	}
	return s.result(StaleManagedFields, Error, s.migrate(), f.objects,
		"Server-side apply at %s fails on %s, since managedFields name %s, which cannot hold %s. "+
			"Move %s to %[1]s first, or the next write brings such an entry back.",
		f.readAt, some(f.objects), prose.Few(sets.List(f.versions)), prose.Few(sets.List(f.paths)), prose.Few(sets.List(f.managers)))
}
