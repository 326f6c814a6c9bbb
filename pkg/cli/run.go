package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/controller"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

func newRun(global *globalFlags) *cobra.Command {
	var (
		options    controller.Options
		sources    sourceFlags
		policyFile string
		noDefault  bool
		noBackup   bool
		allow      []string
	)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Long: `Run the controller. It installs or expands the CRDPolicy CRD, applies --policy-file or else
creates the built-in policy, and then serves every policy whose spec.manager is its --name.

Each flag can also be set by a variable, such as CRD_MANAGER_POLICY_FILE for --policy-file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options.Namespace, options.BundleDir, options.Distribution = sources.namespaceOrDefault(), sources.bundleDir, sources.givenDistribution()
			options.Backup = options.Backup && !noBackup
			options.Version, options.Bundles = version(), global.bundles
			if options.AllowSources, err = fetch.ParseAllowList(allow); err != nil {
				return err
			}
			if len(options.Name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(options.Name)) > 0 {
				return fmt.Errorf("--name %q: use at most 63 lower-case letters, digits, dashes and dots", options.Name)
			}
			if problems := validation.IsDNS1123Label(options.Namespace); len(problems) > 0 {
				return fmt.Errorf("--namespace %q: %s", options.Namespace, strings.Join(problems, "; "))
			}
			if (options.WebhookListen == "") != (options.WebhookCertDir == "") {
				return errors.New("--webhook-listen and --webhook-cert-dir go together")
			}
			if _, err := os.ReadDir(options.WebhookCertDir); err != nil && options.WebhookCertDir != "" {
				return fmt.Errorf("--webhook-cert-dir: %w", err)
			}
			if policyFile != "" {
				options.Policies, err = policyfile.Read(cmd.Context(), policyFile, cmd.InOrStdin())
			} else if !noDefault {
				options.BuiltIn, err = policyfile.BuiltIn(cmd.Context())
			}
			if err != nil {
				return err
			}
			clients, err := global.clients()
			if err != nil {
				return err
			}
			return controller.Run(cmd.Context(), clients, options)
		},
	}
	flags := cmd.Flags()
	sources.addTo(flags)
	flags.StringVar(&options.Name, "name", v1alpha1.DefaultName, "this manager's name, as policies give it in spec.manager")
	flags.StringVar(&policyFile, "policy-file", "", "CRDPolicies to apply at start, in place of the built-in one")
	flags.StringSliceVar(&allow, "allow-source", nil,
		"start of the addresses that charts and remote sources may be fetched from (repeatable; default: none)")
	flags.BoolVar(&noDefault, "no-default-policy", false, "do not create the built-in policy")
	flags.StringVar(&options.Revision, "revision", "", "revision to list in status.readyRevisions once it is Ready")
	removeAfterVar(flags, &options.RemoveAfter, plan.DefaultRemoveAfter)
	flags.BoolVar(&options.Suspend, "suspend", false, "keep reporting, but write to no policy's CRDs")
	flags.BoolVar(&options.Backup, "backup", true, "save the objects that an accepted change harms, in Secrets of the manager's namespace")
	flags.StringVar(&options.BackupNamespace, "backup-namespace", "", "another namespace for those Secrets")
	flags.BoolVar(&noBackup, "no-backup", false, "take an accepted loss without saving the harmed objects, and even if they may not be read")
	flags.StringVar(&options.Listen, "listen", ":8080", "address of /healthz, /readyz, /policies/{name} and /metrics")
	flags.StringVar(&options.WebhookListen, "webhook-listen", "", "address of /mutate, the webhook of protect: Schema (default: none)")
	flags.StringVar(&options.WebhookCertDir, "webhook-cert-dir", "",
		"folder with the webhook's tls.crt and tls.key, which are read again when they change")
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "let only one replica work at a time")
	return cmd
}
