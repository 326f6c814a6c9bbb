package chart_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const chartYAML = "{apiVersion: v2, name: operator, version: 1.0.0}"

var widgets = fixture.YAML(fixture.Simple("widgets.example.com", ""))

func render(t *testing.T, files map[string]string) (*chart.Rendered, error) {
	folder := fstest.MapFS{"Chart.yaml": {Data: []byte(chartYAML)}}
	for name, text := range files {
		folder[name] = &fstest.MapFile{Data: []byte(text)}
	}
	loaded, err := chart.FromFolder(folder, ".")
	require.NoError(t, err)
	return loaded.Render(t.Context(), chart.Options{})
}

func TestAChartWithoutCRDsNamesItsSwitches(t *testing.T) {
	_, err := render(t, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: operator, version: 1.0.0, dependencies: [{name: api, version: 1.0.0, " +
			"condition: api.enabled}]}",
		"values.yaml":            "{installCRDs: false, crds: {enabled: false, keep: true}, skipCrds: true, debug: false, api: {enabled: false}}",
		"charts/api/Chart.yaml":  "{apiVersion: v2, name: api, version: 1.0.0}",
		"charts/api/crds/w.yaml": widgets,
	})
	require.ErrorIs(t, err, manifest.ErrNoCRD)
	assert.ErrorContains(t, err, ": api.enabled=true, crds.enabled=true, installCRDs=true, skipCrds=false")
}

func TestRenderingReadsNoNetwork(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the chart made a request") }))
	defer server.Close()
	_, err := render(t, map[string]string{
		"values.schema.json": fmt.Sprintf(`{"$ref": %q}`, server.URL),
		"templates/w.yaml":   `{{ if not (or (getHostByName "localhost") (lookup "v1" "Namespace" "" "")) }}` + widgets + "{{ end }}",
	})
	require.NoError(t, err)
	_, err = render(t, map[string]string{"values.schema.json": `{"required": ["size"]}`, "templates/w.yaml": widgets})
	require.ErrorContains(t, err, "size", "a schema that stands alone is checked")
}

func TestACAThatIsNewAtEachRenderingIsLeftOut(t *testing.T) {
	conversion := "spec:\n  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: " +
		"'https://a.test', caBundle: " +
		`{{ (genCA "ca" 1).Cert | b64enc }} }}}`
	rendered, err := render(t, map[string]string{"templates/w.yaml": strings.Replace(widgets, "\nspec:", "\n"+conversion, 1)})
	require.NoError(t, err)
	set, err := manifest.Decode("chart", rendered.Files)
	require.NoError(t, err)
	assert.True(t, compat.HasWebhook(set.CRDs[0].Spec()))
	assert.Empty(t, compat.CABundle(set.CRDs[0].Spec()))
	assert.Contains(t, strings.Join(rendered.Warnings, " "), "new CA")
}

func archive(files map[string][]byte) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipper)
	for name, data := range files {
		_ = writer.WriteHeader(&tar.Header{Name: "operator/" + name, Size: int64(len(data))})
		_, _ = writer.Write(data)
	}
	_, _ = writer.Close(), zipper.Close()
	return packed.Bytes()
}

func TestSubchartsShareTheLimit(t *testing.T) {
	half := archive(map[string][]byte{"zeros": make([]byte, manifest.MaxBytes/2)})
	load := func(data []byte) error {
		files, err := chart.FromArchive(data)
		if err == nil {
			_, err = files.Render(t.Context(), chart.Options{})
		}
		return err
	}
	err := load(archive(map[string][]byte{"charts/a.tgz": half, "charts/b.tgz": half}))
	require.ErrorContains(t, err, "past the limit of 64 MiB")
	err = load(
		archive(map[string][]byte{"values.yaml": []byte("a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]")}),
	)
	require.ErrorContains(t, err, "aliases")
}
