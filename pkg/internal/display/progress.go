package display

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

const progressInterval = time.Second

var activities = map[plan.Action]string{
	plan.Inspect: "inspecting", plan.Migrate: "migrating", plan.CleanManagedFields: "cleaning up managedFields",
	plan.RemoveOldValues: "removing values of the old type",
}

// Progress returns a function that tells of long work, a line a second at most, and one more to say that it is done.
func Progress(out io.Writer) func(reconcile.Progress) {
	tell := Counter(out)
	return func(p reconcile.Progress) { tell(p.Name, activities[p.Action], p.Done, p.Total) }
}

// Counter is Progress for work outside the engine.
func Counter(out io.Writer) func(crd, activity string, done, total int) {
	var mutex sync.Mutex
	last := time.Now()
	var unfinished string // what the last line was about, if that was not done
	return func(crd, activity string, done, total int) {
		mutex.Lock()
		defer mutex.Unlock()
		work := crd + ": " + activity
		if total > 0 && (time.Since(last) >= progressInterval || done == total && work == unfinished) {
			if last, unfinished = time.Now(), work; done == total {
				unfinished = ""
			}
			_, _ = fmt.Fprintf(out, "%s, %d of %d objects\n", work, done, total)
		}
	}
}
