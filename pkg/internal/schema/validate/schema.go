// Package validate treats objects as the API server would, by calling its own code.
package validate

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Object is a custom resource as decoded from JSON.
type Object = map[string]any

// Schema is a root schema, ready for use.
type Schema struct {
	Structural *structuralschema.Structural
	openAPI    validation.SchemaValidator
	// Compiling rules is slow, and with no objects it is never needed.
	rules func() *cel.Validator
}

// New compiles a root schema for a server that is not known.
func New(schema *compat.Schema) (*Schema, error) { return Server{}.Compile(schema) }

// Compile makes a root schema ready to treat objects as this server does.
func (s Server) Compile(schema *compat.Schema) (*Schema, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &internal, nil); err != nil {
		return nil, fmt.Errorf("the schema cannot be read: %w", err)
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, fmt.Errorf("the schema is not structural: %w", err)
	}
	openAPI, err := s.openAPIValidator(&internal)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be compiled: %w", err)
	}
	return &Schema{Structural: structural, openAPI: openAPI, rules: sync.OnceValue(func() *cel.Validator {
		return cel.NewValidator(structural, true, celconfig.PerCallLimit)
	})}, nil
}

// Read returns the object as it would read back.
func (s *Schema) Read(object Object) Object {
	out := s.Prune(object)
	defaulting.Default(out, s.Structural)
	return out
}

// Prune returns the object less what the API server drops from it.
func (s *Schema) Prune(object Object) Object {
	out := make(Object, len(object))
	for key, value := range object {
		if out[key] = value; key != "metadata" { // the bulk of most objects, and never changed
			out[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	pruning.Prune(out, s.Structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(out, s.Structural)
	_ = objectmeta.Coerce(nil, out, s.Structural, false, true) // it drops what it would complain of
	return out
}

// ValidateRewrite judges an update that writes the object back as it was read. Ratcheting lets most
// of what is invalid pass, but not a transition rule, or an item of an atomic list.
func (s *Schema) ValidateRewrite(ctx context.Context, read Object) (bySchema, byRules field.ErrorList) {
	written := s.Read(read)
	correlated := common.NewCorrelatedObject(written, read, &model.Structural{Structural: s.Structural})
	bySchema = withFields(validation.ValidateCustomResourceUpdate(nil, written, read, s.openAPI, validation.WithRatcheting(correlated)))
	bySchema = append(bySchema, objectmeta.Validate(ctx, nil, written, s.Structural, false)...)
	if rules := s.rules(); rules != nil {
		byRules, _ = rules.Validate(ctx, nil, s.Structural, written, read, celconfig.RuntimeCELCostBudget, cel.WithRatcheting(correlated))
	}
	return bySchema, byRules
}

// Validate judges the object as an update that changes nothing, without ratcheting.
func (s *Schema) Validate(ctx context.Context, object Object) (bySchema, byRules field.ErrorList) {
	bySchema = withFields(validation.ValidateCustomResource(nil, object, s.openAPI))
	bySchema = append(bySchema, objectmeta.Validate(ctx, nil, object, s.Structural, false)...)
	bySchema = append(bySchema, listtype.ValidateListSetsAndMaps(nil, s.Structural, object)...)
	if rules := s.rules(); rules != nil {
		byRules, _ = rules.Validate(ctx, nil, s.Structural, object, object, celconfig.RuntimeCELCostBudget)
	}
	return bySchema, byRules
}

// DefaultOf returns what an absent field reads as: its default, with the defaults inside that.
func DefaultOf(node *structuralschema.Structural) (value any, found bool) {
	if node == nil || node.Default.Object == nil {
		return nil, false
	}
	return WithDefaults(node.Default.Object, node), true
}

// WithDefaults returns a copy of a value, with the defaults inside it filled in.
func WithDefaults(value any, node *structuralschema.Structural) any {
	value = runtime.DeepCopyJSONValue(value)
	defaulting.Default(value, node)
	return value
}
