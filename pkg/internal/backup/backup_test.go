package backup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestKubectlReadsEveryValueAsItWas(t *testing.T) {
	texts := []string{"", "<<", "a\u0085b", "\x7f\u0092", " a\n\n b \n", "\ta\n", "a\r\nb", "\u2028", "\ufeffa", "no", "y", "~", "=", "1e3", "0o7", "010", "1_000", "1:30", "2026-01-02", "# a", "---", "🙂"}
	spec := map[string]any{"big": int64(1<<53 + 1), "tiny": 1e-9, "huge": 1e30, "null": nil, "empty": []any{map[string]any{}}}
	for _, text := range texts {
		spec[text] = map[string]any{"value": text}
	}
	object := map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "a"}, "spec": spec}
	saved := New(widgets, "uid", "digest")
	saved.Add("harm", object)
	require.NoError(t, saved.Err)
	var read map[string]any
	text, err := saved.YAML()
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &read))
	assert.Equal(t, object, read)
}
