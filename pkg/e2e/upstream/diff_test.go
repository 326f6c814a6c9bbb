package upstream

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

var inParentheses = regexp.MustCompile(`^.*\((.*)\)$`)

// printedHarms returns a line for each object and path that plan or diff says is harmed.
func printedHarms(w *world.World, args ...string) (lines []string) {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", w.Program, append(args, "-o", "json")...)
	var printed struct{ CRDs []world.PrintedCRD }
	require.NoError(w.T, json.Unmarshal([]byte(result.Stdout), &printed), result.Stderr)
	for _, crd := range printed.CRDs {
		for _, finding := range crd.Findings {
			for _, place := range finding.Places {
				for _, object := range place.Objects {
					lines = append(lines, fmt.Sprintln(crd.Name, inParentheses.ReplaceAllString(object, "$1"), place.Path, place.Effect))
				}
			}
		}
	}
	return lines
}

func TestDiffAgreesWithPlanOnRealReleases(t *testing.T) {
	t.Parallel()
	root := world.Upstream(t, "releases")
	order, err := os.ReadFile(filepath.Join(root, "ORDER.tsv"))
	require.NoError(t, err)
	for line := range strings.Lines(string(order)) {
		project, releases := strings.Fields(line)[0], strings.Fields(line)[1:]
		t.Run(project, func(t *testing.T) {
			h := world.History{World: world.FreshForRealCRDs(t), Root: root, Project: project}
			for i := range len(releases) - 1 {
				old, next := filepath.Join(root, project, releases[i]), filepath.Join(root, project, releases[i+1])
				if _, err := os.Stat(old + "/samples"); err != nil {
					continue
				}
				crds := h.ReadCRDs(old)
				h.CLI(0, "apply", "-f", old)
				manifests := ""
				for _, s := range h.StoreSamples(releases[i]) {
					manifests += "---\n" + fixture.YAML(s.Object)
				}
				byDiff := printedHarms(h.World, "diff", old, next, "--objects", h.File("manifests.yaml", manifests))
				assert.ElementsMatch(t, printedHarms(h.World, "plan", "-f", next, "--assume-newer"), byDiff, "%s to %s", releases[i], releases[i+1])
				t.Log(releases[i], strings.Count(manifests, "---\n"), "samples:", byDiff)
				for _, crd := range crds {
					h.DeleteCRD(crd.Name)
				}
			}
		})
	}
}
