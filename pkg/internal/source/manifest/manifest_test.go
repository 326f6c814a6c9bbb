package manifest_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const clean = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: |
            Größe of a {{ .Values.literal }}
            on two lines
          type: object
          properties:
            operator: {type: string, enum: [=, "!="]}
`

func load(content string) (*manifest.Set, error) {
	var files manifest.Files
	if err := files.Add("crds.yaml", strings.NewReader(content)); err != nil {
		return nil, err
	}
	return manifest.Decode("the source", files.List)
}

func gzipped(content string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, content)
	_ = writer.Close()
	return packed.String()
}

func tarred(files map[string]string) string {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for name, content := range files {
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = io.WriteString(writer, content)
	}
	_ = writer.Close()
	return gzipped(packed.String())
}

func everydayForms() map[string]string {
	asJSON, _ := json.Marshal(fixture.Content(clean))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	untyped := fixture.Content(clean)
	delete(untyped, "kind")
	delete(untyped, "apiVersion")
	untypedJSON, _ := json.Marshal(untyped)
	return map[string]string{
		"CRLF":                      strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n"),
		"byte order mark":           "\ufeff" + clean,
		"UTF-16":                    utf16,
		"JSON":                      string(asJSON),
		"JSON with a BOM":           "\ufeff" + string(asJSON),
		"gzip":                      gzipped(clean),
		"empty documents":           "# a comment\n---\n---\n" + clean + "--- # more\n\n---\nnull\n",
		"CR alone, in one document": strings.ReplaceAll(clean, "\n", "\r"),
		"anchors and a merge": strings.Replace(clean, "names: {plural: widgets, kind: Widget}",
			"names: {<<: &n {plural: widgets, kind: X}, kind: Widget}", 1),
		"an end marker": clean + "...\n",
		"a JSON stream": string(asJSON) + string(asJSON),
		"a tar archive": tarred(map[string]string{"./a/b/crd.yaml": clean, "README.md": "{", ".git/x.json": "{"}),
		"twice":         clean + "---\n" + clean,
		"List":          fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": [%s]}`, asJSON),
		"typed list": fmt.Sprintf(
			`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinitionList", "items": [%s]}`, untypedJSON,
		),
		"exported": strings.Replace(clean, "metadata:\n", `metadata:
  uid: 1-2-3
  resourceVersion: "7"
  creationTimestamp: null
  finalizers: [example.com/hold]
  labels: {crdmanager.cattle.io/policy: other}
  annotations: {meta.helm.sh/release-name: theirs, kubectl.kubernetes.io/last-applied-configuration: "{{ .Values.x }}"}
`, 1) + "status: {storedVersions: [v0], fromTheFuture: 1}\n",
	}
}

func TestEverydayFormsReadTheSame(t *testing.T) {
	want, err := load(clean)
	require.NoError(t, err)
	assert.JSONEq(t, `"="`, string(compat.RootSchema(want.CRDs[0].Spec(), "v1").Properties["operator"].Enum[0].Raw))
	assert.Equal(t, "WidgetList", want.CRDs[0].Spec().Names.ListKind)
	assert.Nil(t, want.CRDs[0].Spec().Conversion)
	for name, content := range everydayForms() {
		got, err := load(content)
		require.NoError(t, err, name)
		require.Len(t, got.CRDs, 1, name)
		assert.True(t, want.CRDs[0].Same(got.CRDs[0]), name)
		assert.Equal(t, want.CRDs[0].Digest(), got.CRDs[0].Digest(), name)
	}
}

func TestOtherKindsAreSkippedAndCounted(t *testing.T) {
	set, err := load("resources: [a.yaml]\n---\n" + clean + "---\n{apiVersion: a/v1, kind: AllowList, spec: {}}")
	require.NoError(t, err)
	assert.Equal(t, 2, set.Skipped)
}

