package helmupgrade

import (
	"context"
	"errors"
	"os"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

var (
	// ErrStopped means that Helm was not run.
	ErrStopped = errors.New("the upgrade is stopped before Helm, and the release is as it was")
	// ErrUnfinished means that Helm has succeeded, and a CRD needs a person.
	ErrUnfinished = errors.New("the release is upgraded, but a CRD is held")
)

// Options say how to upgrade.
type Options struct {
	Helm      helm.Program
	Arguments helm.Arguments
	Namespace string
	// Rule is for the CRDs in the chart's crds folders.
	Rule v1alpha1.Rule
	// Accept returns the accepts by CRD, once the CRDs are known.
	Accept func([]*manifest.CRD) (map[string][]string, error)
	// Engine has the options of each pass over the CRDs.
	Engine oneshot.Options
	// Show is given each result that a person should see, and Tell each remark.
	Show func(*oneshot.Report, []helm.Effect, Moment)
	Tell func(format string, args ...any)
}

// Moment is when in the upgrade a result is shown.
type Moment int

// The moments.
const (
	// Stopping means that Helm will not run, and GoingOn that it will.
	Stopping Moment = iota
	GoingOn
	AfterHelm
)

func beforeHelm(stops bool) Moment {
	if stops {
		return Stopping
	}
	return GoingOn
}

// upgrade is one run.
type upgrade struct {
	Options
	helm.Upgrade
	clients    *kube.Clients
	gitVersion string
	// temporary holds the downloaded chart, and copies of what can be read only once.
	temporary string

	// before is the release as it is, or nil if it does not exist or cannot be read. after is Helm's dry run.
	before, after *helm.Stored
	// inFolders are the CRDs that Helm never upgrades, and so we do.
	inFolders *manifest.Set
	templated []*manifest.CRD
	// first are the CRDs in the crds folder of the release's oldest revision.
	first    []*manifest.CRD
	accepted map[string][]string
}

// Run checks the objects, expands and switches the CRDs that are ours, runs Helm, and then removes what the chart has dropped.
func Run(ctx context.Context, clients *kube.Clients, gitVersion string, options Options) (err error) {
	u := &upgrade{Options: options, clients: clients, gitVersion: gitVersion}
	u.Release, u.TakesOwnership = cache.NewObjectName(options.Namespace, options.Arguments.Release), options.Arguments.IsOn("take-ownership")
	if u.temporary, err = os.MkdirTemp("", "crd-manager-helm-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(u.temporary) }() // the outcome of the upgrade matters more

	if err := u.learn(ctx); err != nil {
		return err
	}
	if err := u.check(ctx); err != nil {
		return err
	}
	if u.isDryRun() {
		return u.Helm.Run(ctx, u.Arguments.Upgrade()...)
	}
	prepared, err := u.prepare(ctx)
	if err != nil {
		return err
	}
	if err := u.Helm.Run(ctx, u.argumentsAfter(prepared).Upgrade()...); err != nil {
		if hasWorkLeft(prepared) {
			u.Tell("Helm has failed, so the CRDs keep all that the running release needs.")
		}
		return err
	}
	return u.finish(ctx, prepared)
}

func (u *upgrade) isDryRun() bool { return u.Arguments.IsOn("dry-run") }

// pass takes some CRDs through the engine once.
func (u *upgrade) pass(ctx context.Context, crds []*manifest.CRD, options oneshot.Options) (*oneshot.Report, error) {
	job := oneshot.FilesJob(&manifest.Set{CRDs: crds}, u.Rule, u.accepted)
	for i, crd := range crds {
		rule := &job.Policy.Spec.Rules[i]
		switch live := u.Live[crd.Name]; {
		case crd.IsTemplated():
			// Helm writes it whoever owns it, and in whichever direction.
			rule.Adopt, rule.Rollback, rule.AssumeNewer, rule.OverrideDistribution = v1alpha1.AdoptAlways, new(true), nil, new(true)
		case live != nil && marks.IsOfHelmRelease(&live.ObjectMeta, u.Release.String()):
			rule.Adopt = v1alpha1.AdoptAlways // it has left the templates, and nobody else would update it
		}
	}
	options.Helm = helm.NewReader(u.clients)
	report, err := oneshot.Run(ctx, u.clients, u.gitVersion, []oneshot.Job{job}, options)
	if err != nil {
		return nil, err
	}
	return report, report.Err()
}

// check judges the objects under every CRD of the new chart, and writes nothing.
func (u *upgrade) check(ctx context.Context) error {
	options := u.Engine
	options.DryRun, options.ForHelm, options.BackupFile, options.RemoveAfter = true, true, "", nil
	report, err := u.pass(ctx, u.Next, options)
	if err != nil {
		return err
	}
	effects := u.Forecast()
	stops := u.stops(report) || slices.ContainsFunc(effects, func(effect helm.Effect) bool { return effect.Outcome == helm.Refused })
	if stops || u.isDryRun() {
		u.Show(report, slices.DeleteFunc(effects, func(effect helm.Effect) bool { return effect.Outcome == helm.Deleted }), beforeHelm(stops))
	}
	if stops {
		return ErrStopped
	}
	if u.isDryRun() {
		for _, name := range u.atRisk() {
			u.Tell("%s would be protected, so that Helm does not delete it%s.", name, u.whenAtRisk(name))
		}
	}
	return nil
}

// prepare makes the writes that come before Helm.
func (u *upgrade) prepare(ctx context.Context) (*oneshot.Report, error) {
	if err := u.saveAhead(ctx); err != nil {
		return nil, err
	}
	if err := u.returnToHelm(ctx); err != nil {
		return nil, err
	}
	for _, name := range u.atRisk() {
		if _, err := oneshot.Protect(ctx, u.clients, name, v1alpha1.ProtectPrune); err != nil {
			return nil, err
		}
		u.Tell("%s is protected, so that Helm does not delete it%s.", name, u.whenAtRisk(name))
	}
	options := u.Engine
	options.Hold = plan.HoldOfHelm(u.Release.String())
	report, err := u.pass(ctx, u.inFolders.CRDs, options)
	if err != nil {
		return nil, err
	}
	stops := u.stops(report)
	if stops || hasNews(report) {
		u.Show(report, nil, beforeHelm(stops))
	}
	if stops {
		return nil, ErrStopped
	}
	return report, nil
}

// saveAhead backs up the objects that Helm's own write will harm, as accepted.
func (u *upgrade) saveAhead(ctx context.Context) error {
	if len(u.accepted) == 0 || u.Engine.BackupFile == "" {
		return nil
	}
	options := u.Engine
	options.DryRun, options.ForHelm, options.RemoveAfter = true, true, nil
	report, err := u.pass(ctx, u.templated, options)
	if err != nil {
		return err
	}
	if u.stops(report) {
		u.Show(report, nil, Stopping)
		return ErrStopped
	}
	for _, crd := range report.CRDs {
		for _, file := range crd.Backups {
			u.Tell("The objects of %s that Helm will harm are saved. To undo the loss: crd-manager restore %s", crd.Name, prose.ShellQuote(file))
		}
	}
	return nil
}

// argumentsAfter keeps an install from writing the crds folders: Helm 4 would overwrite what is there.
func (u *upgrade) argumentsAfter(prepared *oneshot.Report) helm.Arguments {
	if u.before != nil || !u.Arguments.IsOn("install") || len(u.inFolders.CRDs) == 0 {
		return u.Arguments
	}
	if others := u.inFolders.Skipped; others > 0 {
		if !slices.ContainsFunc(prepared.CRDs, differsFromSource) {
			return u.Arguments
		}
		u.Tell("Helm gets --skip-crds, so an install leaves out %s in the chart's crds folders.", prose.Count(others, "other object"))
	}
	return u.Arguments.With("skip-crds", "true")
}

// finish removes only if Helm has waited for the new release, since the old one may be running until then.
func (u *upgrade) finish(ctx context.Context, prepared *oneshot.Report) error {
	if !hasWorkLeft(prepared) {
		return nil
	}
	options, hasWaited := u.Engine, u.Arguments.IsOn("wait", "atomic", "rollback-on-failure")
	if !hasWaited {
		options.Hold = plan.HoldOfHelm(u.Release.String())
	}
	report, err := u.pass(ctx, u.inFolders.CRDs, options)
	if err != nil {
		return err
	}
	isHeld := slices.ContainsFunc(report.CRDs, func(crd oneshot.CRD) bool { return crd.Owned && !crd.OK })
	if isHeld || slices.ContainsFunc(report.CRDs, func(crd oneshot.CRD) bool { return len(crd.Steps) > 0 }) {
		u.Show(report, nil, AfterHelm)
	}
	if isHeld {
		return ErrUnfinished
	}
	if !hasWaited && hasWorkLeft(report) {
		u.Tell("Without --wait, what the chart has dropped is kept. Once the new release runs, upgrade again with --wait, "+
			"or run: crd-manager apply --helm-release %s", u.Release)
	}
	return nil
}

func differsFromSource(crd oneshot.CRD) bool {
	return crd.State != v1alpha1.StateCurrent || len(crd.Kept) > 0
}

func hasNews(report *oneshot.Report) bool {
	return slices.ContainsFunc(report.CRDs, func(crd oneshot.CRD) bool { return len(crd.Steps) > 0 || differsFromSource(crd) })
}

func hasWorkLeft(report *oneshot.Report) bool {
	return slices.ContainsFunc(report.CRDs, func(crd oneshot.CRD) bool {
		isForHelm := slices.ContainsFunc(crd.Kept, func(kept v1alpha1.Kept) bool { return kept.Reason == v1alpha1.KeptHelmRelease })
		return crd.State == v1alpha1.StateBlocked || isForHelm
	})
}
