package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/report"
)

func newRelease(global *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "release CRD...",
		Short: "Take crd-manager's marks off CRDs that no policy manages",
		Long: `Take crd-manager's labels, annotations and prune markers off CRDs. Markers that others set stay,
and so do the CRD and its objects.

Exits 1 for a CRD that a policy still manages, since its manager would put them back.`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx := cmd.Context()
			return editCRDs(cmd, global, names, false, func(clients *cluster.Clients, crd *plan.CRD) (string, error) {
				policies, err := getPolicies(ctx, clients, nil)
				if err != nil {
					return "", err
				}
				for _, policy := range policies {
					if crd.Labels[v1alpha1.LabelPolicy] == policy.Name && plan.MayHold(&policy, crd.Name) || report.Entries(policy.Status)[crd.Name].Owned {
						return "", notReady{fmt.Errorf("policy %s still manages it; take it out of that policy first", policy.Name)}
					}
				}
				// A manager that was killed in the middle of an update may have left its fence.
				if reopen := plan.Reopen(crd); reopen.Action != plan.Rest {
					if crd, err = clients.CRDs.Update(ctx, reopen.Desired, metav1.UpdateOptions{FieldManager: marks.FieldManager}); err != nil {
						return "", err
					}
				}
				meta := crd.ObjectMeta.DeepCopy()
				marks.Release(meta)
				if marks.Same(meta, &crd.ObjectMeta) {
					return "has no marks of ours", nil
				}
				_, err = install.PatchMarks(ctx, clients, &crd.ObjectMeta, meta, nil)
				return "released", err
			})
		},
	}
}
