package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/lease"
)

func newStatus(global *globalFlags) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "status [POLICY]",
		Short: "Show how policies and their CRDs stand",
		Long: `Show how policies and their CRDs stand, and whether a manager is alive to keep that true.

Exits 1 if a policy is not Ready, or there is none.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx := cmd.Context()
			clients, err := global.clients()
			if err != nil {
				return err
			}
			if _, err := clients.Contact(ctx); err != nil {
				return err
			}
			policies, err := getPolicies(ctx, clients, names)
			if err != nil {
				return err
			}
			leases, err := coordination.NewForConfig(clients.Config)
			if err != nil {
				return err
			}
			status, ready := display.Status{Policies: []display.PolicyStatus{}}, len(policies) > 0
			for _, policy := range policies {
				pulse, err := lease.Check(ctx, leases, policy.Status.ServedBy)
				entry := display.NewPolicyStatus(&policy, pulse, err)
				status.Policies, ready = append(status.Policies, entry), ready && entry.Ready
			}
			return output.print(cmd.OutOrStdout(), status, ready)
		},
	}
	output.addTo(cmd)
	return cmd
}

// getPolicies returns the one named policy, or else all.
func getPolicies(ctx context.Context, clients *cluster.Clients, names []string) ([]v1alpha1.CRDPolicy, error) {
	if len(names) > 0 {
		policy, err := clients.Policies.Get(ctx, names[0], metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf(`there is no policy %q; "crd-manager status" lists them`, names[0])
		}
		if err != nil {
			return nil, err
		}
		return []v1alpha1.CRDPolicy{*policy}, nil
	}
	list, err := clients.Policies.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil // no manager has run here
	}
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
