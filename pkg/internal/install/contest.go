package install

import "time"

const (
	// Repairs come at once up to this many in a row, because a quick repair saves values.
	freeRepairs = 5
	maxBackoff  = time.Minute
	// A repair that stands this long past its backoff ends the Contested state,
	calmAfter = 15 * time.Second
	// and one that stands this long starts the count again.
	forgetAfter = 2 * time.Minute
)

// contest counts how often another writer has undone our writes.
type contest struct {
	repairs    int
	lastRepair time.Time
	rival      string
}

func (c *contest) repaired(now time.Time, rival string) {
	if now.Sub(c.lastRepair) > forgetAfter {
		c.repairs = 0
	}
	c.repairs, c.lastRepair, c.rival = c.repairs+1, now, rival
}

// nextRepair is the earliest time for another repair.
func (c *contest) nextRepair() time.Time {
	if c.repairs < freeRepairs {
		return time.Time{}
	}
	return c.lastRepair.Add(min(2*time.Second<<min(c.repairs-freeRepairs, 8), maxBackoff))
}

// ends is when the CRD stops being Contested, unless it is undone again.
func (c *contest) ends() time.Time { return c.nextRepair().Add(calmAfter) }
