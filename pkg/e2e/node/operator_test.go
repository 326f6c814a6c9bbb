package node

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// operatorVersions has the API version that each release of the example operator uses.
var operatorVersions = map[int]string{1: "v1alpha1", 2: "v1"}

// operator is the Helm release "op" of charts/example-operator. Its CRD is World.Widgets.
type operator struct {
	*nodeWorld
	chart string
}

// operator has its chart at release 1, and is not installed yet.
func (w *nodeWorld) operator() operator {
	w.T.Helper()
	return operator{w, w.example("example-operator")}
}

// checkOut turns the chart into that of release 1 or 2.
func (o operator) checkOut(release int) {
	o.T.Helper()
	folder := map[int]string{1: "example-operator", 2: "example-operator/release-2"}[release]
	o.copyInGroup(world.ChartPath(folder), "example", "example.com")
}

// editCRD replaces a text in the chart's CRD file.
func (o operator) editCRD(old, replacement string) {
	o.T.Helper()
	const file = "/files/crds/widgets.yaml"
	text := o.read(o.chart + file)
	require.Contains(o.T, text, old)
	o.File("example"+file, strings.ReplaceAll(text, old, replacement))
}

// deploy installs the chart, or upgrades to it.
func (o operator) deploy(flags ...string) world.Outcome {
	o.T.Helper()
	return o.helm(append([]string{"upgrade", "--install", "op", o.chart}, flags...)...)
}

// awaitGatedRollout returns the revision that the operator's pod has waited for.
func (o operator) awaitGatedRollout() string {
	o.T.Helper()
	return flagOf(o.awaitRollout("example-operator").Spec.Template.Spec.InitContainers[0], "--revision")
}

// storeWidget creates a Widget at the API version of a release.
func (o operator) storeWidget(release int, name, spec string) {
	o.T.Helper()
	o.Store(o.Widgets, fixture.Object(o.Widgets, operatorVersions[release], name, spec))
}

// writeColour has release 1 set a Widget's colour, which release 2 drops, and requires that it is stored.
func (o operator) writeColour(name, colour, otherValues string) {
	o.T.Helper()
	o.PatchObject(o.Widgets, operatorVersions[1], name, fmt.Sprintf(`{"metadata": {"annotations": {"example.com/colour": %q}}}`, colour))
	spec := otherValues + ", colour: " + colour
	o.AwaitSpec(o.Widgets, operatorVersions[1], name, spec)
	o.awaitWork(1, name, spec)
}

// restart deletes the operator's pods, and waits until a new one has got through its gate.
func (o operator) restart() {
	o.T.Helper()
	started := len(o.logs("operator"))
	o.deletePods(operatorPods)
	o.Eventually(func(c *assert.CollectT) {
		assert.Greater(c, len(o.logs("operator")), started, "operators that have started")
	})
}

// awaitSource waits until each CRD is exactly as the chart has it, and the policy lists nothing as kept.
func (o operator) awaitSource() {
	o.T.Helper()
	for _, source := range o.ReadCRDs(o.chart + "/files/crds") {
		o.Eventually(func(c *assert.CollectT) {
			live, err := o.CRDs.Get(o.Ctx, source.Name, metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, fixture.YAML(fixture.Stored(source)), fixture.YAML(&live.Spec))
		})
		assert.Empty(o.T, o.AwaitEntry(o.policyOf("op"), source.Name, v1alpha1.StateCurrent).Kept)
	}
}

// awaitWork waits until a release of the operator writes a Widget's status once more, and requires that
// both the stored spec and that status then hold the given values.
func (o operator) awaitWork(release int, name, spec string) {
	o.T.Helper()
	var widget *unstructured.Unstructured
	var first int64
	o.Eventually(func(c *assert.CollectT) {
		var err error
		widget, err = o.Objects(o.Widgets, operatorVersions[release]).Get(o.Ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		writer, _, _ := unstructured.NestedInt64(widget.Object, "status", "release")
		require.EqualValues(c, release, writer, "the release that wrote the status")
		reconciles, _, _ := unstructured.NestedInt64(widget.Object, "status", "reconciles")
		if first == 0 {
			first = reconciles
		}
		require.Greater(c, reconciles, first, "reconciles")
	})
	unstructured.RemoveNestedField(widget.Object, "status", "reconciles")
	require.Equal(o.T, fixture.Content("{"+spec+"}"), widget.Object["spec"])
	require.Equal(o.T, fixture.Content(fmt.Sprintf("{release: %d, %s}", release, spec)), widget.Object["status"])
}

// errorsOf returns each failed request and each pruned value that any pod of a release has logged.
func (o operator) errorsOf(release int) (lines []string) {
	for _, log := range o.logs("operator") {
		if !strings.Contains(log, fmt.Sprintf("msg=Started release=%d\n", release)) {
			continue
		}
		for line := range strings.Lines(log) {
			if strings.Contains(line, "level=ERROR") {
				lines = append(lines, line)
			}
		}
	}
	return lines
}
