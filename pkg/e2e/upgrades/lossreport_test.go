package upgrades

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// shownPlace is a place of harm, as a script reads it from -o json.
type shownPlace struct {
	Path     string           `json:"path"`
	Effect   string           `json:"effect"`
	Count    int              `json:"count"`
	Empty    int              `json:"empty"`
	Managers []string         `json:"managers"`
	Objects  []string         `json:"objects"`
	Values   map[string][]any `json:"values"`
}

// plannedPlaces returns the places of harm in a plan, by path.
func plannedPlaces(w *world.World, args ...string) map[string]shownPlace {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", world.Binary, append([]string{"plan", "-o", "json"}, args...)...)
	var run struct {
		CRDs []struct {
			Findings []struct {
				Places []shownPlace `json:"places"`
			} `json:"findings"`
		} `json:"crds"`
	}
	require.NoError(w.T, json.Unmarshal([]byte(result.Stdout), &run), result.Stderr)
	places := map[string]shownPlace{}
	for _, crd := range run.CRDs {
		for _, finding := range crd.Findings {
			for _, place := range finding.Places {
				places[place.Path] = place
			}
		}
	}
	return places
}

func TestPlanListsTheLossOfHeldAndAcceptedFindings(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(w *world.World) (flags []string){
		"adopted": func(w *world.World) []string {
			w.Install("someone", w.Widget(world.Size, world.Colour))
			return []string{"--adopt", "IfUnclaimed"}
		},
		"rolled back": func(w *world.World) []string {
			w.Inherit(w.Widget(world.Size))
			w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
			return nil
		},
		"accepted": func(w *world.World) []string {
			w.Inherit(w.Widget(world.Size, world.Colour))
			return []string{"--accept", "FieldRemoved:spec.colour"}
		},
		"adopted and accepted at a parent": func(w *world.World) []string {
			w.Install("someone", w.Widget(world.Size, world.Colour))
			return []string{"--adopt", "IfUnclaimed", "--accept", "FieldRemoved:spec"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			args := append(setUp(w), "-f", w.Path(w.Widget(world.Size)))
			w.StoreWidget("painted", "colour: red")
			w.StoreWidget("plain", "size: 1")

			text := w.Exec(w.UserKubeconfig, "", world.Binary, append([]string{"plan"}, args...)...).Stdout
			assert.Contains(t, text, "default/painted")
			assert.NotContains(t, text, "default/plain")
			assert.Equal(t, []string{"default/painted"}, plannedPlaces(w, args...)["spec.colour"].Objects)
			w.RequireSpec("v1", "painted", "colour: red")
		})
	}
}

func TestPlanGivesEveryPathItsTrueEffect(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"in a new version": "v2", "in the same version": "v1"} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			want := map[string]string{"spec.group": "BecomesInvalid", "spec.size": "BecomesInvalid"}
			properties, values := []string{world.Size}, []string{"size: 99"}
			for _, field := range []string{"alpha", "beta", "gamma", "delta", "epsilon"} {
				properties, values = append(properties, field+": {type: string}"), append(values, field+": x")
				want["spec."+field] = "LosesValue"
			}
			w.Inherit(w.Widget(properties...))
			w.StoreWidget("a", strings.Join(values, ", "))
			source := w.Path(fixture.New(w.Widgets,
				versionWithSpec(version, "{type: object, required: [group], properties: {group: {type: string}, size: {type: integer, maximum: 10}}}")))

			got, text := map[string]string{}, w.CLI(1, "plan", "-f", source, "--all").Stdout
			for path, place := range plannedPlaces(w, "-f", source) {
				got[path] = place.Effect
				assert.Contains(t, text, path)
			}
			assert.Equal(t, want, got)
		})
	}
}

func TestPlanIsShortUnlessAskedForAll(t *testing.T) {
	const count = 60
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, world.Colour, "aardvark: {type: string}"))
	w.InParallel(count, func(i int) error {
		manager, spec := "gitops", fmt.Sprint("colour: secret-", i)
		if i < 7 {
			manager, spec = "portal", "colour: ''"
		}
		return w.ServerSideApply(w.Ctx, manager, "v1", fmt.Sprint("o-", i), spec)
	})
	require.NoError(t, w.ServerSideApply(w.Ctx, "bystander", "v1", "o-9", "size: 1"))
	source := w.Path(w.Widget(world.Size, world.Shape))
	named := func(text string) int {
		names := regexp.MustCompile(`default/o-\d+`).FindAllString(text, -1)
		slices.Sort(names)
		return len(slices.Compact(names))
	}

	short := w.CLI(1, "plan", "-f", source).Stdout
	t.Log(short)
	assert.Less(t, strings.Count(short, "\n"), 30)
	assert.Positive(t, named(short))
	assert.Less(t, named(short), count/2)
	assert.Contains(t, short, fmt.Sprint(count, " objects"))
	assert.NotContains(t, short, "spec.aardvark")

	all := w.CLI(1, "plan", "-f", source, "--all").Stdout
	assert.Equal(t, count, named(all))
	assert.Contains(t, all, "gitops")
	assert.Contains(t, all, "portal")
	assert.NotContains(t, short+all+w.CLI(1, "plan", "-f", source, "-o", "json").Stdout, "secret-")

	place := plannedPlaces(w, "-f", source)["spec.colour"]
	assert.Len(t, place.Objects, count)
	assert.Equal(t, count, place.Count)
	assert.Equal(t, 7, place.Empty)
	assert.ElementsMatch(t, []string{"gitops", "portal"}, place.Managers)

	assert.Contains(t, w.CLI(1, "plan", "-f", source, "--all", "--show-values").Stdout, "secret-59")
	values := plannedPlaces(w, "-f", source, "--show-values")["spec.colour"].Values
	assert.Len(t, values, count)
	assert.Equal(t, []any{"secret-59"}, values["default/o-59"])
}

