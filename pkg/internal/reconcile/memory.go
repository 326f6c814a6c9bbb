package reconcile

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Memory is all that survives from one reconcile of a CRD to the next. Losing it costs only work,
// unless it holds a guard.
type Memory struct {
	// ownedUID and record stand in for our marks when another installer has erased them.
	ownedUID types.UID
	record   marks.Record
	// provided is what the distribution last wrote, for a CRD of its own.
	provided marks.Record

	// last is the CRD as last read or written, and since is when its generation, or its absence,
	// was first seen.
	last  Metadata
	since time.Time
	// firstGeneration is the one at which we first saw the CRD.
	firstGeneration int64
	// schemaInForce means that the API server is known to have taken up that generation.
	schemaInForce bool
	// rewritten is how far the rewriting of objects has come, for the source with the digest rewrittenFor.
	rewritten    objects.Checkpoint
	rewrittenFor string
	// notMigrated is why a migration that no update depends on has failed. It is tried again at migrateAt.
	notMigrated string
	migrateAt   time.Time
	// misfits are the values of an old type that have yet to be removed.
	misfits harm.Misfits
	// usersNamed is the digest of the source for which the users of old versions have been told.
	usersNamed string
	// unverified means that the objects have not been listed since we changed the spec. If that
	// change dropped versions, beforeDrop is the spec that had them.
	unverified bool
	beforeDrop *compat.Spec
	// guard is set from a write that can prune until that write stands, or has been taken back.
	// doubts counts the times in a row that it was taken back for a write that the guard did not see.
	guard  *guard
	doubts int

	baseline baseline
	// repairs counts our writes that undid a risky change by another writer. rewordings counts those
	// that undid a harmless one, such as to descriptions. Each has a back-off of its own.
	repairs, rewordings repairCount
	// failures counts the runs in a row that failed, or left the CRD unserved.
	failures int
}

// baseline is the CRD as we last wrote it or left it. A difference from it is another writer's.
type baseline struct {
	state   state
	desired plan.Desired
	// differences are those that this CRD already had from its source, and so are no drift.
	differences []string
}

// NewMemory starts from the CRD's entry in its policy's status, which may be empty.
func NewMemory(last v1alpha1.CRDStatus) *Memory {
	memory := &Memory{since: time.Now(), misfits: harm.Misfits{}}
	memory.provided, _ = marks.ParseRecord(last.Provided)
	if last.Owned {
		memory.ownedUID = last.UID
	}
	return memory
}

// observe records the CRD, which is nil if missing, and reports whether its spec has changed.
func (m *Memory) observe(live *plan.CRD) (isNewGeneration bool) {
	var now Metadata
	if live != nil {
		now = MetadataOf(&live.ObjectMeta)
		if record, found := marks.ReadRecord(&live.ObjectMeta); found {
			m.record, m.record.UID = record.Expanded(&live.Spec), live.UID
		}
	}
	if isNewGeneration = now.UID != m.last.UID || now.Generation != m.last.Generation; isNewGeneration {
		// For a CRD that is new to us, discovery is proof enough that its schema is in force.
		m.since, m.schemaInForce, m.migrateAt = time.Now(), now.UID != m.last.UID, time.Time{}
	}
	if now.UID != m.last.UID {
		m.firstGeneration = now.Generation
	}
	m.last = now
	return isNewGeneration
}

// hasDrifted reports whether another writer has changed the CRD since it was right for desired.
func (m *Memory) hasDrifted(desired plan.Desired) bool {
	return m.last.state != m.baseline.state && m.baseline.desired.Same(desired)
}

// isRepair reports whether the decision answers a drift that put something at risk. New
// descriptions, or an injected CA, do not.
func (m *Memory) isRepair(desired plan.Desired, decision plan.Decision) bool {
	return m.hasDrifted(desired) && (decision.Action == plan.Create || decision.Action == plan.Mark ||
		!sets.New(m.baseline.differences...).HasAll(decision.Differences()...))
}

// decided makes the CRD as last observed the baseline, unless it has a drift that is yet to be undone.
func (m *Memory) decided(desired plan.Desired, decision plan.Decision) {
	if decision.Action == plan.NoOp {
		m.baseline.state, m.baseline.desired = m.last.state, desired
	}
	if !m.hasDrifted(desired) {
		m.baseline.differences = decision.Differences()
	}
}

// remember keeps what the next run needs of this one's result.
func (m *Memory) remember(result *Result, failed bool) {
	m.provided = result.Provided
	if result.Owned && result.UID != "" {
		m.ownedUID = result.UID
	} else if result.UID != "" {
		m.ownedUID = ""
	}
	if m.failures++; !failed {
		m.failures = 0
	}
}
