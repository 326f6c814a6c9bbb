package helmupgrade

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// stops reports whether an object would be harmed, or that could not be found out.
func (u *upgrade) stops(report *oneshot.Report) bool {
	return slices.ContainsFunc(report.CRDs, func(crd oneshot.CRD) bool {
		switch {
		case crd.State != v1alpha1.StateBlocked && crd.State != v1alpha1.StateRejected:
			return false
		case crd.Reason != v1alpha1.ReasonObjectsHarmed:
			return crd.Degraded
		}
		return slices.ContainsFunc(crd.Findings, func(f plan.Finding) bool { return f.Harm != nil && !u.isRewrittenByHelm(crd.Name, f.Harm) })
	})
}

// isRewrittenByHelm is true of harm to values that the release itself has set, and that this upgrade takes out or replaces.
func (u *upgrade) isRewrittenByHelm(crd string, tally *harm.Tally) bool {
	if u.before == nil || u.after == nil {
		return false
	}
	for _, place := range tally.Places {
		if slices.ContainsFunc(place.Managers, func(manager string) bool { return !marks.IsHelm(manager) }) {
			return false
		}
		for _, name := range place.Objects {
			before, after := u.objectIn(u.before, crd, name), u.objectIn(u.after, crd, name)
			isKept, _, _ := unstructured.NestedString(before, "metadata", "annotations", "helm.sh/resource-policy")
			isLost := place.Effect == harm.LosesValue || place.Effect == harm.ChangesValue
			if before == nil || after == nil && isKept != "" || isLost && (!has(before, place.Path.Steps()) || has(after, place.Path.Steps())) {
				return false
			}
		}
	}
	return true
}

// objectIn returns an object of a CRD as a manifest has it, or nil.
func (u *upgrade) objectIn(release *helm.Stored, crd, name string) harm.Object {
	wanted, _ := cache.ParseObjectName(name)
	spec := u.Live[crd].Spec
	for _, object := range release.Objects {
		isThere := wanted.Namespace == "" || wanted.Namespace == cmp.Or(object.Name.Namespace, u.Namespace)
		if object.Kind.Group == spec.Group && object.Kind.Kind == spec.Names.Kind && object.Name.Name == wanted.Name && isThere {
			return object.Content()
		}
	}
	return nil
}

// has reports whether there is a value at a path.
func has(value any, steps []fieldpath.Step) bool {
	if len(steps) == 0 {
		return value != nil
	}
	hasRest := func(below any) bool { return has(below, steps[1:]) }
	fields, _ := value.(harm.Object)
	switch steps[0].Kind {
	case fieldpath.Items:
		items, _ := value.([]any)
		return slices.ContainsFunc(items, hasRest)
	case fieldpath.Values:
		return slices.ContainsFunc(slices.Collect(maps.Values(fields)), hasRest)
	default:
		return hasRest(fields[steps[0].Name])
	}
}
