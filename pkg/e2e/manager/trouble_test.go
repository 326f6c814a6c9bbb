package manager

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestEachCRDShowsItsOwnTrouble(t *testing.T) {
	w := world.Shared(t)
	w.Limit()
	incumbent, clash := fixture.Simple(w.CRDName("gadgets"), world.Size), fixture.Simple(w.CRDName("clashes"), world.Size)
	clash.Spec.Names.Kind = "Gadget"
	invalid := fixture.Simple(w.CRDName("invalids"), `size: {type: integer, x-kubernetes-validations: [{rule: "self.nope >"}]}`)
	forbidden := w.CRDName("forbiddens")
	w.Install("someone", incumbent, fixture.Simple(forbidden, world.Size))
	w.Manager()
	w.Release(fmt.Sprintf("{name: %s, adopt: IfUnclaimed}", forbidden), w.Widget(world.Size), clash, invalid,
		fixture.Simple(forbidden, world.Size+","+world.Colour))

	assert.True(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Ready)
	for name, want := range map[string]struct{ reason, cause string }{
		clash.Name:   {v1alpha1.ReasonNameConflict, "is already in use"},
		invalid.Name: {v1alpha1.ReasonInvalid, "compilation failed"},
		forbidden:    {v1alpha1.ReasonForbidden, `cannot update resource "customresourcedefinitions"`},
	} {
		entry := w.Await(name, v1alpha1.StateRejected, want.reason)
		assert.Contains(t, entry.Message, want.cause)
		assert.False(t, entry.Ready, name)
	}
	assert.False(t, w.Await(forbidden, v1alpha1.StateRejected).Owned, "an adoption that was refused")

	t.Log("each clears by itself")
	w.Grant(w.Name, world.MayUpdateCRDs)
	w.DeleteCRD(incumbent.Name)
	w.Await(forbidden, v1alpha1.StateCurrent)
	w.Await(clash.Name, v1alpha1.StateCurrent)
}

func TestRefusedUpdateLeavesNothingBehind(t *testing.T) {
	w := world.Shared(t)
	gadgets := fixture.Simple(w.CRDName("gadgets"), world.Size)
	gadgets.Spec.Names.ShortNames = []string{"taken"}
	w.Install("someone", gadgets)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	before := w.CRD(w.Widgets)

	rescoped := w.Widget(world.Size)
	rescoped.Spec.Scope = apiextv1.ClusterScoped
	for _, command := range []string{"plan", "apply"} {
		assert.Contains(t, w.CLI(1, command, "-f", w.Path(rescoped)).Stdout, "field is immutable")
	}
	assert.Equal(t, before.Spec, w.CRD(w.Widgets).Spec)

	renamed := w.Widget(world.Size, world.Colour)
	renamed.Spec.Names.ShortNames = []string{"taken"}
	assert.Contains(t, w.CLI(1, "apply", "-f", w.Path(renamed)).Stdout, "ShortNamesConflict")
}
