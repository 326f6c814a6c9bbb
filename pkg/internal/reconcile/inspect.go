package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// inspect finds out which stored objects the rest of the update, or a part of it, would harm.
func (r *run) inspect(ctx context.Context, decision plan.Decision) error {
	inspection := decision.Inspection
	var losses *losses
	if r.SavesAhead && r.Backups != nil && decision.Part == "" {
		losses = r.newLosses()
		losses.backup.SetChange(inspection.Live, inspection.Desired)
	}
	found, scanResult, err := r.scan(ctx, decision, losses)
	if err == nil && losses != nil {
		err = r.save(ctx, losses)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, objects.ErrCRDChanged) && !decision.IsOptional() {
		found, err = r.unread(inspection, err)
	}
	switch {
	case err != nil:
		return err
	case scanResult != nil && scanResult.showsOldDefault && len(found.Harm) == 0 &&
		!inspection.Rewrite && !inspection.Migrated && !inspection.NeedsMigration():
		// The rewrite that pins the default has to be judged too.
		r.observed.MustPin, r.observed.Inspections = true, nil
		return nil
	case decision.Part == "":
		r.scanResult = scanResult
	}
	r.inspected(decision.Part, found)
	return nil
}

func (r *run) inspected(part string, found plan.Inspected) {
	if r.observed.Inspections == nil {
		r.observed.Inspections = map[string]plan.Inspected{}
	}
	r.observed.Inspections[part] = found
}

// unread returns the error of an inspection, unless the update can do without the objects.
func (r *run) unread(inspection *plan.Inspection, err error) (plan.Inspected, error) {
	failure := refusal.OfObject(err)
	isRetired := !compat.HasWebhook(inspection.Desired) && inspection.Accepted.Has(compat.WebhookRetired)
	isDead := failure.Cause == refusal.ConversionFailed && (isRetired || !compat.SameAddress(inspection.Live, inspection.Desired))
	isAccepted := failure.Cause == refusal.Forbidden && r.Backups == nil && inspection.AcceptsAll()
	if isDead || isAccepted || inspection.OnlyInforms && failure.Cause != refusal.Unreadable {
		return plan.Inspected{Done: true, Unreadable: failure.Reason, WebhookIsDead: isDead}, nil
	}
	return plan.Inspected{}, err
}

// scan judges every object. Each that suffers an accepted harm goes to the backup, if there is one.
func (r *run) scan(ctx context.Context, decision plan.Decision, losses *losses) (plan.Inspected, *scanResult, error) {
	inspection := decision.Inspection
	found := plan.Inspected{Done: true, Settled: inspection.Settled, Harm: harm.Report{}, Loss: harm.Report{}}
	v := &scanResult{onlyInforms: inspection.OnlyInforms, harmedObjects: harmedObjects{}}
	err := r.withObjects(ctx, decision, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) (err error) {
		started := time.Now()
		if v.inspector, err = kind.Inspector(ctx, &r.stored.Spec, inspection.Change); err != nil {
			return err
		}
		err = v.inspector.Scan(ctx, func(object *unstructured.Unstructured, views harm.Views, harms []harm.Harm) {
			name := cache.MetaObjectToName(object)
			held, accepted := v.sort(harms)
			found.Objects++
			found.Harm.Add(name.String(), object.Object, held, r.Detail)
			found.Loss.Add(name.String(), object.Object, accepted, max(r.Detail, harm.Full)) // the log names all that goes
			if len(held) > 0 {
				v.harmedObjects[name] = findingsOf(held)
			}
			if len(accepted) > 0 && losses != nil {
				losses.add(views.Restorable(v.inspector.Versions, accepted), accepted)
			}
		}, progress)
		v.took = time.Since(started)
		return err
	})
	if err != nil {
		return plan.Inspected{}, nil, err
	}
	if found.Objects > 0 {
		r.noteUnchecked(inspection)
	}
	// A webhook that only restarts has not gone: the source has it too, and it gives no answer.
	for _, failure := range v.inspector.Unconvertible {
		found.WebhookHasGone = found.WebhookHasGone || !compat.HasWebhook(inspection.Desired) || failure.IsWebhooksAnswer()
	}
	return found, v, nil
}

// noteUnchecked names the versions at which a dry run cannot read objects, as it only pretends to serve them.
func (r *run) noteUnchecked(inspection *plan.Inspection) {
	for _, version := range append(harm.VersionsToRead(inspection.Live), inspection.VersionsToServe()...) {
		// Without a webhook, a version that the CRD does not have yet holds nothing of its own.
		mayHoldValues := compat.HasWebhook(inspection.Live) || compat.FindVersion(&r.stored.Spec, version) != nil
		if mayHoldValues && !slices.Contains(compat.ServedVersions(&r.stored.Spec), version) {
			r.result.Unchecked = append(r.result.Unchecked, version)
		}
	}
}
