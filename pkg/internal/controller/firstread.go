package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/internal/source"
)

// headStart is how long a replica reads its sources before it stands for election all the same.
const headStart = 5 * time.Second

// firstRead is each replica's reading of the sources of its own policies, at its start. A pod that
// cannot hold them in memory then never becomes ready, and the one that it was to replace stays.
type firstRead struct {
	// done is closed when each source has been read, or found broken.
	done chan struct{}

	mutex     sync.Mutex
	snapshots map[string]*source.Snapshot
}

func newFirstRead() *firstRead {
	return &firstRead{done: make(chan struct{}), snapshots: map[string]*source.Snapshot{}}
}

// readOwnSources returns when they are read, or after headStart, so that a server that hangs delays no repair.
func (m *manager) readOwnSources(ctx context.Context) {
	go func() {
		defer close(m.firstRead.done)
		for _, policy := range m.ownPolicies() {
			sources := m.environment().Entries(policy.Spec.Sources)
			_ = wait.PollUntilContextCancel(ctx, retryUnavailable, true, func(ctx context.Context) (bool, error) {
				snapshot, err := source.Load(ctx, sources, m.loadOptions(policy), nil)
				m.firstRead.keep(policy.Name, snapshot)
				return err == nil, nil
			})
		}
	}()
	select {
	case <-m.firstRead.done:
	case <-time.After(headStart):
	}
}

func (r *firstRead) keep(policy string, snapshot *source.Snapshot) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.snapshots[policy] = snapshot
}

// take returns what was read for a policy, once, so that it is neither fetched nor parsed again. It may be nil.
func (r *firstRead) take(policy string) *source.Snapshot {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	snapshot := r.snapshots[policy]
	delete(r.snapshots, policy)
	return snapshot
}

func (r *firstRead) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}
