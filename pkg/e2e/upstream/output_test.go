package upstream

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// The golden files make a change of wording one that is reviewed. UPDATE_GOLDEN=1 rewrites them.
func TestPlansOfRealUpgradesFitAScreen(t *testing.T) {
	for _, h := range projects(t) {
		t.Run(h.Project, func(t *testing.T) {
			h.World = world.New(t, h.Cluster).WithFastBinary()
			h.CLI(0, "apply", "-f", h.Oldest())
			h.StoreSamples(h.Releases[0])
			text := h.Exec(h.UserKubeconfig, "", h.Program, "plan", "-f", h.Newest()).Stdout

			held := 0
			if count := regexp.MustCompile(`(\d+) held[,.]`).FindAllStringSubmatch(text, -1); count != nil {
				held, _ = strconv.Atoi(count[len(count)-1][1])
			}
			assert.LessOrEqual(t, strings.Count(text, "\n"), 40+15*held)
			assert.NotRegexp(t, `(?i)movestorage|dropversions|\bcontract\b|\bmend\b`, text)
			text = regexp.MustCompile(`\bw\d{3,}\b`).ReplaceAllString(text, "test")
			golden := filepath.Join("testdata", "plan-"+h.Project+".txt")
			if os.Getenv("UPDATE_GOLDEN") != "" {
				require.NoError(t, os.WriteFile(golden, []byte(text), 0o644))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, string(want), text)
		})
	}
}
