package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
)

const failNever audit.Severity = "never"

func newAudit(global *globalFlags) *cobra.Command {
	var (
		options audit.Options
		failOn  audit.Severity
		all     bool
		output  format
		input   inputFlags
	)
	cmd := &cobra.Command{
		Use:   "audit [CRD or glob...]",
		Short: "Find what past upgrades have left behind, on anyone's CRDs",
		Long: `Read the cluster's CRDs and their objects, and list each trouble with the command that fixes it.
It also holds each Helm release against the CRDs, if it may read Secrets.
It writes nothing, needs only read access, and shows no values.

Exits 1 if something is broken now, 0 if there are only warnings, and 2 if it could not look at a
CRD or its objects and found nothing that fails it.`,
		Example: `  crd-manager audit
  crd-manager audit '*.toolkit.fluxcd.io' --fail-on warning
  crd-manager audit --sources crds/ -o json`,
		RunE: func(cmd *cobra.Command, patterns []string) error {
			if err := input.refuseStray(cmd); err != nil {
				return err
			}
			if input.isGiven() {
				set, err := input.read(cmd.Context(), cmd, global)
				if err != nil {
					return err
				}
				options.Sources, options.SourceFlags = set.CRDs, input.asTyped(cmd)
			}
			clients, _, err := global.connect(cmd.Context())
			if err != nil {
				return err
			}
			progress, endProgress := display.AuditProgress(cmd.ErrOrStderr())
			options.Patterns, options.Progress = patterns, progress
			options.Environment, options.Named = *input.environment(global), input.namedReleases()
			report, err := audit.Run(cmd.Context(), clients, options)
			if endProgress(); err != nil {
				return err
			}
			fails := failOn != failNever && report.Count(audit.Error)+report.Count(failOn) > 0
			if err := output.print(cmd.OutOrStdout(), display.Audit{Report: report, All: all}, !fails); err != nil || !report.HasBlindSpot() {
				return err
			}
			return errors.New("not every CRD could be checked")
		},
	}
	input.addTo(cmd.Flags(), "sources", "", "; also say which CRDs are behind it")
	input.addNamespaceTo(cmd.Flags())
	choiceVar(cmd.Flags(), &failOn, "fail-on", "", "the least severity that makes it exit 1", audit.Error, audit.Warning, failNever)
	cmd.Flags().BoolVar(&all, "all", false, "show every result, where the text would give a screenful")
	output.addTo(cmd)
	return cmd
}
