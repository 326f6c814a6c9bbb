package harm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestOnlyMisfitsThatWereReportedAreRemoved(t *testing.T) {
	root := compat.RootSchema(&v1("one: {"+whole+"}, other: {"+whole+"}, list: {"+listOf(whole)+"}, map: {"+mapOf("type: boolean")+"}").Spec, "v1")
	report, misfits := harm.Report{}, harm.Misfits{}
	for path, values := range map[fieldpath.Path][]any{"spec.one": {"x", 1.5}, "spec.list[]": {"x", []any{int64(2)}}, "spec.map{}": {harm.Object{}}} {
		for _, value := range values {
			report.Add("default/w", nil, []harm.Harm{{Effect: harm.LosesValue, Path: path, Value: value, Misfit: true}}, harm.Full)
		}
	}
	misfits.Add(report)
	var unreported []any
	remove, err := misfits.Remover(root, func(_ harm.Object, harms []harm.Harm) {
		for _, h := range harms {
			unreported = append(unreported, h.Value)
		}
	})
	require.NoError(t, err)
	for _, test := range []struct {
		before, after string
		unreported    []any
	}{
		{"one: x, other: x", "other: x", nil},
		{"one: 1.5", "", nil},
		{"one: 1, list: [1, x, [2]]", "one: 1, list: [1]", nil},
		{"map: {a: true, b: {}}", "map: {a: true}", nil},
		{"one: 1, list: x", "one: 1, list: x", nil},
		{"one: z", "one: z", []any{"z"}},
		{"list: [x, z]", "list: [x, z]", []any{"x", "z"}},
	} {
		unreported = nil
		object := fixture.Object(widgets, "v1", "w", test.before).Object
		assert.Equal(t, test.before != test.after, remove(object), test.before)
		assert.Equal(t, fixture.Object(widgets, "v1", "w", test.after).Object, object, test.before)
		assert.Equal(t, test.unreported, unreported, test.before)
	}
	assert.False(t, remove(fixture.Object(widgets, "v1", "written-since", "one: x").Object))
}