func TestCommandThatPlanSuggestsKeepsABackup(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "size: 1, colour: crimson")
	source := w.Path(w.Widget(world.Size))
	shown := w.Exec(w.UserKubeconfig, "", world.Binary, "plan", "-f", source, "--adopt", "IfUnclaimed").Stdout
	flags := strings.Join(regexp.MustCompile(`(?m)^ +--[^\\\n]*`).FindAllString(shown, -1), " ")
	require.Contains(t, flags, "--accept", shown)

	folder := t.TempDir()
	w.Exec(w.UserKubeconfig, "", "sh", "-c", `cd "$1" && "$0" apply -f "$2" --adopt IfUnclaimed `+flags, world.Binary, folder,
		source).Succeeds(t)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
	files, err := filepath.Glob(filepath.Join(folder, "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	saved, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Contains(t, string(saved), "colour: crimson")
}

func TestAcceptedLossIsNamedAfterwards(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ version, accept string }{
		"a field goes":   {"v1", "FieldRemoved:spec.colour"},
		"a version goes": {"v2", "VersionRemoved:v1"},
	} {
		setUp := func(t *testing.T) *world.World {
			t.Helper()
			w := world.Shared(t)
			w.Install("someone", w.Widget(world.Size, world.Colour))
			w.StoreWidget("painted", "size: 1, colour: crimson")
			w.StoreWidget("plain", "size: 1")
			return w
		}
		namesTheLoss := func(t *testing.T, text string) {
			t.Helper()
			assert.Contains(t, text, "default/painted")
			assert.Contains(t, text, "spec.colour")
			assert.NotContains(t, text, "default/plain")
			assert.NotContains(t, text, "crimson")
		}
		t.Run(name+", under the manager", func(t *testing.T) {
			w := setUp(t)
			manager := w.Manager()
			w.Release(fmt.Sprintf("{name: %s, adopt: IfUnclaimed, accept: [%q]}", w.Widgets, test.accept), w.At(test.version, world.Size))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.AwaitSpec(w.Widgets, test.version, "painted", "size: 1")
			namesTheLoss(t, manager.Output())
			namesTheLoss(t, w.AwaitEvent(w.Name, "Lost").Message)
		})
		t.Run(name+", under apply", func(t *testing.T) {
			w := setUp(t)
			result := w.CLI(0, "apply", "-f", w.Path(w.At(test.version, world.Size)), "--adopt", "IfUnclaimed", "--accept", test.accept)
			w.AwaitSpec(w.Widgets, test.version, "painted", "size: 1")
			namesTheLoss(t, result.Stdout+result.Stderr)
		})
	}
}

func TestAcceptingOneLossAllowsNoOther(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"in the same version": "v1", "in a new version": "v2"} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(world.Size, world.Colour, "colours: {type: string}"))
			w.StoreWidget("a", "colour: red, colours: many")
			w.CLI(1, "apply", "-f", w.Path(w.At(version, world.Size)), "--accept", "FieldRemoved:spec.colour")
			labelAtEveryVersion(w, "a")
			assert.Subset(t, w.List("v1")[0].Object["spec"], map[string]any{"colours": "many"})
		})
	}
}

func TestAcceptedChangeGoesOnUnseenOnlyWithoutBackups(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "size: 1, colour: red")
	w.Limit()
	w.Grant(w.Name, world.MayUpdateCRDs)
	args := []string{"-f", w.Path(w.Widget(world.Size)), "--accept", "FieldRemoved:spec.colour"}
	const saysSo = `(?i)(not|cannot) (be )?(read|list|inspect)`

	t.Log("no backup can be made, so the loss waits")
	w.CLI(1, append([]string{"apply"}, args...)...)
	w.RequireSpec("v1", "a", "size: 1, colour: red")

	args = append(args, "--no-backup")
	assert.Regexp(t, saysSo, w.CLI(0, append([]string{"plan"}, args...)...).Stdout)
	assert.Regexp(t, saysSo, w.CLI(0, append([]string{"apply"}, args...)...).Stdout)
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
}

func TestValueWrittenDuringAnAcceptedLossIsInTheBackup(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"a field goes": "v1", "a version goes": "v2"} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(world.Size, world.Colour))
			w.StoreWidget("a", "colour: crimson")
			var acknowledged sync.Map
			w.BeforeCRDWrite(func(number int) {
				value := fmt.Sprint("shade-", number)
				object := fixture.Object(w.Widgets, "v1", fmt.Sprint("late-", number), "colour: "+value)
				stored, err := w.Objects(w.Widgets, "v1").Create(w.Ctx, object, metav1.CreateOptions{})
				if err == nil && assert.ObjectsAreEqual(object.Object["spec"], stored.Object["spec"]) {
					acknowledged.Store(value, true)
				}
			})
			backup := filepath.Join(t.TempDir(), "backup.yaml")
			w.CLI(0, "apply", "-f", w.Path(w.At(version, world.Size)), "--accept", "FieldRemoved:spec.colour", "--backup", backup)

			saved, err := os.ReadFile(backup)
			require.NoError(t, err)
			assert.Contains(t, string(saved), "colour: crimson")
			for value := range acknowledged.Range {
				assert.Contains(t, string(saved), fmt.Sprint("colour: ", value))
			}
		})
	}
}
