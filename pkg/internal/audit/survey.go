package audit

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// An API server answers 429 or 404 for a moment while it takes up a CRD.
var scanRetry = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Steps: 4}

// survey is what was read of one CRD's objects.
type survey struct {
	count int
	// unread says why they could not be looked at. listFailure is a failure that every client has too.
	unread      string
	listFailure refusal.Refusal
	// webhookFailure is the server's word on a conversion that fails, and webhookWorks is proof of one that does not.
	webhookFailure string
	webhookWorks   bool
	// needNoWebhook means that each object was read from the store at the storage version, with the webhook dead.
	needNoWebhook  bool
	serviceMissing bool

	namespaces sets.Set[string]
	// writers are by API version.
	writers      map[string]*writers
	failingApply failingApply
	// held are the objects that have finalizers, if the CRD is being deleted.
	held       []string
	finalizers sets.Set[string]
	invalid    []string
	invalidAt  sets.Set[fieldpath.Path]
	// unwritable counts the invalid objects that cannot even be written back unchanged.
	unwritable int
}

// writers are the managedFields entries at one version.
type writers struct {
	managers sets.Set[string]
	// objects are left out for a version that is served and not deprecated.
	objects []string
}

func (a *auditor) survey(ctx context.Context, crd *plan.CRD) (found *survey) {
	kind, served := objects.Of(a.clients, crd), compat.ServedVersions(&crd.Spec)
	if found = newSurvey(); len(served) > 0 && apihelpers.IsCRDConditionTrue(crd, apiextv1.Established) {
		isPassing := func(err error) bool { return ctx.Err() == nil && refusal.OfObject(err).Cause == refusal.Transient }
		err := retry.OnError(scanRetry, isPassing, func() (err error) {
			found, err = a.scan(ctx, crd, kind)
			return err
		})
		switch failure := refusal.OfObject(err); {
		case err == nil:
			probeWebhook(ctx, crd, kind, found)
		case failure.Cause == refusal.Unreadable:
			found.listFailure = failure
		case failure.Cause == refusal.ConversionFailed:
			found.listFailure, found.webhookFailure = failure, failure.Reason
		case crd.DeletionTimestamp == nil || !apierrors.IsNotFound(err):
			found.unread = failure.Reason
		}
	}
	if len(served) == 0 && crd.DeletionTimestamp == nil {
		found.unread = "no version is served"
	}
	if config := compat.ClientConfig(&crd.Spec); config != nil && config.Service != nil && !found.webhookWorks {
		services := a.clients.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "services"})
		_, err := services.Namespace(config.Service.Namespace).Get(ctx, config.Service.Name, metav1.GetOptions{})
		found.serviceMissing = apierrors.IsNotFound(err)
	}
	return found
}

func newSurvey() *survey {
	return &survey{
		namespaces: sets.New[string](), writers: map[string]*writers{}, finalizers: sets.New[string](),
		invalidAt: sets.New[fieldpath.Path](),
	}
}

func (a *auditor) scan(ctx context.Context, crd *plan.CRD, kind *objects.Kind) (*survey, error) {
	found, version := newSurvey(), harm.VersionsToRead(&crd.Spec)[0]
	// Most CRDs have no objects, and compiling a schema is dear.
	compile := sync.OnceValues(func() (*validate.Schema, error) {
		return validate.ServerOf(a.clients.Version()).Compile(compat.RootSchema(harm.Unfence(&crd.Spec), version))
	})
	scale, checkApply := compat.Subresources(&crd.Spec, version).Scale, harm.ApplyChecker(&crd.Spec)
	resource := schema.ParseGroupResource(crd.Name).WithVersion(version)
	_, err := kind.Scan(ctx, []string{version}, func(views harm.Views) {
		object := &unstructured.Unstructured{Object: views[version]}
		found.note(crd, object)
		found.failingApply.add(object, checkApply(object.Object))
		a.references.Add(resource, object)
		if compiled, err := compile(); err == nil {
			found.validate(ctx, compiled, scale, object)
		}
	}, func(int, int) {})
	return found, err
}

func (s *survey) note(crd *plan.CRD, object *unstructured.Unstructured) {
	name := cache.MetaObjectToName(object).String()
	s.count++
	s.namespaces.Insert(object.GetNamespace())
	if crd.DeletionTimestamp != nil && len(object.GetFinalizers()) > 0 {
		s.held = append(s.held, name)
		s.finalizers.Insert(object.GetFinalizers()...)
	}
	// GetManagedFields would convert every field list, which takes longer than the rest of the audit.
	entries, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	list, _ := entries.([]any)
	for _, item := range list {
		entry, _ := item.(harm.Object)
		apiVersion, _ := entry["apiVersion"].(string)
		manager, _ := entry["manager"].(string)
		version := path.Base(apiVersion)
		listed := compat.FindVersion(&crd.Spec, version)
		if path.Dir(apiVersion) != crd.Spec.Group || listed != nil && listed.Served && (!listed.Deprecated || manager == marks.FieldManager) {
			continue
		}
		if s.writers[version] == nil {
			s.writers[version] = &writers{managers: sets.New[string]()}
		}
		w := s.writers[version]
		if w.managers.Insert(manager); len(w.objects) == 0 || w.objects[len(w.objects)-1] != name {
			w.objects = append(w.objects, name)
		}
	}
}

func (s *survey) validate(ctx context.Context, compiled *validate.Schema, scale *harm.Scale, object *unstructured.Unstructured) {
	paths, isWritable := harm.InvalidPaths(ctx, compiled, scale, object.Object)
	if len(paths) > 0 {
		s.invalid = append(s.invalid, cache.MetaObjectToName(object).String())
		s.invalidAt.Insert(paths...)
	}
	if !isWritable {
		s.unwritable++
	}
}

// writersAt merges those of the versions that pass the filter.
func (s *survey) writersAt(keep func(version string) bool) (versions, managers, names []string) {
	allManagers, allNames := sets.New[string](), sets.New[string]()
	for _, version := range slices.Sorted(maps.Keys(s.writers)) {
		if keep(version) {
			versions, allManagers = append(versions, version), allManagers.Union(s.writers[version].managers)
			allNames.Insert(s.writers[version].objects...)
		}
	}
	return versions, sets.List(allManagers), sets.List(allNames)
}

func probeWebhook(ctx context.Context, crd *plan.CRD, kind *objects.Kind, found *survey) {
	if !compat.HasWebhook(&crd.Spec) || found.count == 0 {
		return
	}
	switch err := kind.ProbeConversion(ctx); {
	case err == nil:
		found.webhookWorks = len(compat.ServedVersions(&crd.Spec)) > 1
	case refusal.OfObject(err).Cause == refusal.ConversionFailed:
		found.webhookFailure, found.needNoWebhook = refusal.OfObject(err).Reason, kind.GetEach(ctx) == nil
	default:
		found.unread = refusal.OfObject(err).Reason
	}
}
