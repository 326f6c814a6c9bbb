package ensure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

// Result is where the CRDs stand.
type Result struct {
	// CRDs are sorted by name.
	CRDs []CRD
	// Warnings tell what was passed over in the files.
	Warnings []string
}

// CRD is where one CRD stands.
type CRD struct {
	Name  string
	State v1alpha1.State
	// Ready means that the CRD is usable now.
	Ready bool
	// Behind means that it lacks part of its file, as someone else's CRD may. Values there would be pruned.
	Behind bool
	// Changed means that this call wrote to the CRD or its objects.
	Changed bool
	// Owner says whose the CRD is, in words.
	Owner string
	// Reason is one of v1alpha1's constants, and Message the cause and the next step.
	Reason, Message string
	// Findings are what the file removes or tightens.
	Findings []Finding
	// Kept is what the CRD has beyond its file. RemoveAt, unless zero, is when a call may remove that.
	Kept     []v1alpha1.Kept
	RemoveAt time.Time
	// Backups are the files in which this call saved harmed objects, for "crd-manager restore".
	Backups []string

	isOK bool
}

// Finding is one thing that a file removes or tightens.
type Finding struct {
	// ID is as [Accept] takes it.
	ID       string
	Accepted bool
	// Objects are the stored objects that it harms, as namespace/name.
	Objects []string
}

func newResult(report *oneshot.Report, warnings []string) *Result {
	result := &Result{Warnings: warnings}
	for _, from := range report.CRDs {
		crd := CRD{
			Name: from.Name, State: from.State, Ready: from.Ready, Behind: from.Behind, Changed: len(from.Steps) > 0 && !report.DryRun,
			Owner: from.Owner, Reason: from.Reason, Message: from.Message, isOK: from.OK && (!from.Behind || !from.Degraded),
			Kept: from.Kept, RemoveAt: from.RemoveAt, Backups: from.Backups,
		}
		for _, change := range from.Changes {
			finding := Finding{ID: change.ID(), Accepted: change.Accepted}
			if tally := change.Tally(); tally != nil {
				finding.Objects = tally.Objects
			}
			crd.Findings = append(crd.Findings, finding)
		}
		result.CRDs = append(result.CRDs, crd)
	}
	return result
}

func (r *Result) err() error {
	if unusable := slices.DeleteFunc(slices.Clone(r.CRDs), func(crd CRD) bool { return crd.Ready }); len(unusable) > 0 {
		return &NotReadyError{unusable}
	}
	if held := slices.DeleteFunc(slices.Clone(r.CRDs), func(crd CRD) bool { return crd.isOK }); len(held) > 0 {
		return &BlockedError{held}
	}
	return nil
}

// InputError is a fault in the files, the options or the configuration. Nothing was written.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }

func (e *InputError) Unwrap() error { return e.Err }

// NotReadyError lists the CRDs that cannot be used.
type NotReadyError struct{ CRDs []CRD }

func (e *NotReadyError) Error() string { return describe(e.CRDs) }

// BlockedError lists the CRDs whose update is not through, and needs a person. All CRDs are usable,
// so an operator can log it and go on.
type BlockedError struct{ CRDs []CRD }

func (e *BlockedError) Error() string { return describe(e.CRDs) }

func describe(crds []CRD) string {
	var lines []string
	for _, crd := range crds {
		lines = append(lines, fmt.Sprintf("%s is %s: %s", crd.Name, crd.State, crd.Message))
	}
	return strings.Join(lines, "\n")
}
