package cli

import "github.com/spf13/cobra"

func newPlan(global *globalFlags) *cobra.Command {
	once := &oneShot{global: global, dryRun: true}
	cmd := &cobra.Command{
		Use:   "plan [CRD...] (-f PATH | -k FOLDER | --chart CHART | --helm-release NAMESPACE/NAME | --policy-file FILE | --policy NAME)",
		Short: "Show what would be done, and whom it would harm",
		Long: `Show what run or apply would do. It reads the stored objects, has the API server dry-run each
write, and changes nothing. It has a row for each CRD that changes, and lists any harm with the accept lines to paste.
Name CRDs, or globs, to see all about them; the whole source is still planned.

For a chart that has a release in the cluster, it also says which CRDs Helm would delete or refuse.
Exits 1 if there are such, or if a CRD would be blocked, rejected or not ready.`,
		Example: `  crd-manager plan -f new-release/crds --adopt IfUnclaimed
  crd-manager plan --chart oci://registry.example.com/charts/operator --version 1.9.0 --set crds.enabled=true
  crd-manager plan --helm-release 'monitoring/*'
  crd-manager plan widgets.example.com --policy default
  crd-manager plan -f crds/ -o markdown`,
		RunE: once.run,
	}
	once.addTo(cmd)
	cmd.Flags().StringVar(&once.livePolicy, "policy", "", "a CRDPolicy in the cluster")
	requireOneInput(cmd, "policy-file", "policy")
	return cmd
}
