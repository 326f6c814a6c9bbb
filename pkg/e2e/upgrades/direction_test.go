package upgrades

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const versionLabel = "app.kubernetes.io/version"

func labelled(version string, crd *fixture.CRD) *fixture.CRD {
	crd.Labels = map[string]string{versionLabel: version}
	return crd
}

func TestNewerSourceGoesThroughOnAnAdoptedCRD(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", labelled("1.9.0", w.Widget(world.Size, world.Colour)))
	w.StoreWidget("a", "size: 1")
	w.Manager()
	next := labelled("1.10.0", w.Widget(world.Size, world.Shape))
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", next)
	entry := w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, v1alpha1.DirectionNewer, entry.Direction)
	assert.Equal(t, versionLabel+" goes from 1.9.0 to 1.10.0", entry.DirectionSign)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))

	t.Log("drift is not asked about, whatever its labels say")
	w.Edit("old-operator", w.Widgets, func(crd *fixture.CRD) {
		crd.Spec, crd.Labels[versionLabel] = w.Widget(world.Size, world.Colour).Spec, "1.9.0"
	})
	w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions)
	assert.True(t, w.Has(w.Widgets, "spec.colour") && w.Has(w.Widgets, "spec.shape"))
}

func TestOlderSourceMovesNeitherLabelNorBounds(t *testing.T) {
	w := world.Shared(t)
	newer := labelled("2.0.0", w.Widget("size: {type: integer, maximum: 100}"))
	w.Install("someone", newer)
	older := w.Path(labelled("1.0.0", w.Widget("size: {type: integer, maximum: 10}", world.Colour)))
	for range 2 {
		crd := w.Printed(0, "apply", "-f", older, "--adopt", "IfUnclaimed")[0]
		assert.Equal(t, [2]string{"Ahead", "Older"}, [2]string{crd.State, crd.Direction})
	}
	assert.Equal(t, "2.0.0", w.CRD(w.Widgets).Labels[versionLabel])
	w.StoreWidget("a", "size: 50")

	t.Log("trying the older one does not make the newer one a rollback")
	assert.Equal(t, "Current", w.Printed(0, "apply", "-f", w.Path(newer))[0].State)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
}

func TestVersionLabelGoesBackOnlyWithAnAcceptedRollback(t *testing.T) {
	w := world.Shared(t)
	label := func() string { return w.CRD(w.Widgets).Labels[versionLabel] }
	first := w.Path(labelled("1.0.0", w.Widget(world.Size)))
	w.CLI(0, "apply", "-f", first)
	w.CLI(0, "apply", "-f", w.Path(labelled("3.0.0", w.Widget(world.Size, world.Colour))))
	w.CLI(0, "apply", "-f", w.Path(labelled("2.0.0", w.Widget(world.Size, world.Colour))))
	assert.Equal(t, "3.0.0", label())

	w.CLI(0, "apply", "-f", first, "--accept", world.ColourRemoved)
	assert.Equal(t, "1.0.0", label())
	assert.Equal(t, "Current", w.Printed(0, "apply", "-f", w.Path(labelled("1.1.0", w.Widget(world.Shape))))[0].State)
}

func TestAssumeNewerLiftsDirectionAndNotHarm(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour, world.Shape))
	w.StoreWidget("a", "size: 1, colour: red")
	source := w.Path(w.Widget(world.Size))

	output := w.CLI(0, "apply", "-f", source, "--adopt", "IfUnclaimed").Stdout
	assert.Contains(t, output, "    --assume-newer\n")
	assert.Contains(t, output, "=FieldRemoved:spec.colour")
	assert.NotContains(t, output, "=FieldRemoved:spec.shape")

	assert.Equal(t, "Blocked", w.Printed(1, "apply", "-f", source, "--assume-newer")[0].State)
	assert.True(t, w.Has(w.Widgets, "spec.shape"), "nothing is removed while a finding is held")
	labelAtEveryVersion(w, "a")
	w.RequireSpec("v1", "a", "size: 1, colour: red")

	t.Log("it does not cover what someone adds later")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null}}`)
	w.CLI(0, "apply", "-f", source, "--assume-newer")
	w.Overwrite("someone", w.Widget(world.Size, world.Shape))
	assert.Equal(t, "Ahead", w.Printed(0, "apply", "-f", source, "--assume-newer")[0].State)
}

func TestCRDThatTheFirstReleaseLeftAheadStaysSo(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	for name, test := range map[string]struct{ live, source []compat.Version }{
		"a version that the source drops": {versionList(v("v1alpha1", world.Size), v("v1", world.Size)),
			versionList(v("v1", world.Size))},
		"a field that the source makes free-form": {versionList(v("v1", world.Size)), versionList(versionWithSpec("v1", freeForm))},
	} {
		for _, wasExpanded := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w := world.Shared(t)
				source := fixture.New(w.Widgets, test.source...)
				w.Install("someone", fixture.New(w.Widgets, test.live...))
				// As that release recorded it: the source's digest only if it had something to add.
				w.Edit(marks.FieldManager, w.Widgets, func(crd *fixture.CRD) {
					record := marks.Record{UID: crd.UID, Elements: compat.ElementsOf(&source.Spec)}
					if wasExpanded {
						record = record.WithSource(fixture.Source(source).Digest())
					}
					crd.Labels = map[string]string{v1alpha1.LabelPolicy: "manual"}
					record.Write(&crd.ObjectMeta)
				})
				before := w.CRD(w.Widgets)
				for range 2 {
					require.Equal(t, "Ahead", w.Printed(0, "apply", "-f", w.Path(source))[0].State)
				}
				w.RequireNothingTaken(before)
			})
		}
	}
}
