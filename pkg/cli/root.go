// Package cli is crd-manager's command line.
package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"github.com/rancher/wrangler/v3/pkg/signals"
	"github.com/spf13/cobra"
)

const (
	exitNotReady = 1
	exitUsage    = 2
)

// errNotReady ends a command with exit code 1. Alone, it adds nothing to what was printed.
var errNotReady = errors.New("not ready, blocked or unsafe")

// notReady is errNotReady with something to say.
type notReady struct{ error }

func (notReady) Is(target error) bool { return target == errNotReady }

// Main runs the command in os.Args and returns its exit code: 0 for success, 1 for not ready,
// blocked or unsafe, and 2 for bad usage, bad input, or no way to find out.
func Main() int { return MainWith(nil) }

// MainWith is Main for a program with embedded bundles of its own, which a policy names in a
// source's embedded. Each holds CRD files, in any folders, as an embed.FS does.
func MainWith(bundles map[string]fs.FS) int {
	err := newRoot(bundles).ExecuteContext(signals.SetupSignalContext())
	if err == nil {
		return 0
	}
	if exit, isHelms := errors.AsType[helm.ExitError](err); isHelms {
		fmt.Fprint(os.Stderr, exit.Stderr)
		return exit.Code
	}
	if _, hasMore := errors.AsType[notReady](err); hasMore || !errors.Is(err, errNotReady) {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	if errors.Is(err, errNotReady) {
		return exitNotReady
	}
	return exitUsage
}

func newRoot(bundles map[string]fs.FS) *cobra.Command {
	global := &globalFlags{bundles: bundles}
	root := &cobra.Command{
		Use:           "crd-manager",
		Short:         "Keep a cluster's CRDs present, current and safe",
		SilenceUsage:  true,
		SilenceErrors: true,
		Version:       version(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := readEnvironment(cmd); err != nil {
				return err
			}
			return global.setUpLogging()
		},
	}
	global.addTo(root.PersistentFlags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	root.AddCommand(newRun(global), newWait(global), newStatus(global), newPlan(global), newApply(global),
		newHelm(global), newDiff(global), newAudit(global), newMigrate(global), newBackups(global), newRestore(global),
		newProtect(global), newRelease(global), newUnfence(global), newRBAC(global), newVersion())
	return root
}
