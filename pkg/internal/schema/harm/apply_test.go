package harm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestVersionThatFailsApply(t *testing.T) {
	for _, test := range []struct {
		name, inV1, inV2, value string
		at                      fieldpath.Path
	}{
		{"it lacks a field", withA, withAB, "{a: x, b: x}", "spec.f.b"},
		{"that field is not set", withA, withAB, "{a: x}", ""},
		{"it lacks a field of an item", listOf(withA), listOf(withAB), "[{b: x}, {b: z}]", "spec.f[].b"},
		{"it has another type", text, whole, "1", "spec.f"},
		{"it has another kind of number", whole, "type: number", "1.5", ""},
		{"it declares nothing there", "type: object", withAB, "{b: x}", ""},
		{"it is free-form further up", free + ", properties: {o: {" + withA + "}}", free, "{o: {b: x}}", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			spec := fixture.Stored(both("f: {"+test.inV1+"}", "f: {"+test.inV2+"}"))
			object := fixture.Object(widgets, "v2", "w", "f: "+test.value)
			object.SetManagedFields([]metav1.ManagedFieldsEntry{
				{Manager: "old", APIVersion: "example.com/v1"}, {Manager: "new", APIVersion: "example.com/v2"},
			})
			failures := harm.ApplyChecker(spec)(object.Object)
			if test.at == "" {
				assert.Empty(t, failures)
				return
			}
			assert.Equal(t, []harm.ApplyFailure{{Manager: "old", Version: "v1", Paths: []fieldpath.Path{test.at}}}, failures)
			assert.Equal(t, []string{"v1"}, harm.VersionsThatFailApply(spec), "a migration moves that entry")
		})
	}
	assert.Empty(t, harm.VersionsThatFailApply(fixture.Stored(both(size+colour, size))))
	assert.Empty(t, harm.VersionsThatFailApply(fixture.Stored(both("f: {"+free+"}", "f: {"+withA+"}"))))
}
