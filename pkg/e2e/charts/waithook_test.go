package charts

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/summary"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const waitJob = "crd-manager-crds-wait"

func TestHelmWaitsForTheCRDs(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, node, crds := w.T, newNode(w, helm), copyExample(w, helm, "example-crd", "example")
		w.Helm(helm, "lint", crds).Succeeds(t)
		dependent := w.Chart("dependent", map[string]string{"templates/widget.yaml": `
{{- if not (.Capabilities.APIVersions.Has "example.com/v1/Widget") }}{{ fail "install the CRD chart first" }}{{ end }}
apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: default}
spec: {size: 1}`})
		for range world.Setting(t, "FRESH_INSTALLS", 2) {
			node.run("install", "crds", crds, "--set", "crd-manager.guard.enabled=false").Succeeds(t)
			w.Helm(helm, "install", "dependent", dependent).Succeeds(t)
			w.RequireObject(world.ExampleWidgets, "first", "size: 1")
			assert.Equal(t, "0.1.0", w.CRD(world.ExampleWidgets).Labels["app.kubernetes.io/version"])
			node.run("uninstall", "dependent", "crds").Succeeds(t)
			w.DeleteCRD(world.ExampleWidgets)
			w.DeleteCRD(world.PolicyCRD)
		}

		t.Log("a rejected CRD fails the install, with its reason")
		ship := func(properties string) {
			w.File("example/files/crds/widgets.yaml", fixture.YAML(fixture.Simple(world.ExampleWidgets, properties)))
		}
		ship("size: {type: integer, x-kubernetes-validations: [{rule: self.nonsense}]}")
		assert.NotZero(t, node.run("install", "crds", crds).Code)
		assert.Contains(t, node.logs[waitJob], "is Rejected")
		assert.Contains(t, node.logs[waitJob], "does not support field selection")
		assert.NotContains(t, node.logs[waitJob], "gave up after")

		w.File("example/files/crds/widgets.yaml", "kind: CustomResourceDefinition\nspec: [")
		assert.NotZero(t, node.run("upgrade", "crds", crds).Code)
		assert.Contains(t, node.logs[waitJob], "a source cannot be read")

		t.Log("an upgrade and a rollback return when their revision is usable")
		ship(world.Size)
		node.run("upgrade", "crds", crds).Succeeds(t)
		ship(world.Size + "," + world.Colour)
		node.run("upgrade", "crds", crds).Succeeds(t)
		assert.True(t, w.Has(world.ExampleWidgets, "spec.colour"))
		node.run("rollback", "crds", "3").Succeeds(t)
		assert.Contains(t, node.logs[waitJob], "Ready")
	})
}

func TestParentWithObjectsOfItsOwnKinds(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		t, node, parent := w.T, newNode(w, helm), exampleChart(w, helm)
		const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s, namespace: default}, spec: {%s}}"
		ship := func(properties, spec string) {
			crd := fixture.Simple(world.ExampleWidgets, properties)
			crd.Labels = map[string]string{"release": "RELEASE"}
			w.File("example/files/crds/widgets.yaml", strings.ReplaceAll(fixture.YAML(crd), "RELEASE", "{{ .Release.Name }}"))
			w.File("example/files/objects/widget.yaml", "# "+fmt.Sprintf("{{ .Release.Name }}\n---\n"+widget, "first", spec))
		}
		ship(world.Size, "size: 9007199254740993")
		assert.Contains(t, node.run("install", "op", parent).Stderr, "set parentCRDs.template")
		upgrade := []string{"upgrade", "--install", "op", parent, "--set", "crd-manager.parentCRDs.template=true,crd-manager.parentObjects.glob=files/objects/*"}
		node.run(upgrade...).Succeeds(t)
		w.RequireObject(world.ExampleWidgets, "first", "size: 9007199254740993")
		assert.Equal(t, "op", w.CRD(world.ExampleWidgets).Labels["release"])

		t.Log("one upgrade brings a field and its first value")
		ship(world.Size+","+world.Colour, "size: 2, colour: {{ .Release.Name }}")
		w.File("example/templates/second.yaml", fmt.Sprintf(widget, "second", "size: 3"))
		node.run(upgrade...).Succeeds(t)
		w.RequireObject(world.ExampleWidgets, "first", "size: 2, colour: op")

		t.Log("an object that moves out of the templates is not deleted")
		w.File("example/templates/second.yaml", "")
		w.File("example/files/objects/second.yaml", fmt.Sprintf(widget, "second", "size: 3"))
		_, command, found := strings.Cut(node.run(upgrade...).Stderr, "First run: kubectl ")
		require.True(t, found)
		command, _, _ = strings.Cut(command, "\n")
		w.RunKubectl("", strings.Fields(command)...).Succeeds(t)
		node.run(upgrade...).Succeeds(t)
		w.RequireObject(world.ExampleWidgets, "second", "size: 3")

		t.Log("a field that the CRD lacks is an error")
		ship(world.Size+","+world.Colour, "size: 2, shape: round")
		assert.NotZero(t, node.run(upgrade...).Code)
		assert.Contains(t, node.logs["crd-manager-op-wait"], "shape")
	})
}

