// Package helmupgrade looks at an upgrade of a Helm release as a whole. Foresee says what Helm would do to the
// CRDs, and Run has Helm do the upgrade between our own stages.
package helmupgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Chart is one that a command was given.
type Chart struct {
	chart.Files
	// Options are as typed. The release and its namespace may be empty.
	Options chart.Options
	// CRDs are what it yields with them.
	CRDs []*manifest.CRD
}

// Forecast is what "helm upgrade" to a chart would do.
type Forecast struct {
	// IsUpgrade is false if the chart has no release in the cluster, as far as can be seen.
	IsUpgrade bool
	Effects   []helm.Effect
	// Next are the CRDs that the upgraded release has.
	Next []*manifest.CRD
	// Creates has the missing CRDs that Helm would create, each with its release.
	Creates map[string]string
	// Notes name the releases of which nothing could be told.
	Notes []v1alpha1.Note
}

// Foresee looks at the named release, or else at those of the same chart.
func Foresee(ctx context.Context, clients *kube.Clients, reader *helm.Reader, given Chart) (Forecast, error) {
	claims, err := claimsIn(ctx, clients)
	if err != nil {
		return Forecast{}, err
	}
	upgrades, notes, err := upgradesTo(ctx, clients, reader, given, claims)
	forecast := Forecast{IsUpgrade: len(upgrades) > 0, Notes: notes, Creates: map[string]string{}}
	// Values without a release may only be there to switch the CRDs on for us.
	mayBeForUs := given.Options.Release == "" && len(given.Options.Values) > 0
	for i := 0; err == nil && i < len(upgrades); i++ {
		upgrade := upgrades[i]
		if upgrade.Live, err = liveCRDs(ctx, clients, upgrade); err != nil {
			break
		}
		effects := slices.DeleteFunc(upgrade.Forecast(), func(effect helm.Effect) bool {
			return mayBeForUs && !upgrade.Templated.Has(effect.CRD) && !upgrade.InFolder.Has(effect.CRD)
		})
		forecast.Effects, forecast.Next = append(forecast.Effects, effects...), manifest.Merge(forecast.Next, upgrade.Next)
		if mayBeForUs || slices.ContainsFunc(effects, func(effect helm.Effect) bool { return effect.Advisory }) {
			continue
		}
		for _, crd := range upgrade.Next {
			if crd.IsTemplated() && upgrade.Live[crd.Name] == nil {
				forecast.Creates[crd.Name] = "Helm release " + upgrade.Release.String()
			}
		}
	}
	return forecast, err
}

// claims has the CRDs that bear the marks of each release.
type claims map[cache.ObjectName]sets.Set[string]

func claimsIn(ctx context.Context, clients *kube.Clients) (claims, error) {
	all := claims{}
	_, err := clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
		if claim, isClaimed := marks.HelmClaim(&crd.ObjectMeta); isClaimed {
			release := cache.NamespacedNameAsObjectName(claim)
			all[release] = all[release].Union(sets.New(crd.Name))
		}
	})
	return all, err
}

func (c Chart) isFor(release cache.ObjectName) bool {
	return cmp.Or(c.Options.Release, release.Name) == release.Name &&
		(c.Options.Release == "" || cmp.Or(c.Options.Namespace, release.Namespace) == release.Namespace)
}

func upgradesTo(ctx context.Context, clients *kube.Clients, reader *helm.Reader, given Chart, claims claims) (
	upgrades []helm.Upgrade, notes []v1alpha1.Note, err error,
) {
	releases, listed, err := reader.Visible(ctx, given.Options.Namespace)
	if err != nil {
		return nil, nil, err
	}
	if listed.Len() == 0 {
		return upgradesByMarks(given, claims), nil, nil
	}
	releases = slices.DeleteFunc(slices.Clone(releases), func(release helm.Release) bool { return !given.isFor(release.ObjectName) })
	candidates, err := reader.SummarizeAll(ctx, releases)
	for _, release := range given.pick(candidates) {
		var upgrade helm.Upgrade
		if err == nil {
			upgrade, err = upgradeOf(ctx, clients, reader, release.Release, given)
		}
		if why, isUnknown := errors.AsType[unknownError](err); isUnknown {
			message := fmt.Sprintf("What Helm would do to %s is not checked: %v.", release.Title(), why)
			notes, err = append(notes,
				v1alpha1.Note{Reason: v1alpha1.NoteReleaseIncomplete, Subject: release.String(), Message: message}), nil
			continue
		}
		upgrades = append(upgrades, upgrade)
	}
	return upgrades, notes, err
}

