package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

func newProtect(global *globalFlags) *cobra.Command {
	var level v1alpha1.Protect
	var ignoreMissing bool
	cmd := &cobra.Command{
		Use:   "protect CRD...",
		Short: "Protect anyone's CRDs from pruning and deletion",
		Long: `Set the markers that keep Helm, Flux, Argo CD and wrangler from pruning a CRD, and the label on
which the chart's guard refuses to delete it. The spec and the owner stay as they are.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return editCRDs(cmd, global, names, ignoreMissing, func(clients *cluster.Clients, crd *plan.CRD) (string, error) {
				meta := crd.ObjectMeta.DeepCopy()
				marks.Protect(meta, level)
				if marks.Same(meta, &crd.ObjectMeta) {
					return "protected already", nil
				}
				_, err := install.PatchMarks(cmd.Context(), clients, &crd.ObjectMeta, meta, nil)
				return "protected", err
			})
		},
	}
	choiceVar(cmd.Flags(), &level, "level", "", "the protection to set", v1alpha1.ProtectDelete, v1alpha1.ProtectPrune)
	cmd.Flags().BoolVar(&ignoreMissing, "ignore-missing", false, "pass over CRDs that do not exist")
	return cmd
}

// editCRDs goes on past a CRD that fails, and retries an edit that meets a conflict.
func editCRDs(cmd *cobra.Command, global *globalFlags, names []string, ignoreMissing bool, edit func(*cluster.Clients, *plan.CRD) (string, error)) error {
	clients, err := global.clients()
	if err != nil {
		return err
	}
	if _, err := clients.Contact(cmd.Context()); err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		var outcome string
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			crd, err := clients.CRDs.Get(cmd.Context(), name, metav1.GetOptions{})
			if err == nil {
				outcome, err = edit(clients, crd)
			}
			return err
		})
		if apierrors.IsNotFound(err) && ignoreMissing {
			outcome, err = "does not exist", nil
		}
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", name, outcome)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}
