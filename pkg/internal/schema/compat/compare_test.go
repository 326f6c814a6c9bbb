package compat_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const widgets = "widgets.example.com"

func withField(schema string) *compat.Spec {
	return fixture.Stored(fixture.Simple(widgets, "f: {"+schema+"}"))
}

func ids(findings []compat.Finding) (ids []string) {
	for _, finding := range findings {
		ids = append(ids, finding.ID())
	}
	return ids
}

func either(old, next string) string {
	return ", allOf: [{anyOf: [{" + old + "}, {" + next +
		"}, {enum: ['(crd-manager allows what either release does, until the update is through)']}]}]"
}

func TestSchemaKeywords(t *testing.T) {
	const (
		text, whole = "type: string", "type: integer"
		free        = "type: object, x-kubernetes-preserve-unknown-fields: true"
		withA       = "type: object, properties: {a: {type: string}}"
		withAB      = "type: object, properties: {a: {type: string}, b: {type: string}}"
		list        = "type: array, items: {type: string}"
		keyed       = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a], items: {required: [a], " + withA + "}"
		ruled       = ", x-kubernetes-validations: [{rule: 'self == self'}]"
		// What the expanded schema is expected to equal.
		live, goal = "<live>", "<goal>"
	)
	for _, test := range []struct{ name, live, goal, finding, expanded string }{
		{"reworded", text + ", description: a", text + ", description: b, title: t, example: e", "", goal},
		{"field added", withA, withAB, "", goal},
		{"field removed", withAB, withA, "FieldRemoved:spec.f.b", live},
		{"field removed in a list", "type: array, items: {" + withAB + "}", "type: array, items: {" + withA + "}", "FieldRemoved:spec.f[].b",
			live},
		{"field removed in a map", "type: object, additionalProperties: {" + withAB + "}",
			"type: object, additionalProperties: {" + withA + "}", "FieldRemoved:spec.f{}.b", live},
		{"renamed by case", withA, "type: object, properties: {A: {type: string}}", "FieldRemoved:spec.f.a",
			"type: object, properties: {a: {type: string}, A: {type: string}}"},
		{"dotted name", "type: object, properties: {a.b: {type: string}}", "type: object", `FieldRemoved:spec.f."a.b"`, live},
		{"map values removed", "type: object, additionalProperties: {" + text + "}", "type: object", "FieldRemoved:spec.f{}", live},
		{"map values added", "type: object", "type: object, additionalProperties: {" + text + "}", "", goal},
		{"free-form field declared", free, free + ", properties: {a: {type: string}}", "FieldTyped:spec.f.a", live},
		{"type changed", text, whole, "TypeChanged:spec.f", live},
		{"fields become a map", withA, "type: object, additionalProperties: {" + text + "}", "TypeChanged:spec.f", live},
		{"embedded resource", free, free + ", x-kubernetes-embedded-resource: true", "TypeChanged:spec.f", live},
		{"integer widened", whole, "type: number", "", goal},
		{"widened to int-or-string", whole, "x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]", "", goal},
		{"widened, with a bound", whole, "type: number, maximum: 5", "BoundTightened:spec.f",
			"type: number" + either("multipleOf: 1", "maximum: 5")},
		{"widened, with a pattern", whole, "x-kubernetes-int-or-string: true, pattern: m$", "PatternChanged:spec.f",
			"x-kubernetes-int-or-string: true" + either("minLength: 1, maxLength: 0", "pattern: m$")},
		{"widened under a rule", whole + ruled, "type: number" + ruled, "TypeChanged:spec.f", live},
		{"required added", withA, withA + ", required: [a]", "RequiredAdded:spec.f.a", live},
		{"required dropped", withA + ", required: [a]", withA, "", goal},
		{"enum value added", text + ", enum: [a]", text + ", enum: [b, a]", "", goal},
		{"enum value replaced", text + ", enum: [a]", text + ", enum: [b]", "EnumValueRemoved:spec.f", text + ", enum: [a, b]"},
		{"enum added", text, text + ", enum: [a]", "EnumAdded:spec.f", live},
		{"enum dropped", text + ", enum: [a]", text, "", goal},
		{"maximum lowered", whole + ", maximum: 5", whole + ", maximum: 4", "BoundTightened:spec.f", live},
		{"maximum made exclusive", whole + ", maximum: 5", whole + ", maximum: 5, exclusiveMaximum: true", "BoundTightened:spec.f", live},
		{"range shifted", whole + ", minimum: 1, maximum: 5", whole + ", minimum: 2, maximum: 6", "BoundTightened:spec.f",
			whole + ", minimum: 1, maximum: 6" + either("minimum: 1, maximum: 5", "minimum: 2, maximum: 6")},
		{"zero minimum length", text, text + ", minLength: 0", "", goal},
		{"minimum items", list, list + ", minItems: 1", "BoundTightened:spec.f", live},
		{"multiple changed", whole + ", multipleOf: 2", whole + ", multipleOf: 3", "BoundTightened:spec.f",
			whole + either("multipleOf: 2", "multipleOf: 3")},
		{"pattern added", text, text + ", pattern: a", "PatternChanged:spec.f", live},
		{"pattern changed", text + ", pattern: ^a", text + ", pattern: ^b", "PatternChanged:spec.f", text + ", pattern: '(?:^a)|(?:^b)'"},
		{"format added", text, text + ", format: date", "FormatChanged:spec.f", live},
		{"format widened", whole + ", format: int32", whole + ", format: int64", "", goal},
		{"format dropped under a rule", text + ", format: date" + ruled, text + ruled, "FormatChanged:spec.f", live},
		{"nullable dropped", text + ", nullable: true", text, "NullableRemoved:spec.f", live},
		{"nullable added", text, text + ", nullable: true", "", goal},
		{"default added", text, text + ", default: a", "DefaultChanged:spec.f", live},
		{"default dropped", text + ", default: a", text, "DefaultChanged:spec.f", live},
		{"new default under maxProperties", withA + ", maxProperties: 1",
			"type: object, maxProperties: 1, properties: {a: {type: string}, b: {type: string, default: x}}",
			"DefaultChanged:spec.f.b", withAB + ", maxProperties: 1"},
		{"atomic spelled out", list, list + ", x-kubernetes-list-type: atomic", "", goal},
		{"list becomes a set", list, list + ", x-kubernetes-list-type: set", "ListTypeChanged:spec.f", live},
		{"map list becomes atomic, and its key stays required", keyed, "type: array, items: {" + withA + "}", "ListTypeChanged:spec.f", live},
		{"map becomes atomic", withA, withA + ", x-kubernetes-map-type: atomic", "MapTypeChanged:spec.f", live},
		{"unknown fields pruned", free, "type: object", "UnknownFieldsPruned:spec.f", live},
		{"unknown fields kept", "type: object", free, "", goal},
		{"rule added", text, text + ruled, "RuleAdded:spec.f", live},
		{"rule changed", text + ruled, text + ", x-kubernetes-validations: [{rule: 'size(self) > 1', message: short}]", "RuleAdded:spec.f",
			text + `, x-kubernetes-validations: [{rule: "(\nself == self\n) || (\nsize(self) > 1\n)", message: "failed rule: self == ` +
				`self; or else: short"}]`},
		{"rule replaced by a bound", text + ruled, text + ", maxLength: 3", "BoundTightened:spec.f", live},
		{"bound replaced by a rule", text + ", maxLength: 3", text + ruled, "RuleAdded:spec.f", live},
		{"rule dropped", text + ruled, text, "", goal},
		{"rule reworded", text + ruled, text + ", x-kubernetes-validations: [{rule: 'self == self', message: m}]", "", goal},
		{"oneOf changed", withAB + ", oneOf: [{required: [a]}]", withAB + ", oneOf: [{required: [b]}]", "SchemaChanged:spec.f",
			withAB + either("oneOf: [{required: [a]}]", "oneOf: [{required: [b]}]")},
		{"allOf added", text, text + ", allOf: [{minLength: 1}]", "SchemaChanged:spec.f", live},
		{"not dropped", text + ", not: {enum: [a]}", text, "", goal},
		{"unclassified", list, list + ", uniqueItems: true", "SchemaChanged:spec.f", live},
	} {
		t.Run(test.name, func(t *testing.T) {
			comparison := compat.Compare(withField(test.live), withField(test.goal))
			assert.Equal(t, slices.DeleteFunc([]string{test.finding}, func(id string) bool { return id == "" }),
				append([]string{}, ids(comparison.Findings)...))
			want := map[string]string{test.expanded: test.expanded}
			want[live], want[goal] = test.live, test.goal
			assert.Equal(t, fixture.YAML(withField(want[test.expanded])), fixture.YAML(comparison.Expanded))
		})
	}
}

