package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
)

func newBackups(global *globalFlags) *cobra.Command {
	var (
		output format
		where  sourceFlags
	)
	cmd := &cobra.Command{
		Use:   "backups [NAME]",
		Short: "List the manager's backups, or print one",
		Long: `List the backups that managers made before accepted losses. With a name or an ID, print that
backup's objects: as YAML, or with -o json as a List. "crd-manager restore" puts their values back.

It needs the right to read Secrets in the manager's namespace. Of a backup that is incomplete or
damaged it prints nothing, and exits 2.`,
		Example: `  crd-manager backups
  crd-manager backups -n crd-manager backup-widgets.example.com-3f9a1c07b2e4 >backup.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			secrets, err := global.secrets(cmd.Context())
			if err != nil {
				return err
			}
			if len(names) == 0 {
				saved, err := backup.ListIn(cmd.Context(), secrets, where.namespace, where.namespaceOrDefault())
				if err != nil {
					return err
				}
				return output.print(cmd.OutOrStdout(), display.Backups{Namespace: where.namespace, Backups: saved}, true)
			}
			text, err := backup.Find(cmd.Context(), secrets, where.namespace, where.namespaceOrDefault(), names[0])
			if err != nil {
				return err
			}
			return printBackup(cmd.OutOrStdout(), text, output)
		},
	}
	cmd.Flags().StringVarP(&where.namespace, "namespace", "n", "", "the manager's namespace (default: any)")
	output.addTo(cmd)
	return cmd
}

func printBackup(out io.Writer, text []byte, output format) error {
	if output != "json" {
		_, err := out.Write(text)
		return err
	}
	list, err := backup.AsList(text)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(list)
}

func (g *globalFlags) secrets(ctx context.Context) (coreclient.SecretsGetter, error) {
	clients, _, err := g.connect(ctx)
	if err != nil {
		return nil, err
	}
	return coreclient.NewForConfig(clients.Config)
}
