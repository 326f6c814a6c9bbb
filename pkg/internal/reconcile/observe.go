package reconcile

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// observeFirst skips the GET if the cache says that the CRD is missing, so that a deleted CRD is
// back one request sooner. If the cache is wrong, the create conflicts.
func (r *run) observeFirst(ctx context.Context) error {
	r.Memory.forgetDue()
	r.observed = plan.Observation{
		Attempt:               plan.Attempt{DryRuns: map[string]bool{}},
		DropsSelectableFields: r.dropsSelectableFields,
		Provided:              r.Memory.provided,
		LeaveWording:          time.Now().Before(r.Memory.rewordings.next()),
	}
	if cached, _ := r.Cache.Cached(); cached.UID == "" && cached.ResourceVersion != "" && cached.isAfter(r.Memory.last) &&
		len(r.Memory.retries) == 0 {
		return r.observe(ctx, nil)
	}
	return r.fetch(ctx)
}

// fetch reads the CRD from the API server.
func (r *run) fetch(ctx context.Context) error {
	var live *plan.CRD
	err := r.Schedule.Limit(ctx, RequestWork, func() (err error) {
		live, err = r.clients.CRDs.Get(ctx, r.Desired.Name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return r.observe(ctx, nil)
	}
	if err != nil {
		return err
	}
	return r.observe(ctx, live)
}

// observe records the CRD as the server returned it. If its spec or stored versions have changed,
// the results of earlier scans and rewrites are dropped.
func (r *run) observe(ctx context.Context, live *plan.CRD) (err error) {
	if r.Memory.observe(live) {
		r.observed.Progress, r.observed.Migrated, r.scanResult = plan.Progress{}, false, nil
	}
	r.stored, r.observed.Live, r.observed.OwnedUID, r.observed.Record = live, live, r.Memory.ownedUID, r.Memory.record
	if r.observed.Record.BeyondSource && r.Desired.Source != nil {
		r.observed.Record.Elements = compat.NewElements(r.observed.Record.Elements, r.Desired.Source.Elements())
	}
	if r.observed.StaleClaim, err = r.staleClaim(ctx, live); err != nil {
		return err
	}
	r.observed.Peer, err = r.Policy.Peer(ctx, r.Desired.Name, live)
	if live == nil && time.Since(r.Memory.since) >= r.observed.Peer.Wait {
		r.observed.Peer = plan.Peer{}
	}
	return err
}

// whileUnchanged runs long work, and cuts it short when the CRD's spec, labels or annotations change: a repair must not wait.
func (r *run) whileUnchanged(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	began := r.Memory.last
	go func() {
		for cached, changed := r.Cache.Cached(); !cached.outdates(began); cached, changed = r.Cache.Cached() {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
		cancel(objects.ErrCRDChanged)
	}()
	err := work(ctx)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}
