package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestK3sHandOverFromHelm(t *testing.T) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) {
			const widgets = "widgets.example.com"
			w := world.Fresh(t, testcluster.K3s())
			definition := fixture.YAML(fixture.Simple(widgets, world.Size))
			w.Helm(helm, "install", "op", w.Chart("templating", map[string]string{"templates/crds.yaml": definition})).Succeeds(t)
			w.Store(widgets, fixture.Object(widgets, "v1", "a", "size: 1"))
			uid := w.CRD(widgets).UID

			t.Log("one upgrade drops the template, behind the hook, and the manager takes over")
			parent := exampleChart(w, helm)
			w.File("example/files/crds/widgets.yaml", fixture.YAML(fixture.Simple(widgets, world.Size+","+world.Colour)))
			values := w.File("values.yaml", `crd-manager: {protectHook: {crds: [`+widgets+`]}, policy: {rules: [{name: "*", adopt: Always}]}}`)
			node := newNode(w, helm)
			node.run("upgrade", "op", parent, "-f", values).Succeeds(t)
			node.stop()
			require.Equal(t, uid, w.CRD(widgets).UID, "Helm deleted it")
			gateOperator(w, nil, w.Name, "op")

			assert.True(t, w.AwaitEntry("op."+w.Name, widgets, v1alpha1.StateCurrent).Owned)
			crd := w.CRD(widgets)
			assert.Equal(t, uid, crd.UID)
			assert.NotContains(t, crd.Annotations, "meta.helm.sh/release-name")
			assert.True(t, w.Has(widgets, "spec.colour"))
			w.AwaitSpec(widgets, "v1", "a", "size: 1")
		})
	}
}
