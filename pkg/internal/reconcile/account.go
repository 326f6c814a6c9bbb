package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Account is what has been done to a CRD, and what was found on the way.
type Account struct {
	// Steps are the actions taken. Additions and Changes are what they set out to add and take away.
	Steps            []plan.Action
	Additions, Notes []string
	Changes          []plan.Finding
	// HelmReleases have, by version that goes, the releases whose manifests name it.
	HelmReleases map[string]sets.Set[string]
	// Backups say where harmed objects were saved.
	Backups []string
	// Unread means that the objects could not be read at all, and that this held nothing.
	Unread bool
	// Unchecked are versions at which a dry run could not read objects, as they are not served yet.
	Unchecked []string
	// WebhookUntried means that a dry run could not send objects through the conversion webhook that the update leaves.
	WebhookUntried bool
	// Unserved means that the API server does not serve the CRD, and a dry run cannot tell whether its write would change that.
	Unserved bool
}

// describe keeps an account of the whole update, since what is left of it shrinks with each step.
func (a *Account) describe(decision plan.Decision, observed plan.Observation) {
	if a.Additions == nil {
		a.Additions = decision.Additions
	}
	for _, note := range decision.Notes {
		a.note(note)
	}
	whole := observed.Inspections[""]
	a.Unread = a.Unread || whole.Unreadable != ""
	earlier := a.Changes
	if !slices.ContainsFunc(a.Steps, plan.Action.Contracts) {
		a.Changes = slices.Clone(decision.Findings)
	} else if whole.Done {
		a.Changes = slices.Concat(decision.Findings, slices.DeleteFunc(slices.Clone(earlier), func(done plan.Finding) bool {
			return indexOf(decision.Findings, done) >= 0
		}))
	}
	// A loss that has been taken is no longer found, nor in a dry run what a webhook would drop.
	hasMoved := slices.Contains(a.Steps, plan.MoveStorage) || slices.Contains(a.Steps, plan.Migrate)
	for _, done := range earlier {
		if i := indexOf(a.Changes, done); i >= 0 && hasMoved {
			a.Changes[i].Loss = a.Changes[i].Loss.With(done.Loss)
		}
	}
}

func indexOf(findings []plan.Finding, wanted plan.Finding) int {
	return slices.IndexFunc(findings, func(f plan.Finding) bool { return f.ID() == wanted.ID() })
}

func (a *Account) note(note string) {
	if !slices.Contains(a.Notes, note) {
		a.Notes = append(a.Notes, note)
	}
}

// IsUnchecked reports whether a real run could find trouble that this one could not see.
func (a *Account) IsUnchecked() bool {
	return a.Unread || len(a.Unchecked) > 0 || a.WebhookUntried || a.Unserved
}
