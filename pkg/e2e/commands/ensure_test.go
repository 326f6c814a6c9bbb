package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/ensure"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestEnsure(t *testing.T) {
	w := world.Shared(t)
	config, _ := w.NewUser(w.Name + "-operator")
	w.Grant(w.Name+"-operator", `
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create, update, patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions/status], verbs: [update]}
- {apiGroups: [`+w.Name+`.example.com], resources: ["*"], verbs: [get, list, watch, update]}`)
	run := func(crd *fixture.CRD, options ...ensure.Option) (*ensure.Result, error) {
		return ensure.CRDs(w.Ctx, config, os.DirFS(w.Path(crd)), append(options, ensure.Owner(w.Name))...)
	}
	w.Install("old-operator", w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "size: 1, colour: red")

	t.Log("someone else's CRD is left, and the error names the option")
	_, err := run(w.Widget(world.Size, world.Colour, world.Shape))
	require.ErrorContains(t, err, "ensure.AdoptIfUnclaimed()")
	_, err = run(w.Widget(world.Size, world.Colour, world.Shape), ensure.AdoptIfUnclaimed(), ensure.DryRun())
	require.NoError(t, err)
	assert.False(t, w.Has(w.Widgets, "spec.shape"))

	t.Log("several replicas adopt and update it at once")
	files := os.DirFS(w.Path(w.Widget(world.Size, world.Colour, world.Shape)))
	w.InParallel(6, func(int) error {
		_, err := ensure.CRDs(w.Ctx, config, files, ensure.Owner(w.Name), ensure.AdoptIfUnclaimed())
		return err
	})
	assert.True(t, w.Has(w.Widgets, "spec.shape"))

	t.Log("a loss is held until it is accepted")
	result, err := run(w.Widget(world.Size, world.Shape))
	var blocked *ensure.BlockedError
	require.ErrorAs(t, err, &blocked)
	assert.Equal(t, v1alpha1.StateBlocked, result.CRDs[0].State)
	assert.Equal(t, []ensure.Finding{{ID: "FieldRemoved:spec.colour", Objects: []string{"default/a"}}}, blocked.CRDs[0].Findings)
	w.RequireObject(w.Widgets, "a", "size: 1, colour: red")
	backup := filepath.Join(w.Bundles, "backup.yaml")
	_, err = run(w.Widget(world.Size, world.Shape), ensure.Accept(w.Widgets, "FieldRemoved:spec.colour"), ensure.Backup(backup))
	require.NoError(t, err)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	saved, err := os.ReadFile(backup)
	require.NoError(t, err)
	assert.Contains(t, string(saved), "colour: red")

	t.Log("a CRD that the server refuses is not ready")
	_, err = run(fixture.Simple(w.CRDName("brokens"), "size: {type: integer, x-kubernetes-validations: [{rule: self.nonsense}]}"))
	var notReady *ensure.NotReadyError
	require.ErrorAs(t, err, &notReady)
	assert.Equal(t, v1alpha1.StateRejected, notReady.CRDs[0].State)
}
