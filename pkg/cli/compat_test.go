package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/released"
)

func TestReleasedFlags(t *testing.T) {
	root := newRoot(nil)
	root.InitDefaultVersionFlag()
	root.InitDefaultCompletionCmd()
	var items []string
	for _, cmd := range append(root.Commands(), root) {
		items = append(items, cmd.CommandPath())
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				for _, fact := range describeFlag(t, cmd, flag) {
					items = append(items, cmd.CommandPath()+" --"+flag.Name+" "+fact)
				}
			})
		}
	}
	released.Check(t, "flags", items)
}

func describeFlag(t *testing.T, cmd *cobra.Command, flag *pflag.Flag) []string {
	t.Helper()
	facts := []string{fmt.Sprintf("is a %s, by default %q", flag.Value.Type(), flag.DefValue)}
	if flag.Value.Type() == "stringArray" && flag.DefValue == "[]" {
		facts = append(facts, `is a string, by default ""`) // given once, it is the same
	}
	if flag.Shorthand != "" {
		facts = append(facts, "is also -"+flag.Shorthand)
	}
	if choice, isChoice := flag.Value.(interface{ words() string }); isChoice {
		for word := range strings.SplitSeq(choice.words(), ", ") {
			facts = append(facts, "takes "+word)
		}
	}
	// A variable is read if this value is either taken or refused.
	variable := "CRD_MANAGER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	t.Setenv(variable, "probe")
	defer t.Setenv(variable, "")
	before := flag.Value.String()
	if readEnvironment(cmd) != nil || flag.Value.String() != before {
		facts = append(facts, "is also $"+variable)
		require.NoError(t, flag.Value.Set(before))
	}
	return facts
}

// runMain runs Main in a process of its own, since it installs signal handlers only once.
func runMain(t *testing.T, args ...string) (stdout []byte, code int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestReleasedExitCodes$")
	cmd.Dir = released.Testdata("diff")
	cmd.Env = []string{"MAIN_ARGS=" + strings.Join(args, " ") + " --kubeconfig absent"}
	stdout, err := cmd.Output()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	return stdout, cmd.ProcessState.ExitCode()
}

func TestReleasedExitCodes(t *testing.T) {
	if args := os.Getenv("MAIN_ARGS"); args != "" {
		os.Args = append(os.Args[:1], strings.Fields(args)...)
		os.Exit(Main())
	}
	var items []string
	for _, args := range []string{
		"version", "diff before.yaml before.yaml", "diff before.yaml after.yaml", "diff before.yaml absent.yaml",
		"diff before.yaml", "unknown", "status --unknown", "status", "plan -f before.yaml",
		"diff before.yaml after.yaml --fail-on loss", "diff before.yaml after.yaml --fail-on never",
		"audit", "backups", "migrate", "migrate --all", "protect", "wait widgets.example.com --timeout 0s",
	} {
		_, code := runMain(t, args)
		items = append(items, fmt.Sprintf("%s: %d", args, code))
	}
	released.Check(t, "exit-codes", items)
}

// Policies accept findings by id, so the spelling of each subject is a promise too.
func TestReleasedFindingIDs(t *testing.T) {
	stdout, _ := runMain(t, "diff before.yaml after.yaml -o json")
	var diff struct {
		CRDs []struct {
			Name, Change string
			Findings     []struct{ ID string }
		}
	}
	require.NoError(t, json.Unmarshal(stdout, &diff))
	var items []string
	for _, crd := range diff.CRDs {
		items = append(items, crd.Name+" is "+crd.Change)
		for _, finding := range crd.Findings {
			items = append(items, crd.Name+" "+finding.ID)
		}
	}
	released.Check(t, "findings", items)
}