func TestBadInputNamesItsCause(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	for content, cause := range map[string]string{
		clean + "---\nkind: [":                           "crds.yaml, document 2: error converting YAML",
		"{{- if .Values.crds }}\n" + clean + "{{ end }}": "looks like an unrendered Helm template",
		edited("metadata:", "metadata:\n  annotations: {a: '{{ .Release.Namespace }}/cert'}"): "unrendered Helm template",
		edited("k8s.io/v1", "k8s.io/v1beta1"):                                                 "document 1: this is a v1beta1 CRD",
		edited("kind: Custom", "kind: custom"):                                                `kind "customResourceDefinition"`,
		edited("kind: Custom", "Kind: Custom"):                                                `kind ""`,
		edited("properties:",
			"propertes:"): `unknown field "spec.versions[0].schema.openAPIV3Schema.propertes"`,
		edited("served: true", "served: 'true'"):   "cannot unmarshal string",
		edited("name: widgets.", "name: Widgets."): "is no CRD name",
		clean + "---\n" + edited("Namespaced",
			"Cluster"): "defined two ways, in crds.yaml, document 1 and in crds.yaml, document 2",
		"{apiVersion: v1, kind: Namespace}": "the source: holds no CustomResourceDefinition",
		"":                                  "holds no CustomResourceDefinition",
		"just some words":                   "not a Kubernetes object",
		"{kind: List, items: [{spec: {}}]}": `document 1, item 1: the object has no "kind"`,
		clean + clean: `line 22: two objects have no "---" ` +
			`line between them`,
		clean + "...\n" + clean: `no "---" line`,
		"{kind: A}\n{kind: B}":  `no "---" line`,
		edited("operator: {type: string,", "all: {type: array, items: {type: object, propertes: {}}}\n            operator: {typ: "+
			"string,"): `unknown field "spec.versions[0].schema.openAPIV3Schema.properties.all.items.propertes", unknown field`,
		edited("operator: {type: string,", "operator: {additionalProperties: {Type: "+
			"string},"): `operator.additionalProperties.Type"`,
		strings.ReplaceAll("---\n"+clean, "\n",
			"\r"): "crds.yaml: its lines end in CR alone",
		"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) +
			"]": "aliases expand to more than 4 MiB",
		"kind: CustomResourceDefinition\na: " + strings.Repeat("{a: ", 9000) +
			strings.Repeat("}", 9000): "nested more than 200 levels",
		`{"kind": "CustomResourceDefinition", "a":` + strings.Repeat(`{"a":`, 9000) + "1" +
			strings.Repeat("}", 9001): "nested more than 200 levels",
		gzipped(clean)[:40]: "crds.yaml: unexpected EOF",
	} {
		_, err := load(content)
		require.ErrorContains(t, err, cause)
		assert.Less(t, len(err.Error()), 600)
	}
}

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestLimits(t *testing.T) {
	require.ErrorContains(t, new(manifest.Files).Add("stream", endless{}), "past the limit of 64 MiB")
	_, err := load(strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), 65))
	require.ErrorContains(t, err, "past the limit of 64 MiB")

	var many strings.Builder
	for i := range manifest.MaxCRDs {
		fmt.Fprintf(&many, "kind: CustomResourceDefinition\napiVersion: apiextensions.k8s.io/v1\nmetadata: {name: w%d.example.com}\n---\n", i)
	}
	_, err = load(many.String())
	require.NoError(t, err)
	_, err = load(many.String() + clean)
	require.ErrorContains(t, err, "past the limit of 2000 CRDs")
}

func TestFolderTakesOnlyItsOwnManifests(t *testing.T) {
	folder := fstest.MapFS{}
	for _, name := range []string{"a.yaml", "B.YML", "c.json", "d.yaml.gz", "README.md", ".hidden.yaml", "a.yaml~", "sub.yaml/e.yaml"} {
		folder["crds/"+name] = &fstest.MapFile{}
	}
	var files manifest.Files
	require.NoError(t, files.AddFolder(folder, "crds", "shown"))
	var names []string
	for _, file := range files.List {
		names = append(names, file.Name)
	}
	assert.Equal(t, []string{"shown/B.YML", "shown/a.yaml", "shown/c.json", "shown/d.yaml.gz"}, names)
}

func TestSubfoldersAreReadOrNamed(t *testing.T) {
	folder := fstest.MapFS{
		"a.yaml": {}, "generated/deep/b.yaml": {Data: []byte(clean)},
		"samples/c.yaml": {Data: []byte("kind: Widget")}, ".git/d.yaml": {Data: []byte(clean)},
	}
	var flat, tree manifest.Files
	require.NoError(t, flat.AddFolder(folder, ".", "crds"))
	assert.Equal(t, []string{"crds/generated"}, flat.Unread)
	require.NoError(t, tree.AddTree(folder, ".", "crds"))
	assert.Len(t, tree.List, 3)
	assert.Empty(t, tree.Unread)
}

func TestUnknownFieldsOfAllFilesAreNamedAndCanBePassedOver(t *testing.T) {
	files := []manifest.File{
		{Name: "a", Data: []byte(clean + "  odd: 1\n")},
		{Name: "b", Data: []byte(strings.ReplaceAll(clean, "idget", "adget") + "  queer: 1\n  scope: Cluster\n")},
	}
	_, err := manifest.Decode("both", files)
	require.ErrorContains(t, err, `a, document 1: unknown field "spec.odd"; b, document 1: unknown field "spec.queer"`)
	files[0].Lenient, files[1].Lenient = true, true
	set, err := manifest.Decode("both", files)
	require.NoError(t, err)
	assert.Len(t, set.CRDs, 2)
	assert.Regexp(t, `spec.odd.*spec.queer.*repeats the key "scope"`, strings.Join(set.Warnings, " "))
}

func FuzzLoad(f *testing.F) {
	for _, content := range everydayForms() {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		set, err := load(content)
		if err != nil {
			require.Regexp(t, "crds.yaml|the source", err.Error())
			return
		}
		// What was loaded is a fixed point, or the manager would see drift in its own write.
		for _, crd := range set.CRDs {
			require.True(t, crd.Same(fixture.Source(fixture.Definition(crd))))
		}
	})
}
