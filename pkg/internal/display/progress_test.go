package display_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
)

func migrating(done, total int) reconcile.Progress {
	progress := reconcile.Progress{Action: plan.Migrate, Done: done, Total: total}
	progress.Name = widgets
	return progress
}

func TestProgressTakesALineASecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		tell := display.Progress(&out)
		for done := range 5 {
			tell(migrating(done, 9))
			time.Sleep(600 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		tell(migrating(0, 0))
		assert.Equal(t, lines(
			"widgets.example.com: migrating, 2 of 9 objects",
			"widgets.example.com: migrating, 4 of 9 objects",
		), out.String())
	})
}

func TestProgressThatWasShownIsShownToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		tell := display.Counter(&out)
		tell(gadgets, "restoring", 2, 2)
		time.Sleep(time.Second)
		for _, done := range []int{1, 2, 3, 3} {
			tell(widgets, "restoring", done, 3)
		}
		assert.Equal(t, lines(
			"widgets.example.com: restoring, 1 of 3 objects",
			"widgets.example.com: restoring, 3 of 3 objects",
		), out.String())
	})
}

func TestAuditProgressStaysOutOfAPipe(t *testing.T) {
	var out strings.Builder
	progress, end := display.AuditProgress(&out)
	progress(1, 2)
	end()
	assert.Empty(t, out.String())
}
