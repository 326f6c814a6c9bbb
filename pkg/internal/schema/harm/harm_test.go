package harm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	size   = "size: {type: integer},"
	colour = "colour: {type: string},"
	text   = "type: string"
	whole  = "type: integer"
	free   = "type: object, x-kubernetes-preserve-unknown-fields: true"
	withA  = "type: object, properties: {a: {type: string}}"
	withAB = "type: object, properties: {a: {type: string}, b: {type: string}}"
)

func v1(properties string) *fixture.CRD { return fixture.Simple(widgets, properties) }

func v2(properties string) *fixture.CRD {
	return fixture.New(widgets, fixture.Version("v2", properties))
}

// both serves two versions, and stores at v2.
func both(inV1, inV2 string) *fixture.CRD {
	return fixture.New(widgets, fixture.Version("v1", inV1), fixture.Version("v2", inV2))
}

func field(schema string) *fixture.CRD { return v1("f: {" + schema + "}") }

func listOf(items string) string { return "type: array, items: {" + items + "}" }

func mapOf(values string) string { return "type: object, additionalProperties: {" + values + "}" }

func rule(expression string) string {
	return ", x-kubernetes-validations: [{rule: '" + expression + "'}]"
}

// Each row changes the schema of spec.f, and has one value that is harmed and one that is not.
func TestChangeToOneField(t *testing.T) {
	for _, test := range []struct{ name, live, desired, harmed, harm, unharmed string }{
		{"field removed", withAB, withA, "{b: x}", "FieldRemoved:spec.f.b LosesValue spec.f.b", "{a: x}"},
		{"an empty string is a value", withAB, withA, "{b: ''}", "FieldRemoved:spec.f.b LosesValue spec.f.b", "{}"},
		{"field removed in a list", listOf(withAB), listOf(withA), "[{a: x}, {b: x}]", "FieldRemoved:spec.f[].b LosesValue spec.f[].b",
			"[{a: x}]"},
		{"field removed in a map", mapOf(withAB), mapOf(withA), "{k: {b: x}}", "FieldRemoved:spec.f{}.b LosesValue spec.f{}.b", "{b: {a: x}}"},
		{"map values removed", mapOf(text), "type: object", "{k: x}", "FieldRemoved:spec.f{} LosesValue spec.f{}", "{}"},
		{"removed with its default", "type: object, properties: {b: {type: string, default: d}}", "type: object",
			"{b: x}", "FieldRemoved:spec.f.b LosesValue spec.f.b", "{}"},
		{"undeclared fields pruned", withA + ", x-kubernetes-preserve-unknown-fields: true", withA,
			"{z: {deep: 1}}", "UnknownFieldsPruned:spec.f LosesValue spec.f.z", "{a: x}"},
		{"free-form field declared", free, free + ", properties: {a: {type: string}}", "{a: 1}",
			"FieldTyped:spec.f.a BecomesInvalid spec.f.a; FieldTyped:spec.f.a LosesValue spec.f.a", "{a: x, z: 1}"},
		{"free-form field declared, with less in it", free, free + ", properties: {o: {" + withA + "}}",
			"{o: {z: 1}}", "FieldTyped:spec.f.o LosesValue spec.f.o.z", "{o: {a: x}}"},
		{"null forbidden", text + ", nullable: true", text, "null", "NullableRemoved:spec.f LosesValue spec.f", "x"},
		{"type narrowed", "x-kubernetes-int-or-string: true", whole, "x",
			"TypeChanged:spec.f BecomesInvalid spec.f; TypeChanged:spec.f LosesValue spec.f", "1"},
		{"number past every integer", "type: number", whole, "1.0e+30",
			"TypeChanged:spec.f BecomesInvalid spec.f; TypeChanged:spec.f LosesValue spec.f", "1"},
		{"map becomes fields", mapOf(text), withA, "{z: x}", "TypeChanged:spec.f LosesValue spec.f{}", "{a: x}"},
		{"field required", withAB, withAB + ", required: [b]", "{a: x}", "RequiredAdded:spec.f.b BecomesInvalid spec.f.b", "{b: x}"},
		{"enum value removed", text + ", enum: [a, b]", text + ", enum: [a]", "b", "EnumValueRemoved:spec.f BecomesInvalid spec.f", "a"},
		{"enum added", text, text + ", enum: [a]", "b", "EnumAdded:spec.f BecomesInvalid spec.f", "a"},
		{"maximum lowered", whole, whole + ", maximum: 5", "6", "BoundTightened:spec.f BecomesInvalid spec.f", "5"},
		{"list shortened", listOf(text), listOf(text) + ", maxItems: 1", "[a, b]", "BoundTightened:spec.f BecomesInvalid spec.f", "[a]"},
		{"bound in a list", listOf(text), listOf(text + ", maxLength: 1"), "[a, bb]", "BoundTightened:spec.f[] BecomesInvalid spec.f[]", "[a]"},
		{"bound under a dotted key", mapOf(text), mapOf(text + ", maxLength: 1"), "{a: x, a.b: xx}",
			"BoundTightened:spec.f{} BecomesInvalid spec.f{}", "{a.b: x}"},
		{"pattern added", text, text + ", pattern: ^a", "b", "PatternChanged:spec.f BecomesInvalid spec.f", "ab"},
		{"format added", text, text + ", format: date", "soon", "FormatChanged:spec.f BecomesInvalid spec.f", "'2020-01-02'"},
		{"list becomes a set", listOf(text), listOf(text) + ", x-kubernetes-list-type: set", "[a, a]",
			"ListTypeChanged:spec.f BecomesInvalid spec.f[]", "[a, b]"},
		{"rule added", whole, whole + rule("self < 5"), "5", "RuleAdded:spec.f BecomesInvalid spec.f", "4"},
		{"of two changes, the bound is to blame", text, text + ", maxLength: 2, pattern: ^a", "aaa",
			"BoundTightened:spec.f BecomesInvalid spec.f", "aa"},
		{"of two changes, the rule is to blame", whole, whole + ", maximum: 9" + rule("self != 3"), "3",
			"RuleAdded:spec.f BecomesInvalid spec.f", "4"},
		{"of two bounds, the nearer is to blame", listOf(text), listOf(text+", maxLength: 1") + ", maxItems: 5",
			"[aa]", "BoundTightened:spec.f[] BecomesInvalid spec.f[]", "[a]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			harms, _ := judge(t, update{live: field(test.live), desired: field(test.desired), object: "f: " + test.harmed})
			assert.Equal(t, test.harm, strings.Join(harms, "; "))
			harms, _ = judge(t, update{live: field(test.live), desired: field(test.desired), object: "f: " + test.unharmed})
			assert.Empty(t, harms)
		})
	}
}

