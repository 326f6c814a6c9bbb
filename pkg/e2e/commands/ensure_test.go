package commands

import (
	"os"
	"path/filepath"
	"testing"
	"time"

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
		_, err := ensure.CRDs(w.Ctx, config, files, ensure.Owner(w.Name), ensure.AdoptIfUnclaimed(), ensure.Version("1.0.0"))
		return err
	})
	assert.True(t, w.Has(w.Widgets, "spec.shape"))

	t.Log("a loss is held until it is accepted")
	result, err := run(w.Widget(world.Size, world.Shape), ensure.Version("2.0.0"))
	var blocked *ensure.BlockedError
	require.ErrorAs(t, err, &blocked)
	assert.Equal(t, v1alpha1.StateBlocked, result.CRDs[0].State)
	assert.Equal(t, []ensure.Finding{{ID: "FieldRemoved:spec.colour", Objects: []string{"default/a"}}}, blocked.CRDs[0].Findings)
	w.RequireObject(w.Widgets, "a", "size: 1, colour: red")
	backup := filepath.Join(w.Bundles, "backup.yaml")
	accepting := []ensure.Option{ensure.Accept(w.Widgets, "FieldRemoved:spec.colour"), ensure.Backup(backup), ensure.Version("2.0.0")}
	result, err = run(w.Widget(world.Size, world.Shape), accepting...)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(time.Hour), result.CRDs[0].RemoveAt, 10*time.Minute)
	w.RequireObject(w.Widgets, "a", "size: 1, colour: red")
	_, err = run(w.Widget(world.Size, world.Shape), append(accepting, ensure.RemoveAfter(0))...)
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

func TestEnsureGoesByTheOperatorsVersion(t *testing.T) {
	w := world.Shared(t)
	run := func(crd *fixture.CRD, options ...ensure.Option) ensure.CRD {
		t.Helper()
		options = append([]ensure.Option{ensure.Owner(w.Name), ensure.RemoveAfter(0)}, options...)
		result, err := ensure.CRDs(w.Ctx, w.Config, os.DirFS(w.Path(crd)), options...)
		require.NoError(t, err)
		return result.CRDs[0]
	}
	for _, version := range []string{"", "dev", "7", "operator-1.2.3"} {
		_, err := ensure.CRDs(w.Ctx, w.Config, os.DirFS(w.Path(w.Widget(world.Size))), ensure.Version(version))
		require.ErrorAs(t, err, new(*ensure.InputError))
		require.ErrorContains(t, err, `"`+version+`" is no release number`)
	}
	w.RequireAbsent(w.Widgets)

	t.Log("a higher number alone is one write, which leaves the spec")
	run(w.Widget(world.Size, world.Colour, world.Shape), ensure.Version("v1.9.0"))
	config, _, err := w.User(w.Name, "system:masters")
	require.NoError(t, err)
	for range 2 {
		files := os.DirFS(w.Path(w.Widget(world.Size, world.Colour, world.Shape)))
		_, err = ensure.CRDs(w.Ctx, config, files, ensure.Owner(w.Name), ensure.Version("v1.10.0"))
		require.NoError(t, err)
	}
	assert.Len(t, w.Writes(), 1)
	assert.EqualValues(t, 1, w.CRD(w.Widgets).Generation)

	t.Log("a lower one takes nothing away, although it was never applied, and whatever it assumes")
	older := run(w.Widget(world.Size), ensure.Version("v1.9.5"), ensure.AssumeNewer())
	assert.Equal(t, v1alpha1.ReasonOlderSource, older.Reason)
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
	assert.Equal(t, w.Name+"/v1.10.0", w.CRD(w.Widgets).Annotations[v1alpha1.AnnotationVersion])

	t.Log("a higher one does")
	assert.Equal(t, v1alpha1.StateCurrent, run(w.Widget(world.Size, world.Colour), ensure.Version("2.0.0")).State)
	assert.False(t, w.Has(w.Widgets, "spec.shape"))

	t.Log("another owner's numbers tell nothing, and neither does none")
	for _, version := range []string{"9.0.0", "9.1.0"} {
		taken := run(w.Widget(world.Size), ensure.Owner(w.Name+".other"), ensure.AdoptAlways(), ensure.Version(version))
		assert.Equal(t, v1alpha1.StateAhead, taken.State)
	}
	assert.Contains(t, run(w.Widget(world.Size), ensure.AdoptAlways()).Message, "ensure.Version")
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}
