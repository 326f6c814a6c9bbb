package oneshot_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func readObjects(t *testing.T, text string) ([]*unstructured.Unstructured, error) {
	t.Helper()
	var files manifest.Files
	require.NoError(t, files.Add("objects.yaml", strings.NewReader(text)))
	return oneshot.ReadObjects(files.List)
}

func TestReadObjects(t *testing.T) {
	want := []*unstructured.Unstructured{
		fixture.Object(widgets, "v1", "a", "size: 1"), fixture.Object(widgets, "v1", "b", "colour: red"),
	}
	objects, err := readObjects(t, fixture.YAML(want...))
	require.NoError(t, err)
	assert.Equal(t, fixture.YAML(want...), fixture.YAML(objects...))

	for text, message := range map[string]string{
		"apiVersion: v1\nkind: ConfigMap":           "an object needs an apiVersion, a kind and a name",
		fixture.YAML(fixture.Simple(widgets, size)): `this is a CRD; give it to a policy, or to "crd-manager apply"`,
	} {
		_, err := readObjects(t, text)
		require.ErrorContains(t, err, message)
		require.ErrorContains(t, err, "objects.yaml")
	}
}

func TestApplyObject(t *testing.T) {
	const group = "/apis/example.com/v1"
	apply := func(c *cluster, crd, namespace string) error {
		c.answers[group] = metav1.APIResourceList{APIResources: []metav1.APIResource{
			{Name: "widgets", Kind: "Widget", Namespaced: true}, {Name: "gadgets", Kind: "Gadget"},
		}}
		object := fixture.Object(crd, "v1", "a", "size: 1")
		object.SetNamespace(namespace)
		return oneshot.ApplyObject(c.t.Context(), c.plainClients(), object, "release")
	}
	for _, test := range []struct{ name, crd, namespace, path string }{
		{"in its own namespace", widgets, "own", "/namespaces/own/widgets/a"},
		{"in the default one", widgets, "", "/namespaces/release/widgets/a"},
		{"in none, if its kind has none", "gadgets.example.com", "own", "/gadgets/a"},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			require.NoError(t, apply(c, test.crd, test.namespace))
			require.Len(t, c.sent, 1)
			assert.Equal(t, group+test.path, c.sent[0].URL.Path)
			assert.Contains(t, c.sent[0].Header.Get("Content-Type"), "apply-patch")
			query := c.sent[0].URL.Query()
			assert.Equal(t, "Strict", query.Get("fieldValidation"))
			assert.Equal(t, "crd-manager-objects", query.Get("fieldManager"))
		})
	}
	run(t, "an unknown kind is named", func(t *testing.T, c *cluster) {
		require.ErrorContains(t, apply(c, "gizmos.example.com", ""), "Gizmo a: ")
	})
	run(t, "so is an object that is refused", func(t *testing.T, c *cluster) {
		c.answers[group+"/namespaces/own/widgets/a"] = http.StatusForbidden
		require.ErrorContains(t, apply(c, widgets, "own"), "Widget a: ")
	})
}
