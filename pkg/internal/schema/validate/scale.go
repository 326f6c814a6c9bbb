package validate

import (
	"math"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Scale returns what a scale subresource, which may be nil, holds against an object. The API server
// checks this on every write, and ratchets none of it. It does not export that code.
func Scale(scale *apiextv1.CustomResourceSubresourceScale, object Object) (errs field.ErrorList) {
	if scale == nil {
		return nil
	}
	for _, jsonPath := range []string{scale.SpecReplicasPath, scale.StatusReplicasPath} {
		keys := keysOf(jsonPath)
		if replicas, _, err := unstructured.NestedInt64(object, keys...); err != nil || replicas < 0 || replicas > math.MaxInt32 {
			errs = append(errs, scaleError(keys, "the scale subresource needs an integer from 0 to 2147483647"))
		}
	}
	if scale.LabelSelectorPath != nil {
		keys := keysOf(*scale.LabelSelectorPath)
		if _, _, err := unstructured.NestedString(object, keys...); err != nil {
			errs = append(errs, scaleError(keys, "the scale subresource needs a string"))
		}
	}
	return errs
}

func keysOf(jsonPath string) []string { return strings.Split(strings.TrimPrefix(jsonPath, "."), ".") }

func scaleError(keys []string, detail string) *field.Error {
	return field.Invalid(field.NewPath(keys[0], keys[1:]...), field.OmitValueType{}, detail)
}
