// Package helmpairs holds what plan says of Helm against what Helm does, for generated pairs of charts.
package helmpairs

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestMain(m *testing.M) { world.Main(m) }

// place is where a chart has a CRD.
type place struct {
	name, file string
	// wrap is around the CRD in the file.
	wrap  string
	keeps bool
}

var places = []place{
	{name: "nowhere"},
	{name: "crds", file: "crds/%s.yaml", wrap: "%s"},
	{name: "templates", file: "templates/%s.yaml", wrap: "%s"},
	{name: "templates, kept", file: "templates/%s.yaml", wrap: "%s", keeps: true},
	{name: "templates, switched", file: "templates/%s.yaml", wrap: "{{- if .Values.crds }}\n%s{{- end }}"},
	{name: "subchart's crds", file: "charts/sub/crds/%s.yaml", wrap: "%s"},
	{name: "subchart's templates", file: "charts/sub/templates/%s.yaml", wrap: "%s"},
}

var plurals = []string{"widgets", "gadgets", "gizmos"}

// side is one chart of a pair, and the flags that it is given.
type side struct {
	places []place
	// crds and sub are the defaults of the switches.
	crds, sub bool
	flags     []string
}

func newSide(random *rand.Rand, before *side) side {
	s := side{crds: random.IntN(3) > 0, sub: random.IntN(4) > 0}
	for i := range plurals {
		s.places = append(s.places, places[random.IntN(len(places))])
		if before != nil && random.IntN(5) < 2 {
			s.places[i] = before.places[i]
		}
	}
	for _, name := range []string{"crds", "sub.enabled"} {
		if random.IntN(4) == 0 {
			s.flags = append(s.flags, fmt.Sprintf("--set=%s=%t", name, random.IntN(2) == 0))
		}
	}
	return s
}

func (s side) chart(w *world.World, version, properties string) string {
	files := map[string]string{
		"values.yaml":           fmt.Sprintf("{crds: %t, sub: {enabled: %t}}", s.crds, s.sub),
		"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 0.1.0}",
	}
	for i, place := range s.places {
		crd := fixture.Simple(w.CRDName(plurals[i]), properties)
		if place.keeps {
			crd.Annotations = map[string]string{"helm.sh/resource-policy": "keep"}
		}
		if place.file != "" {
			files[fmt.Sprintf(place.file, plurals[i])] = fmt.Sprintf(place.wrap, fixture.YAML(crd))
		}
	}
	return w.OwnChart("op", version, files, "{name: sub, version: 0.1.0, condition: sub.enabled}")
}

// install returns the CRDs that it has brought, each of which now has an object.
func (s side) install(w *world.World, helm string) (crds []string) {
	w.T.Helper()
	w.Helm(helm, append([]string{"install", "op", s.chart(w, "1.0.0", world.Size)}, s.flags...)...).Succeeds(w.T)
	for _, plural := range plurals {
		if _, err := w.CRDMetadata(w.CRDName(plural)); err == nil {
			crds = append(crds, w.CRDName(plural))
		}
	}
	w.InParallel(len(crds), func(i int) error {
		w.Store(crds[i], fixture.Object(crds[i], "v1", "a", "size: 1"))
		return nil
	})
	return crds
}

func isGone(w *world.World, crd string) bool {
	live, err := w.CRDMetadata(crd)
	return apierrors.IsNotFound(err) || live.DeletionTimestamp != nil
}

// forEachPair alternates between the two Helms. PAIR_SEED and PAIR_COUNT choose the pairs.
func forEachPair(t *testing.T, test func(w *world.World, helm string, before, after side)) {
	t.Parallel()
	first := world.Setting(t, "PAIR_SEED", 1)
	for seed := first; seed < first+world.Setting(t, "PAIR_COUNT", 16); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			before := newSide(random, nil)
			after := newSide(random, &before)
			t.Logf("from %+v\nto %+v", before, after)
			test(world.Shared(t), world.Helms[seed%2], before, after)
		})
	}
}

func TestPlanSaysWhatHelmThenDoes(t *testing.T) {
	forEachPair(t, func(w *world.World, helm string, before, after side) {
		crds, chart := before.install(w, helm), after.chart(w, "2.0.0", world.Size+", "+world.Shape)
		effects, _ := w.HelmEffects(append([]string{"--chart", chart, "--release", "op", "-n", w.Name}, after.flags...)...)
		w.T.Log("plan says", effects)
		result := w.Helm(helm, append([]string{"upgrade", "op", chart}, after.flags...)...)

		if result.Code != 0 {
			// Helm names the first that it refuses, and then deletes nothing.
			refused := regexp.MustCompile(`CustomResourceDefinition "(.*?)"`).FindStringSubmatch(result.Stderr)
			require.NotNil(w.T, refused, result.Stderr)
			assert.Contains(w.T, effects, refused[1]+" RefusedByHelm")
			return
		}
		var deleted []string
		for _, crd := range crds {
			if isGone(w, crd) {
				deleted = append(deleted, crd+" DeletedByHelm")
			}
		}
		assert.ElementsMatch(w.T, deleted, effects)
	})
}

func TestNoObjectIsLostThroughOurUpgrade(t *testing.T) {
	forEachPair(t, func(w *world.World, helm string, before, after side) {
		crds := before.install(w, helm)
		args := append([]string{"op", after.chart(w, "2.0.0", world.Size+", "+world.Shape), "--wait"}, after.flags...)
		if result := w.HelmUpgrade(helm, "", args...); result.Code != 0 {
			require.Contains(w.T, result.Stderr, "RefusedByHelm")
			args = append(args, map[string][]string{"helm3": {"--take-ownership"}, "helm4": {"--take-ownership", "--force-conflicts"}}[helm]...)
			w.HelmUpgrade(helm, "", args...).Succeeds(w.T)
		}
		number, status := w.Revision("op")
		assert.Equal(w.T, "2 deployed", fmt.Sprint(number, " ", status))
		for _, crd := range crds {
			require.False(w.T, isGone(w, crd), crd)
			w.RequireObject(crd, "a", "size: 1")
		}
	})
}
