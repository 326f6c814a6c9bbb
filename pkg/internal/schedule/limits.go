package schedule

import (
	"golang.org/x/sync/semaphore"

	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	concurrentRequests = 16
	// Scans and rewrites each have a limit of their own, so that neither delays a repair, and no
	// migration keeps a fence waiting for its inspection.
	concurrentScans = 4

	// The budgets count bytes of source. A run holds several copies of its CRD, unpacked.
	runBytes = 3 << 20
	// atOnceBytes is the most that a command takes on without turns.
	atOnceBytes = 2 * runBytes
	// updateBytes is for the runs that read or rewrite objects. They hold compiled schemas too.
	updateBytes = 2 << 20
	// repairBytes is for repairs that do, since a migration can use its share for an hour.
	repairBytes = updateBytes / 2
)

// limits bound the memory and the requests of all runs.
type limits struct {
	runs, updates, repairs *semaphore.Weighted
	work                   map[reconcile.Work]*semaphore.Weighted
}

func newLimits() limits {
	return limits{
		runs:    semaphore.NewWeighted(runBytes),
		updates: semaphore.NewWeighted(updateBytes),
		repairs: semaphore.NewWeighted(repairBytes),
		work: map[reconcile.Work]*semaphore.Weighted{
			reconcile.RequestWork: semaphore.NewWeighted(concurrentRequests),
			reconcile.ScanWork:    semaphore.NewWeighted(concurrentScans),
			reconcile.BackupWork:  semaphore.NewWeighted(1),
			reconcile.RewriteWork: semaphore.NewWeighted(concurrentScans),
		},
	}
}

// AdmitAtOnce is for a process that has no CRDs but these, and comes before its first run. Taking turns
// slows an install, so they do not if they are small enough: the process has no other sources to hold.
func (s *Scheduler) AdmitAtOnce(all []*manifest.CRD) {
	size := 0
	for _, crd := range all {
		size += crd.Size()
	}
	if size <= atOnceBytes {
		s.limits.runs = semaphore.NewWeighted(atOnceBytes)
	}
}
