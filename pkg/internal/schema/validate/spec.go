package validate

import (
	"context"
	"errors"
	"fmt"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Spec checks that each schema is structural, and that its defaults fit. The API server checks more,
// in a package that would cost every manager 11 MiB of memory.
func Spec(ctx context.Context, spec *compat.Spec) error {
	for i := 0; i < len(spec.Versions) && !spec.PreserveUnknownFields; i++ {
		name := spec.Versions[i].Name
		compiled, err := New(compat.RootSchema(spec, name))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		problems := structuralschema.ValidateStructural(field.NewPath(name), compiled.Structural)
		if len(problems) == 0 {
			(&structuralschema.Visitor{Structural: dropRanges}).Visit(compiled.Structural)
			problems, err = defaulting.ValidateDefaults(ctx, field.NewPath(name), compiled.Structural, true, true)
		}
		if err := errors.Join(err, problems.ToAggregate()); err != nil {
			return err
		}
	}
	return nil
}
