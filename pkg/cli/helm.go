package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/helmupgrade"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func newHelm(global *globalFlags) *cobra.Command {
	var flags engineFlags
	upgrade := &cobra.Command{
		Use:   "upgrade RELEASE CHART [Helm's flags]",
		Short: "Run helm upgrade, with the CRDs upgraded and no value lost",
		Long: `Run your own Helm's upgrade. Before it, check the stored objects against every CRD of the chart,
protect the CRDs that Helm would delete, and bring those in crds folders up to date. After it, and only
with --wait, remove what the chart has dropped. Each flag that is not listed here goes to Helm, such as
--install, --dry-run and --reuse-values. Helm is the one in HELM_BIN, or else on the PATH.
Exits 1 if it stops before Helm or a CRD is held, and else as Helm does.`,
		Example: `  crd-manager helm upgrade operator example/operator --namespace operator-system --version 1.9.0 --wait
  helm crds upgrade operator example/operator --install --dry-run    # as a plugin`,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
				return cmd.Help()
			}
			err := runHelmUpgrade(cmd, global, &flags, args)
			if errors.Is(err, helmupgrade.ErrStopped) || errors.Is(err, helmupgrade.ErrUnfinished) {
				return notReady{err}
			}
			return err
		},
	}
	flags.addTo(upgrade)
	flags.addBackupTo(upgrade)
	cmd := &cobra.Command{Use: "helm", Short: "Run Helm, with its CRDs looked after", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(upgrade)
	return cmd
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func runHelmUpgrade(cmd *cobra.Command, global *globalFlags, flags *engineFlags, args []string) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	program := helm.Program{Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
	help, err := program.Output(ctx, "upgrade", "--help")
	if err != nil {
		return err
	}
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	arguments, err := helm.ParseArguments(args, string(help), cmd.Flags())
	if err != nil {
		return err
	}
	if flags.noBackup && flags.backup != "" || flags.assumeNewer && flags.rollback {
		return errors.New("--backup does not go with --no-backup, nor --assume-newer with --rollback")
	}
	// Helm has to see the cluster that our own settings name.
	for name, value := range map[string]string{"kubeconfig": global.kubeconfig, "kube-context": global.context} {
		if value != "" && arguments.Value(name) == "" {
			arguments = arguments.With(name, value)
		}
	}
	if err := global.setUpLogging(); err != nil {
		return err
	}
	loader := arguments.ClientConfig()
	config, err := kube.LoadConfig(loader)
	if err != nil {
		return err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return err
	}
	clients, err := global.clientsFor(config)
	if err != nil {
		return err
	}
	gitVersion, err := clients.Contact(ctx)
	if err != nil {
		return err
	}
	// Standard output is Helm's, which may be JSON.
	return helmupgrade.Run(ctx, clients, gitVersion, helmupgrade.Options{
		Helm: program, Arguments: arguments, Namespace: namespace, Rule: flags.rule(cmd), Engine: flags.options(cmd),
		Accept: func(crds []*manifest.CRD) (map[string][]string, error) { return acceptByCRD(flags.accept, crds) },
		Show: func(report *oneshot.Report, effects []helm.Effect, moment helmupgrade.Moment) {
			view := display.View{All: flags.all || flags.showValues, Command: "this command", HelmEndsHolds: moment == helmupgrade.GoingOn}
			if moment != helmupgrade.AfterHelm {
				view.Upgrading = namespace + "/" + arguments.Release
			}
			_ = format("text").print(cmd.ErrOrStderr(), display.NewRun(report, view).WithHelm(effects, true), true)
		},
		Tell: func(format string, args ...any) { cmd.PrintErrln(fmt.Sprintf(format, args...)) },
	})
}
