package compat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func TestAFenceIsAGapForThoseWhoNeedItsField(t *testing.T) {
	specOf := func(properties string) *compat.Spec { return &fixture.Simple("widgets.example.com", properties).Spec }
	live := specOf("a: {type: string, enum: [x]}, b: {type: string, enum: [" + compat.FenceSign + "]}")
	assert.Equal(t, []fieldpath.Path{"spec.b"}, compat.Fenced(live))

	gap := []compat.Gap{{Field: "spec.b (it is fenced, and about to be removed)"}}
	assert.Equal(t, gap, compat.FenceGaps(live, nil, []fieldpath.Path{"spec.b"}))
	assert.Equal(t, gap, compat.FenceGaps(live, specOf("b: {type: string}"), nil))
	assert.Empty(t, compat.FenceGaps(live, specOf("a: {type: string}"), []fieldpath.Path{"spec.a"}))
}

func TestAFenceIsFoundAtAnyDepth(t *testing.T) {
	const fence = "{type: string, enum: [" + compat.FenceSign + "]}"
	for path, schema := range map[fieldpath.Path]string{
		"spec.a":     "{type: string, allOf: [{enum: [" + compat.FenceSign + "]}]}",
		"spec.a.b":   "{type: object, properties: {b: " + fence + "}}",
		"spec.a[]":   "{type: array, items: " + fence + "}",
		"spec.a{}":   "{type: object, additionalProperties: " + fence + "}",
		"spec.a[].b": "{type: array, items: {type: object, properties: {b: " + fence + "}}}",
	} {
		crd := fixture.New("widgets.example.com", fixture.Version("v1", "z: {type: string}"),
			fixture.Version("v2", "z: {type: string}, a: "+schema))
		assert.Equal(t, []fieldpath.Path{path}, compat.Fenced(&crd.Spec))
	}
}
