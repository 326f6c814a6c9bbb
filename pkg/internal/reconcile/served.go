package reconcile

import (
	"context"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// A CRD that is not served after this much time and this many polls is read again, since its
// status may say why. Discovery is polled less often while many CRDs are being created, which is
// when the server needs longer.
const (
	serveTimeout = 2 * time.Second
	servePolls   = 15
)

// servedVersions returns the versions that the API server serves, once it has taken up the live schema.
func (r *run) servedVersions(ctx context.Context) ([]string, error) {
	live := r.observed.Live
	switch {
	case live.DeletionTimestamp != nil:
		return nil, nil
	case live != r.stored:
		return compat.ServedVersions(&live.Spec), nil // a dry run's CRD would be served
	}
	versions, err := r.clients.Discovery.Versions(ctx, live.Name, plan.VersionsToServe(r.Desired, live))
	if err == nil && len(versions) > 0 && !r.Memory.schemaInForce {
		err = r.clients.Discovery.AwaitSchema(ctx, &live.Spec)
		r.Memory.schemaInForce = err == nil
	}
	return versions, err
}

// awaitServed gives the API server a moment to serve what was written.
func (r *run) awaitServed(ctx context.Context) (versions []string, err error) {
	live, deadline := r.observed.Live, time.Now().Add(serveTimeout)
	if live == nil || live.DeletionTimestamp != nil {
		return nil, nil
	}
	obstacle, _ := plan.WhyNotServed(live)
	err = r.whileUnchanged(ctx, func(ctx context.Context) (err error) {
		for polls := 0; err == nil; polls++ {
			versions, err = r.servedVersions(ctx)
			if err != nil || obstacle != "" || !plan.Awaited(r.Desired, live, versions) || polls >= servePolls && time.Now().After(deadline) {
				break
			}
			err = r.clients.Discovery.AwaitNextPoll(ctx, live.Spec.Group)
		}
		return err
	})
	return versions, err
}

// awaitNames waits for the API server to judge names that we changed, which it tells in the CRD's status.
func (r *run) awaitNames(ctx context.Context) (err error) {
	written, deadline := r.Memory.last, time.Now().Add(serveTimeout)
	for err == nil && r.Memory.last == written && time.Now().Before(deadline) {
		if err = sleep(ctx, firstRetry); err == nil {
			err = r.fetch(ctx)
		}
	}
	return err
}
