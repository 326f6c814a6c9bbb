package harm

import (
	"reflect"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// Scale is a version's scale subresource. It limits the values at its paths, beside the schema.
type Scale = apiextv1.CustomResourceSubresourceScale

var scaleChanged = compat.Finding{Kind: compat.SubresourceChanged, Subject: "scale"}

func scaleOf(spec *compat.Spec, version string) *Scale {
	return compat.Subresources(spec, version).Scale
}

func (w writePath) changesScale() bool {
	return w.scale != nil && !reflect.DeepEqual(w.scale, w.scaleToday)
}

// reportScale reports the values for which the path's scale subresource would refuse every write.
func reportScale(object Object, path compiledPath, report reporter) {
	if !path.changesScale() {
		return
	}
	written := path.next.Read(object)
	effect, errs := CannotBeRewritten, validate.Scale(path.scale, written)
	if !path.inMigration {
		effect, errs = BecomesInvalid, newErrors(errs, validate.Scale(path.scaleToday, path.valid.Read(object)))
	}
	for _, err := range errs {
		at := locate(err.Field, written, path.next.Structural, fieldpath.Root)
		report(Harm{Effect: effect, Error: err, Path: at}, func(kind compat.Kind) bool { return kind == scaleChanged.Kind })
	}
}
