package audit

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

var helmChecks = []Check{BehindRelease, StrandedRelease, StaleClaim}

// readReleases returns the CRDs in the crds folders of all Helm releases, and summarizes their manifests.
func (a *auditor) readReleases(ctx context.Context) ([]*manifest.CRD, error) {
	listed, err := a.helm.List(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		a.skip(Unchecked{Checks: helmChecks, Reason: "Helm's records are Secrets, which may not be listed"})
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing Helm releases: %w", err)
	}
	env := a.Environment
	env.OnlyLatest, env.Helm = true, func(context.Context) (*helm.Reader, error) { return a.helm, nil }
	entry := env.HelmReleases(helm.Pattern{Namespace: "*", Name: "*"}, a.Named...)
	entry.Lenient = true
	snapshot, err := source.Load(ctx, []source.Entry{entry}, source.Options{}, nil)
	if err != nil {
		return nil, err
	}
	for _, note := range snapshot.Notes {
		a.skip(Unchecked{Checks: []Check{BehindRelease}, Reason: note.Message})
	}
	for _, failure := range snapshot.Failures {
		a.skip(Unchecked{Checks: []Check{BehindRelease}, Reason: failure.Error()})
	}
	a.releases, err = a.helm.SummarizeAll(ctx, listed)
	return snapshot.CRDs, err
}

// claims are those on one CRD, as far as they could be followed up.
type claims struct {
	// staleRelease completes "the release ...", if the Helm release that it names does not have it.
	staleRelease string
	goneOwners   []types.UID
}

func (a *auditor) readClaims(ctx context.Context, crd *plan.CRD) (found claims) {
	if claim, isClaimed := marks.HelmClaim(&crd.ObjectMeta); isClaimed {
		var err error
		if found.staleRelease, err = a.helm.WhyStale(ctx, cache.NamespacedNameAsObjectName(claim), crd.Name); err != nil {
			a.skip(Unchecked{Checks: []Check{StaleClaim}, Reason: refusal.Of(err).Reason})
		}
	}
	for _, owner := range crd.OwnerReferences {
		if a.isGone(ctx, owner) {
			found.goneOwners = append(found.goneOwners, owner.UID)
		}
	}
	return found
}

// isGone is false if that is not known. A CRD can have no owner in a namespace, so none is looked for there.
func (a *auditor) isGone(ctx context.Context, owner metav1.OwnerReference) bool {
	mapping, err := a.clients.Mapping(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	if err != nil || mapping.Scope.Name() != meta.RESTScopeNameRoot {
		return false
	}
	live, err := a.clients.Metadata.Resource(mapping.Resource).Get(ctx, owner.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && live.UID != owner.UID
}

func (s subject) staleClaims() (results []Result) {
	if why := s.around.claims.staleRelease; why != "" {
		command := fmt.Sprintf("kubectl annotate crd %s meta.helm.sh/release-name- meta.helm.sh/release-namespace-", s.Name)
		results = s.result(StaleClaim, Warning, command, nil,
			"The CRD names %s, which %s, so Helm does not update it. Leave the marks if that release is to have it again.",
			marks.HelmRelease(&s.ObjectMeta), why)
	}
	var operations []operation
	var owners []string
	for i, owner := range slices.Backward(s.OwnerReferences) {
		if pointer := fmt.Sprint("/metadata/ownerReferences/", i); slices.Contains(s.around.claims.goneOwners, owner.UID) {
			operations = append(operations, operation{"test", pointer + "/uid", owner.UID}, operation{Op: "remove", Path: pointer})
			owners = append(owners, owner.Kind+" "+owner.Name)
		}
	}
	if len(owners) == 0 {
		return results
	}
	isLast, effect := len(owners) == len(s.OwnerReferences), ""
	if isLast {
		effect = " With no owner left, garbage collection deletes the CRD."
	}
	return append(results, s.result(StaleClaim, errorIf(isLast), s.jsonPatch(operations...), nil,
		"The CRD names the owner %s, which is gone.%s", prose.Few(owners), effect)...)
}

func (s subject) strandedReleases() (results []Result) {
	for _, release := range s.around.releases {
		if versions := release.Unserved(&s.Spec); len(versions) > 0 {
			results = append(results, s.result(StrandedRelease, Error, s.migrate("--helm-releases"), nil,
				"%s cannot be upgraded: its stored manifest names %s, which the CRD does not serve.", release.Title(), prose.Few(versions))...)
		}
	}
	return results
}
