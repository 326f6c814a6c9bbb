package histories

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/probe"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// TestJudgementAgreesWithTheAPIServer runs generated changes over generated objects.
// "make test-property" runs many more.
func TestJudgementAgreesWithTheAPIServer(t *testing.T) {
	t.Parallel()
	const lanes = 4
	first, cases := world.Setting(t, "PROPERTY_SEED", 1), world.Setting(t, "PROPERTY_CASES", 120)
	for lane := range lanes {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			trial := trial{World: world.Shared(t), seen: map[string]int{}}
			trial.Install("test", trial.Widget(world.Size))
			for seed := first + lane; seed < first+cases; seed += lanes {
				trial.run(uint64(seed))
			}
			t.Log(trial.seen)
			if cases >= 120 {
				for _, verdict := range []string{"harmless", string(harm.LosesValue), string(harm.BecomesInvalid)} {
					assert.Positive(t, trial.seen[verdict], "no object was %s, so that went untested", verdict)
				}
			}
		})
	}
}

type trial struct {
	*world.World
	stamps int
	seen   map[string]int
}

func (p *trial) specOf(root *compat.Schema) *compat.Spec {
	return fixture.Stored(fixture.New(p.Widgets, fixture.VersionOf("v1", root)))
}

// try has the server judge a spec.
func (p *trial) try(spec *compat.Spec) error {
	crd := p.CRD(p.Widgets)
	crd.Spec = *spec
	_, err := p.CRDs.Update(p.Ctx, crd, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	require.True(p.T, err == nil || apierrors.IsInvalid(err), "%v", err)
	return err
}

// serve returns once the spec is in force, which a defaulted field outside spec shows.
func (p *trial) serve(spec *compat.Spec) {
	p.stamps++
	stamp := fmt.Sprint("s", p.stamps)
	stamped := spec.DeepCopy()
	compat.RootSchema(stamped, "v1").Properties["stamp"] = *fixture.Schema("{type: string, default: " + stamp + "}")
	p.Edit("test", p.Widgets, func(crd *fixture.CRD) { crd.Spec = *stamped })
	p.Eventually(func(c *assert.CollectT) {
		empty := p.object("probe", nil)
		delete(empty.Object, "spec")
		created, err := p.Objects(p.Widgets, "v1").Create(p.Ctx, empty, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		assert.Equal(c, stamp, created.Object["stamp"])
	})
}

func (p *trial) object(name string, spec any) *unstructured.Unstructured {
	object := fixture.Object(p.Widgets, "v1", name, "")
	object.Object["spec"] = spec
	return object
}

func (p *trial) read(name string) *unstructured.Unstructured {
	object, err := p.Objects(p.Widgets, "v1").Get(p.Ctx, name, metav1.GetOptions{})
	require.NoError(p.T, err)
	delete(object.Object, "stamp")
	return object
}

// validity asks by a create, since an update would be ratcheted.
func (p *trial) validity(spec any) error {
	object := p.object("probe", spec)
	if spec == nil {
		delete(object.Object, "spec")
	}
	_, err := p.Objects(p.Widgets, "v1").Create(p.Ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// plain keeps spec itself an ordinary field, so that an object without one is always valid.
func plain(root *compat.Schema) *compat.Schema {
	spec := root.Properties["spec"]
	spec.Default, spec.Nullable = nil, false
	root.Properties["spec"] = spec
	return root
}

func (p *trial) run(seed uint64) {
	random := fixture.NewRandom(seed)
	var live, goal *compat.Spec
	for live == nil || p.try(live) != nil {
		live = p.specOf(plain(random.Schema()))
	}
	for goal == nil || p.try(goal) != nil {
		goal = p.specOf(plain(random.Change(compat.RootSchema(live, "v1"))))
	}
	liveSpec := fieldpath.Find(compat.RootSchema(live, "v1"), "spec")
	story := fmt.Sprintf("seed %d\nlive:\n%s\ngoal:\n%s", seed, fixture.YAML(liveSpec),
		fixture.YAML(fieldpath.Find(compat.RootSchema(goal, "v1"), "spec")))

	p.serve(live)
	stored := map[string]any{}
	for i := 0; i < 30 && len(stored) < 6; i++ {
		object := p.object(fmt.Sprintf("o-%d-%d", seed, i), random.Value(liveSpec))
		if created, err := p.Objects(p.Widgets, "v1").Create(p.Ctx, object, metav1.CreateOptions{}); err == nil {
			stored[object.GetName()] = created.Object["spec"]
		}
	}

	expanded := compat.Compare(live, goal).Expanded
	for caution := compat.LiveRules; caution <= compat.LiveSizes && p.try(expanded) != nil; caution++ {
		expanded = compat.Options{Caution: caution}.Compare(live, goal).Expanded
	}
	require.NoError(p.T, p.try(expanded), "the expanded spec is refused; %s", story)
	p.serve(expanded)
	if refused := probe.Refused(random, probe.Of(live, "v1"), probe.Of(goal, "v1")); len(refused) > 0 {
		spec := refused[random.IntN(len(refused))]["spec"]
		require.Error(p.T, p.validity(spec), "both releases refuse %v, and the expanded spec takes it; %s", spec, story)
	}
	change := harm.Change{Live: expanded, Desired: goal, StoredVersions: []string{"v1"}, Findings: compat.Compare(expanded, goal).Findings}
	harms := map[string][]harm.Harm{}
	for name, spec := range stored {
		object := p.read(name)
		require.Empty(p.T, world.LostValues(spec, object.Object["spec"], nil), "expanding changed %v; %s", spec, story)
		require.NoError(p.T, p.validity(spec), "expanding made %v invalid; %s", spec, story)
		stored[name] = object.Object["spec"]
		judge, err := harm.NewJudge(change)
		require.NoError(p.T, err)
		harms[name] = judge.Harms(p.Ctx, harm.Views{"v1": object.Object})
	}
	fenced, err := change.Fence(false, nil)
	require.NoError(p.T, err)
	require.NoError(p.T, p.try(fenced), "the fence is refused; %s", story)
	require.True(p.T, compat.Equal(expanded, harm.Unfence(fenced)), story)

	p.serve(goal)
	for name, before := range stored {
		after := p.read(name).Object["spec"]
		lost := world.LostValues(before, after, fieldpath.Find(compat.RootSchema(expanded, "v1"), "spec"))
		invalid := p.validity(after)
		says := func(effect harm.Effect) bool {
			return slices.ContainsFunc(harms[name], func(h harm.Harm) bool { return h.Effect == effect && !h.WrongType })
		}
		about := fmt.Sprintf("object %v became %v (%v); we said %v; %s", before, after, invalid, harms[name], story)
		require.Equal(p.T, len(lost) > 0, says(harm.LosesValue), about)
		require.Equal(p.T, invalid != nil, says(harm.BecomesInvalid), about)
		// The API server keeps a value of the wrong type. It is we who remove it, once that is accepted.
		require.False(p.T, invalid == nil && slices.ContainsFunc(harms[name], func(h harm.Harm) bool { return h.WrongType }), about)
		for _, effect := range []harm.Effect{harm.LosesValue, harm.ChangesValue, harm.BecomesInvalid} {
			if says(effect) {
				p.seen[string(effect)]++
			}
		}
		if len(harms[name]) == 0 {
			p.seen["harmless"]++
		}
		require.NoError(p.T, p.Objects(p.Widgets, "v1").Delete(p.Ctx, name, metav1.DeleteOptions{}))
	}
}
