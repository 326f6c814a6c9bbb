package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// failed returns how an error leaves the CRD, when to try again, and the error if it is
// transient. A spec that the server calls invalid is not retried, and waits for the next change or resync.
func (r *run) failed(ctx context.Context, decision plan.Decision, err error) (status plan.Status, retry time.Duration, transient error) {
	_, isSchemaError := errors.AsType[objects.SchemaError](err)
	_, isBackupError := errors.AsType[backupError](err)
	switch repairs := r.Memory.repairs; {
	case errors.Is(err, errBackingOff):
		return plan.Contested(r.Desired, decision.Status, cmp.Or(r.conflictingManager(), repairs.manager)), until(repairs.next()), nil
	case isSchemaError || errors.Is(err, objects.ErrStorageNotServed):
		return decision.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonInspectionFailed,
			fmt.Sprintf("The rest of the update cannot be checked: %v.", err)), 0, nil
	case isBackupError:
		return decision.Troubled(
			v1alpha1.StateBlocked,
			v1alpha1.ReasonBackupFailed,
			fmt.Sprintf("The accepted loss waits, because its backup failed: %s. "+
				"%s", refusal.Of(err).Reason, r.Desired.ToSaveElsewhere()),
		), r.Memory.retryAfter(needsPerson), nil
	case errors.Is(err, errAltered):
		return decision.Troubled(v1alpha1.StateRejected, v1alpha1.ReasonInvalid, "The API server does not keep what is written. "+
			"Exempt the CRD from the mutating admission that changes it, or take out of the source what this server is too old for. "+
			"A manager tries again within ten minutes."), 0, nil
	}

	failure := r.classify(ctx, decision, err)
	status = plan.Failed(r.Desired, r.observed, decision, failure)
	switch {
	case mayPassSoon(failure.Cause):
		return status, r.Memory.retryAfter(likelyToPass), err
	case failure.Cause == refusal.ConversionFailed:
		return status, r.Memory.retryAfter(webhookPace), nil
	case failure.Object == "" && (failure.Cause == refusal.Invalid || failure.Cause == refusal.TooLarge):
		return status, 0, nil
	}
	return status, r.Memory.retryAfter(needsPerson), nil
}

func mayPassSoon(cause refusal.Cause) bool {
	return cause == refusal.Transient || cause == refusal.AdmissionFailed
}

// classify finds the cause of a failed request. If the server calls a spec invalid that plan
// composed, a dry run of the source tells which of the two is at fault.
func (r *run) classify(ctx context.Context, decision plan.Decision, err error) plan.Failure {
	if rewrite, isRewrite := errors.AsType[objects.RewriteError](err); isRewrite {
		return plan.Failure{Refusal: refusal.OfObject(rewrite.Err), Object: rewrite.Object.String(), OtherObjects: rewrite.Others}
	}
	failure := plan.Failure{Refusal: refusal.Of(err)}
	isNamed := func(v compat.Version) bool { return strings.HasSuffix(failure.Reason, "/"+v.Name) }
	if failure.Cause == refusal.Unreadable && r.stored != nil && slices.ContainsFunc(r.stored.Spec.Versions, isNamed) {
		failure.Cause = refusal.Transient // the version is back, and the API server has yet to see that
	}
	if failure.Cause == refusal.Invalid && decision.Continues {
		_, sourceErr := r.send(ctx, plan.DryRun, plan.Final(r.Desired, r.observed))
		if failure.SourceIsValid = sourceErr == nil; refusal.Of(sourceErr).Cause == refusal.Invalid {
			failure.Refusal = refusal.Of(sourceErr)
		}
	}
	return failure
}
