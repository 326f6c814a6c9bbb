package objects

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// judgeIdleTime is how long compiled schemas are kept for the next object that changes.
const judgeIdleTime = 5 * time.Second

// judgeSlots bounds how many of all the inspectors that follow objects have compiled schemas at a time.
var judgeSlots = semaphore.NewWeighted(4)

// Follow tells of the objects that change after the last scan. See Kind.Follow. That can go on for
// weeks, so compiled schemas are kept only briefly.
func (i *Inspector) Follow(ctx context.Context, changed Changed) error {
	var mutex sync.Mutex
	dropJudge := func() {
		mutex.Lock()
		defer mutex.Unlock()
		if i.hasSlot {
			judgeSlots.Release(1)
		}
		i.judge, i.hasSlot = nil, false
	}
	defer dropJudge()
	idle := time.AfterFunc(judgeIdleTime, dropJudge)
	defer idle.Stop()
	return i.kind.Follow(ctx, i.Versions, i.resourceVersion, func(name cache.ObjectName, first harm.Views, all func() (harm.Views, error)) {
		mutex.Lock()
		defer mutex.Unlock()
		changed(name, first, all)
		idle.Reset(judgeIdleTime)
	})
}

// MayJudge reports whether there is memory to judge an object now. It is for the function that Follow calls.
func (i *Inspector) MayJudge() bool {
	i.hasSlot = i.hasSlot || judgeSlots.TryAcquire(1)
	return i.hasSlot
}

func (i *Inspector) compress() error {
	if i.live != nil {
		return nil
	}
	live, err := compat.Compress(i.change.Live)
	if err != nil {
		return err
	}
	desired, err := compat.Compress(i.change.Desired)
	if err != nil {
		return err
	}
	i.live, i.desired, i.change.Live, i.change.Desired = live, desired, nil, nil
	return nil
}
