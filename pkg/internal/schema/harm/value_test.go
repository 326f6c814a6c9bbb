package harm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The object has never stored spec.f, and so reads its default.
func TestDefaultThatChanges(t *testing.T) {
	const (
		changes = "DefaultChanged:spec.f ChangesValue spec.f"
		policy  = "type: object, properties: {keep: {type: integer}, prune: {type: boolean}}"
		filled  = "type: object, properties: {keep: {type: integer}, prune: {type: boolean, default: true}}"
	)
	for _, test := range []struct{ name, schema, before, after, harm string }{
		{"an empty list grows", listOf(text), "[]", "[x]", changes},
		{"a list grows", listOf(text), "[x]", "[x, z]", changes},
		{"a list shrinks", listOf(text), "[x, z]", "[x]", changes},
		{"an item grows", listOf(policy), "[{keep: 3}]", "[{keep: 3, prune: true}]", changes},
		{"an object grows", policy, "{keep: 3}", "{keep: 3, prune: true}", changes},
		{"a map grows", mapOf(text), "{}", "{a: x}", changes},
		{"a free-form value changes", free, "{level: {of: 1}}", "{level: {of: 2}}", changes},
		{"a free-form value grows", free, "{a: 1}", "{a: 1, b: 2}", changes},
		{"a free-form value shrinks", free, "{a: 1, b: 2}", "{a: 1}", changes},
		{"it spells out a default inside it", filled, "{keep: 3}", "{keep: 3, prune: true}", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			live, desired := field(test.schema+", default: "+test.before), field(test.schema+", default: "+test.after)
			harms, _ := judge(t, update{live: live, desired: desired})
			assert.Equal(t, test.harm, strings.Join(harms, "; "))
		})
	}
}
