package cli

import (
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

func newUnfence(global *globalFlags) *cobra.Command {
	var policy string
	cmd := &cobra.Command{
		Use:   "unfence [CRD...]",
		Short: "Lift the fences that a stopped update has left",
		Long: `Lift the fences of an update that was stopped, so that the fields take new values again. Any manager or
apply that lists the CRD does that too. This is for when none will run again, as after helm uninstall.`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if policy == "" && len(names) == 0 {
				return errors.New("name a CRD, or pass --policy")
			}
			clients, _, err := global.connect(cmd.Context())
			if err == nil && policy != "" {
				_, err = clients.EachCRD(cmd.Context(), func(crd *metav1.PartialObjectMetadata) {
					if crd.Labels[v1alpha1.LabelPolicy] == policy {
						names = append(names, crd.Name)
					}
				})
			}
			if err != nil {
				return err
			}
			return forEachCRD(cmd, global, names, func(clients *kube.Clients, name string) (string, error) {
				wasFenced, err := oneshot.Unfence(cmd.Context(), clients, name)
				if !wasFenced {
					return "has no fence", err
				}
				return "unfenced", err
			})
		},
	}
	cmd.Flags().StringVar(&policy, "policy", "", "take each CRD that this policy owns")
	return cmd
}
