package reconcile

import (
	"context"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Request is one CRD to reconcile.
type Request struct {
	Desired plan.Desired
	// Memory is kept by the caller from one request for this CRD to the next.
	Memory   *Memory
	Cache    Cache
	Policy   Policy
	Schedule Schedule
	// Earlier is the account of the runs that this one retries.
	Earlier Account
}

// Schedule is a run's place among those of the other CRDs.
type Schedule interface {
	// Release returns how the other CRDs of the release stand, and Report tells them how this one does.
	Release() plan.Release
	Report(plan.Status)
	// Admit returns nil if an action may begin, and else a function that waits until it is worth deciding again.
	Admit(decision plan.Decision, isRepair bool) (wait func(context.Context) error)
	// Limit does some work as soon as not too much of its kind is under way.
	Limit(ctx context.Context, kind Work, work func() error) error
}

// Work is a kind of work that has a limit of its own, so that it delays no other kind.
type Work int

// The kinds of work.
const (
	// RequestWork is one request for a CRD.
	RequestWork Work = iota
	// ProbeWork asks a conversion webhook, which may hang.
	ProbeWork
	ScanWork
	RewriteWork
	// BackupWork holds a backup in memory.
	BackupWork
)

// Cache is the caller's view of the CRD, from a watch or a list.
type Cache interface {
	// Cached returns the CRD's metadata, and a channel that is closed when that may have changed.
	Cached() (Metadata, <-chan struct{})
}

// Policy is the policy that the CRD is reconciled for.
type Policy interface {
	// Peer returns another policy with a better right to the CRD, if any. live is nil if the CRD is missing.
	Peer(ctx context.Context, name string, live *plan.CRD) (plan.Peer, error)
	// WithdrawRevisions must succeed before a write after which other revisions may lack fields.
	WithdrawRevisions(ctx context.Context) error
	// Wrote is told of each write to the CRD.
	Wrote(Write)
	// Lost is told of each accepted harm that was done.
	Lost(Loss)
	// VersionInUse is told who uses a version that is about to go.
	VersionInUse(crd, note string)
	// Progressed is told how a scan or rewrite of the CRD's objects is going.
	Progressed(context.Context, Progress)
}

// Write is a write to a CRD that was made.
type Write struct {
	CRD    string
	Action plan.Action
	// IsRepair means that it undid another writer's change. ConflictingManager names that writer, if known.
	IsRepair           bool
	ConflictingManager string
}

// Loss is what an accepted change did to a CRD's objects.
type Loss struct {
	CRD    string
	Report harm.Report
	// Backups say where they were saved, if they were.
	Backups []string
	// Unreadable says why it is not known what was lost, if it is not.
	Unreadable string
}

// Log writes a line for each object and path, and no value.
func (l Loss) Log(log *logrus.Entry) {
	for _, id := range slices.Sorted(maps.Keys(l.Report)) {
		for _, place := range l.Report[id].Places {
			for _, object := range place.Objects {
				log.WithFields(
					logrus.Fields{"crd": l.CRD, "finding": id, "object": object, "path": place.Path.String(), "effect": place.Effect},
				).Warn(
					"Accepted harm",
				)
			}
		}
	}
}

// Progress is how a CRD stands while its objects are scanned or rewritten.
type Progress struct {
	plan.Status
	Action      plan.Action
	Done, Total int
}

// NoPolicy is a Policy with no peers and no revisions, which ignores writes and progress.
type NoPolicy struct{}

// Peer finds none.
func (NoPolicy) Peer(context.Context, string, *plan.CRD) (plan.Peer, error) { return plan.Peer{}, nil }

// WithdrawRevisions has none to withdraw.
func (NoPolicy) WithdrawRevisions(context.Context) error { return nil }

// Wrote does nothing.
func (NoPolicy) Wrote(Write) {}

// Lost does nothing.
func (NoPolicy) Lost(Loss) {}

// VersionInUse does nothing.
func (NoPolicy) VersionInUse(string, string) {}

// Progressed does nothing.
func (NoPolicy) Progressed(context.Context, Progress) {}
