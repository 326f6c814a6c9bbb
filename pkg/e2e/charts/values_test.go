package charts

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

// A value that Helm takes and the manager refuses would crash every new pod.
func TestHelmRefusesWhatTheManagerWould(t *testing.T) {
	w := offline(t)
	for _, values := range []string{
		`policy: {rules: [{name: "*", accept: ["FieldRemoved:spec.a"]}]}`,
		`policy: {rules: [{name: "a?.b.c", accept: ["FieldRemoved:status.a", "FieldRemoved:statuses"]}]}`,
		`policy: {rules: [{name: "*", accept: ["VersionRemoved:status"]}]}`,
		`policy: {rules: [{name: "*", overrideDistribution: false}]}`,
		`policy: {rules: [{name: widgets}]}`,
		`policy: {rules: [{name: a.b.c, accept: ["FieldDropped:spec.a"]}]}`,
		`policy: {rules: [{name: a.b.c, fields: ["spec..a"]}]}`,
		`policy: {rules: [{name: a.b.c, versions: [V1]}]}`,
		`policy: {sources: [{remote: {url: "https://me:secret@example.com/crds.yaml"}}]}`,
		`allowSources: ["https://example.com/?a=b"]`,
		`name: a..b`,
		`webhook: {enabled: true, port: 8080}`,
	} {
		for _, helm := range world.Helms {
			assert.NotZero(t, w.Helm(helm, "template", world.ChartPath("crd-manager"), "--values", w.File("values.yaml", values)).Code, values)
		}
	}

	values := w.File("values.yaml", `policy:
  sources: [{remote: {url: "https://[::1]:8443/a@b/crds.yaml?ref=x"}}, {chart: {ref: "oci://example.com/a:1@sha256:0"}}]
  rules:
    - {name: "*", accept: ["FieldRemoved:status", "TypeChanged:status.a[].b@3f9a1c"]}
    - {name: a.b.c, overrideDistribution: true, accept: ["FieldRemoved:spec.\"$(a) {{ b }}: #\""]}`)
	file := managerPod(w, "--values", values).Annotations[policyAnnotation]
	policies, err := policyfile.Read(t.Context(), w.File("policy.yaml", file), nil)
	require.NoError(t, err)
	assert.Equal(t, []string{`FieldRemoved:spec."$(a) {{ b }}: #"`}, policies[0].Spec.Rules[2].Accept)
}

func TestValuesHaveTheLimitsOfAPolicy(t *testing.T) {
	text, err := os.ReadFile(world.ChartPath("crd-manager", "values.schema.json"))
	require.NoError(t, err)
	var values struct {
		Properties struct {
			Policy struct{ Properties map[string]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(text, &values))
	definition, err := source.PolicyCRD()
	require.NoError(t, err)

	for _, name := range []string{"rules", "sources"} {
		var ours compat.Schema
		require.NoError(t, json.Unmarshal(values.Properties.Policy.Properties[name], &ours))
		theirs := compat.RootSchema(definition.Spec(), "v1alpha1").Properties["spec"].Properties[name]
		fieldpath.Edit(&theirs, fieldpath.Root, func(path fieldpath.Path, want *compat.Schema) {
			node := fieldpath.Find(&ours, path)
			if node == nil {
				assert.Regexp(t, "directory|recursive", path, "the chart's pod has no folder of bundles, and takes all else")
				return
			}
			limits := func(s *compat.Schema) []any { return []any{s.Pattern, s.MaxLength, s.MaxItems, s.Enum, s.Required} }
			assert.Equal(t, limits(want), limits(node), "%s%s", name, path)
		})
	}
}