func TestUpdates(t *testing.T) {
	const smallSize = "size: {type: integer, maximum: 5},"
	const kept = "colour: {type: string, description: '" + string(compat.Kept) + "'}"
	for _, test := range []struct {
		name string
		update
		harms []string
	}{
		{"only additions", update{live: v1(size), desired: v1(size + colour), object: "size: 1"}, nil},
		{"two harms to one object", update{live: v1(size + colour), desired: v1(smallSize), object: "size: 9, colour: red"},
			[]string{"BoundTightened:spec.size BecomesInvalid spec.size", "FieldRemoved:spec.colour LosesValue spec.colour"}},
		{"one of them accepted", update{live: v1(size + colour), desired: v1(smallSize), object: "size: 9, colour: red",
			accept: []string{"FieldRemoved:spec.colour"}},
			[]string{"BoundTightened:spec.size BecomesInvalid spec.size"}},
		{"accepted from above",
			update{live: v1(size + colour), desired: v1(size), object: "colour: red", accept: []string{"FieldRemoved:spec"}}, nil},
		{"another kind accepted",
			update{live: v1(size + colour), desired: v1(size), object: "colour: red", accept: []string{"TypeChanged:spec.colour"}},
			[]string{"FieldRemoved:spec.colour LosesValue spec.colour"}},
		{"zero is a value", update{live: v1(size + colour), desired: v1(colour), object: "size: 0"},
			[]string{"FieldRemoved:spec.size LosesValue spec.size"}},
		{"invalid already, in the same way",
			update{live: v1(smallSize), desired: v1("size: {type: integer, maximum: 5, minimum: 1}"), object: "size: 9"}, nil},
		{"invalid already, but in another way",
			update{live: v1(smallSize), desired: v1("size: {type: integer, maximum: 5, multipleOf: 2}"), object: "size: 9"},
			[]string{"BoundTightened:spec.size BecomesInvalid spec.size"}},
		{"invalid already, and losing a value", update{live: v1(smallSize + colour), desired: v1(smallSize), object: "size: 9, colour: red"},
			[]string{"FieldRemoved:spec.colour LosesValue spec.colour"}},
		{"a rule on transitions", update{live: field(whole), desired: field(whole + rule("self == oldSelf")), object: "f: 1"}, nil},
		{"a new default, where the object has its own value",
			update{live: field(whole + ", default: 1"), desired: field(whole + ", default: 2"), object: "f: 3"}, nil},

		{"version replaced by its like", update{live: v1(size), desired: v2(size), object: "size: 1"}, nil},
		{"version replaced, less a field in use", update{live: v1(size + colour), desired: v2(size), object: "colour: red"},
			[]string{"VersionRemoved:v1 LosesValue spec.colour"}},
		{"version replaced, less an unused field", update{live: v1(size + colour), desired: v2(size), object: "size: 1"}, nil},
		{"version's removal accepted",
			update{live: v1(size + colour), desired: v2(size), object: "colour: red", accept: []string{"VersionRemoved:v1"}}, nil},
		{"version replaced by a stricter one", update{live: v1(size), desired: v2(smallSize), object: "size: 9"},
			[]string{"VersionRemoved:v1 BecomesInvalid spec.size"}},
		{"storage moves to a version without the field", update{live: v1(size + colour), desired: both(size+colour, size), object: "colour: red"},
			[]string{"StorageChanged:v2 LosesValue spec.colour"}},
		{"storage moves to a stricter version, and the old one stays",
			update{live: v1(size), desired: both(size, smallSize), object: "size: 9"}, nil},
		{"a version that was once stored goes",
			update{live: both(size+colour, size), desired: v2(size), stored: []string{"v1", "v2"}, object: "colour: red"},
			[]string{"VersionRemoved:v1 LosesValue spec.colour"}},
		{"a version that was once stored loses a field",
			update{live: both(size+colour, size), desired: both(size, size), stored: []string{"v1", "v2"}, object: "colour: red"},
			[]string{"FieldRemoved:spec.colour LosesValue spec.colour"}},
		{"a default of the old version, which a migration stored",
			update{live: both(size+"colour: {type: string, default: red}", size+kept), desired: v2(size), object: "colour: red"}, nil},
		{"another value in its place",
			update{live: both(size+"colour: {type: string, default: red}", size+kept), desired: v2(size), object: "colour: blue"},
			[]string{"VersionRemoved:v1 LosesValue spec.colour"}},
		{"a version that was never stored goes", update{live: both(size+colour, size), desired: v2(size), object: "size: 1"}, nil},
		{"already at the new version, with a field that the old one hides", update{live: both("f: {"+withA+"}", "f: {"+withAB+", required: [b]}"),
			desired: v2("f: {" + withAB + ", required: [b]}"), stored: []string{"v1", "v2"}, object: "f: {a: x, b: x}"}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			harms, _ := judge(t, test.update)
			assert.Equal(t, test.harms, harms)
		})
	}
}
