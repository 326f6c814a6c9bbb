package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/restore"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func newRestore(global *globalFlags) *cobra.Command {
	var (
		options restore.Options
		where   sourceFlags
		fields  []string
		id      string
		all     bool
		output  format
	)
	cmd := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Undo an accepted loss from its backup",
		Long: `Give the CRD the lost fields or version back, and then the objects their lost values, status too.
BACKUP is a file, - for standard input, or the name or ID of a manager's backup.

Later edits stay. A value that has been set since is listed and left. It works with your own
rights, and can be run again.

Exits 1 if an object is refused or gone, or a list has changed so that an item cannot be found, and 2 for a damaged backup.`,
		Example: `  crd-manager restore crd-manager-backup-20261231-104500.yaml --dry-run
  crd-manager restore 3f9a1c07b2e4`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, field := range fields {
				path, err := fieldpath.Parse(field)
				if err != nil {
					return fmt.Errorf("--field: %w", err)
				}
				options.Fields = append(options.Fields, path)
			}
			backups, err := openBackup(cmd, global, where, args[0])
			if err != nil {
				return err
			}
			backups = slices.DeleteFunc(backups, func(opened backup.Opened) bool { return id != "" && opened.ID != id })
			if len(backups) == 0 {
				return fmt.Errorf("--id: %s has no backup %s", args[0], id)
			}
			clients, _, err := global.connect(cmd.Context())
			if err != nil {
				return err
			}
			tell := display.Counter(cmd.ErrOrStderr())
			options.Progress = func(crd string, done, total int) { tell(crd, "restoring", done, total) }
			report, err := restore.Run(cmd.Context(), clients, backups, options)
			if err != nil {
				return err
			}
			return output.print(cmd.OutOrStdout(), display.Restore{Report: report, All: all}, report.OK)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would be done, and write nothing")
	flags.StringVarP(&where.namespace, "namespace", "n", "", "the namespace of the manager whose backup it is (default: any)")
	flags.StringVar(&id, "id", "", "restore only this one of a file's backups")
	flags.StringArrayVar(&fields, "field", nil, "restore only this path, such as spec.colour (repeatable)")
	flags.BoolVar(&all, "all", false, "list every value that is not restored, where the text would give the first few")
	output.addTo(cmd)
	return cmd
}

var backupName = regexp.MustCompile(`^(backup-[-.a-z0-9]+-)?[0-9a-f]{12}$`)

func openBackup(cmd *cobra.Command, global *globalFlags, where sourceFlags, name string) ([]backup.Opened, error) {
	if name == "-" {
		return backup.ReadFile("standard input", cmd.InOrStdin())
	}
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		return backup.ReadFile(name, file)
	}
	if !errors.Is(err, os.ErrNotExist) || !backupName.MatchString(name) {
		return nil, err
	}
	secrets, err := global.secrets(cmd.Context())
	if err != nil {
		return nil, err
	}
	text, err := backup.Find(cmd.Context(), secrets, where.namespace, where.namespaceOrDefault(), name)
	if err != nil {
		return nil, err
	}
	return backup.Open(name, text)
}