func TestChartTakesACRDPastAConfigMapsLimit(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	node := newNode(w, "helm4")
	text := fixture.YAML(w.Widget(world.Size)) + strings.Repeat("# "+strings.Repeat("padding ", 9)+"\n", 19000)
	bundle := func(content []byte) world.Outcome {
		return node.run("install", "crds", world.ChartPath("crd-manager"), "--set", "waitHook.enabled=true", "--set-file", "bundles.big="+w.File("bundle", string(content)))
	}
	assert.Contains(t, bundle([]byte(text)).Stderr, "gzip -c FILE | base64")
	assert.Contains(t, bundle(world.Gzipped(t, text)).Stderr, "base64 FILE.gz")
	encoded := []byte(base64.StdEncoding.EncodeToString(world.Gzipped(t, text)))
	bundle(bytes.Join([][]byte{encoded[:76], encoded[76:], nil}, []byte("\n"))).Succeeds(t)
	assert.True(t, w.Has(w.Widgets, "spec.size"))
}

func TestParentRendersWithoutTheSubchart(t *testing.T) {
	w := world.Shared(t)
	for _, example := range []string{"example-crd", "example-operator"} {
		rendered := w.Helm("helm3", "template", copyExample(w, "helm3", example, example), "--set", "crd-manager.enabled=false").Succeeds(t).Stdout
		assert.Contains(t, rendered, "name: "+world.ExampleWidgets)
		assert.NotContains(t, rendered, "crdmanager.cattle.io")
	}
}

func TestChartsImageAndPod(t *testing.T) {
	w := world.Shared(t)
	for repository, want := range map[string]string{
		"ghcr.example.com/team/crd-manager": "team/crd-manager", "localhost:5000/crd-manager": "crd-manager",
		"rancher/crd-manager": "rancher/crd-manager", "mirror.example.com/rancher/crd-manager": "rancher/crd-manager",
	} {
		rendered := w.Helm("helm4", "template", world.ChartPath("crd-manager"), "--set", "image.tag=v1,image.repository="+repository,
			"--set", "global.cattle.systemDefaultRegistry=mirror.example.com,global.imagePullSecrets={a},imagePullSecrets[0].name=b,waitHook.enabled=true").Succeeds(t).Stdout
		assert.Equal(t, 2, strings.Count(rendered, `image: "mirror.example.com/`+want+`:v1"`), repository)
		assert.Equal(t, 2, strings.Count(rendered, "imagePullSecrets:\n        - name: b\n        - name: a\n"))
		assert.NotContains(t, rendered, "runAsUser", "OpenShift picks the user")
	}
}

// Rancher's pages and Fleet's bundle status both come from wrangler's summary.
func TestRancherShowsADegradedPolicy(t *testing.T) {
	w := world.Shared(t)
	summarize := func() summary.Summary {
		policy, err := w.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName)).Get(w.Ctx, w.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return summary.Summarize(policy)
	}
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	assert.True(t, summarize().IsReady())
	w.StoreWidget("a", "colour: red")
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
	blocked := summarize()
	assert.True(t, blocked.Error)
	assert.Contains(t, strings.Join(blocked.Message, " "), w.Widgets)
}
