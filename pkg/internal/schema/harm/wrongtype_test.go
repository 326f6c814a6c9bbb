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

func TestValuesOfTheWrongTypeAreRemovedOnlyAtTheGivenPaths(t *testing.T) {
	root := compat.RootSchema(
		&v1("one: {"+whole+"}, other: {"+whole+"}, list: {"+listOf(whole)+"}, map: {"+mapOf("type: boolean")+"}").Spec, "v1",
	)
	remove, err := harm.WrongTypeRemover(root, []fieldpath.Path{"spec.one", "spec.list[]", "spec.map{}"})
	require.NoError(t, err)
	for _, test := range []struct {
		before, after string
		removed       int
	}{
		{"one: x, other: x", "other: x", 1}, {"one: 1.5", "", 1}, {"one: 1, list: [1, x, [2]]", "one: 1, list: [1]", 2},
		{"map: {a: true, b: {}}", "map: {a: true}", 1}, {"one: 1, list: x", "one: 1, list: x", 0},
	} {
		object := fixture.Object(widgets, "v1", "w", test.before).Object
		assert.Len(t, remove(object), test.removed, test.before)
		assert.Equal(t, fixture.Object(widgets, "v1", "w", test.after).Object, object, test.before)
	}
}
