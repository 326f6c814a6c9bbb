package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

const (
	// probeAnnotation is never stored. The chart's match conditions name it.
	probeAnnotation = "crdmanager.cattle.io/webhook-probe"
	probeAnswer     = "answered"
)

// Probe finds out whether the API server calls a manager's webhook, by a dry run on the CRD of CRDPolicy.
// No reading of the configuration could tell that: the Service, the network and the CA all count.
func Probe(ctx context.Context, clients *kube.Clients, manager string) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{probeAnnotation: manager}}})
	if err != nil {
		return err
	}
	crd, err := clients.Metadata.Resource(kube.CRDResource).
		Patch(ctx, v1alpha1.Resource(v1alpha1.CRDPolicyResourceName).String(), types.MergePatchType, patch,
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "crd-manager-probe"})
	switch {
	case err != nil:
		return fmt.Errorf("the webhook cannot be tried: %w", err)
	case crd.Annotations[probeAnnotation] != probeAnswer:
		return errors.New("the API server does not reach the webhook; check its MutatingWebhookConfiguration, caBundle and Service")
	}
	return nil
}
