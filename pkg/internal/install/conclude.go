package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const (
	maxErrorBackoff = 10 * time.Second
	// What the server calls invalid stays so, unless an admission policy said it.
	invalidRetry = 10 * time.Minute
	// Objects that keep changing are inspected again at most this often, and a tenth of the time.
	minReinspect = time.Second
	probeTimeout = 5 * time.Second
)

// conclude turns the decision on which the run stopped into its result, and says when to run again.
func (r *run) conclude(ctx context.Context, decision plan.Decision, err error) {
	wasRead := decision.Mode != ""
	if !wasRead {
		decision.Verdict = plan.Verdict{Mode: r.target.Mode, Owned: r.ownedUID != ""}
	}
	if err != nil {
		decision.Verdict = r.explain(decision, err)
	}
	served, servedErr := r.awaitServed(ctx)
	if servedErr != nil && r.result.Err == nil {
		r.result.Err, r.result.retryAfter = servedErr, r.backOff(firstRetry, maxErrorBackoff)
	}
	r.result.Unknown = r.result.Err != nil && (servedErr != nil || !wasRead)
	if err == nil && r.result.Err == nil {
		decision.Verdict = r.atRest(ctx, decision)
	}
	r.result.Outcome = plan.Assess(r.target, r.seen, decision, served)

	out := r.result.Outcome
	if out.Reason == v1alpha1.ReasonNotServed && r.result.retryAfter == 0 {
		r.result.retryAfter = r.backOff(firstRetry, maxErrorBackoff)
	} else if err == nil && r.result.Err == nil {
		r.failures = 0
	}
	if out.UID != "" {
		if r.ownedUID = ""; out.Owned {
			r.ownedUID = out.UID
		}
	}
	r.calm = out.Ready && !out.Degraded
}

// explain says how an error leaves the CRD.
func (r *run) explain(decision plan.Decision, err error) plan.Verdict {
	v, result := decision.Verdict, &r.result
	retry := func(state v1alpha1.State, reason, format string, args ...any) plan.Verdict {
		result.retryAfter = r.backOff(time.Second, ProbeInterval)
		return v.Troubled(state, reason, fmt.Sprintf(format, args...))
	}
	var (
		rewrite   objects.RewriteError
		schema    objects.SchemaError
		isRefusal = apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
		onObjects = decision.Action == plan.Inspect || decision.Action == plan.Migrate || decision.Action == plan.Mend
	)
	switch {
	case errors.Is(err, errContested):
		result.retryAfter = max(time.Until(r.contest.nextRepair()), time.Millisecond)
		if r.stored != nil {
			r.contest.rival = cmp.Or(marks.Rival(&r.stored.ObjectMeta), r.contest.rival)
		}
		return r.contested(v)
	case objects.IsConversionFailure(err):
		result.retryAfter = r.backOff(time.Second, maxErrorBackoff)
		return v.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonConversionUnavailable, "The rest of the update waits, because objects cannot be read. "+deadWebhook)
	case onObjects && apierrors.IsForbidden(err):
		return retry(v1alpha1.StateBlocked, v1alpha1.ReasonForbidden,
			"The rest of the update waits: %v. Let crd-manager get, list, watch and update %s (the chart's rbac.objectGroups).", err, r.target.Name)
	case errors.As(err, &rewrite) && isRefusal:
		return retry(v1alpha1.StateBlocked, v1alpha1.ReasonMigrationFailed, "The old version stays, because an object cannot be rewritten: %v. Mend the object.", err)
	case errors.As(err, &schema):
		return v.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed, fmt.Sprintf("The rest of the update cannot be checked: %v.", err))
	case apierrors.IsForbidden(err):
		return retry(v1alpha1.StateRejected, v1alpha1.ReasonForbidden, "The API server refuses: %v. Grant that permission.", err)
	case isRefusal || errors.Is(err, errUnkept):
		result.retryAfter = invalidRetry
		return v.Troubled(v1alpha1.StateRejected, v1alpha1.ReasonInvalid, fmt.Sprintf("The API server refuses the definition: %v. Mend the source.", err))
	}
	result.Err, result.retryAfter = err, r.backOff(firstRetry, maxErrorBackoff)
	state := v1alpha1.StateBlocked
	if r.stored == nil {
		state = v1alpha1.StatePending
	}
	return v.Troubled(state, v1alpha1.ReasonRequestFailed, fmt.Sprintf("A request failed, and is tried again: %v.", err))
}

// The server's own message names an address and a port that change, which would rewrite the status.
const deadWebhook = "The conversion webhook does not answer, or fails. Check the operator that serves it, and the CRD's caBundle."

func (r *run) contested(v plan.Verdict) plan.Verdict {
	rival := "Another writer"
	if r.contest.rival != "" {
		rival = fmt.Sprintf("Field manager %q", r.contest.rival)
	}
	return v.Troubled(v1alpha1.StateContested, v1alpha1.ReasonRivalWriter,
		rival+" keeps undoing our writes, so repairs are slowed down. Stop it from installing this CRD, or set mode: Require.")
}

// atRest adds what is known beyond the CRD itself, and arranges to hear when that changes.
func (r *run) atRest(ctx context.Context, decision plan.Decision) plan.Verdict {
	v, live := decision.Verdict, r.stored
	switch {
	case live == nil:
		if r.seen.Peer != "" {
			r.result.retryAfter = maxErrorBackoff
		}
	case v.Reason == v1alpha1.ReasonObjectsHarmed:
		kind, since, pause := objects.Of(r.engine.clients, live), r.inspection.ResourceVersion, max(minReinspect, 10*r.inspecting)
		notBefore := time.Now().Add(pause)
		r.result.await = func(ctx context.Context) {
			if kind.AwaitChange(ctx, since) != nil {
				notBefore = notBefore.Add(maxErrorBackoff)
			}
			_ = sleep(ctx, time.Until(notBefore))
		}
	case v.Degraded:
	case time.Now().Before(r.contest.ends()):
		r.result.retryAfter = time.Until(r.contest.ends())
		return r.contested(v)
	case v.Owned && compat.HasWebhook(&live.Spec):
		return r.probeWebhook(ctx, v)
	}
	return v
}

func (r *run) probeWebhook(ctx context.Context, v plan.Verdict) plan.Verdict {
	kind := objects.Of(r.engine.clients, r.stored)
	isDead := func(ctx context.Context) bool {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return kind.ProbeConversion(probe) != nil || probe.Err() != nil && ctx.Err() == nil
	}
	wasDead, interval := isDead(ctx), ProbeInterval
	if wasDead {
		interval = maxErrorBackoff
		v = v.Troubled(v.State, v1alpha1.ReasonConversionUnavailable, deadWebhook)
	}
	r.result.await = func(ctx context.Context) {
		for sleep(ctx, interval) == nil {
			if isDead(ctx) != wasDead {
				return
			}
		}
	}
	return v
}
