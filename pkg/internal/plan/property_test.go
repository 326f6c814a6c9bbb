package plan_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/probe"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of TestGeneratedReleases")
	seeds     = flag.Int("seeds", 100, "how many seeds it runs")
)

// TestGeneratedReleases takes a CRD through generated releases, and judges each spec that is composed on the way.
func TestGeneratedReleases(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := &generated{Random: fixture.NewRandom(uint64(seed)), t: t}
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(strings.Join(g.journal, "\n"))
				}
			})
			g.run()
		})
	}
}

// generated is a story whose releases, object and accidents are drawn from a seed.
type generated struct {
	fixture.Random
	t       *testing.T
	story   *story
	journal []string
}

func (g *generated) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generated) live() *compat.Spec { return &g.story.seen.Live.Spec }

func (g *generated) note(what string, spec *compat.Spec) {
	g.journal = append(g.journal, what)
	for _, version := range spec.Versions {
		schema := asJSON(version.Schema.OpenAPIV3Schema.Properties["spec"])
		g.journal = append(g.journal, fmt.Sprintf("    %s (storage %t): %s", version.Name, version.Storage, schema))
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (g *generated) run() {
	releases := []*fixture.CRD{g.draw(func() []compat.Version {
		root := g.Schema()
		g.Revalidate(root)
		return []compat.Version{fixture.VersionOf("v1", root)}
	})}
	g.story = newStory(g.t, releases[0])
	g.story.takes = func(spec *compat.Spec) bool { return whyInvalid(g.t, spec) == nil }
	g.note("installed", g.live())
	for range 2 {
		next := g.draw(func() []compat.Version { return g.change(releases[len(releases)-1].DeepCopy().Spec.Versions) })
		if len(releases) > 1 && g.oneIn(3) {
			next = releases[0]
		}
		releases = append(releases, next)
		g.rollOut(next)
	}
}

// draw returns the first CRD that is valid.
func (g *generated) draw(versions func() []compat.Version) *fixture.CRD {
	for {
		crd := fixture.New(widgets, versions()...)
		if whyInvalid(g.t, &crd.Spec) == nil {
			return crd
		}
	}
}

// change edits the newest version, or adds another. The older ones stay as they are, or go.
func (g *generated) change(versions []compat.Version) []compat.Version {
	newest := &versions[len(versions)-1]
	newest.Storage = false
	root := newest.Schema.OpenAPIV3Schema
	for range g.IntN(3) {
		root = g.Change(root)
	}
	for range 1 + g.IntN(3) {
		g.Revalidate(root)
	}
	if g.oneIn(4) {
		versions = append(versions, fixture.VersionOf(fmt.Sprintf("v%c", newest.Name[1]+1), root))
	} else {
		newest.Schema.OpenAPIV3Schema = root
	}
	if len(versions) > 1 && g.oneIn(2) {
		return versions[1:]
	}
	return versions
}

// whyInvalid checks the schemas and their defaults, and that each rule compiles.
func whyInvalid(t *testing.T, spec *compat.Spec) error {
	err := validate.Spec(t.Context(), spec)
	visitor := structuralschema.Visitor{Structural: func(node *structuralschema.Structural) bool {
		if len(node.XValidations) == 0 || err != nil {
			return false
		}
		var rules []cel.CompilationResult
		base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
		rules, err = cel.Compile(node, model.SchemaDeclType(node, false), celconfig.PerCallLimit, base, cel.NewExpressionsEnvLoader())
		for _, rule := range rules {
			if rule.Error != nil {
				err = rule.Error
			}
		}
		return false
	}}
	for i := 0; i < len(spec.Versions) && err == nil; i++ {
		visitor.Visit(probe.Of(spec, spec.Versions[i].Name).Structural)
	}
	return err
}

// rollOut has the release held by another CRD, then wait, and then go as far as it can.
func (g *generated) rollOut(source *fixture.CRD) {
	g.note("the source", &source.Spec)
	g.storeObject()
	wanted := waiting(source, time.Hour)
	wanted.AssumeNewer = !g.oneIn(4)
	before := g.live().DeepCopy()
	refused := g.refusedByBoth(before, fixture.Stored(source))
	g.story.wrote = func(d plan.Decision) {
		g.note(string(d.Action), &d.Write.Spec)
		if d.Action != plan.Fence && d.Continues {
			require.NoError(g.t, whyInvalid(g.t, &d.Write.Spec))
			g.requireRefuses(&d.Write.Spec, refused)
		}
	}

	if g.oneIn(2) {
		g.story.siblingStopsAt(plan.CannotStart)
		g.comeToRest(wanted, "another CRD holds the release")
		g.requireStores(before, unrestricted)
		g.story.seen.Release = plan.Alone
	}
	status := g.comeToRest(wanted, "the release may switch")
	g.requireStores(before, mayRefuse)
	if g.oneIn(3) {
		g.overwrite(wanted)
	}
	if g.oneIn(4) {
		return
	}
	if g.oneIn(2) {
		wanted = accepting(wanted, append(g.story.left(source), plan.Decision{Status: status}.Differences()...)...)
		g.comeToRest(wanted, fmt.Sprint("the rule accepts ", g.story.left(source)))
	}
	g.story.seen.Now = g.story.seen.Now.Add(time.Hour)
	g.requireEnd(g.comeToRest(wanted, "the wait is over"), source)
}

func (g *generated) storeObject() {
	g.story.object = ""
	for _, object := range probe.Accepted(g.Random, g.IntN(2), probe.Of(g.live(), compat.StorageVersion(g.live()))) {
		if spec, isObject := object["spec"].(map[string]any); isObject {
			g.story.object = strings.TrimSuffix(strings.TrimPrefix(asJSON(spec), "{"), "}")
			g.journal = append(g.journal, "the object: "+asJSON(spec))
		}
	}
}

// comeToRest may crash once on the way. A further run must then have nothing to write.
func (g *generated) comeToRest(wanted plan.Desired, circumstance string) plan.Status {
	g.journal = append(g.journal, "-- "+circumstance)
	if g.oneIn(2) {
		g.story.stopAfter = []plan.Action{plan.Expand, plan.Fence, plan.MoveStorage, plan.Migrate, plan.Contract}[g.IntN(5)]
		g.story.run(wanted)
	}
	status, _ := g.story.run(wanted)
	g.story.seen.Live.Spec = *harm.Unfence(g.live())
	g.journal = append(g.journal, fmt.Sprintf("%s, %s, kept %v: %s", status.State, status.Reason, status.Kept, status.Message))
	rested := g.story.seen.Live.DeepCopy()
	g.story.release(wanted, status.State)
	require.Equal(g.t, rested.Annotations, g.story.seen.Live.Annotations)
	return status
}

// overwrite has another writer apply the source's own file. The repair must bring back all that was kept.
func (g *generated) overwrite(wanted plan.Desired) {
	before, source := g.live().DeepCopy(), fixture.Stored(fixture.Definition(wanted.Source))
	isListed := func(version string) bool { return compat.FindVersion(source, version) != nil }
	stored := &g.story.seen.Live.Status.StoredVersions
	if slices.ContainsFunc(*stored, func(version string) bool { return !isListed(version) }) {
		return // the API server would refuse it
	}
	g.story.seen.Live.Spec = *source
	if storage := compat.StorageVersion(source); !slices.Contains(*stored, storage) {
		*stored = append(*stored, storage)
	}
	g.comeToRest(wanted, "another writer applies the source")
	g.requireStores(before, mayRefuse)
}

// refusedByBoth returns objects by version.
func (g *generated) refusedByBoth(live, source *compat.Spec) map[string][]validate.Object {
	refused := map[string][]validate.Object{}
	for _, version := range compat.VersionNames(live) {
		if wanted := compat.RootSchema(source, version); wanted != nil && !compat.Equal(wanted, compat.RootSchema(live, version)) {
			refused[version] = probe.Refused(g.Random, probe.Of(live, version), probe.Of(source, version))
		}
	}
	return refused
}

func (g *generated) requireRefuses(spec *compat.Spec, refused map[string][]validate.Object) {
	for version, objects := range refused {
		if compat.FindVersion(spec, version) == nil {
			continue
		}
		if i := slices.IndexFunc(objects, probe.Of(spec, version).Accepts); i >= 0 {
			require.FailNow(g.t, "validation lapses", "%s accepts %s, which both releases refuse", version, asJSON(objects[i]))
		}
	}
}

// strictness says whether a spec may refuse a write that an earlier one stored.
type strictness bool

const (
	unrestricted strictness = false
	mayRefuse    strictness = true
)

// requireStores demands that the live spec prunes nothing of a write that an earlier one stored.
func (g *generated) requireStores(before *compat.Spec, strictness strictness) {
	storedBy := func(spec *compat.Spec, version string) func(validate.Object) validate.Object {
		at, storage := probe.Of(spec, version), probe.Of(spec, compat.StorageVersion(spec))
		return func(object validate.Object) validate.Object { return storage.Prune(at.Prune(object)) }
	}
	for _, version := range compat.ServedVersions(before) {
		require.Contains(g.t, compat.ServedVersions(g.live()), version)
		then, now, schema := storedBy(before, version), storedBy(g.live(), version), probe.Of(g.live(), version)
		for _, object := range probe.Accepted(g.Random, 6, probe.Of(before, version)) {
			written := then(object)
			switch {
			case !schema.Accepts(object):
				require.Equal(g.t, mayRefuse, strictness, "%s refuses %s", version, asJSON(object))
			case strictness == unrestricted || !goesWithItsType(written, g.live()):
				require.Equal(g.t, asJSON(written), asJSON(now(written)), "%s prunes", version)
			}
		}
	}
}

// goesWithItsType is true of an object with a value that a change of type may prune at Switch: a null,
// or a key below what is now an int-or-string, which the API server does not let keep any.
func goesWithItsType(object validate.Object, spec *compat.Spec) bool {
	read := probe.Of(spec, compat.StorageVersion(spec))
	bySchema, _ := read.Validate(context.Background(), object)
	return strings.Contains(asJSON(object), "null") || strings.Contains(fmt.Sprint(bySchema), "must be of type integer,string")
}

// requireEnd demands of a CRD that is Current that it equals its source, but for nodes that are kept free-form.
func (g *generated) requireEnd(status plan.Status, source *fixture.CRD) {
	if status.State != current {
		require.False(g.t, status.State == blocked && g.story.object == "", "nothing holds the update")
		return
	}
	live, wanted := g.live().DeepCopy(), fixture.Stored(source).DeepCopy()
	for _, kept := range status.Kept {
		require.Equal(g.t, v1alpha1.KeptFreeForm, kept.Reason, kept.ID)
		_, open, _ := strings.Cut(kept.ID, ":")
		for _, version := range slices.Concat(live.Versions, wanted.Versions) {
			fieldpath.Edit(version.Schema.OpenAPIV3Schema, fieldpath.Root, func(path fieldpath.Path, node *compat.Schema) {
				if fieldpath.Path(open).Covers(path) {
					node.XPreserveUnknownFields = nil
				}
			})
		}
	}
	require.Equal(g.t, fixture.YAML(wanted), fixture.YAML(live))
}
