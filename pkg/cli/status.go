package cli

import (
	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

func newStatus(global *globalFlags) *cobra.Command {
	var output format
	var filter oneshot.StatusFilter
	cmd := &cobra.Command{
		Use:   "status [POLICY or CRD...]",
		Short: "Show how policies and their CRDs stand",
		Long: `Show how policies and their CRDs stand, and whether a manager is alive to keep that true.

A CRD may be named by a glob. What a command has written belongs to no policy; audit tells how that stands.
Exits 1 if a policy, or a CRD that is named, is not ready, or if there is no policy.`,
		Example: `  crd-manager status --problems
  crd-manager status '*.cert-manager.io'`,
		RunE: func(cmd *cobra.Command, names []string) error {
			clients, _, err := global.connect(cmd.Context())
			if err != nil {
				return err
			}
			filter.Names = names
			states, ready, err := oneshot.Status(cmd.Context(), clients, filter)
			if err != nil {
				return err
			}
			return output.print(cmd.OutOrStdout(), display.NewStatus(states), ready)
		},
	}
	cmd.Flags().BoolVar(&filter.Problems, "problems", false, "list only the CRDs that are not ready, or not as their source has them")
	output.addTo(cmd)
	return cmd
}
