package objects

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// SchemaError means that objects cannot be judged under a schema, however often that is tried.
type SchemaError struct{ Err error }

func (e SchemaError) Error() string { return e.Err.Error() }

// Inspector judges the objects of a kind under one change.
type Inspector struct {
	// Versions are those at which objects are read.
	Versions []string
	// Unconvertible are the versions that are left out, since the webhook fails at them.
	Unconvertible map[string]refusal.Refusal

	kind       *Kind
	change     harm.Change
	roundTrips []string
	// judge is made for the first object. Its compiled schemas are large, and many kinds have no objects.
	judge *harm.Judge
	// live and desired stand for the change's specs after a scan, since its CRD may then wait for long.
	live, desired *compat.Compressed
	hasSlot       bool
	// resourceVersion is the moment from which a change to an object may be unknown to the last scan.
	resourceVersion string
}

// Inspector takes the spec under which the objects are served. In a dry run that is not the change's live one.
func (k *Kind) Inspector(ctx context.Context, served *compat.Spec, change harm.Change) (*Inspector, error) {
	unconvertible, err := k.Unconvertible(ctx, change.CanDoWithout)
	if err != nil {
		return nil, err
	}
	change.Server = validate.ServerOf(k.clients.Version())
	inspector := &Inspector{kind: k, change: change, Unconvertible: unconvertible}
	inspector.Versions = slices.DeleteFunc(harm.VersionsToRead(served), func(version string) bool {
		_, fails := unconvertible[version]
		return fails
	})
	if compat.StorageVersion(served) == compat.StorageVersion(change.Live) {
		inspector.roundTrips = change.RoundTrips()
	}
	return inspector, nil
}

// Scan visits every object with what the change would do to it.
func (i *Inspector) Scan(
	ctx context.Context, visit func(object *unstructured.Unstructured, views harm.Views, harms []harm.Harm), progress Progress,
) (err error) {
	var failure error
	i.resourceVersion, err = i.kind.Scan(ctx, i.Versions, func(views harm.Views) {
		if failure != nil {
			return
		}
		var harms []harm.Harm
		harms, failure = i.Harms(ctx, views)
		visit(&unstructured.Unstructured{Object: views[i.Versions[0]]}, views, harms)
	}, progress)
	i.judge = nil
	return cmp.Or(err, failure, i.compress())
}

// Harms returns all that the change would do to an object. Behind a webhook that takes dry runs of it.
func (i *Inspector) Harms(ctx context.Context, views harm.Views) ([]harm.Harm, error) {
	harms, err := i.SchemaHarms(ctx, views)
	if err != nil {
		return nil, err
	}
	prober := i.kind.Prober(ctx)
	harms, err = i.judge.WithoutLeftovers(harms, views, prober)
	if err != nil {
		return nil, ignoreDeleted(err)
	}
	beforeMove, err := i.judge.ConversionHarms(views, prober)
	if err != nil {
		return nil, ignoreDeleted(err)
	}
	afterMove, err := i.kind.RoundTripHarms(ctx, i.judge, views, i.roundTrips)
	return slices.Concat(harms, beforeMove, afterMove), ignoreDeleted(err)
}

// SchemaHarms returns those that the schemas alone tell. It makes no request.
func (i *Inspector) SchemaHarms(ctx context.Context, views harm.Views) ([]harm.Harm, error) {
	if i.judge == nil {
		change := i.change
		if i.live != nil {
			change.Live, change.Desired = i.live.Spec(), i.desired.Spec()
		}
		judge, err := harm.NewJudge(change)
		if err != nil {
			return nil, SchemaError{err}
		}
		i.judge = judge
	}
	return i.judge.Harms(ctx, views), nil
}
