package harm_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// behindWebhook is the move of storage from v1 to v2, with a webhook between the two.
func behindWebhook(inV1, inV2 string) harm.Change {
	desired := fixture.Stored(both(inV1, inV2))
	desired.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter}
	live := compat.WithVersions(desired, func(v *compat.Version) { v.Storage = v.Name == "v1" })
	return harm.Change{Live: live, Desired: desired, Findings: []compat.Finding{{Kind: compat.StorageChanged, Subject: "v2"}}}
}

func viewsOf(atV1, atV2 string) harm.Views {
	return harm.Views{"v1": fixture.Object(widgets, "v1", "w", atV1).Object, "v2": fixture.Object(widgets, "v2", "w", atV2).Object}
}

func answering(outcome harm.Outcome) harm.Prober {
	return func(harm.Probe) (harm.Outcome, error) { return outcome, nil }
}

func pathsOf(harms []harm.Harm) (paths []string) {
	for _, h := range harms {
		paths = append(paths, h.Path.String())
	}
	slices.Sort(paths)
	return paths
}

func TestValueThatStraysInConversionIsProbed(t *testing.T) {
	const fields = size + colour + "tier: {type: string, default: low}, tags: {type: array, items: {type: string}}"
	for _, test := range []struct {
		name, stored string
		outcome      harm.Outcome
		lost         []string
		probes       int
	}{
		{"moved under its name, or a default", "tags: [x], tier: low", harm.HasNoEffect, nil, 0},
		{"renamed", "size: 1", harm.Shows, nil, 1},
		{"renamed, and edits are refused", "size: 1", harm.Untold, nil, 9},
		{"dropped, and its like is there by chance", "size: 1", harm.HasNoEffect, []string{"spec.size"}, 6},
		{"dropped", "colour: red, tags: [a]", harm.HasNoEffect, []string{"spec.colour", "spec.tags[]"}, 12},
		{"one of two equal values", "size: 2, tags: [x], colour: x", harm.DoesNotFit, []string{"spec.colour", "spec.size"}, 6},
		{"respelt", "colour: red", harm.Shows, nil, 1},
		{"a zero value omitted", "colour: ''", harm.HasNoEffect, nil, 6},
		{"a zero value pruned", "colour: ''", harm.DoesNotFit, []string{"spec.colour"}, 3},
		{"nowhere to be seen, and edits are refused", "colour: red", harm.Untold, []string{"spec.colour"}, 9},
	} {
		judge, err := harm.NewJudge(behindWebhook(fields, "amount: {"+whole+"}"))
		require.NoError(t, err)
		views, probes := viewsOf(test.stored, "amount: 1, moved: {tags: [x]}"), 0
		for range 10 {
			harms, err := judge.ConversionHarms(views, func(harm.Probe) (harm.Outcome, error) {
				probes++
				return test.outcome, nil
			})
			require.NoError(t, err)
			assert.Equal(t, test.lost, pathsOf(harms), test.name)
		}
		assert.Equal(t, test.probes, probes, test.name)
	}
}

func TestEditsThatAreTried(t *testing.T) {
	for _, test := range []struct {
		schema, stored string
		edits          []string
	}{
		{text, "red", []string{"", "f: 1red", "f: rec"}},
		{text, "'2020-01-02T03:04:05Z'", []string{"", "f: '12020-01-02T03:04:05Z'", "f: '2020-01-02T03:04:04Z'"}},
		{text + ", enum: [red, blue]", "red", []string{"", "f: blue", "f: rec"}},
		{whole, "5", []string{"", "f: 6", "f: 4"}},
		{listOf(text), "[carried, b]", []string{"f: [carried]", "f: [carried, 1b]", "f: [carried, a]"}},
	} {
		judge, err := harm.NewJudge(behindWebhook("f: {"+test.schema+"}", size))
		require.NoError(t, err)
		var got, want []any
		_, err = judge.ConversionHarms(viewsOf("f: "+test.stored, "f: [carried]"), func(probe harm.Probe) (harm.Outcome, error) {
			edited := runtime.DeepCopyJSON(probe.Object)
			probe.Edit(edited)
			got = append(got, edited["spec"])
			return harm.Untold, nil
		})
		require.NoError(t, err)
		for _, edit := range test.edits {
			want = append(want, fixture.Content("{"+edit+"}"))
		}
		assert.Equal(t, want, got, test.stored)
	}
}

func TestProbeThatFailsStopsOnlyWhatDependsOnIt(t *testing.T) {
	forbidden := errors.New("forbidden")
	refused := func(harm.Probe) (harm.Outcome, error) { return harm.Untold, forbidden }
	for stored, want := range map[string]error{"size: 1": nil, "size: 2": forbidden} {
		judge, err := harm.NewJudge(behindWebhook(size, "amount: {"+whole+"}"))
		require.NoError(t, err)
		harms, err := judge.ConversionHarms(viewsOf(stored, "amount: 1"), refused)
		assert.Equal(t, want, err, stored)
		assert.Empty(t, harms, stored)
	}
}

func TestWhatAWebhookLeavesInAGraft(t *testing.T) {
	const fields = size + `tier: {type: string, default: low},
		keep: {type: object, default: {days: 3}, properties: {days: {type: integer}}}`
	for _, test := range []struct {
		name, atV1, atV2 string
		outcome          harm.Outcome
		lost             []string
	}{
		{"defaults", "tier: low, keep: {days: 3}", "tier: low, keep: {days: 3}", harm.HasNoEffect, nil},
		{"values in their place", "tier: high, keep: {days: 4}", "tier: high, keep: {days: 4}", harm.Shows,
			[]string{"spec.keep", "spec.tier"}},
		{"copied", "size: 7", "size: 7, amount: 7", harm.Shows, nil},
		{"copied, behind a fence", "size: 7", "size: 7, amount: 7", harm.Untold, nil},
		{"equal to another by chance", "size: 7", "size: 7, amount: 7", harm.HasNoEffect, []string{"spec.size"}},
		{"written at the new version", "", "size: 7", harm.Shows, []string{"spec.size"}},
	} {
		change := behindWebhook(fields, "amount: {"+whole+"}")
		change.Live = compat.Kept.Into(change.Live, "v2", compat.RootSchema(change.Live, "v1"), true)
		judge, err := harm.NewJudge(change)
		require.NoError(t, err)
		views := viewsOf(test.atV1, test.atV2)
		bySchema := judge.Harms(t.Context(), views)
		require.NotEmpty(t, bySchema, test.name)
		harms, err := judge.WithoutLeftovers(bySchema, views, answering(test.outcome))
		require.NoError(t, err)
		assert.Equal(t, test.lost, pathsOf(harms), test.name)
	}
}
