package cli

import "github.com/spf13/cobra"

func newApply(global *globalFlags) *cobra.Command {
	once := &oneShot{global: global}
	cmd := &cobra.Command{
		Use:   "apply (-f PATH | -k FOLDER | --chart CHART | --helm-release NAMESPACE/NAME | --policy-file FILE)",
		Short: "Install or update CRDs once, with no controller",
		Long: `Do once what run does, with no controller and no CRDPolicy in the cluster. It returns when the
CRDs are served. With -f it acts as a policy named "manual".

Exits 1 if a CRD is blocked, rejected or not ready.`,
		Example: `  crd-manager apply -f crds/
  crd-manager apply --helm-release '*/*'
  crd-manager apply -f crds/ --accept widgets.example.com=FieldRemoved:spec.colour@3f9a1c
  crd-manager apply -f old-crds/ --rollback`,
		Args: cobra.NoArgs,
		RunE: once.run,
	}
	once.addTo(cmd)
	once.addBackupTo(cmd)
	requireOneInput(cmd, "policy-file")
	return cmd
}
