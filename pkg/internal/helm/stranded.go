package helm

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Unserved returns the versions at which a manifest has objects of a CRD's kind, and which the CRD does
// not serve. Helm can then neither upgrade the release nor uninstall it.
func (s Summary) Unserved(spec *compat.Spec) (versions []string) {
	for kind := range s.Kinds {
		if kind.Group == spec.Group && kind.Kind == spec.Names.Kind && !slices.Contains(compat.ServedVersions(spec), kind.Version) {
			versions = append(versions, kind.Version)
		}
	}
	slices.Sort(versions)
	return versions
}

// Unserved is that of all the records in use.
func (s Summarized) Unserved(spec *compat.Spec) (versions []string) {
	for _, summary := range s.Summaries {
		versions = append(versions, summary.Unserved(spec)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(versions)))
}

// Move is a change of the version that a manifest names for a kind.
type Move struct {
	From schema.GroupVersionKind
	To   string
}

// Rewrite makes the moves in a record's manifest. It first hands the record as it is to save, and writes only if that succeeds.
func (r *Reader) Rewrite(ctx context.Context, record Record, moves []Move, save func(runtime.Object) error) error {
	object, packed, err := r.get(ctx, record)
	if err != nil {
		return err
	}
	packed, err = withManifest(packed, func(text string) (_ string, err error) {
		for i := 0; err == nil && i < len(moves); i++ {
			text, err = moveVersion(text, moves[i].From, moves[i].To)
		}
		return text, err
	})
	if err == nil {
		err = save(restorable(object))
	}
	if err != nil {
		return err
	}
	options := metav1.UpdateOptions{FieldManager: marks.FieldManager}
	switch object := object.(type) {
	case *corev1.Secret:
		object.Data[dataKey] = packed
		_, err = r.core.Secrets(record.Namespace).Update(ctx, object, options)
	case *corev1.ConfigMap:
		object.Data[dataKey] = string(packed)
		_, err = r.core.ConfigMaps(record.Namespace).Update(ctx, object, options)
	}
	return err
}

// restorable returns a copy that "kubectl replace" takes.
func restorable(object runtime.Object) runtime.Object {
	object, kind := object.DeepCopyObject(), "Secret"
	if _, isConfigMap := object.(*corev1.ConfigMap); isConfigMap {
		kind = "ConfigMap"
	}
	object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	meta := object.(metav1.Object)
	meta.SetResourceVersion("")
	meta.SetManagedFields(nil)
	return object
}
