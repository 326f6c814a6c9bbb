package harm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func scaled(crd *fixture.CRD, replicas string) *fixture.CRD {
	crd.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{Scale: &harm.Scale{
		SpecReplicasPath: ".spec." + replicas, StatusReplicasPath: ".status.size", LabelSelectorPath: new(".spec.selector"),
	}}
	return crd
}

func TestScaleSubresource(t *testing.T) {
	const fields = size + "count: {x-kubernetes-int-or-string: true}, selector: {" + free + "}"
	const invalid = "SubresourceChanged:scale BecomesInvalid "
	plain, bySize, byCount := v1(fields), scaled(v1(fields), "size"), scaled(v1(fields), "count")
	for _, test := range []struct {
		name          string
		live, desired *fixture.CRD
		object, harms string
	}{
		{"zero", plain, bySize, "size: 0", ""},
		{"no value", plain, bySize, "", ""},
		{"negative", plain, bySize, "size: -1", invalid + "spec.size"},
		{"past 32 bits", plain, bySize, "size: 2147483648", invalid + "spec.size"},
		{"a string", plain, byCount, "count: 50%", invalid + "spec.count"},
		{"a selector that is no string", plain, bySize, "selector: {app: a}", invalid + "spec.selector"},
		{"its path changes", bySize, byCount, "size: 1, count: -1", invalid + "spec.count"},
		{"invalid already", bySize, byCount, "selector: {app: a}", ""},
		{"it goes", bySize, plain, "size: -1", ""},
		{"in the next version", plain, scaled(v2(fields), "size"), "size: -1",
			"VersionRemoved:v1 BecomesInvalid spec.size; VersionRemoved:v1 CannotBeRewritten spec.size"},
	} {
		t.Run(test.name, func(t *testing.T) {
			harms, _ := judge(t, update{live: test.live, desired: test.desired, object: test.object})
			assert.Equal(t, test.harms, strings.Join(harms, "; "))
		})
	}

	adding := update{live: plain, desired: bySize}
	assert.True(t, adding.change(t).NeedsInspection())
	assert.False(t, adding.change(t).AcceptsAll())
	adding.accept = []string{"SubresourceChanged:scale"}
	assert.True(t, adding.change(t).AcceptsAll())
}
