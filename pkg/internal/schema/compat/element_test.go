package compat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestWhatEachDigestNotices(t *testing.T) {
	before := withField("type: string, enum: [a, b]")
	elements := compat.ElementsOf(before)
	for _, test := range []struct {
		name                       string
		after                      *compat.Spec
		elements, types, validated bool
	}{
		{"reworded", withField("type: string, enum: [a, b], description: d"), false, false, false},
		{"additions", v1("f: {type: string, enum: [a, b, c]}," + fieldA), false, false, false},
		{"enum value gone", withField("type: string, enum: [a]"), true, false, false},
		{"bound added", withField("type: string, enum: [a, b], maxLength: 1"), false, false, true},
		{"status subresource added", edited(before, addStatus), false, true, true},
		{"retyped", withField("type: integer, enum: [a, b]"), false, true, true},
		{"field gone", v1(fieldA), true, true, true},
	} {
		assert.Equal(t, test.elements, !compat.ElementsOf(test.after).Has(elements...), "elements: %s", test.name)
		assert.Equal(t, test.types, compat.TypesOf(elements, before) != compat.TypesOf(elements, test.after), "types: %s", test.name)
		assert.Equal(t, test.validated, compat.ValidationOf(elements, before) != compat.ValidationOf(elements, test.after),
			"validation: %s", test.name)
	}
}

func TestGraft(t *testing.T) {
	const free = "f: {type: object, x-kubernetes-preserve-unknown-fields: true}"
	wanted := compat.ElementsOf(v1(fieldA + fieldB + "f: {type: object, properties: {" + fieldA + "}}")).Has
	for _, test := range []struct{ name, live, donor, want string }{
		{"only what is wanted", fieldA, fieldB + "c: {type: string}", fieldA + fieldB},
		{"into an empty object", "f: {type: object}", "f: {type: object, properties: {" + fieldA + "}}",
			"f: {type: object, properties: {" + fieldA + "}}"},
		{"a field keeps its type", fieldA, "a: {type: integer}", fieldA},
		{"a free-form field stays so", free, "f: {type: object, properties: {" + fieldA + "}}", free},
	} {
		live := v1(test.live)
		assert.Equal(t, v1(test.want), compat.WithFields(live, "v1", compat.RootSchema(v1(test.donor), "v1"), wanted), test.name)
		assert.Equal(t, v1(test.live), live, "the argument is unchanged: %s", test.name)
	}
}

func TestWithoutRulesOnNewFields(t *testing.T) {
	const rule = "x-kubernetes-validations: [{rule: 'true'}]"
	got := compat.WithoutRulesOnNewFields(v1("a: {type: string}"), v1("a: {type: string, "+rule+"}, b: {type: string, "+rule+"}"))
	assert.Equal(t, v1("a: {type: string, "+rule+"},"+fieldB), got)
}
