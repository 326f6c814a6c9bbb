package install

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestContestBacksOffAndForgets(t *testing.T) {
	var c contest
	now := time.Unix(0, 0)
	var waits []int
	for range 12 {
		c.repaired(now, "rival")
		wait := max(0, c.nextRepair().Sub(now))
		waits, now = append(waits, int(wait.Seconds())), now.Add(wait)
	}
	assert.Equal(t, []int{0, 0, 0, 0, 2, 4, 8, 16, 32, 60, 60, 60}, waits)

	now = now.Add(forgetAfter)
	assert.True(t, c.ends().Before(now))
	c.repaired(now, "rival")
	assert.Zero(t, c.nextRepair())
}
