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
