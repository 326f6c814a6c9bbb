package display

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// Status is the result of the status command.
type Status struct {
	Policies []PolicyStatus `json:"policies"`
}

// PolicyStatus is one policy's status, and whether anyone keeps that up to date.
type PolicyStatus struct {
	Name      string `json:"name"`
	Ready     bool   `json:"ready"`
	Suspended bool   `json:"suspended"`
	Manager   string `json:"manager"`
	// ManagerAlive is null if the manager's lease may not be read.
	ManagerAlive *bool `json:"managerAlive"`
	// Warning says why the status may be out of date.
	Warning string                   `json:"warning,omitempty"`
	Status  v1alpha1.CRDPolicyStatus `json:"status"`
}

// NewStatus words the states of policies.
func NewStatus(states []oneshot.PolicyState) Status {
	all := Status{Policies: []PolicyStatus{}}
	for _, state := range states {
		all.Policies = append(all.Policies, newPolicyStatus(state))
	}
	return all
}

func newPolicyStatus(policy oneshot.PolicyState) PolicyStatus {
	s := PolicyStatus{
		Name: policy.Name, Ready: policy.Ready, Suspended: policy.Spec.Suspend, Manager: policy.Spec.Manager,
		ManagerAlive: &policy.Lease.Held, Status: policy.Status,
	}
	switch servedBy := policy.Status.ServedBy; {
	case servedBy == "":
		s.Warning = fmt.Sprintf("No manager is alive for this policy: none with --name %s has served it.", policy.Spec.Manager)
	case policy.LeaseErr != nil:
		s.ManagerAlive, s.Warning = nil, fmt.Sprintf("Cannot tell whether a manager is alive: %v.", policy.LeaseErr)
	case policy.Lease.RenewedAt.IsZero():
		s.Warning = fmt.Sprintf("No manager is alive, unless %s runs with --leader-elect=false: it has no lease.", servedBy)
	case !policy.Lease.Held:
		s.Warning = fmt.Sprintf("No manager is alive: %s was last seen %s ago. This status may be out of date.", servedBy,
			duration.HumanDuration(time.Since(policy.Lease.RenewedAt)))
	case policy.Status.ObservedGeneration != policy.Generation:
		s.Warning = "The manager has not judged the latest spec yet."
	}
	return s
}

// Render writes a table for each policy.
func (s Status) Render(p *Page) {
	if len(s.Policies) == 0 {
		p.line(`There is no CRDPolicy. "crd-manager run" creates the built-in one.`)
	}
	for i, policy := range s.Policies {
		if i > 0 {
			p.line("")
		}
		policy.render(p)
	}
}

func (s PolicyStatus) render(p *Page) {
	words := []string{p.paint(red, "not Ready")}
	if s.Ready {
		words[0] = p.paint(green, "Ready")
	}
	if meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionSynced) {
		words = append(words, "Synced")
	}
	degraded := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionDegraded)
	if degraded != nil && degraded.Status == metav1.ConditionTrue {
		words = append(words, p.paint(red, "Degraded"))
	}
	if s.Suspended {
		words = append(words, p.paint(yellow, "suspended"))
	}
	p.line("Policy %s: %s (manager %s, distribution %s)", p.paint(bold, s.Name), strings.Join(words, ", "),
		cmp.Or(s.Status.ServedBy, s.Manager), cmp.Or(s.Status.Distribution, v1alpha1.DistributionUnknown))
	if s.Warning != "" {
		p.line("%s", p.paint(yellow, s.Warning))
	}
	if degraded != nil && status.IsAboutPolicy(degraded.Reason) {
		p.line("%s", p.paint(red, degraded.Message))
	}
	for _, source := range s.Status.Sources {
		p.line("Read %s (%s)", source.Name, source.Digest)
	}
	if len(s.Status.CRDs) > 0 {
		p.line("")
		s.renderCRDs(p)
	}
	for _, note := range s.Status.Notes {
		p.line("%s %s", p.paint(yellow, "Note:"), note.Message)
	}
}

func (s PolicyStatus) renderCRDs(p *Page) {
	rows := [][]cell{nil}
	for _, title := range []string{"CRD", "STATE", "READY", "REASON", "VERSIONS", "PROTECTION", "OWNER"} {
		rows[0] = append(rows[0], cell{text: title})
	}
	var notes remarks
	for _, crd := range s.Status.Entries() {
		state, ready := string(crd.State), "no"
		if crd.Ready {
			ready = "yes"
		}
		if crd.Migration != nil {
			state += fmt.Sprintf(" %d/%d", crd.Migration.Done, crd.Migration.Total)
		}
		protection := string(crd.Protection)
		if crd.SchemaProtection == v1alpha1.SchemaEnforced {
			protection += ", schema"
		}
		if crd.Optional {
			ready += " (optional)"
		}
		rows = append(rows, []cell{
			{text: crd.Name}, {state, stateColour(crd.State, crd.Degraded || !crd.Ready)}, {text: ready}, {text: cmp.Or(crd.Reason, "-")},
			{text: cmp.Or(strings.Join(crd.Versions, ","), "any")}, {text: protection}, {text: cmp.Or(crd.Owner, "-")},
		})
		if crd.Message != "" {
			notes.add(crd.Name, crd.Message)
		}
		if crd.RecreatedAt != nil {
			age := duration.HumanDuration(time.Since(crd.RecreatedAt.Time))
			notes.add(crd.Name, "Recreated "+age+" ago; the objects from before are gone.")
		}
	}
	p.table(rows)
	notes.render(p, len(notes))
}
