package commands

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// varying is what differs from run to run: the ID of a backup.
	varying = regexp.MustCompile(`\b[0-9a-f]{12}\b`)
)

// TestTutorial runs the tutorial's commands, and checks the output that it shows. UPDATE_DOCS=1 writes that output.
func TestTutorial(t *testing.T) {
	w := world.Fresh(t, testcluster.K3sOnEtcd())
	path := filepath.Join(testcluster.Root(), "docs/tutorial.md")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	folder := w.CopyFolder(filepath.Join(testcluster.Root(), "docs/tutorial"), "tutorial")
	require.NoError(t, os.RemoveAll(filepath.Join(folder, "backup.yaml")))
	helm, err := testcluster.Tool("helm4")
	require.NoError(t, err)
	home := t.TempDir()
	environment := []string{
		"HOME=" + home,
		"PATH=" + strings.Join([]string{filepath.Dir(world.Binary), filepath.Dir(w.Kubectl()), filepath.Dir(helm), os.Getenv("PATH")}, ":"),
	}

	ran := consoleBlock.ReplaceAllStringFunc(string(page), func(block string) string {
		session := "```console\n"
		for line := range strings.Lines(block) {
			if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				// Standard error has the progress, which depends on the machine's speed.
				result := w.Exec(w.Kubeconfig, "", "env", append(environment, "bash", "-c", `cd "$0" && `+command, folder)...)
				require.LessOrEqual(t, result.Code, 1, "%s%s", command, result.Stderr)
				session += line + result.Stdout
			}
		}
		return session + "```"
	})
	if os.Getenv("UPDATE_DOCS") != "" {
		require.NoError(t, os.WriteFile(path, []byte(ran), 0o644))
		return
	}
	assert.Equal(t, varying.ReplaceAllString(string(page), "ID"), varying.ReplaceAllString(ran, "ID"))
	readme, err := os.ReadFile(filepath.Join(testcluster.Root(), "README.md"))
	require.NoError(t, err)
	assert.Contains(t, ran, consoleBlock.FindString(string(readme)), "the README shows a step of the tutorial")
}
