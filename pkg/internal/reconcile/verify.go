package reconcile

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// specTurnover is how long our own API server may go on answering under a spec that was replaced.
const specTurnover = 2 * time.Second

// awaitNewSpec returns when our own API server reads objects under the spec that was last written.
func (r *run) awaitNewSpec(ctx context.Context) error {
	return r.settler.Wait(ctx, r.Memory.since.Add(min(specTurnover, r.clients.ServerLag)))
}

// verify lists the objects after a change of ours. If one turns out to be stored at a version that
// we dropped, it puts that version back, and the update starts over.
func (r *run) verify(ctx context.Context) error {
	dropped, live := r.observed.DroppedVersions(), r.stored
	var err error
	if live != nil && live.DeletionTimestamp == nil && !r.DryRun {
		err = r.whileUnchanged(ctx, func(ctx context.Context) error {
			if dropped != nil {
				if err := r.awaitNewSpec(ctx); err != nil {
					return err
				}
			}
			return objects.Of(r.clients, live).ProbeList(ctx, dropped != nil)
		})
	}
	failure := refusal.OfObject(err)
	isNamed := func(v compat.Version) bool { return strings.HasSuffix(failure.Reason, "/"+v.Name) }
	mayRestore := dropped != nil && !r.Desired.Suspend && r.Desired.Source != nil
	switch {
	case failure.Cause == refusal.Unreadable && mayRestore && slices.ContainsFunc(dropped.Versions, isNamed):
		return r.write(ctx, plan.DecideRestore(r.Desired, r.observed))
	case failure.Cause == refusal.Unreadable:
		return failure
	case failure.Cause == refusal.Transient && err != nil && !apierrors.IsNotFound(err):
		return err
	}
	// A dead webhook has its own probe, and a kind that is not served its own wait. Without the
	// right to list there is no telling.
	r.Memory.unlisted = false
	r.done(plan.Verify)
	return nil
}
