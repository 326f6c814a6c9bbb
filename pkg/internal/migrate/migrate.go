// Package migrate moves the objects of anyone's CRD to its storage version, and fixes what names an
// older one. It adopts nothing. It keeps no state but on the CRD, so after a kill it is run again.
package migrate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"golang.org/x/sync/errgroup"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
)

const concurrentCRDs = 4

// Options say what to migrate, and how.
type Options struct {
	// Patterns are CRD names and globs. None means every CRD.
	Patterns []string
	DryRun   bool
	// Recover allows a version to be put back, or served, while its objects are rewritten.
	Recover bool
	// Deprecated also moves the managedFields entries of deprecated versions.
	Deprecated bool
	// HelmReleases also moves the stored manifests of Helm releases off versions that are gone.
	HelmReleases bool
	Distribution v1alpha1.Distribution
	// Progress is called from many goroutines.
	Progress func(crd string, done, total int)
}

// State is how a CRD's migration ended.
type State string

// The states. After a dry run, Migrated is what would happen.
const (
	Migrated  State = "Migrated"
	Unchanged State = "Unchanged"
	Skipped   State = "Skipped"
	Failed    State = "Failed"
)

// Outcome is what was done to one CRD.
type Outcome struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	Objects int    `json:"objects"`
	// Recovered are the versions that were put back or served meanwhile.
	Recovered []string `json:"recoveredVersions,omitempty"`
	// Trimmed are the versions that left storedVersions.
	Trimmed []string `json:"trimmedVersions,omitempty"`
	// Moved counts the objects whose stored form changed. A dry run cannot tell.
	Moved int `json:"moved"`
	// ManagedFields counts the objects in which they were fixed, and OwnerReferences the references.
	ManagedFields   int `json:"managedFields"`
	OwnerReferences int `json:"ownerReferences"`
	// HelmReleases are those whose stored manifests were moved.
	HelmReleases []MovedRelease `json:"helmReleases,omitempty"`
	// Refused are the objects that were left as they are.
	Refused []Refusal `json:"refused,omitempty"`
	Notes   []string  `json:"notes,omitempty"`

	// owner is nil if references to the CRD are to be left alone.
	owner *objects.Owner
	// isRewritten means that the objects were gone over. Unless it failed, they are at the storage version.
	isRewritten bool
}

// Refusal is an object that was not written.
type Refusal struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
	Advice string `json:"advice,omitempty"`
}

// Report is the outcome of one command.
type Report struct {
	DryRun bool      `json:"dryRun"`
	OK     bool      `json:"ok"`
	CRDs   []Outcome `json:"crds"`
	Notes  []string  `json:"notes,omitempty"`
}

// Run goes on past a CRD that fails.
func Run(ctx context.Context, clients *kube.Clients, options Options) (*Report, error) {
	selected, _, err := clients.SelectCRDs(ctx, options.Patterns, nil)
	if err != nil {
		return nil, err
	}
	report, listed := &Report{DryRun: options.DryRun, CRDs: make([]Outcome, len(selected))}, time.Now()
	var releases []helm.Summarized
	if options.HelmReleases {
		if releases, err = readReleases(ctx, clients, report); err != nil {
			return nil, err
		}
	}
	var group errgroup.Group
	group.SetLimit(concurrentCRDs)
	for i, crd := range selected {
		group.Go(func() error {
			report.CRDs[i].Name = crd.Name
			m := &migration{Options: options, clients: clients, outcome: &report.CRDs[i], generation: crd.Generation, since: listed}
			m.conclude(m.run(ctx))
			return nil
		})
	}
	_ = group.Wait()
	// Only now, since fixing a reference is a write to an object that may have had to move first.
	fixReferences(ctx, clients, report)
	if len(releases) > 0 {
		if err := moveReleases(ctx, clients, releases, report); err != nil {
			return nil, err
		}
	}
	for i := range report.CRDs {
		outcome := &report.CRDs[i]
		slices.SortFunc(outcome.Refused, func(a, b Refusal) int { return cmp.Compare(a.Object, b.Object) })
		changes := len(outcome.Recovered) + len(
			outcome.Trimmed,
		) + outcome.Moved + outcome.ManagedFields + outcome.OwnerReferences + len(outcome.HelmReleases)
		switch {
		case len(outcome.Refused) > 0:
			outcome.State = Failed
		case changes > 0:
			outcome.State = cmp.Or(outcome.State, Migrated)
		}
		outcome.State = cmp.Or(outcome.State, Unchanged)
	}
	report.OK = !slices.ContainsFunc(report.CRDs, func(outcome Outcome) bool { return outcome.State == Failed })
	return report, context.Cause(ctx)
}
