package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestDiff(t *testing.T) {
	const size, colour, shape = "size: {type: integer},", "colour: {type: string},", "shape: {type: string},"
	widgets := func(properties string) *fixture.CRD { return fixture.Simple("widgets.example.com", properties) }
	gadgets := fixture.Simple("gadgets.example.com", size)
	old := tempFile(t, "old.yaml", fixture.YAML(widgets(size+colour), gadgets))
	diff := func(code int, crds ...*fixture.CRD) string {
		stdout, _ := crdManager(t, code, "", "diff", old, tempFile(t, "new.yaml", fixture.YAML(crds...)))
		return stdout
	}
	assert.Contains(t, diff(0, widgets(size+colour), gadgets), "2 CRDs compared, 2 unchanged")
	assert.Contains(t, diff(0, widgets(size+colour+shape), gadgets), "+ adds spec.shape")
	assert.Contains(t, diff(1, widgets(size+colour)), gadgets.Name+": Removed")

	tightened, _ := crdManager(t, 1, fixture.YAML(widgets("size: {type: integer, maximum: 5}"), gadgets), "diff", old, "-", "-o", "json")
	assert.JSONEq(t, `{"safe": false, "ok": false, "skipped": 0, "crds": [
		{"name": "widgets.example.com", "change": "Tightened", "severity": "loss", "findings": [
			{"id": "FieldRemoved:spec.colour", "message": "removes spec.colour", "severity": "loss", "versions": ["v1"]},
			{"id": "BoundTightened:spec.size", "message": "tightens a bound of spec.size",
				"detail": "maximum none -> 5", "severity": "tightening", "versions": ["v1"]}]},
		{"name": "gadgets.example.com", "change": "Unchanged"}]}`, tightened)
	crdManager(t, 2, "", "diff", old, filepath.Join(t.TempDir(), "absent"))
	crdManager(t, 2, "", "diff", old)
}

const (
	sizeField, colourField = "size: {type: integer},", "colour: {type: string},"
	widgetsName            = "widgets.example.com"
)

func crdFile(t *testing.T, versions ...compat.Version) string {
	t.Helper()
	return tempFile(t, "crd.yaml", fixture.YAML(fixture.New(widgetsName, versions...)))
}

func TestDiffFailsAtTheChosenSeverity(t *testing.T) {
	v := fixture.Version
	old := crdFile(t, v("v1beta1", sizeField+colourField), v("v1", sizeField+colourField))
	for _, test := range []struct {
		next, accept string
		// codes are for tightening, breaking, loss and never.
		codes [4]int
	}{
		{crdFile(t, v("v1beta1", sizeField+colourField), v("v1", "size: {type: integer, minimum: 1},"+colourField)), "BoundTightened:spec",
			[4]int{1, 0, 0, 0}},
		{crdFile(t, v("v1", sizeField+colourField)), widgetsName + "=VersionRemoved:v1beta1", [4]int{1, 1, 0, 0}},
		{crdFile(t, v("v1beta1", sizeField), v("v1", sizeField)), "FieldRemoved:spec.colour", [4]int{1, 1, 1, 0}},
	} {
		for i, line := range []string{"tightening", "breaking", "loss", "never"} {
			crdManager(t, test.codes[i], "", "diff", old, test.next, "--fail-on", line)
		}
		crdManager(t, 0, "", "diff", old, test.next, "--accept", test.accept)
	}
	crdManager(t, 2, "", "diff", old, old, "--accept", "gadgets.example.com=FieldRemoved:spec")
}

func TestDiffOfAnEmptyOldSideAndAcrossVersions(t *testing.T) {
	old, next := crdFile(t, fixture.Version("v1alpha1", sizeField+colourField)), crdFile(t, fixture.Version("v1", sizeField))
	for _, empty := range []string{t.TempDir(), tempFile(t, "empty.yaml", ""), "-"} {
		stdout, _ := crdManager(t, 0, "", "diff", empty, next)
		assert.Contains(t, stdout, widgetsName+": Added")
	}
	crdManager(t, 2, "", "diff", old, t.TempDir())
	stdout, _ := crdManager(t, 1, "", "diff", old, next, "--fail-on", "loss")
	assert.Contains(t, stdout, "FieldRemoved:spec.colour: can lose values  (from v1alpha1 to v1)")
}

func TestDiffNamesSubfoldersAndUnknownFields(t *testing.T) {
	folder := func(properties, extra string) string {
		top := tempFile(t, "gadgets.yaml", fixture.YAML(fixture.Simple("gadgets.example.com", sizeField))+extra)
		require.NoError(t,
			os.CopyFS(filepath.Dir(top), fstest.MapFS{"generated/w.yaml": {Data: []byte(fixture.YAML(fixture.Simple(widgetsName, properties)))}}))
		return filepath.Dir(top)
	}
	old := folder(sizeField+colourField, "")
	_, stderr := crdManager(t, 0, "", "diff", old, folder(sizeField, ""))
	assert.Contains(t, stderr, "generated are not read; -R reads subfolders")
	crdManager(t, 1, "", "diff", "-R", old, folder(sizeField, ""))
	odd := folder(sizeField+colourField, "odd: 1\n")
	_, stderr = crdManager(t, 2, "", "diff", "-R", old, odd)
	assert.Contains(t, stderr, "--validate=warn")
	_, stderr = crdManager(t, 0, "", "diff", "-R", old, odd, "--validate=warn")
	assert.Contains(t, stderr, `ignoring unknown field "odd"`)
}

