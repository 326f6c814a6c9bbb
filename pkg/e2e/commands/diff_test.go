package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// TestDiffRecipe runs the script that docs/diff.md gives for a pull request.
func TestDiffRecipe(t *testing.T) {
	w := world.Shared(t)
	page, err := os.ReadFile(filepath.Join(testcluster.Root(), "docs/diff.md"))
	require.NoError(t, err)
	_, recipe, _ := strings.Cut(string(page), "## In CI")
	recipe = strings.Split(recipe, "```")[1][len("sh"):]
	run := func(script string) world.Outcome {
		return w.Exec(w.UserKubeconfig, "", "env", "--chdir", w.Bundles+"/repo",
			"PATH="+filepath.Dir(world.Binary)+":"+os.Getenv("PATH"), "BASE=HEAD", "bash", "-euo", "pipefail", "-c", script)
	}
	w.File("repo/clusters/prod/a.yaml", fixture.YAML(fixture.Object(w.Widgets, "v1", "a", "colour: red")))
	const commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm next"
	run("git init -q && " + commit).Succeeds(t)
	w.File("repo/crds/widgets.yaml", fixture.YAML(w.Widget(world.Size, world.Colour)))
	run(recipe).Succeeds(t)
	run(commit).Succeeds(t)
	w.File("repo/crds/widgets.yaml", fixture.YAML(w.Widget(world.Colour)))
	run(recipe).Succeeds(t)
	w.File("repo/crds/widgets.yaml", fixture.YAML(w.Widget(world.Size)))
	assert.Equal(t, 1, run(recipe).Code)
	assert.Contains(t, run("cat crd-changes.md").Stdout, "`clusters/prod/a.yaml (default/a)`: `spec.colour`, lost")
}