// A keyword that a later Kubernetes adds would be taken from the goal unseen.
func TestEveryKeywordIsAccountedFor(t *testing.T) {
	assert.Equal(t, 44, reflect.TypeFor[compat.Schema]().NumField())
	assert.Equal(t, 6, reflect.TypeFor[compat.Spec]().NumField())
	assert.Equal(t, 9, reflect.TypeFor[compat.Version]().NumField())
}

func TestSpecParts(t *testing.T) {
	base := fixture.New(widgets, fixture.Version("v1", "a: {type: string}"), fixture.Version("v2", "a: {type: string}"))
	base.Spec.Names.ShortNames = []string{"wd"}
	base.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter}
	base.Spec.Versions[0].SelectableFields = []apiextv1.SelectableField{{JSONPath: ".spec.a"}}
	base.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{
		Status: &apiextv1.CustomResourceSubresourceStatus{}, Scale: &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.a"},
	}
	live := fixture.Stored(base)
	for id, change := range map[string]func(*compat.Spec){
		"VersionRemoved:v1":             func(s *compat.Spec) { s.Versions = s.Versions[1:] },
		"VersionUnserved:v1":            func(s *compat.Spec) { s.Versions[0].Served = false },
		"StorageChanged:v1":             func(s *compat.Spec) { s.Versions[0].Storage, s.Versions[1].Storage = true, false },
		"SubresourceRemoved:status":     func(s *compat.Spec) { s.Versions[0].Subresources.Status = nil },
		"SubresourceRemoved:scale":      func(s *compat.Spec) { s.Versions[0].Subresources.Scale = nil },
		"SubresourceChanged:scale":      func(s *compat.Spec) { s.Versions[0].Subresources.Scale.SpecReplicasPath = ".spec.b" },
		"SelectableFieldRemoved:spec.a": func(s *compat.Spec) { s.Versions[0].SelectableFields = nil },
		"NameRemoved:wd":                func(s *compat.Spec) { s.Names.ShortNames = nil },
		"NameChanged:kind":              func(s *compat.Spec) { s.Names.Kind = "Other" },
		"ScopeChanged:Cluster":          func(s *compat.Spec) { s.Scope = apiextv1.ClusterScoped },
		"ConversionChanged:None":        func(s *compat.Spec) { s.Conversion.Strategy = apiextv1.NoneConverter },
	} {
		goal := live.DeepCopy()
		change(goal)
		comparison := compat.Compare(live, goal)
		assert.Equal(t, []string{id}, ids(comparison.Findings))
		assert.Equal(t, fixture.YAML(live), fixture.YAML(comparison.Expanded), id)
	}

	legacy := live.DeepCopy()
	legacy.PreserveUnknownFields = true
	assert.Equal(t, []string{"UnknownFieldsPruned:."}, ids(compat.Compare(legacy, live).Findings))
}

