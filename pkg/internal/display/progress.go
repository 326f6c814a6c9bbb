package display

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const progressInterval = time.Second

var activities = map[plan.Action]string{plan.Inspect: "inspecting", plan.Migrate: "migrating", plan.Mend: "mending managedFields"}

// Progress returns a function that tells of long work, a line a second at most.
func Progress(out io.Writer) func(crd string, action plan.Action, done, total int) {
	var mutex sync.Mutex
	last := time.Now()
	return func(crd string, action plan.Action, done, total int) {
		mutex.Lock()
		defer mutex.Unlock()
		if total > 0 && time.Since(last) >= progressInterval {
			last = time.Now()
			_, _ = fmt.Fprintf(out, "%s: %s, %d of %d objects\n", crd, activities[action], done, total)
		}
	}
}
