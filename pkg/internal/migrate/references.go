package migrate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// fixReferences has the owner references to the migrated CRDs name a served version, where that is safe.
func fixReferences(ctx context.Context, clients *kube.Clients, report *Report) {
	if !slices.ContainsFunc(report.CRDs, func(outcome Outcome) bool { return outcome.owner != nil }) {
		return
	}
	var references objects.References
	if unread := references.Search(ctx, clients, clients.ListableResources(ctx)); len(unread) > 0 {
		report.Notes = append(report.Notes,
			fmt.Sprintf("Owner references were not looked for in %s, which could not be listed.", prose.Few(unread)))
	}
	fixer := &fixer{clients, report.DryRun, map[string]bool{}, map[schema.GroupResource]string{}}
	for _, outcome := range report.CRDs {
		if outcome.isRewritten || outcome.State == Failed {
			fixer.migrated[outcome.Name] = outcome.State != Failed
		}
	}
	for i := range report.CRDs {
		if outcome := &report.CRDs[i]; outcome.owner != nil && outcome.State != Failed {
			stale, err := references.Stale(ctx, clients, *outcome.owner)
			if err != nil {
				outcome.State, outcome.Message = Failed, "Owner references cannot be checked: "+refusal.OfObject(err).Reason+"."
			}
			fixer.fix(ctx, outcome, stale)
		}
	}
}

type fixer struct {
	clients *kube.Clients
	dryRun  bool
	// migrated says, of the CRDs that this run went over, whether all their objects have moved.
	migrated map[string]bool
	// versions caches safeVersion.
	versions map[schema.GroupResource]string
}

func (m *fixer) fix(ctx context.Context, outcome *Outcome, stale []objects.StaleReference) {
	var orphans []string
	for _, reference := range stale {
		if !reference.OwnerExists {
			orphans = append(orphans, reference.String())
			continue
		}
		version, err := m.safeVersion(ctx, reference.Resource)
		if err == nil && !m.dryRun {
			err = objects.FixReference(ctx, m.clients, *outcome.owner, reference, version)
		}
		if err != nil {
			outcome.Refused = append(outcome.Refused, refusalOf(reference.String(), err))
		} else {
			outcome.OwnerReferences++
		}
	}
	if len(orphans) > 0 {
		outcome.Notes = append(outcome.Notes,
			fmt.Sprintf("The owner reference of %s stays: its owner is gone, so fixing it would have the object deleted.", prose.Few(orphans)))
	}
}

// safeVersion returns the version at which a write to a dependent prunes nothing.
func (m *fixer) safeVersion(ctx context.Context, resource schema.GroupVersionResource) (string, error) {
	if version, isKnown := m.versions[resource.GroupResource()]; isKnown {
		return version, nil
	}
	name, version := resource.GroupResource().String(), resource.Version
	isMigrated, wasTried := m.migrated[name]
	switch crd, err := m.clients.CRDs.Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err): // a built-in resource
	case err != nil:
		return "", err
	case !slices.Contains(compat.ServedVersions(&crd.Spec), compat.StorageVersion(&crd.Spec)):
		return "", lossError{
			refusal.Refusal{Cause: refusal.Altered, Reason: objects.ErrStorageNotServed.Error()},
			"Serve the storage version of " + name + ".",
		}
	case !isMigrated && (wasTried || harm.MayHideValues(&crd.Spec, crd.Status.StoredVersions)):
		return "", lossError{
			refusal.Refusal{Cause: refusal.Altered, Reason: "its own CRD has not been migrated, so a write could lose a value"},
			"Migrate " + name + " in the same command.",
		}
	default:
		version = compat.StorageVersion(&crd.Spec)
	}
	m.versions[resource.GroupResource()] = version
	return version, nil
}
