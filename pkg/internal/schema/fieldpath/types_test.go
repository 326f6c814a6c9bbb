package fieldpath_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func TestMismatches(t *testing.T) {
	const (
		text, whole = "{type: string}", "{type: integer}"
		either      = "{x-kubernetes-int-or-string: true}"
		anything    = "{x-kubernetes-preserve-unknown-fields: true}"
		free        = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
		resource    = "{type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-embedded-resource: true}"
	)
	object := func(properties string) string { return "{type: object, properties: {" + properties + "}}" }
	listOf := func(items string) string { return "{type: array, items: " + items + "}" }
	mapOf := func(values string) string { return "{type: object, additionalProperties: " + values + "}" }
	for _, test := range []struct{ name, have, want, mismatches string }{
		{"same type", text, text, "[]"},
		{"another type", text, whole, "[{f string integer}]"},
		{"a number takes an integer", "{type: number}", whole, "[]"},
		{"an integer takes no number", whole, "{type: number}", "[{f integer number}]"},
		{"int-or-string takes a string", either, text, "[]"},
		{"int-or-string takes no boolean", either, "{type: boolean}", "[{f int-or-string boolean}]"},
		{"a string is less than int-or-string", text, either, "[{f string int-or-string}]"},
		{"no type takes any", anything, whole, "[]"},
		{"a string is less than any", text, anything, "[{f string any}]"},
		{"free-form, spelt two ways", free, anything, "[]"},
		{"a resource needs its kind", resource, free, "[{f embedded resource object}]"},
		{"an absent field has no type", object(""), object("a: " + text), "[]"},
		{"under a free-form field", free, object("a: " + text), "[]"},
		{"list items", listOf(text), listOf(whole), "[{f[] string integer}]"},
		{"map values", mapOf(text), mapOf(whole), "[{f{} string integer}]"},
		{"a field that a map governs", mapOf(text), object("a: " + whole), "[{f.a string integer}]"},
		{"only the topmost", listOf(text), mapOf(whole), "[{f array map}]"},
		{"several, by name", object("b: " + text + ", a: " + whole), object("b: " + whole + ", a: " + text),
			"[{f.a integer string} {f.b string integer}]"},
	} {
		found := fieldpath.Mismatches(fixture.Schema(object("f: "+test.have)), fixture.Schema(object("f: "+test.want)))
		assert.Equal(t, test.mismatches, fmt.Sprint(found), test.name)
	}
}
