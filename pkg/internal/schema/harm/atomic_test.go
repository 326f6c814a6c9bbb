package harm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestListOrMapThatBecomesAtomic(t *testing.T) {
	const (
		item = "type: object, required: [k], properties: {k: {type: string}, v: {type: string, default: d}}"
		a, b = `'k:{"k":"a"}': {".": {}, "f:k": {}}`, `'k:{"k":"b"}': {".": {}, "f:k": {}}`
		vOfA = `'k:{"k":"a"}': {"f:v": {}}`

		listIsLost = "ListTypeChanged:spec.f LosesValue spec.f"
	)
	list, atomicMap := listOf(item), mapOf(text)+", x-kubernetes-map-type: atomic"
	keyed := list + ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k]"
	owner := func(operation, fields string) any {
		return fixture.Content(fmt.Sprintf(`{operation: %s, fieldsV1: {"f:spec": {"f:f": {%s}}}}`, operation, fields))
	}
	applier := func(fields string) any { return owner("Apply", fields) }
	updater := func(fields string) any { return owner("Update", fields) }
	for _, test := range []struct {
		name, live, desired, value string
		owners                     []any
		harm                       string
	}{
		{"two appliers", keyed, list, "[{k: a}, {k: b}]", []any{applier(a), applier(b)}, listIsLost},
		{"an applier and a controller", keyed, list, "[{k: a}, {k: b}]", []any{applier(a), updater(b)}, listIsLost},
		{"two parts of one item", keyed, list, "[{k: a, v: x}]", []any{applier(a), applier(vOfA)}, listIsLost},
		{"one applier", keyed, list, "[{k: a}, {k: b}]", []any{applier(a + "," + b)}, ""},
		{"two appliers of the same", keyed, list, "[{k: a}]", []any{applier(a), applier(a)}, ""},
		{"no applier", keyed, list, "[{k: a}, {k: b}]", []any{updater(a), updater(b)}, ""},
		{"the other owns a default", keyed, list, "[{k: a, v: d}]", []any{applier(a), updater(vOfA)}, ""},
		{"the other way", list, keyed, "[{k: a}, {k: b}]", []any{applier(a), applier(b)}, ""},
		{"a set", listOf(text) + ", x-kubernetes-list-type: set", listOf(text), "[a, b]",
			[]any{applier(`'v:"a"': {}`), applier(`'v:"b"': {}`)}, listIsLost},
		{"a map", mapOf(text), atomicMap, "{a: x, b: x}",
			[]any{applier(`"f:a": {}`), applier(`"f:b": {}`)}, "MapTypeChanged:spec.f LosesValue spec.f"},
		{"maps that have one owner each", mapOf(mapOf(text)), mapOf(atomicMap), "{a: {k: x}, b: {l: x}}",
			[]any{applier(`"f:a": {"f:k": {}}`), applier(`"f:b": {"f:l": {}}`)}, ""},
		{"a free-form map is declared", free, free + ", properties: {m: {" + atomicMap + "}}", "{m: {a: x, b: x}}",
			[]any{applier(`"f:m": {"f:a": {}}`), applier(`"f:m": {"f:b": {}}`)}, "FieldTyped:spec.f.m LosesValue spec.f.m"},
	} {
		t.Run(test.name, func(t *testing.T) {
			live, desired := field(test.live), field(test.desired)
			harms, _ := judge(t, update{live: live, desired: desired, object: "f: " + test.value, owners: test.owners})
			assert.Equal(t, test.harm, strings.Join(harms, "; "))
		})
	}
}
