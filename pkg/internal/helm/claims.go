package helm

import (
	"context"
	"os"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// Visible returns all releases if a command may list them, and else those of the given namespaces.
// Listed has the namespaces that could be, with the empty name for all.
func (r *Reader) Visible(ctx context.Context, namespaces ...string) (releases []Release, listed sets.Set[string], err error) {
	listed = sets.New[string]()
	switch {
	case os.Getenv("HELM_DRIVER") == "sql":
		return nil, listed, nil // the records are not in the cluster
	case r.followed == nil:
		if releases, err = r.List(ctx, metav1.NamespaceAll); !apierrors.IsForbidden(err) {
			return releases, listed.Insert(metav1.NamespaceAll), err
		}
	}
	for _, namespace := range sets.List(sets.New(namespaces...).Delete(metav1.NamespaceAll)) {
		switch found, err := r.List(ctx, namespace); {
		case err == nil:
			releases = append(releases, found...)
			listed.Insert(namespace)
		case !apierrors.IsForbidden(err):
			return nil, nil, err
		}
	}
	return releases, listed, nil
}

// isNamedBy reports whether the marks that Helm leaves on an object mean this release.
func (s Summarized) isNamedBy(mark cache.ObjectName) bool {
	return s.ObjectName == mark || s.Name == mark.Name && s.Any(func(summary Summary) bool { return summary.Namespace == mark.Namespace })
}

// Needing returns the releases whose next upgrade would fail if a version of a kind were gone. Marked are
// those that the marks on its objects name, which count where the records do not tell.
func (r *Reader) Needing(ctx context.Context, kind schema.GroupVersionKind, marked []cache.ObjectName) ([]cache.ObjectName, error) {
	var namespaces []string
	for _, mark := range marked {
		namespaces = append(namespaces, mark.Namespace)
	}
	if r.followed != nil {
		namespaces = r.followed()
	}
	releases, listed, err := r.Visible(ctx, namespaces...)
	if err != nil {
		return nil, err
	}
	all, err := r.SummarizeAll(ctx, releases)
	var needing []cache.ObjectName
	for _, release := range all {
		if release.Any(func(summary Summary) bool { return summary.Kinds.Has(kind) }) {
			needing = append(needing, release.ObjectName)
		}
	}
	for _, mark := range marked {
		i := slices.IndexFunc(all, func(release Summarized) bool { return release.isNamedBy(mark) })
		isUnknown := i < 0 && !listed.Has(metav1.NamespaceAll) || i >= 0 && all[i].Err != nil
		if isUnknown && !slices.Contains(needing, mark) {
			needing = append(needing, mark)
		}
	}
	return needing, err
}

// WhyStale completes "the release ...", if a release's claim on a CRD is known to mean nothing any more. It is empty if that is not known.
func (r *Reader) WhyStale(ctx context.Context, claim cache.ObjectName, crd string) (string, error) {
	if r.followed != nil && !slices.Contains(r.followed(), claim.Namespace) {
		return "", nil
	}
	releases, listed, err := r.Visible(ctx, claim.Namespace)
	if err != nil || !listed.HasAny(metav1.NamespaceAll, claim.Namespace) {
		return "", err
	}
	namesakes, err := r.SummarizeAll(ctx,
		slices.DeleteFunc(slices.Clone(releases), func(other Release) bool { return other.Name != claim.Name }))
	if err != nil {
		return "", err
	}
	why := "is gone"
	for _, release := range namesakes {
		switch {
		case release.Err != nil:
			return "", nil
		case !release.isNamedBy(claim):
		case release.Any(func(summary Summary) bool { return summary.Templated.Has(crd) }):
			return "", nil
		default:
			why = "no longer has it in its templates"
		}
	}
	return why, nil
}
