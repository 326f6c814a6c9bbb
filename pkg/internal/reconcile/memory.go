package reconcile

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Memory is all that survives from one reconcile of a CRD to the next. It is only a cache: what a
// later run needs is on the CRD, or in its policy's status.
type Memory struct {
	// ownedUID and record stand in for our marks when another installer has erased them.
	ownedUID types.UID
	record   marks.Record
	// provided is what the distribution last wrote, for a CRD of its own.
	provided marks.Record

	// last is the CRD as last read or written, and since is when its generation, or its absence,
	// was first seen.
	last           Metadata
	since          time.Time
	storedVersions []string
	// firstGeneration is the one at which we first saw the CRD.
	firstGeneration int64
	// schemaInForce means that the API server is known to have taken up that generation.
	schemaInForce bool
	// rewritten is how far the rewriting of objects has come, for the source with the digest rewrittenFor.
	rewritten    objects.Checkpoint
	rewrittenFor string
	// postponed are the optional actions that have failed under this generation.
	postponed map[plan.Action]postponement
	// usersNamed is the digest of the source for which the users of old versions have been told.
	usersNamed string
	// unlisted means that the objects have not been listed since we changed the spec.
	unlisted bool

	baseline baseline
	// repairs counts our writes that undid a risky change by another writer. rewordings counts those
	// that undid a harmless one, such as to descriptions. Each has a back-off of its own.
	repairs, rewordings repairCount
	retries             retries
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
	memory := &Memory{since: time.Now(), retries: retries{}, unlisted: last.Reason == v1alpha1.ReasonObjectsUnreadable}
	memory.provided, _ = marks.ParseRecord(last.Provided)
	if last.Owned {
		memory.ownedUID = last.UID
		memory.record, _ = marks.ParseRecord(last.Record)
	}
	return memory
}

// observe records the CRD, which is nil if missing, and reports whether its spec or its stored versions have changed.
func (m *Memory) observe(live *plan.CRD) (hasChanged bool) {
	var now Metadata
	wasStoredAt := m.storedVersions
	if live != nil {
		now, m.storedVersions = MetadataOf(&live.ObjectMeta), live.Status.StoredVersions
		if record, found := marks.ReadRecord(&live.ObjectMeta); found {
			m.record = record.Expanded(&live.Spec).Completed(m.record)
			m.record.UID = live.UID
		}
	}
	isNewGeneration := now.UID != m.last.UID || now.Generation != m.last.Generation
	if isNewGeneration {
		// For a CRD that is new to us, discovery is proof enough that its schema is in force.
		m.since, m.schemaInForce, m.postponed = time.Now(), now.UID != m.last.UID, nil
	}
	if now.UID != m.last.UID {
		m.firstGeneration = now.Generation
	}
	m.last = now
	return isNewGeneration || !slices.Equal(wasStoredAt, m.storedVersions)
}

// hasDrifted reports whether another writer has changed the CRD since it was right for desired.
func (m *Memory) hasDrifted(desired plan.Desired) bool {
	return m.last.state != m.baseline.state && m.baseline.desired.Same(desired)
}

// isRepair reports whether the decision answers a drift that put something at risk. New
// descriptions, or an injected CA, do not.
func (m *Memory) isRepair(desired plan.Desired, decision plan.Decision) bool {
	return m.hasDrifted(desired) && decision.Action != plan.Record && (decision.Action == plan.Create || decision.Action == plan.Mark ||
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

// wrote is told of a write of ours, ahead of observing it.
func (m *Memory) wrote(desired plan.Desired, decision plan.Decision, write Write, written *plan.CRD) {
	hasDrifted := m.hasDrifted(desired)
	switch {
	case decision.Action == plan.Record && hasDrifted:
		return // the drift is yet to be undone
	case write.IsRepair:
		m.repairs.add(time.Now(), write.ConflictingManager)
	case hasDrifted:
		m.rewordings.add(time.Now(), "")
	}
	m.baseline.state, m.baseline.desired = MetadataOf(&written.ObjectMeta).state, desired
	if decision.Owned || decision.Action == plan.Create {
		m.ownedUID = written.UID
	}
	m.unlisted = m.unlisted || decision.Action == plan.Expand || decision.Action.Contracts()
	if decision.Action == plan.Contract && !decision.KeepsStoredForm || decision.Action == plan.Restore {
		m.rewritten = objects.Checkpoint{} // what was stored anew before may now hold values that the schema prunes
	}
}

// remember keeps what the next run needs of this one's result.
func (m *Memory) remember(result *Result, failed bool) {
	m.provided = result.Provided
	if result.Owned && result.UID != "" {
		m.ownedUID = result.UID
	} else if result.UID != "" {
		m.ownedUID, m.record = "", marks.Record{}
	}
	if full, found := marks.ParseRecord(result.Record); found {
		m.record = m.record.Completed(full)
	}
	if !failed {
		m.retries = retries{}
	}
}
