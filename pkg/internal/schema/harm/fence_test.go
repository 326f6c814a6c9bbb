package harm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

func schemaOf(t *testing.T, spec *compat.Spec, version string) *validate.Schema {
	t.Helper()
	schema, err := validate.New(compat.RootSchema(spec, version))
	require.NoError(t, err)
	return schema
}

func TestFenceRefusesWhatWouldBeLost(t *testing.T) {
	type writes = []string
	for _, test := range []struct {
		name string
		update
		refused, allowed writes
	}{
		{"removed field", update{live: v1(size + colour), desired: v1(size)}, writes{"colour: red", "colour: ''"}, writes{"", "size: 1"}},
		{"in a list", update{live: field(listOf(withAB)), desired: field(listOf(withA))}, writes{"f: [{a: x}, {b: x}]"}, writes{"f: [{a: x}]"}},
		{"in a map", update{live: field(mapOf(withAB)), desired: field(mapOf(withA))}, writes{"f: {k: {b: x}}"}, writes{"f: {b: {a: x}}"}},
		{"with an enum of its own", update{live: v1(size + "f: {type: string, enum: [a]}"), desired: v1(size)}, writes{"f: a"},
			writes{"size: 1"}},
		{"with a default", update{live: v1(size + "f: {type: string, default: d}"), desired: v1(size)}, writes{"f: x"},
			writes{"size: 1", "f: d"}},
		{"with a default from above", update{live: field(withAB + ", default: {b: d}"), desired: field(withA)}, writes{"f: {b: x}"},
			writes{"", "f: {a: x}"}},
		{"with a default from a list above", update{live: field(listOf(withAB) + ", default: [{b: d}]"), desired: field(listOf(withA))},
			writes{"f: [{b: x}]"}, writes{""}},
		{"retyped field", update{live: v1(size + "f: {type: string}"), desired: v1(size + "f: {type: object}")}, writes{"f: x"},
			writes{"size: 1"}},
		{"free-form field that becomes an int-or-string", update{live: field(free), desired: field("x-kubernetes-int-or-string: true")},
			writes{"f: {z: 1}"}, writes{""}},
		{"undeclared fields cannot be closed", update{live: v1(size + "f: {" + free + "}"), desired: v1(size + "f: {type: object}")}, nil,
			writes{"f: {z: 1}", "f: {}"}},
		{"field that the next version lacks", update{live: v1(size + colour), desired: v2(size)}, writes{"colour: red"}, writes{"size: 1"}},
		{"one of two removals accepted", update{live: v1(size + colour), desired: v1(""), accept: []string{"FieldRemoved:spec.size"}},
			writes{"colour: red", "size: 1"}, writes{""}},
		{"a bound loses nothing", update{live: field(whole), desired: field(whole + ", maximum: 5")}, nil, writes{"f: 9"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, fenced := judge(t, test.update)
			schema, open := schemaOf(t, fenced, "v1"), schemaOf(t, fixture.Stored(test.live), "v1")
			write := func(spec string) string {
				object := fixture.Object(widgets, "v1", "w", spec).Object
				assert.Equal(t, open.Read(object), schema.Read(object), "a fence prunes nothing")
				bySchema, byRules := schema.Validate(t.Context(), schema.Read(object))
				return fmt.Sprint(append(bySchema, byRules...))
			}
			for _, spec := range test.refused {
				assert.Contains(t, write(spec), "crd-manager is about to remove or retype this field", spec)
			}
			for _, spec := range test.allowed {
				assert.Equal(t, "[]", write(spec), spec)
			}
		})
	}
}
