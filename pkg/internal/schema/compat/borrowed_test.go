package compat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestGraftLeavesNoRuleThatReadsAnUntypedNode(t *testing.T) {
	const typed, untyped = "{x-kubernetes-int-or-string: true}", "{x-kubernetes-preserve-unknown-fields: true}"
	const object = "{type: object, properties: {x: {type: string}}}"
	fields := func(a, rules string) string {
		return "type: object, properties: {a: " + a + ", b: {type: string}}, x-kubernetes-validations: [" + rules + "]"
	}
	list := func(items, rules string) string {
		return "type: array, items: " + items + ", x-kubernetes-validations: [" + rules + "]"
	}
	for _, test := range []struct{ node, donor, want string }{
		{fields(typed, "{rule: has(self.a)}, {rule: has(self.b)}"), fields(object, ""), fields(untyped, "{rule: has(self.b)}")},
		{list(typed, "{rule: size(self) < 2}"), list(object, ""), list(untyped, "")},
	} {
		grafted := compat.Kept.Into(withField(test.node), "v1", compat.RootSchema(withField(test.donor), "v1"), true)
		assert.Equal(t, fixture.YAML(withField(test.want)), fixture.YAML(grafted))
	}
}
