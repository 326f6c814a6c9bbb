package admission_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// The chart's webhook configuration names this key.
const detourKey = "crdmanager.cattle.io/webhook-detour"

func twoSchemas() *fixture.CRD {
	return definition(fixture.Version("v1", size), fixture.Version("v2", size+colour))
}

func TestVersionsThatComeToDifferTakeThreeCalls(t *testing.T) {
	twoSubresources, withStatus := definition(fixture.Version("v1", size), fixture.Version("v2", size)), v1(size)
	status := &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	twoSubresources.Spec.Versions[0].Subresources = status
	withStatus.Spec.Versions[0].Subresources = status
	for name, r := range map[string]*review{
		"in their schemas":      newReview(t, twoSchemas(), v1(size)),
		"in their subresources": newReview(t, twoSubresources, withStatus),
	} {
		t.Run(name, func(t *testing.T) {
			r.t = t
			sent := r.sent
			response, first := r.ask()
			assert.Equal(t, sent.Spec, first.Spec)
			assert.Equal(t, "true", first.Labels[detourKey], "the label has the second webhook called")
			assert.Empty(t, response.Warnings)

			r.sent = first
			response, second := r.ask()
			assert.Equal(t, []compat.Version{
				{Name: "v1", Served: true}, {Name: "v2", Served: true, Storage: true},
			}, second.Spec.Versions)
			assert.NotContains(t, second.Labels, detourKey)
			assert.NotEmpty(t, response.Warnings)

			r.sent = second
			_, third := r.ask()
			assert.Equal(t, r.live.Spec, third.Spec)
			assert.Equal(t, r.live.Labels, third.Labels)
			assert.Empty(t, third.Annotations)
			assert.Len(t, r.prevented, 1)
		})
	}
}

func TestVersionsThatDifferAlreadyTakeOneCall(t *testing.T) {
	r := newReview(t, twoSchemas(), definition(fixture.Version("v1", size), fixture.Version("v2", colour)))
	_, stored := r.ask()
	assert.Equal(t, r.live.Spec, stored.Spec)
	assert.NotContains(t, stored.Annotations, detourKey)
}

func TestAnnotationOfAnotherDetourIsNotFollowed(t *testing.T) {
	for name, key := range map[string]string{"an earlier write's": "ours 6 ", "another manager's": "theirs 7 "} {
		t.Run(name, func(t *testing.T) {
			r := newNarrowing(t)
			r.sent.Annotations = map[string]string{detourKey: key + string(r.encode(v1(shape).Spec))}
			_, stored := r.ask()
			require.Equal(t, r.live.Spec, stored.Spec)
			assert.NotContains(t, stored.Annotations, detourKey)
		})
	}
}
