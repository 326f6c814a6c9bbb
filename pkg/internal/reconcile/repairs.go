package reconcile

import "time"

const (
	// Repairs come at once up to this many in a row, because a quick repair saves values.
	freeRepairs = 5
	// After those, each waits twice as long as the last.
	firstBackOff = 2 * time.Second
	// A CRD is Contested until a repair has stood this long past its back-off.
	contestedFor = 15 * time.Second
	// The count starts again when a repair has stood this long.
	forgetAfter = 2 * time.Minute
)

// repairCount is how often in a row another writer has undone our writes.
type repairCount struct {
	count int
	last  time.Time
	// manager is the field manager of that writer, if known.
	manager string
}

func (r *repairCount) add(now time.Time, manager string) {
	if now.Sub(r.last) > forgetAfter {
		r.count = 0
	}
	r.count, r.last, r.manager = r.count+1, now, manager
}

// next is the earliest time for another repair.
func (r *repairCount) next() time.Time {
	if r.count < freeRepairs {
		return time.Time{}
	}
	return r.last.Add(min(firstBackOff<<min(r.count-freeRepairs, 16), time.Minute))
}

// contestedUntil is when the CRD stops being Contested, unless it is undone again.
func (r *repairCount) contestedUntil() time.Time { return r.next().Add(contestedFor) }