func TestDiffJudgesManifests(t *testing.T) {
	old := crdFile(t, fixture.Version("v1", sizeField+colourField+"mode: {type: string, default: a}"))
	next := crdFile(t, fixture.Version("v1", "size: {type: integer, maximum: 5}, mode: {type: string, default: b}"))
	repository := func(spec string) string {
		root := t.TempDir()
		require.NoError(t, os.CopyFS(root, fstest.MapFS{
			"apps/prod/widget.yaml": {
				Data: []byte("\ufeff- a list that names example.com/v1\r\n---\r\n" + fixture.YAML(fixture.Object(widgetsName, "v1", "w", spec))),
			},
			"chart/templates/w.yaml": {Data: []byte("apiVersion: example.com/v1\n{{- if .Values.x }}\nkind: Widget\n{{- end }}")},
			"other.json":             {Data: []byte("not even JSON: [")},
		}))
		return root
	}
	stdout, stderr := crdManager(t, 0, "", "diff", old, next, "--objects", repository("size: 5"))
	assert.Contains(t, stdout, "0 of 1 manifest would be harmed")
	assert.Contains(t, stderr, "templates are not judged")
	for spec, harm := range map[string]string{"colour: red": "spec.colour: lost", "size: 6": "spec.size: invalid"} {
		stdout, _ = crdManager(t, 1, "", "diff", old, next, "--objects", repository(spec))
		assert.Contains(t, stdout, harm)
		assert.Contains(t, stdout, "apps/prod/widget.yaml (default/w)")
	}
	crdManager(t, 0, "", "diff", old, next, "--objects", repository("size: 6"), "--fail-on", "loss")
	crdManager(t, 0, "", "diff", old, next, "--objects", repository("colour: red"), "--accept", "FieldRemoved:spec.colour")
	crdManager(t, 1, "", "diff", old, tempFile(t, "g.yaml", fixture.YAML(fixture.Simple("gadgets.example.com", ""))),
		"--objects", repository(""))
	crdManager(t, 2, "", "diff", old, next, "--objects", tempFile(t, "broken.yaml", "apiVersion: example.com/v1\nkind: ["))
}

func TestDiffFitsAScreenAndKeepsNamesAsText(t *testing.T) {
	var loose, tight strings.Builder
	for i := range 200 {
		fmt.Fprintf(&loose, "f%d: {type: object, properties: {n%d: {type: string}}},", i, i%50)
		fmt.Fprintf(&tight, "f%d: {type: object, properties: {n%d: {type: string, minLength: 1}}},", i, i%50)
	}
	old := crdFile(t, fixture.Version("v1", loose.String()+"\"@all <b>`x`|\\n# y\": {type: string}"))
	next := crdFile(t, fixture.Version("v1", tight.String()))
	stdout, _ := crdManager(t, 1, "", "diff", old, next)
	assert.LessOrEqual(t, strings.Count(stdout, "\n"), 40)
	assert.True(t, strings.HasPrefix(stdout, "Can lose values\n  FieldRemoved:"), stdout)
	assert.Contains(t, stdout, "and 3 like it")
	stdout, _ = crdManager(t, 1, "", "diff", old, next, "--all")
	assert.Equal(t, 200, strings.Count(stdout, "BoundTightened"))
	stdout, _ = crdManager(t, 1, "", "diff", old, next, "-o", "markdown")
	assert.Contains(t, stdout, "- `` FieldRemoved:spec.\"@all <b>`x`|\\n# y\" `` in `widgets`\n")
}

func TestDiffDoesNotPassWhatItCannotVouchFor(t *testing.T) {
	old := crdFile(t, fixture.Version("v1", sizeField))
	objects := tempFile(t, "w.yaml", fixture.YAML(fixture.Object(widgetsName, "v1", "w", "size: 1")))
	for _, edit := range []func(*compat.Spec){func(s *compat.Spec) { s.Scope = "Cluster" }, func(s *compat.Spec) { s.Names.Kind = "Gadget" }} {
		next := fixture.Simple(widgetsName, sizeField)
		edit(&next.Spec)
		stdout, _ := crdManager(t, 1, fixture.YAML(next), "diff", old, "-", "--objects", objects, "--fail-on", "loss")
		assert.Contains(t, stdout, "w.yaml (default/w)")
	}
	nested := t.TempDir()
	require.NoError(t, os.CopyFS(nested, fstest.MapFS{"sub/w.yaml": {Data: []byte(fixture.YAML(fixture.Simple(widgetsName, colourField)))}}))
	crdManager(t, 2, "", "diff", nested, old)
	invalid, _ := crdManager(t, 1, "", "diff", old, crdFile(t, fixture.Version("v1", sizeField+`shape: {type: string, pattern: "(?!x"}`)))
	assert.Contains(t, invalid, "an API server would refuse it")
	_, stderr := crdManager(t, 0, "", "diff", old, old, "--objects", tempFile(t, "j.yaml", "apiVersion: example.com/v1\nname: {{ name }}"))
	assert.Contains(t, stderr, "templates are not judged")
	_, stderr = crdManager(t, 2, "", "wait", "-f", filepath.Dir(old), "--digest", "sha256:"+strings.Repeat("0", 64))
	assert.Contains(t, stderr, "a folder has no digest")
}

func TestAMalformedAddressShowsNoPassword(t *testing.T) {
	for _, address := range []string{"http://bob:hunter/2@127.0.0.1:1/w.yaml", "http://bob:hunter 2@127.0.0.1:1/w.yaml",
		"htps://bob:hunter2@127.0.0.1:1/w.yaml"} {
		_, stderr := crdManager(t, 2, "", "diff", address, address)
		assert.NotContains(t, stderr, "hunter")
		assert.Contains(t, stderr, "127.0.0.1:1/w.yaml")
	}
}
