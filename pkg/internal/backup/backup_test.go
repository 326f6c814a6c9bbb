package backup

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestKubectlReadsEveryValueAsItWas(t *testing.T) {
	texts := []string{
		"", "<<", "a\u0085b", "\x7f\u0092", " a\n\n b \n", "\ta\n", "a\r\nb", "\u2028", "\ufeffa", "no", "y", "~", "=", "1e3",
		"0o7", "010", "1_000", "1:30", "2026-01-02", "# a", "---", "🙂",
	}
	spec := map[string]any{"big": int64(1<<53 + 1), "tiny": 1e-9, "huge": 1e30, "null": nil, "empty": []any{map[string]any{}}}
	for _, text := range texts {
		spec[text] = map[string]any{"value": text}
	}
	object := map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "a"}, "spec": spec}
	saved := New(widgets, "uid", "digest")
	saved.Add(nil, object)
	require.NoError(t, saved.Err)
	var read map[string]any
	require.NoError(t, yaml.Unmarshal(textOf(t, saved), &read))
	assert.Equal(t, object, read)
}

func textOf(t *testing.T, b *Backup) []byte {
	t.Helper()
	var text bytes.Buffer
	_, err := b.WriteTo(&text)
	require.NoError(t, err)
	return text.Bytes()
}

func colourLost(colour string) []harm.Harm {
	removed := compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.ports[].colour"}
	return []harm.Harm{{Finding: removed, Effect: harm.LosesValue, Path: removed.Path(), Value: colour}}
}

func savedFile(t *testing.T) (text string, id string) {
	t.Helper()
	b, path := New(widgets, "uid", "digest"), filepath.Join(t.TempDir(), "backup.yaml")
	b.Add(colourLost("red"), fixture.Object(widgets, "v1", "a", "ports: [{size: 1}, {size: 2, colour: red}]").Object)
	save(t, NewFile(path), b)
	return contentOf(t, path), b.ID()
}

func TestBackupTellsWhatWasLostHoweverItIsSaved(t *testing.T) {
	text, id := savedFile(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for name, saved := range map[string]string{
		"as it was written":       text,
		"with CRLF":               strings.ReplaceAll(text, "\n", "\r\n"),
		"with a byte order mark":  "\ufeff" + text,
		"by PowerShell":           utf16,
		"with no last line break": strings.TrimSpace(text),
		"among comments":          "# from Monday\n---\n" + text + "---\n# the end\n",
		"after one cut short":     strings.Split(text, "spec:")[0] + text,
	} {
		t.Run(name, func(t *testing.T) {
			opened, err := ReadFile("backup.yaml", strings.NewReader(saved))
			require.NoError(t, err)
			require.Len(t, opened, 1)
			assert.Equal(t, [2]string{id, widgets}, [2]string{opened[0].ID, opened[0].CRD})
			assert.Equal(t, map[string][]Location{"v1 default/a": {{"spec", "ports", "1", "colour"}}}, opened[0].Loss.Values)
			var specs []any
			require.NoError(t, opened[0].Objects(func(object *unstructured.Unstructured) error {
				specs = append(specs, object.Object["spec"])
				return nil
			}))
			assert.Equal(t, []any{fixture.Content("ports: [{size: 1}, {size: 2, colour: red}]")}, specs)
		})
	}
}

func TestDamagedFileIsRefused(t *testing.T) {
	text, _ := savedFile(t)
	for cause, damaged := range map[string]string{
		"has no last line":            strings.Split(text, lossTitle)[0],
		"on what was lost is damaged": strings.Replace(text, lossPrefix+"H4sI", lossPrefix+"H5sI", 1),
		"names both":                  strings.Replace(text, "of widgets", "of gadgets", 1),
	} {
		_, err := ReadFile("backup.yaml", strings.NewReader(damaged))
		assert.ErrorContains(t, err, cause)
	}
}