// pick takes, of several releases of the chart, those that have its CRDs.
func (c Chart) pick(candidates []helm.Summarized) []helm.Summarized {
	if c.Options.Release == "" {
		name := c.Metadata().Name
		candidates = slices.DeleteFunc(candidates, func(release helm.Summarized) bool {
			return !release.Any(func(summary helm.Summary) bool { return summary.Chart == name })
		})
	}
	templating := slices.DeleteFunc(slices.Clone(candidates), func(release helm.Summarized) bool {
		return !release.Any(func(summary helm.Summary) bool { return len(summary.Templated) > 0 })
	})
	if len(templating) > 0 {
		return templating
	}
	return candidates[:min(len(candidates), 1)]
}

// upgradesByMarks is for an account that may read no record. The marks on the CRDs tell which are a release's.
func upgradesByMarks(given Chart, claims claims) (upgrades []helm.Upgrade) {
	for release, templated := range claims {
		hasSome := slices.ContainsFunc(given.CRDs, func(crd *manifest.CRD) bool { return templated.Has(crd.Name) })
		if given.isFor(release) && (hasSome || given.Options.Release != "") {
			upgrades = append(upgrades, helm.Upgrade{Release: release, Templated: templated, Next: given.CRDs})
		}
	}
	return upgrades
}

// unknownError is why nothing can be told of one release.
type unknownError struct{ error }

func upgradeOf(ctx context.Context, clients *kube.Clients, reader *helm.Reader, release helm.Release, given Chart) (helm.Upgrade, error) {
	stored, err := reader.Read(ctx, release.Current)
	if helm.IsUnusable(err) {
		err = unknownError{err}
	}
	if err != nil {
		return helm.Upgrade{}, err
	}
	options := given.Options
	options.Release, options.Namespace, options.Revision = release.Name, stored.Namespace, release.Latest.Revision+1
	if len(options.Values) == 0 { // Helm then uses the last ones again
		options.Values, options.HasSecretValues = stored.Values(), true
	}
	if options.Cluster, err = source.ClusterOf(ctx, clients); err != nil {
		return helm.Upgrade{}, err
	}
	next, err := crdsOf(ctx, given.Files, options)
	if err != nil {
		return helm.Upgrade{}, unknownError{err}
	}
	upgrade := helm.Upgrade{Release: cache.NewObjectName(stored.Namespace, release.Name), Templated: stored.Templated, Next: next.CRDs}
	upgrade.InFolder = sets.New[string]()
	if before, err := manifest.Decode(release.Title(), stored.Files); err == nil {
		for _, crd := range before.CRDs {
			upgrade.InFolder.Insert(crd.Name)
		}
	}
	return upgrade, nil
}

// crdsOf renders a chart that may well have none.
func crdsOf(ctx context.Context, files chart.Files, options chart.Options) (*manifest.Set, error) {
	rendered, err := files.Render(ctx, options)
	var set *manifest.Set
	if err == nil {
		for i := range rendered.Files {
			rendered.Files[i].Lenient = true // as Helm is
		}
		set, err = manifest.Consume("chart "+files.Metadata().Name, rendered.Files)
	}
	switch {
	case errors.Is(err, manifest.ErrNoCRD):
		return &manifest.Set{}, nil
	case err != nil && options.HasSecretValues && !options.OnlyFolders:
		return nil, chart.ErrWithSecretValues
	}
	return set, err
}

func liveCRDs(ctx context.Context, clients *kube.Clients, upgrade helm.Upgrade) (map[string]*plan.CRD, error) {
	names := upgrade.Templated.Clone()
	for _, crd := range upgrade.Next {
		names.Insert(crd.Name)
	}
	live := map[string]*plan.CRD{}
	for name := range names {
		crd, err := clients.CRDs.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Schema = nil // no forecast needs it, and it is large
		}
		live[name] = crd
	}
	return live, nil
}

// WithLastValues gives a named release's last values to options that have none, as "helm upgrade" does.
// A release that cannot be read leaves them as they are, and Foresee tells of that.
func WithLastValues(ctx context.Context, reader *helm.Reader, options chart.Options) (chart.Options, error) {
	if options.Release == "" || len(options.Values) > 0 {
		return options, nil
	}
	releases, _, err := reader.Visible(ctx, options.Namespace)
	releases = slices.DeleteFunc(slices.Clone(releases), func(release helm.Release) bool {
		return release.IsUninstalled() || !(Chart{Options: options}).isFor(release.ObjectName)
	})
	if err != nil || len(releases) != 1 {
		return options, err
	}
	stored, err := reader.Read(ctx, releases[0].Current)
	switch {
	case helm.IsUnusable(err):
		return options, nil
	case err != nil:
		return options, err
	}
	options.Namespace, options.Values, options.HasSecretValues = stored.Namespace, stored.Values(), len(stored.Values()) > 0
	return options, nil
}
