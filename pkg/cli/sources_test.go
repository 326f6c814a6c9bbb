package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// folder writes files into a new folder.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	return root
}

func widgetsWith(properties string) string {
	return fixture.YAML(fixture.Simple(widgetsName, properties))
}

func chartWith(t *testing.T, files map[string]string) string {
	t.Helper()
	files["Chart.yaml"] = "{apiVersion: v2, name: operator, version: 1.0.0}"
	return folder(t, files)
}

const colourPatch = `
resources: [bases/widgets.yaml]
patches:
  - target: {kind: CustomResourceDefinition}
    patch: |
      - {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour, value: {type: string}}
`

func TestAKustomizationIsBuilt(t *testing.T) {
	t.Parallel()
	patched := folder(t, map[string]string{
		"kustomization.yaml": colourPatch, "bases/widgets.yaml": widgetsWith(sizeField), "patches/unused.yaml": widgetsWith(""),
		"gadgets.yaml": fixture.YAML(fixture.Simple("gadgets.example.com", "")),
	})
	stdout, stderr := crdManager(t, 0, widgetsWith(sizeField+colourField), "diff", "-", patched, "--recursive")
	assert.Contains(t, stdout, "1 CRD compared, 1 unchanged")
	assert.Contains(t, stderr, "gadgets.yaml are not read")
}

func TestAPolicysKustomizationStaysInItsFolder(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it made a request") }))
	defer server.Close()
	for resource, cause := range map[string]string{"../../outside": "outside --bundle-dir", server.URL + "/crd.yaml": "kustomiz"} {
		root := folder(t, map[string]string{
			"outside/kustomization.yaml": "resources: [a.yaml]", "outside/a.yaml": widgetsWith(sizeField),
			"bundles/crds/kustomization.yaml": fmt.Sprintf("resources: [%q]", resource), "bundles/policy.yaml": policyWith("{directory: crds}", ""),
		})
		policy := filepath.Join(root, "bundles", "policy.yaml")
		_, stderr := crdManager(t, 2, "", "diff", policy, policy)
		assert.Contains(t, stderr, cause)
	}
}

func TestTemplatesThatNeverEndAreRefused(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{
		"recursion": {"values.yaml": `a: "{{ tpl .Values.a . }}"`, "templates/a.yaml": "{{ tpl .Values.a . }}"},
		"growth":    {"templates/a.yaml": `{{ $a := "x" }}{{ range until 40 }}{{ $a = cat $a $a }}{{ end }}`},
	} {
		_, stderr := crdManager(t, 2, widgetsWith(""), "diff", "-", chartWith(t, files))
		assert.Contains(t, stderr, "rendering was stopped", name)
	}
	including := chartWith(t, map[string]string{"templates/a.yaml": `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`})
	_, stderr := crdManager(t, 2, widgetsWith(""), "diff", "-", including)
	assert.Contains(t, stderr, "the template a includes itself")
}

func TestChartsAreReadAsHelmReadsThem(t *testing.T) {
	t.Parallel()
	behind := func(condition string) map[string]string {
		return map[string]string{"templates/a.yaml": "{{ if " + condition + " }}\n" + widgetsWith(sizeField) + "{{ end }}"}
	}
	for flag, files := range map[string]map[string]string{
		`--set-json={"on":true}`:        behind(".Values.on"),
		"--set-literal=on=a,b":          behind(`eq .Values.on "a,b"`),
		"--api-versions=example.org/v1": behind(`.Capabilities.APIVersions.Has "example.org/v1"`),
	} {
		stdout, _ := crdManager(t, 0, widgetsWith(sizeField), "diff", "-", chartWith(t, files), flag)
		assert.Contains(t, stdout, "1 unchanged", flag)
	}
	needsValue := chartWith(t,
		map[string]string{"crds/a.yaml": widgetsWith(sizeField), "templates/a.yaml": `{{ required "a key" .Values.key }}`})
	stdout, stderr := crdManager(t, 0, widgetsWith(sizeField), "diff", "-", needsValue)
	assert.Contains(t, stdout, "1 unchanged")
	assert.Contains(t, stderr, "only the crds folders are read")
}

func policyWith(source, rule string) string {
	return fmt.Sprintf(
		"{apiVersion: crdmanager.cattle.io/v1alpha1, kind: CRDPolicy, metadata: {name: p}, spec: {sources: [%s], rules: [%s]}}",
		source, rule,
	)
}

func TestDiffOfPolicyFiles(t *testing.T) {
	t.Parallel()
	root := folder(t, map[string]string{
		"old/a.yaml": widgetsWith(sizeField + colourField), "new/a.yaml": widgetsWith(sizeField),
		"new.yaml":      policyWith("{directory: new}", ""),
		"accepted.yaml": policyWith("{directory: new}", `{name: widgets.example.com, accept: ["FieldRemoved:spec.colour"]}`),
		"live.yaml":     policyWith("{configMap: crds}", ""),
	})
	diff := func(code int, name string) string {
		stdout, stderr := crdManager(t, code, policyWith("{directory: old}", ""), "diff", "-", filepath.Join(root, name), "--bundle-dir", root)
		return stdout + stderr
	}
	assert.Contains(t, diff(1, "new.yaml"), "FieldRemoved:spec.colour")
	assert.Contains(t, diff(0, "accepted.yaml"), "1 accepted")
	assert.Contains(t, diff(2, "live.yaml"), "plan --policy-file")
}

func TestDiffKnowsWhatAnAPIServerRefuses(t *testing.T) {
	t.Parallel()
	old := widgetsWith(sizeField)
	const costly = `list: {type: array, items: {type: string}, x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a != b))"}]}`
	for cause, next := range map[string]string{
		"cost": widgetsWith(sizeField + costly), "spec.scope": strings.Replace(old, "Namespaced", "NAMESPACED", 1),
	} {
		stdout, _ := crdManager(t, 1, old, "diff", "-", tempFile(t, "new.yaml", next), "--fail-on", "loss")
		assert.Contains(t, stdout, widgetsName+": Invalid")
		assert.Contains(t, stdout, cause)
	}
	exported := fixture.Simple(widgetsName, sizeField)
	exported.Spec, exported.UID, exported.Labels = *fixture.Stored(exported), "1", map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	stdout, _ := crdManager(t, 0, fixture.YAML(exported), "diff", "-", tempFile(t, "new.yaml", old))
	assert.Contains(t, stdout, "1 unchanged")
}

func TestDiffFailsForManifestsThatCannotBeAppliedAgain(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	old := crdFile(t, v("v1beta1", sizeField), v("v1", sizeField))
	next := crdFile(t, v("v1", sizeField+"shape: {type: string, enum: [round]}"))
	for cause, object := range map[string]*unstructured.Unstructured{
		"does not serve v1beta1": fixture.Object(widgetsName, "v1beta1", "a", "size: 1"),
		"invalid at spec.shape":  fixture.Object(widgetsName, "v1", "a", "shape: square"),
	} {
		stdout, _ := crdManager(t, 1, fixture.YAML(object), "diff", old, next, "--objects", "-")
		assert.Contains(t, stdout, cause)
	}
	crdManager(t, 0, fixture.YAML(fixture.Object(widgetsName, "v1", "a", "shape: round")), "diff", old, next, "--objects", "-")
}