func TestMetaFieldsAreNeverRemoved(t *testing.T) {
	bare := fixture.Schema("{type: object}")
	declared := fixture.Schema("{type: object, properties: {kind: {type: string}, metadata: {type: object}}}")
	limited := fixture.Schema("{type: object, properties: {metadata: {type: object, properties: {name: {type: string, maxLength: 5}}}}}")
	assert.Empty(t, compat.CompareSchemas(declared, bare))
	assert.Empty(t, compat.CompareSchemas(bare, declared))
	assert.Equal(t, []string{"BoundTightened:metadata.name"}, ids(compat.CompareSchemas(bare, limited)))
}

func TestGoalKeepsAnInjectedCABundle(t *testing.T) {
	with := func(bundle string) *compat.Spec {
		return &compat.Spec{Conversion: &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter,
			Webhook: &apiextv1.WebhookConversion{ClientConfig: &apiextv1.WebhookClientConfig{CABundle: []byte(bundle)}}}}
	}
	for _, test := range []struct {
		live, source string
		fromSource   bool
		want         string
	}{{"live", "", false, "live"}, {"live", "", true, "live"}, {"live", "new", false, "live"}, {"live", "new", true, "new"},
		{"", "new", false, "new"}} {
		assert.Equal(t, test.want,
			string(compat.CABundle(compat.DesiredSpec(with(test.live), with(test.source), compat.Conversion{CAFromSource: test.fromSource}))),
			"%+v", test)
	}
	assert.Equal(t, "live", string(compat.CABundle(compat.DesiredSpec(with("live"), &compat.Spec{}, compat.Conversion{CAFromSource: true}))))
}

