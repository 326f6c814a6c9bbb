package compat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const fieldA, fieldB = "a: {type: string},", "b: {type: string},"

func specOf(versions ...compat.Version) *compat.Spec {
	return fixture.Stored(fixture.New(widgets, versions...))
}

func v1(properties string) *compat.Spec { return specOf(fixture.Version("v1", properties)) }

func edited(spec *compat.Spec, edit func(*compat.Spec)) *compat.Spec {
	spec = spec.DeepCopy()
	edit(spec)
	return spec
}

func addStatus(spec *compat.Spec) {
	spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
}

func TestGaps(t *testing.T) {
	scale := func(path string) *compat.Spec {
		return edited(v1(fieldA), func(s *compat.Spec) {
			s.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{
				Scale: &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: path},
			}
		})
	}
	writesStatus := specOf(fixture.VersionOf("v1", fixture.Schema("{type: object, properties: {status: {type: object}}}")))
	two := specOf(fixture.Version("v1", fieldA), fixture.Version("v2", fieldA+fieldB))
	storesV1 := compat.WithVersions(two, func(v *compat.Version) { v.Storage = v.Name == "v1" })
	newerLacksB := specOf(fixture.Version("v1", fieldA+fieldB), fixture.Version("v2", fieldA))
	converted := edited(storesV1, func(s *compat.Spec) { s.Conversion.Strategy = apiextv1.WebhookConverter })
	scaleStatus := edited(scale(".spec.a"), func(s *compat.Spec) { s.Versions[0].Subresources.Scale.StatusReplicasPath = ".status.a" })
	for _, test := range []struct {
		name         string
		live, want   *compat.Spec
		id, text     string
		breaksWrites bool
		// closedBy is the finding of the update from live to want that closes the gap.
		closedBy []string
	}{
		{name: "live has more", live: v1(fieldA + fieldB), want: v1(fieldA)},
		{name: "live prunes nothing", live: edited(v1(fieldA), func(s *compat.Spec) { s.PreserveUnknownFields = true }), want: v1(fieldB)},
		{name: "a status subresource, and no status", live: edited(v1(fieldA), addStatus), want: v1(fieldA)},
		{name: "a webhook converts", live: converted, want: two},
		{"field", v1(fieldA), v1(fieldB), "FieldMissing:spec.b", "field spec.b in v1", false, nil},
		{"version", v1(fieldA), two, "VersionMissing:v2", "version v2", false, nil},
		{"version not served", edited(two, func(s *compat.Spec) { s.Versions[0].Served = false }), two, "VersionMissing:v1", "version v1",
			false, nil},
		{"field that storage prunes", storesV1, two, "FieldMissing:spec.b", "field spec.b in v1", false, []string{"StorageChanged:v2"}},
		{"field that a newer storage version prunes", newerLacksB, v1(fieldA + fieldB), "FieldMissing:spec.b", "field spec.b in v2", false,
			[]string{"StorageChanged:v1"}},
		{"field that only a missing webhook would keep", storesV1, converted, "FieldMissing:spec.b", "field spec.b in v1", false, nil},
		{"scale of another status", scale(".spec.a"), scaleStatus, "SubresourceMissing:scale", "the scale subresource in v1", true,
			[]string{"SubresourceChanged:scale"}},
		{"type", v1(fieldA + fieldB), v1("a: {type: integer}"), "TypeMismatch:spec.a", "field spec.a as integer in v1 (it is string)", true,
			[]string{"TypeChanged:spec.a"}},
		{"status subresource", v1(fieldA), edited(v1(fieldA), addStatus), "SubresourceMissing:status", "the status subresource in v1", true, nil},
		{"unexpected status subresource", edited(writesStatus, addStatus), writesStatus, "SubresourceUnexpected:status",
			"a status that is written with its object in v1 (it has the status subresource)", true, []string{"SubresourceRemoved:status"}},
		{"scale of another field", scale(".spec.a"), scale(".spec.b"), "SubresourceMissing:scale", "the scale subresource in v1", true,
			[]string{"SubresourceChanged:scale"}},
		{"scope", edited(v1(fieldA), func(s *compat.Spec) { s.Scope = apiextv1.ClusterScoped }), v1(fieldA),
			"IdentityMismatch:Namespaced/Widget", "the scope and kind Namespaced/Widget", true, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			gaps := compat.Gaps(test.live, test.want)
			if test.id == "" {
				assert.Empty(t, gaps)
				return
			}
			require.Len(t, gaps, 1)
			assert.Equal(t, test.id, gaps[0].ID())
			assert.Equal(t, test.text, gaps[0].String())
			assert.Equal(t, test.breaksWrites, gaps[0].BreaksWrites())
			var closedBy []string
			for _, finding := range compat.Compare(test.live, test.want).Findings {
				if gaps[0].IsClosedBy(finding) {
					closedBy = append(closedBy, finding.ID())
				}
			}
			assert.Equal(t, test.closedBy, closedBy)
		})
	}
}
