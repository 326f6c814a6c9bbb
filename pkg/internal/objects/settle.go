package objects

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// storeTime is how long a write takes from its validation to the store.
	storeTime = 500 * time.Millisecond
	// The longest that an API server lets a request run.
	drainLimit = 65 * time.Second
	// Longer than client-go's ten retries of a watch that the server refuses for now.
	drainOpenLimit = 20 * time.Second
)

// LongestWrite is how long after a change of the spec an object can still be stored under the old one.
func (k *Kind) LongestWrite() time.Duration {
	return k.clients.ServerLag + k.Admission.Delay + storeTime
}

// Settler waits out the writes to objects that began under an earlier spec. Its zero value is ready.
type Settler struct{ drains []drain }

// Around makes a write to the spec of a kind's CRD, so that Wait can tell when the old spec is out of use.
func (s *Settler) Around(ctx context.Context, kind *Kind, write func() error) error {
	opened := kind.openDrain(ctx)
	err := write()
	if err != nil {
		opened.close()
	} else {
		s.drains = append(s.drains, opened)
	}
	return err
}

// Wait returns when our own API server has finished the requests that began before those writes, and
// not before the given time. For other API servers, and for specs that others wrote, time has to do.
func (s *Settler) Wait(ctx context.Context, until time.Time) error {
	for _, opened := range s.drains {
		if err := opened.wait(ctx); err != nil {
			return err
		}
	}
	select {
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Close frees the watches.
func (s *Settler) Close() {
	for _, opened := range s.drains {
		opened.close()
	}
	s.drains = nil
}

// drain is a watch opened ahead of a write to the CRD's spec. The API server ends it once it has
// taken up the new spec and finished the requests that began under the old one.
type drain struct {
	events watch.Interface
	cancel context.CancelFunc
}

// openDrain returns a drain that does not wait, if objects cannot be watched.
func (k *Kind) openDrain(ctx context.Context) drain {
	ctx, cancel := context.WithCancel(ctx)
	// Kubernetes 1.30 never answers a watch of a kind that it cannot list.
	giveUp := time.AfterFunc(drainOpenLimit, cancel)
	// No object has this name, so nothing is sent.
	events, err := k.watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=-", ResourceVersion: "0"})
	switch {
	case !giveUp.Stop():
		return drain{watch.NewFake(), cancel} // the server may only be slow, so this waits out the longest request
	case err != nil:
		return drain{watch.NewEmptyWatch(), cancel}
	}
	return drain{events, cancel}
}

// wait returns when the watch has ended.
func (d drain) wait(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	select {
	case <-d.events.ResultChan():
	case <-limited.Done():
		d.events.Stop() // so that the next wait does not start over
	}
	return ctx.Err()
}

// close frees the watch.
func (d drain) close() {
	d.events.Stop()
	d.cancel()
}

func (k *Kind) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if len(k.served) == 0 {
		return nil, errors.New("no version is served")
	}
	return k.clients.Metadata.Resource(k.storage.GroupResource().WithVersion(k.readableVersion())).Watch(ctx, options)
}
