package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

func newMigrate(global *globalFlags) *cobra.Command {
	var (
		options migrate.Options
		all     bool
		output  format
	)
	cmd := &cobra.Command{
		Use:   "migrate (CRD or glob... | --all)",
		Short: "Move the objects of anyone's CRDs to their storage version",
		Long: `Rewrite objects at the storage version, fix their managedFields and the owner references to
them, and trim storedVersions. It adopts nothing, and leaves the spec as it is. An object that would
lose a value, or that the API server refuses, is named and left, and then nothing is trimmed.
After a kill, run it again. The distribution's CRDs are skipped unless they are named.

Exits 1 if a CRD could not be finished.`,
		Example: `  crd-manager migrate --all --dry-run
  crd-manager migrate widgets.example.com --recover
  crd-manager migrate --helm-releases widgets.example.com`,
		RunE: func(cmd *cobra.Command, patterns []string) error {
			if all == (len(patterns) > 0) {
				return errors.New("name the CRDs to migrate, or pass --all, but not both")
			}
			clients, gitVersion, err := global.connect(cmd.Context())
			if err != nil {
				return err
			}
			tell := display.Counter(cmd.ErrOrStderr())
			options.Patterns, options.Distribution = patterns, plan.DetectDistribution(gitVersion)
			options.Progress = func(crd string, done, total int) { tell(crd, "migrating", done, total) }
			report, err := migrate.Run(cmd.Context(), clients, options)
			if err != nil {
				return err
			}
			return output.print(cmd.OutOrStdout(), display.Migration{Report: report}, report.OK)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "migrate every CRD but the distribution's")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would be done, and write nothing")
	flags.BoolVar(&options.Recover, "recover", false,
		"put back a version that has vanished, or serve one that is not served, while its objects are rewritten")
	flags.BoolVar(&options.Deprecated, "deprecated", false,
		"also move the managedFields entries of deprecated versions, once their clients have moved on")
	flags.BoolVar(&options.HelmReleases, "helm-releases", false,
		"also move the stored manifests of Helm releases off versions that are gone; each record is first saved in the working folder")
	output.addTo(cmd)
	return cmd
}