func TestAccepted(t *testing.T) {
	accepted, err := compat.ParseAccepted([]string{"FieldRemoved:.spec.a", "VersionRemoved:v1"})
	require.NoError(t, err)
	for _, test := range []struct {
		kind    compat.Kind
		subject string
		want    bool
	}{
		{compat.FieldRemoved, "spec.a", true}, {compat.FieldRemoved, "spec.a[].b", true}, {compat.FieldRemoved, "spec.ab", false},
		{compat.TypeChanged, "spec.a", false}, {compat.VersionRemoved, "v1", true}, {compat.VersionRemoved, "v1beta1", false},
	} {
		assert.Equal(t, test.want, accepted.Has(compat.Finding{Kind: test.kind, Subject: test.subject}), "%+v", test)
	}
	for _, id := range []string{"spec.a", "fieldremoved:spec.a", "FieldRemoved:", "FieldRemoved:a..b"} {
		_, err := compat.ParseAccepted([]string{id})
		assert.Error(t, err, id)
	}
}

func TestFieldGaps(t *testing.T) {
	live := fixture.Stored(
		fixture.New(widgets, fixture.Version("v2", "a: {type: string}, b: {type: string}"), fixture.Version("v1", "a: {type: string}")),
	)
	fields := []fieldpath.Path{"spec.a", "spec.b", "spec.c"}
	assert.Equal(t, []compat.Gap{{Version: "v1", Field: "spec.b"}, {Field: "spec.c"}}, compat.FieldGaps(live, nil, fields),
		"storage would prune b")
	live.Conversion.Strategy = apiextv1.WebhookConverter
	assert.Equal(t, []compat.Gap{{Version: "v2", Field: "spec.c"}}, compat.FieldGaps(live, []string{"v2"}, fields))
}

// checkLaws holds for any two specs, valid or not.
func checkLaws(t *testing.T, live, goal *compat.Spec) {
	liveBefore, goalBefore := live.DeepCopy(), goal.DeepCopy()
	first := compat.Compare(live, goal)
	require.True(t, compat.Equal(live, liveBefore) && compat.Equal(goal, goalBefore), "the arguments were changed")
	if len(first.Findings) == 0 {
		require.Equal(t, fixture.YAML(goal), fixture.YAML(first.Expanded), "with no findings, expanding reaches the goal")
	}
	second := compat.Compare(first.Expanded, goal)
	require.Equal(t, fixture.YAML(first.Expanded), fixture.YAML(second.Expanded), "expanding again writes nothing")
	require.Equal(t, len(first.Findings) == 0, len(second.Findings) == 0)
	require.Empty(t, compat.Gaps(first.Expanded, live), "expanding takes no field away")
}

func randomPair(seed uint64) (live, goal *compat.Spec) {
	random := fixture.NewRandom(seed)
	schema := random.Schema()
	return fixture.Stored(fixture.New(widgets, fixture.VersionOf("v1", schema))),
		fixture.Stored(fixture.New(widgets, fixture.VersionOf("v1", random.Change(random.Change(schema)))))
}

func TestLaws(t *testing.T) {
	for seed := range uint64(1000) {
		live, goal := randomPair(seed)
		checkLaws(t, live, goal)
	}
}

func FuzzCompare(f *testing.F) {
	for seed := range uint64(20) {
		live, goal := randomPair(seed)
		before, _ := json.Marshal(compat.RootSchema(live, "v1"))
		after, _ := json.Marshal(compat.RootSchema(goal, "v1"))
		f.Add(before, after)
	}
	f.Fuzz(func(t *testing.T, before, after []byte) {
		var specs []*compat.Spec
		for _, text := range [][]byte{before, after} {
			var schema compat.Schema
			if json.Unmarshal(text, &schema) != nil {
				t.Skip()
			}
			source, err := manifest.New(fixture.New(widgets, fixture.VersionOf("v1", &schema)), "fuzz")
			if err != nil {
				t.Skip()
			}
			specs = append(specs, source.Spec())
		}
		checkLaws(t, specs[0], specs[1])
	})
}
