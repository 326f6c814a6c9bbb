package diff

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// The API server may quote a whole schema.
const maxRefusal = 300

// Validate marks the new or changed CRDs that an API server would refuse.
func (r *Result) Validate(ctx context.Context) {
	for i, d := range r.CRDs {
		if d.after == nil || d.Change == Unchanged {
			continue
		}
		problems := problemsOf(ctx, d.after)
		if len(problems) > 0 && d.before != nil { // on an update, the server lets much pass that was there before
			known := problemsOf(ctx, d.before)
			problems = problems.Filter(func(problem error) bool {
				return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Error() == problem.Error() })
			})
		}
		if len(problems) > 0 {
			r.CRDs[i].Change, r.CRDs[i].Invalid = Invalid, prose.Clip(problems.ToAggregate().Error(), maxRefusal)
		}
	}
	r.sort()
}

func problemsOf(ctx context.Context, source *manifest.CRD) field.ErrorList {
	crd := &apiextv1.CustomResourceDefinition{Spec: *source.Spec().DeepCopy()}
	crd.Name, crd.Annotations = source.Name, source.Annotations
	crd.Spec.Conversion = nil // its address and its CA may be filled in when it is installed
	apiextv1.SetObjectDefaults_CustomResourceDefinition(crd)
	var internal apiextensions.CustomResourceDefinition
	if err := apiextv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, &internal, nil); err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	return slices.DeleteFunc(validation.ValidateCustomResourceDefinition(ctx, &internal), validate.IsAboutRange)
}
