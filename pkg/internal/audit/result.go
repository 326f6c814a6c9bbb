package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// Check names one kind of trouble.
type Check string

// The checks.
const (
	UnreadableObjects      Check = "UnreadableObjects"
	ConversionUnavailable  Check = "ConversionUnavailable"
	NotServed              Check = "NotServed"
	Terminating            Check = "Terminating"
	LeftoverFence          Check = "LeftoverFence"
	StrandedRelease        Check = "StrandedRelease"
	StaleManagedFields     Check = "StaleManagedFields"
	InvalidObjects         Check = "InvalidObjects"
	OldStoredVersions      Check = "OldStoredVersions"
	StaleOwnerReferences   Check = "StaleOwnerReferences"
	Unprotected            Check = "Unprotected"
	StaleClaim             Check = "StaleClaim"
	BehindRelease          Check = "BehindRelease"
	BehindSource           Check = "BehindSource"
	DeprecatedVersionInUse Check = "DeprecatedVersionInUse"
	Retired                Check = "Retired"
	UnfinishedUpdate       Check = "UnfinishedUpdate"
	NotInSource            Check = "NotInSource"
)

// worstFirst is also an order in which the commands work.
var worstFirst = []Check{
	UnreadableObjects, ConversionUnavailable, NotServed, Terminating, LeftoverFence, StrandedRelease, StaleManagedFields, InvalidObjects,
	OldStoredVersions, StaleOwnerReferences, Unprotected, StaleClaim, UnfinishedUpdate, BehindRelease, BehindSource,
	DeprecatedVersionInUse, Retired, NotInSource,
}

// objectChecks are those that need a CRD's objects. The first two need only try.
var objectChecks = []Check{
	UnreadableObjects, ConversionUnavailable, StaleManagedFields, InvalidObjects, Unprotected, DeprecatedVersionInUse,
}

// Severity is how urgent a result is.
type Severity string

const (
	// Error means that something is broken now.
	Error Severity = "error"
	// Warning means that something will break, or may.
	Warning Severity = "warning"
)

func errorIf(isBroken bool) Severity {
	if isBroken {
		return Error
	}
	return Warning
}

// Result is one trouble of one CRD. It holds no value of any object.
type Result struct {
	CRD      string   `json:"crd"`
	Check    Check    `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	// Command fixes it. Where only a person can choose how, it is the first step.
	Command string   `json:"command"`
	Objects []string `json:"objects,omitempty"`
	// Cause is the same in the results of one check that have one cause, such as a Service that is down.
	Cause string `json:"cause,omitempty"`
}

// Unchecked is what could not be looked at.
type Unchecked struct {
	// CRD is empty if it concerns them all.
	CRD    string  `json:"crd,omitempty"`
	Checks []Check `json:"checks"`
	Reason string  `json:"reason"`
	// Resources are those that could not be searched for owner references.
	Resources []string `json:"resources,omitempty"`

	// isReported means that the reason is a result too.
	isReported bool
}

// Report is an audit's outcome.
type Report struct {
	CRDs      int         `json:"crds"`
	Objects   int         `json:"objects"`
	Results   []Result    `json:"results"`
	Unchecked []Unchecked `json:"unchecked"`
	Notes     []string    `json:"notes,omitempty"`
}

// Count returns the number of results of a severity.
func (r *Report) Count(severity Severity) (count int) {
	for _, result := range r.Results {
		if result.Severity == severity {
			count++
		}
	}
	return count
}

// HasBlindSpot reports whether a CRD, or its objects, could not be read.
func (r *Report) HasBlindSpot() bool {
	return slices.ContainsFunc(r.Unchecked, func(u Unchecked) bool { return u.CRD != "" && !u.isReported })
}

func (r *Report) sort() {
	slices.SortStableFunc(r.Results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), slices.Index(worstFirst, a.Check)-slices.Index(worstFirst, b.Check),
			cmp.Compare(a.CRD, b.CRD))
	})
	slices.SortStableFunc(r.Unchecked, func(a, b Unchecked) int { return cmp.Compare(a.CRD, b.CRD) })
}

// some is as in "3 objects (default/a and 2 more)".
func some(names []string) string {
	return fmt.Sprintf("%s (%s)", prose.Count(len(names), "object"), prose.List(names, 1, len(names)))
}
