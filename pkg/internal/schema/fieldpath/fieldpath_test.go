package fieldpath_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]fieldpath.Path{
		".": "", "spec": "spec", ".spec.a": "spec.a", "spec.a[][].b{}": "spec.a[][].b{}", `spec."a.b"[]`: `spec."a.b"[]`, `"spec".a`: "spec.a",
	} {
		path, err := fieldpath.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, path)
	}
	for _, text := range []string{"", "a..b", "a.", "a[0]", "a[]b", `a."b`, "a b"} {
		_, err := fieldpath.Parse(text)
		assert.ErrorContains(t, err, "is not a field path", text)
	}
}

func TestAnyNameSurvivesAPath(t *testing.T) {
	for _, name := range []string{"", ".", "a.b", "[]", "{}", `"`, `\`, "a b", "größe", "\n", "\xff"} {
		path, err := fieldpath.Parse(fieldpath.Root.Field("spec").Field(name).Items().String())
		require.NoError(t, err, name)
		assert.Equal(t, []fieldpath.Step{{Name: "spec"}, {Name: name}, {Kind: fieldpath.Items}}, path.Steps())
	}
}

func TestCovers(t *testing.T) {
	for other, want := range map[fieldpath.Path]bool{"spec.a": true, "spec.a.b": true, "spec.a[]": true, "spec.a{}": true, "spec.ab": false,
		"spec": false} {
		assert.Equal(t, want, fieldpath.Path("spec.a").Covers(other), other)
		assert.True(t, fieldpath.Root.Covers(other))
	}
}

func TestKeepsAndLacking(t *testing.T) {
	have := fixture.Schema(`{type: object, properties: {
		free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {strict: {type: object}}},
		list: {type: array, items: {type: object, properties: {a: {type: string}}}},
		map: {type: object, additionalProperties: {type: string}}}}`)
	for path, want := range map[fieldpath.Path]bool{
		"metadata.name": true, "free.any.thing": true, "free.strict.a": false, "list[].a": true, "list[].b": false, "list.a": false,
		"map{}": true, "map.key": true, "map.key.deeper": false, "other": false,
	} {
		assert.Equal(t, want, fieldpath.Keeps(have, path), path)
	}
	want := fixture.Schema(`{type: object, properties: {
		kind: {type: string}, free: {type: object, properties: {typed: {type: string}}},
		list: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}},
		other: {type: object, properties: {deep: {type: string}}}}}`)
	assert.Equal(t, []fieldpath.Path{"list[]", "other"}, fieldpath.Lacking(have, want))
}
