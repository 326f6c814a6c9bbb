package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func TestWiden(t *testing.T) {
	const size, colour, shape = "size: {type: integer, maximum: 5, description: ours},", "colour: {type: string, enum: [red]},",
		"shape: {type: string},"
	for name, test := range map[string]struct {
		theirs, want string
		kept         int
		validation   bool
	}{
		"older, and looser": {"size: {type: integer, nullable: true}", size + colour, 1, true},
		"only looser":       {"size: {type: integer}, colour: {type: string}", size + colour, 0, true},
		"only reworded":     {"size: {type: integer, maximum: 5}," + colour, size + colour, 0, false},
		"adds and removes":  {"size: {type: integer, maximum: 9}," + shape, size + colour + shape, 1, true},
		"newer": {"size: {type: integer, maximum: 9}," + colour + shape,
			"size: {type: integer, maximum: 9, description: ours}," + colour + shape, 0, false},
		"other enum values":   {size + "colour: {type: string, enum: [blue]}", size + "colour: {type: string, enum: [red, blue]}", 1, false},
		"retypes":             {"size: {type: string}," + colour, size + colour, 1, false},
		"tightens and adds":   {"size: {type: integer, maximum: 2}," + colour + shape, size + colour + shape, 1, false},
		"frees a typed field": {"size: {x-kubernetes-preserve-unknown-fields: true}," + colour, size + colour, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			stored := func(properties string) *plan.CRD {
				return &plan.CRD{Spec: *fixture.Stored(fixture.Simple("widgets.example.com", properties))}
			}
			theirs := &stored(test.theirs).Spec
			widening := plan.Widen(stored(size+colour), theirs, nil)
			assert.Equal(t, fixture.YAML(stored(test.want).Spec), fixture.YAML(*widening.Spec))
			assert.Len(t, widening.Kept, test.kept)
			assert.Equal(t, test.validation, widening.KeptValidation)
			again := &plan.CRD{Spec: *widening.Spec}
			assert.Same(t, &again.Spec, plan.Widen(again, theirs, nil).Spec, "the same write again changes nothing")
		})
	}
}

func TestWidenAcrossVersionsAndConversion(t *testing.T) {
	const size, shape = "size: {type: integer},", "shape: {type: string},"
	spec := func(url string, versions ...compat.Version) *compat.Spec {
		spec := fixture.Stored(fixture.New("widgets.example.com", versions...))
		if url != "" {
			spec.Conversion = &apiextv1.CustomResourceConversion{
				Strategy: apiextv1.WebhookConverter,
				Webhook:  &apiextv1.WebhookConversion{ClientConfig: &apiextv1.WebhookClientConfig{URL: &url}},
			}
		}
		return spec
	}
	widen := func(live, theirs *compat.Spec, accepted ...compat.Accept) *compat.Spec {
		return plan.Widen(&plan.CRD{Spec: *live}, theirs, accepted).Spec
	}
	v := fixture.Version
	widened := widen(spec("", v("v2", size), v("v1", size)), spec("", v("v1", size), v("v2", size+shape)))
	assert.Equal(t, "v1", compat.StorageVersion(widened))
	assert.NotNil(t, fieldpath.Find(compat.RootSchema(widened, "v1"), "spec.shape"), "the storage version keeps what goes in")

	live := spec("https://new.example.com", v("v1", size+shape))
	assert.Equal(t, live, widen(live, spec("https://old.example.com", v("v1", size))), "an old copy's address stays out")
	assert.True(t, compat.Equal(live, widen(spec("", v("v1", size+shape)), live)), "a webhook that is set at run time goes in")

	live = spec("", v("v1", size))
	assert.Equal(t, live,
		widen(live, spec("", v("v1", size+shape)), compat.Accept{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.shape"}}),
		"an accepted removal stays removed")
}
