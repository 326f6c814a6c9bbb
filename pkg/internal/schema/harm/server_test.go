package harm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/version"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

func kubernetes(minor int) validate.Server {
	return validate.ServerOf(version.Info{
		GitVersion: fmt.Sprintf("v1.%d.3+k3s1", minor), MinCompatibilityMajor: "1", MinCompatibilityMinor: fmt.Sprint(minor - 1),
	})
}

func TestEachServerRefusesWhatItKnowsOf(t *testing.T) {
	const always, never = 0, 100
	for _, test := range []struct {
		schema, value string
		refusedSince  int
	}{
		{whole + ", format: int32, maximum: 4294967295", "1", 36},
		{whole + ", format: int32", "4294967295", 36},
		{whole + ", minimum: -9223372036854775808", "1", 36},
		{whole + ", minimum: 0.5", "1", 36},
		{"type: number, format: float", "1.0e+39", 36},
		{text + ", format: k8s-short-name", "NOT_SO", 35},
		{whole + ", format: int32, maximum: 4294967295", "4294967296", always},
		{whole + ", minimum: 0.5", "-1", always},
		{whole + ", minimum: 0.5", "x", always},
		{text + ", format: date", "soon", always},
		{whole + ", format: uint8", "300", never},
		{"type: object, required: [a], properties: {a: {type: string, default: x}}", "{}", never},
	} {
		for minor, server := range map[int]validate.Server{always: {}, 34: kubernetes(34), 35: kubernetes(35), 36: kubernetes(36)} {
			schema, err := server.Compile(compat.RootSchema(fixture.Stored(field(test.schema)), "v1"))
			require.NoError(t, err)
			paths, _ := harm.InvalidPaths(t.Context(), schema, nil, fixture.Object(widgets, "v1", "w", "f: "+test.value).Object)
			assert.Equal(t, minor >= test.refusedSince, len(paths) > 0, "%s in {%s} on 1.%d", test.value, test.schema, minor)
			assert.Subset(t, []fieldpath.Path{"spec.f"}, paths)
		}
	}
}

func TestNarrowerFormatHarmsWhereTheServerChecksIt(t *testing.T) {
	narrowing := update{live: field(whole + ", format: int64"), desired: field(whole + ", format: int32"), object: "f: 4294967295"}
	for minor, want := range map[int][]string{35: nil, 36: {"FormatChanged:spec.f BecomesInvalid spec.f"}} {
		narrowing.server = kubernetes(minor)
		harms, _ := judge(t, narrowing)
		assert.Equal(t, want, harms, minor)
	}
}

func TestDefaultIsRefusedOnlyIfEveryServerDoes(t *testing.T) {
	for schema, isValid := range map[string]bool{
		whole + ", format: int32, maximum: 4294967295, default: 1":          true,
		whole + ", minimum: -9223372036854775808, default: 1":               true,
		whole + ", format: int32, maximum: 4294967295, default: 4294967296": false,
	} {
		err := validate.Spec(t.Context(), fixture.Stored(field(schema)))
		assert.Equal(t, isValid, err == nil, "%s: %v", schema, err)
	}
}
