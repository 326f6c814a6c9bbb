package cli

import "github.com/spf13/cobra"

func newApply(global *globalFlags) *cobra.Command {
	once := &oneShot{global: global}
	cmd := &cobra.Command{
		Use:   "apply (-f PATH | --chart CHART | --policy-file FILE)",
		Short: "Install or update CRDs once, with no controller",
		Long: `Do once what run does, with no controller and no CRDPolicy in the cluster. It returns when the
CRDs are served. With -f it acts as a policy named "manual".

Exits 1 if a CRD is blocked, rejected or not ready.`,
		Example: `  crd-manager apply -f crds/
  crd-manager apply -f crds/ --accept widgets.example.com=FieldRemoved:spec.colour@3f9a1c
  crd-manager apply -f old-crds/ --rollback`,
		Args: cobra.NoArgs,
		RunE: once.run,
	}
	once.addTo(cmd)
	cmd.Flags().StringVar(&once.backup, "backup", "", "file that first gets the objects which an accepted change harms (default: a new one in the working folder)")
	cmd.MarkFlagsMutuallyExclusive("backup", "no-backup")
	cmd.MarkFlagsOneRequired("filename", "chart", "policy-file")
	cmd.MarkFlagsMutuallyExclusive("filename", "policy-file")
	cmd.MarkFlagsMutuallyExclusive("chart", "policy-file")
	return cmd
}
