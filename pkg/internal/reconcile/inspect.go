package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// schemaError means that objects cannot be judged under a schema, however often that is tried.
type schemaError struct{ error }

// scan is one inspection of the objects.
type scan struct {
	kind     *objects.Kind
	judge    *harm.Judge
	versions []string
	// roundTrips are the versions at which objects are written back in a dry run.
	roundTrips  []string
	onlyInforms bool
	holders     holders
	// resourceVersion is the moment from which a change to an object may change the result.
	resourceVersion string
	took            time.Duration
	// showsOldDefault means that an object has to be rewritten, to keep a default that changes.
	showsOldDefault bool
	losses          losses
}

// inspect finds out which stored objects the rest of the update, or a part of it, would harm.
func (r *run) inspect(ctx context.Context, decision plan.Decision) error {
	inspection := decision.Inspection
	if r.scan = (scan{}); decision.Part == "" {
		r.result.scan = scan{} // its backup may be large
	}
	found := plan.Inspected{Done: true, Settled: inspection.Settled, Harm: harm.Report{}, Loss: harm.Report{}}
	err := r.withObjects(ctx, decision, r.scans, func(ctx context.Context, kind *objects.Kind, progress objects.Progress) error {
		started := time.Now()
		err := r.scanObjects(ctx, kind, inspection, found, progress)
		r.scan.took = time.Since(started)
		return err
	})
	if err != nil && ctx.Err() == nil && !errors.Is(err, objects.ErrCRDChanged) && !decision.Optional {
		failure := refusal.OfObject(err)
		isDead := failure.Cause == refusal.ConversionFailed && !compat.HasWebhook(inspection.Desired) && inspection.Accepted.Has(compat.WebhookRetired)
		if isDead || inspection.OnlyInforms && failure.Cause != refusal.Unreadable || failure.Cause == refusal.Forbidden && !r.BackupRequired && inspection.AcceptsAll() {
			found, err = plan.Inspected{Done: true, Unreadable: failure.Reason, WebhookIsDead: isDead}, nil
		}
	}
	switch {
	case err != nil:
	case r.scan.showsOldDefault && len(found.Harm) == 0 && !inspection.Rewrite && !inspection.Migrated && !inspection.NeedsMigration():
		// The rewrite that pins the default has to be judged too.
		r.observed.MustPin, r.observed.Parts = true, nil
		if decision.Part == "" {
			r.observed.Inspected = plan.Inspected{}
		}
	default:
		r.record(decision.Part, found)
	}
	return err
}

// record keeps what is known of the whole update, or of a part of it.
func (r *run) record(part string, found plan.Inspected) {
	if part == "" {
		r.observed.Inspected, r.result.scan = found, r.scan
		return
	}
	if r.observed.Parts == nil {
		r.observed.Parts = map[string]plan.Inspected{}
	}
	r.observed.Parts[part] = found
}

func (r *run) scanObjects(ctx context.Context, kind *objects.Kind, inspection *plan.Inspection, found plan.Inspected, progress objects.Progress) (err error) {
	s := &r.scan
	*s = scan{kind: kind, onlyInforms: inspection.OnlyInforms, holders: holders{}}
	convertible, err := kind.ConvertibleVersions(ctx, inspection.CanDoWithout)
	if err != nil {
		return err
	}
	s.versions = slices.DeleteFunc(harm.VersionsToRead(&r.stored.Spec), func(version string) bool { return !slices.Contains(convertible, version) })
	if s.judge, err = harm.NewJudge(inspection.Change); err != nil {
		return schemaError{err}
	}
	for _, version := range append(harm.VersionsToRead(inspection.Live), inspection.VersionsToServe()...) {
		// Without a webhook, a version that the CRD does not have yet holds nothing of its own.
		if !slices.Contains(compat.ServedVersions(&r.stored.Spec), version) && (compat.HasWebhook(inspection.Live) || compat.FindVersion(&r.stored.Spec, version) != nil) {
			r.result.Unchecked = append(r.result.Unchecked, version)
		}
	}
	s.losses = r.newLosses(found.Loss, sets.New[harmID]())
	if compat.StorageVersion(&r.stored.Spec) == compat.StorageVersion(inspection.Live) { // a dry run has not moved storage
		s.roundTrips = inspection.RoundTrips()
	}
	var roundTripErr error
	s.resourceVersion, err = kind.Scan(ctx, s.versions, func(views harm.Views) {
		harms, err := s.harms(ctx, views)
		if err != nil {
			roundTripErr, s.roundTrips = err, nil
		}
		held, accepted, showsOldDefault := s.sort(harms)
		s.showsOldDefault = s.showsOldDefault || showsOldDefault
		s.losses.add(views, s.versions, accepted)
		if len(held) > 0 {
			name := cache.MetaObjectToName(&unstructured.Unstructured{Object: views[s.versions[0]]})
			s.holders[name] = findingsOf(held)
			found.Harm.Add(name.String(), views[s.versions[0]], held, r.Detail)
		}
	}, progress)
	return cmp.Or(err, roundTripErr)
}

func (s *scan) harms(ctx context.Context, views harm.Views) ([]harm.Harm, error) {
	dropped, err := s.kind.RoundTripHarms(ctx, s.judge, views, s.roundTrips)
	return slices.Concat(s.judge.Harms(ctx, views), s.judge.ConversionHarms(views, s.kind.Prober(ctx)), dropped), err
}

func (s *scan) sort(harms []harm.Harm) (held, accepted []harm.Harm, showsOldDefault bool) {
	for _, found := range harms {
		switch {
		case found.Accepted:
			accepted = append(accepted, found)
		case found.Pinnable && !s.onlyInforms:
			showsOldDefault = true
		default:
			held = append(held, found)
		}
	}
	return held, accepted, showsOldDefault
}
