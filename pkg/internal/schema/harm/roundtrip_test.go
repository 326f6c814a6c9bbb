package harm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestValueThatAWebhookDropsIsLost(t *testing.T) {
	const fields = size + colour + `tier: {type: string, default: low}, tags: {type: array, items: {type: string}},
		keep: {type: object, default: {days: 3}, properties: {days: {type: integer}}}`
	live, desired := fixture.Stored(both(fields, size)), fixture.Stored(v2(size))
	live.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter}
	desired.Conversion = live.Conversion
	change := harm.Change{
		Live: live, Desired: desired, StoredVersions: []string{"v1", "v2"},
		Findings: []compat.Finding{{Kind: compat.VersionRemoved, Subject: "v1"}},
	}
	require.Equal(t, []string{"v1"}, change.RoundTrips())
	for _, test := range []struct {
		name, sent, returned string
		outcome              harm.Outcome
		lost                 string
	}{
		{"dropped", "size: 1, colour: red", "size: 1", harm.HasNoEffect, "spec.colour"},
		{"dropped, and edits are refused", "colour: red", "", harm.Untold, "spec.colour"},
		{"an item dropped", "tags: [a, b]", "tags: [a]", harm.HasNoEffect, "spec.tags[]"},
		{"respelt", "size: 1, colour: red", "size: 1, colour: RED", harm.Untold, ""},
		{"a zero value omitted", "size: 0, colour: red", "colour: red", harm.DoesNotFit, ""},
		{"defaults", "tier: low, keep: {days: 3}", "", harm.HasNoEffect, ""},
		{"a value in the place of a default", "tier: high", "", harm.HasNoEffect, "spec.tier"},
		{"moved", "colour: red", "tags: [red]", harm.Untold, ""},
		{"moved and respelt", "colour: red", "tags: [RED]", harm.Shows, ""},
		{"dropped, and its like is there by chance", "colour: red", "tags: [red]", harm.HasNoEffect, "spec.colour"},
	} {
		judge, err := harm.NewJudge(change)
		require.NoError(t, err)
		returned := fixture.Object(widgets, "v1", "w", test.returned).Object
		harms, err := judge.RoundTripHarms(viewsOf(test.sent, "size: 1"), "v1", returned, answering(test.outcome))
		require.NoError(t, err)
		assert.Equal(t, test.lost, strings.Join(pathsOf(harms), " "), test.name)
		for _, h := range harms {
			assert.Equal(t, "VersionRemoved:v1", h.Finding.ID(), test.name)
		}
	}
}
