package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// WhyNotServed reads from the CRD's conditions what keeps the API server from serving it. The
// reason is empty if waiting will do.
func WhyNotServed(live *CRD) (reason, message string) {
	if c := apihelpers.FindCRDCondition(live, apiextv1.NamesAccepted); c != nil && c.Status == apiextv1.ConditionFalse {
		return v1alpha1.ReasonNameConflict,
			fmt.Sprintf("The API server does not accept the CRD's names (%s): %s. Rename it, or the other CRD of its group.", c.Reason, c.Message)
	}
	c := apihelpers.FindCRDCondition(live, apiextv1.Established)
	if c == nil || c.Status != apiextv1.ConditionFalse || c.Reason == "Installing" || c.Reason == "NotAccepted" {
		return "", ""
	}
	message = fmt.Sprintf("The API server does not serve the CRD (%s): %s.", c.Reason, c.Message)
	if c.Reason == "InvalidCABundle" {
		message += fmt.Sprintf(" Have the webhook's CA injected, or remove the placeholder: "+
			`kubectl patch crd %s --type=json -p '[{"op":"remove","path":"/spec/conversion/webhook/clientConfig/caBundle"}]'`, live.Name)
	}
	return v1alpha1.ReasonNotServed, message
}

// orTerminating replaces the status on a CRD that is being deleted.
func orTerminating(status Status, live *CRD) Status {
	if live == nil || live.DeletionTimestamp == nil {
		return status
	}
	if c := apihelpers.FindCRDCondition(live, apiextv1.Terminating); c != nil {
		if failure := refusal.OfMessage(c.Message); failure.Cause == refusal.ConversionFailed {
			return WithDeadWebhook(status, live, failure.Reason)
		}
	}
	obstacles := slices.Clone(live.Finalizers)
	if i := slices.Index(obstacles, apiextv1.CustomResourceCleanupFinalizer); i >= 0 {
		obstacles[i] = "objects that are not deleted yet (look for finalizers on them)"
	}
	return status.Troubled(v1alpha1.StateTerminating, v1alpha1.ReasonDeleting,
		"The CRD is being deleted, which cannot be undone. It is held by: "+cmp.Or(prose.Few(obstacles), "nothing")+".")
}

// WithDeadWebhook adds to a status that the CRD's conversion webhook fails.
func WithDeadWebhook(status Status, live *CRD, reason string) Status {
	if live.DeletionTimestamp != nil {
		return status.Troubled(v1alpha1.StateTerminating, v1alpha1.ReasonDeleting, fmt.Sprintf(
			"The CRD is being deleted, which cannot be undone, and that hangs: %s. Bring the webhook back, or turn it off: "+
				`kubectl patch crd %s --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`, reason, live.Name))
	}
	status = status.Troubled(status.State, v1alpha1.ReasonConversionUnavailable, deadWebhook(reason))
	status.Advisory = !status.Owned
	return status
}

// acceptNames corrects a stale condition. When a name that clashed is taken out again, the API server
// does not look at the names anew, and a CRD that it had not established would never be served.
func (u update) acceptNames() (Decision, bool) {
	live := u.observed.Live
	if !apihelpers.IsCRDConditionFalse(live, apiextv1.NamesAccepted) || !compat.Equal(&live.Spec.Names, &live.Status.AcceptedNames) {
		return Decision{}, false
	}
	accepted := &CRD{ObjectMeta: live.ObjectMeta, Spec: live.Spec, Status: *live.Status.DeepCopy()}
	apihelpers.SetCRDCondition(accepted, apiextv1.CustomResourceDefinitionCondition{
		Type: apiextv1.NamesAccepted, Status: apiextv1.ConditionTrue, Reason: "NoConflicts", Message: "no conflicts found",
	})
	return Decision{Status: u.writing(), Action: AcceptNames, Write: accepted}, true
}
