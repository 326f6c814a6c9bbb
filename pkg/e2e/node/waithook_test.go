package node

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const dependentWidget = `
{{- if not (.Capabilities.APIVersions.Has "example.com/v1/Widget") }}{{ fail "install the CRD chart first" }}{{ end }}
apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: default}
spec: {size: 1}`

// The node is empty, so the hook has to wait for the kind CRDPolicy too.
func TestHelmWaitsForTheCRDs(t *testing.T) {
	forEachHelm(t, fresh, func(t *testing.T, w *nodeWorld) {
		dependent := w.Chart("dependent", map[string]string{"templates/widget.yaml": dependentWidget})
		w.helm("install", "crds", w.example("example-crd")).Succeeds(t)
		w.helm("install", "dependent", dependent).Succeeds(t)
		w.RequireObject(w.Widgets, "first", "size: 1")
		assert.Contains(t, w.lastLog("wait"), "msg=Ready", "or the manager was only quicker than Helm")
		assert.Equal(t, "0.1.0", w.CRD(w.Widgets).Labels["app.kubernetes.io/version"])
		w.RequireAbsent(world.HelmReleases)
	})
}

func TestWaitHookReportsEachRevision(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		crds := w.example("example-crd")

		t.Log("a rejected CRD fails the install, with its reason")
		w.ship(w.Widget("size: {type: integer, x-kubernetes-validations: [{rule: self.nonsense}]}"))
		install := w.helm("install", "crds", crds)
		assert.NotZero(t, install.Code)
		assert.Contains(t, install.Stdout+install.Stderr, "is Rejected", "Helm prints the hook's log")
		assert.Contains(t, w.lastLog("wait"), "does not support field selection")
		assert.NotContains(t, w.lastLog("wait"), "gave up after")

		w.File("example/files/crds/widgets.yaml", "kind: CustomResourceDefinition\nspec: [")
		assert.NotZero(t, w.helm("upgrade", "crds", crds).Code)
		assert.Contains(t, w.lastLog("wait"), "a source cannot be read")

		t.Log("an upgrade and a rollback return when their revision is usable")
		w.ship(w.Widget(world.Size))
		w.helm("upgrade", "crds", crds).Succeeds(t)
		w.ship(w.Widget(world.Size, world.Colour))
		w.helm("upgrade", "crds", crds).Succeeds(t)
		assert.True(t, w.Has(w.Widgets, "spec.colour"))
		w.helm("rollback", "crds", "3").Succeeds(t)
		assert.Len(t, w.logs("wait"), 5)
		assert.Contains(t, w.lastLog("wait"), "msg=Ready")
	})
}

// widgetYAML is an object of this world's CRD, as a chart would have it.
func (w *nodeWorld) widgetYAML(version, name, spec string) string {
	const widget = "{apiVersion: %s/%s, kind: Widget, metadata: {name: %s, namespace: default}, spec: {%s}}"
	return fmt.Sprintf(widget, w.group, version, name, spec)
}

func TestParentWithObjectsOfItsOwnKinds(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		parent := w.parentChart()
		ship := func(spec string, properties ...string) {
			crd := w.Widget(properties...)
			crd.Labels = map[string]string{"release": "RELEASE"}
			w.File("example/files/crds/widgets.yaml", strings.ReplaceAll(fixture.YAML(crd), "RELEASE", "{{ .Release.Name }}"))
			w.File("example/files/objects/widget.yaml", "# {{ .Release.Name }}\n---\n"+w.widgetYAML("v1", "first", spec))
		}
		upgrade := func() world.Outcome {
			return w.helm("upgrade", "--install", "op", parent,
				"--set=crd-manager.parentCRDs.template=true,crd-manager.parentObjects.glob=files/objects/*")
		}
		ship("size: 9007199254740993", world.Size)
		assert.Contains(t, w.helm("install", "op", parent).Stderr, "set parentCRDs.template")
		upgrade().Succeeds(t)
		w.RequireObject(w.Widgets, "first", "size: 9007199254740993")
		assert.Equal(t, "op", w.CRD(w.Widgets).Labels["release"])

		t.Log("one upgrade brings a field and its first value")
		ship("size: 2, colour: {{ .Release.Name }}", world.Size, world.Colour)
		w.File("example/templates/second.yaml", w.widgetYAML("v1", "second", "size: 3"))
		upgrade().Succeeds(t)
		w.RequireObject(w.Widgets, "first", "size: 2, colour: op")

		t.Log("an object that moves out of the templates is not deleted")
		w.File("example/templates/second.yaml", "")
		w.File("example/files/objects/second.yaml", w.widgetYAML("v1", "second", "size: 3"))
		_, command, found := strings.Cut(upgrade().Stderr, "First run: kubectl ")
		require.True(t, found)
		command, _, _ = strings.Cut(command, "\n")
		w.RunKubectl("", strings.Fields(command)...).Succeeds(t)
		upgrade().Succeeds(t)
		w.RequireObject(w.Widgets, "second", "size: 3")

		t.Log("a field that the CRD lacks is an error")
		ship("size: 2, shape: round", world.Size, world.Colour)
		assert.NotZero(t, upgrade().Code)
		assert.Contains(t, w.lastLog("wait"), "shape")
	})
}

func TestChartTakesACRDPastAConfigMapsLimit(t *testing.T) {
	w := shared(t, "helm4")
	chart := w.managerChart()
	text := fixture.YAML(w.Widget(world.Size)) + strings.Repeat("# "+strings.Repeat("padding ", 9)+"\n", 19000)
	install := func(bundle string) world.Outcome {
		return w.helm("install", "crds", chart, "--set=waitHook.enabled=true", "--set-file=bundles.big="+w.File("big", bundle))
	}
	compressed := world.Gzipped(t, text)
	assert.Contains(t, install(text).Stderr, "gzip -c FILE | base64")
	assert.Contains(t, install(string(compressed)).Stderr, "base64 FILE.gz")
	encoded := base64.StdEncoding.EncodeToString(compressed)
	install(encoded[:76] + "\n" + encoded[76:] + "\n").Succeeds(t)
	assert.True(t, w.Has(w.Widgets, "spec.size"))
}
