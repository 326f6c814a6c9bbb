package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// HelmRecords is what Helm's release records tell.
type HelmRecords interface {
	// Needing returns the releases whose manifests have a kind at a version. Marked are those that its objects name.
	Needing(ctx context.Context, kind schema.GroupVersionKind, marked []cache.ObjectName) ([]cache.ObjectName, error)
	// WhyStale is empty unless a release is known not to have a CRD that it claims.
	WhyStale(ctx context.Context, claim cache.ObjectName, crd string) (string, error)
}

// NoHelmRecords goes by the marks on objects alone.
type NoHelmRecords struct{}

// Needing returns the marked releases.
func (NoHelmRecords) Needing(_ context.Context, _ schema.GroupVersionKind, marked []cache.ObjectName) ([]cache.ObjectName, error) {
	return marked, nil
}

// WhyStale believes every claim.
func (NoHelmRecords) WhyStale(context.Context, cache.ObjectName, string) (string, error) {
	return "", nil
}

// findHelmUsers notes which Helm releases need the versions that go.
func (r *run) findHelmUsers(ctx context.Context, decision plan.Decision) error {
	return r.Schedule.Limit(ctx, ScanWork, func() error {
		users, err := objects.Of(r.clients, r.stored).UsersOf(ctx, decision.Going)
		// Any other failure has either stopped the inspection, or been accepted.
		if err != nil && refusal.OfObject(err).Cause == refusal.Transient {
			return err
		}
		found := map[string][]string{}
		for _, version := range decision.Going {
			kind := schema.GroupVersionKind{Group: r.stored.Spec.Group, Version: version, Kind: r.stored.Spec.Names.Kind}
			releases, err := r.Helm.Needing(ctx, kind, users[version].HelmReleases.UnsortedList())
			if err != nil {
				return err
			}
			for _, release := range releases {
				found[version] = append(found[version], "Helm release "+release.String())
			}
		}
		r.observed.HelmUsers = found
		return nil
	})
}

// staleClaim asks only about a CRD that the policy might adopt.
func (r *run) staleClaim(ctx context.Context, live *plan.CRD) (string, error) {
	if live == nil || live.Labels[v1alpha1.LabelPolicy] != "" || r.Desired.Source == nil || r.Desired.Mode == v1alpha1.ModeRequire {
		return "", nil
	}
	if claim, isClaimed := marks.HelmClaim(&live.ObjectMeta); isClaimed {
		return r.Helm.WhyStale(ctx, cache.NamespacedNameAsObjectName(claim), live.Name)
	}
	return "", nil
}
