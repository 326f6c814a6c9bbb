package helmupgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// learn finds out what the upgrade holds. Helm's own dry run tells that, so every flag, plugin and lookup counts as it will.
func (u *upgrade) learn(ctx context.Context) (err error) {
	if err := u.copyPipes(); err != nil {
		return err
	}
	location, err := u.locateChart(ctx)
	if err != nil {
		return err
	}
	if err := u.readRelease(ctx); err != nil {
		return err
	}
	err = u.dryRun(ctx)
	if isAbout(err, "no matches for kind") && !isAbout(err, "current release manifest") {
		// The templates have objects of kinds or versions that only the new crds folders bring.
		if err = u.readFolders(ctx, location, u.valuesOfFlags); err == nil {
			err = u.expand(ctx)
		}
		if err == nil {
			err = u.dryRun(ctx)
		}
	}
	switch {
	case isAbout(err, "no matches for kind") && u.isDryRun() && !isAbout(err, "current release manifest"):
		u.Tell("Helm cannot render the release until its new CRDs are there, so the CRDs in its templates are not checked.")
		u.Templated = nil
		return u.gather(ctx)
	case isAbout(err, "current release manifest"):
		u.Tell(`The release's stored manifest names a kind or a version that is gone. "crd-manager audit" gives the command that repairs it.`)
		return err
	case err != nil:
		return err
	}
	if u.templated, err = u.after.TemplatedCRDs(); err != nil {
		return err
	}
	if err := u.readFolders(ctx, location, u.valuesOfDryRun); err != nil {
		return err
	}
	return u.gather(ctx)
}

func isAbout(err error, text string) bool {
	exit, isHelms := errors.AsType[helm.ExitError](err)
	return isHelms && strings.Contains(exit.Stderr, text)
}

// copyPipes gives Helm a file for each that can be read only once. It is run twice, and must get the same values each time.
func (u *upgrade) copyPipes() error {
	for i, flag := range u.Arguments.Flags {
		if flag.Name != "values" && flag.Name != "set-file" {
			continue
		}
		items := strings.Split(flag.Value, ",")
		for n, item := range items {
			key, name := "", item
			if flag.Name == "set-file" {
				key, name, _ = strings.Cut(item, "=")
				key += "="
			}
			if info, err := os.Stat(name); name != "-" && (err != nil || info.Mode().IsRegular() || info.IsDir()) {
				continue
			}
			duplicate := filepath.Join(u.temporary, fmt.Sprint("values-", i, "-", n))
			if err := u.copyPipe(name, duplicate); err != nil {
				return fmt.Errorf("--%s: %w", flag.Name, err)
			}
			items[n] = key + duplicate
		}
		u.Arguments.Flags[i].Value = strings.Join(items, ",")
	}
	return nil
}

func (u *upgrade) copyPipe(from, to string) (err error) {
	var content []byte
	if from == "-" {
		content, err = io.ReadAll(u.Helm.Stdin)
	} else {
		content, err = os.ReadFile(from)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o600)
}

// locateChart has Helm download a chart that is not on this machine. It pins the version, so that Helm installs what was checked.
func (u *upgrade) locateChart(ctx context.Context) (location string, err error) {
	name := u.Arguments.Chart
	if _, err := os.Stat(name); err == nil && u.Arguments.Value("repo") == "" {
		return name, nil
	}
	help, err := u.Helm.Output(ctx, "pull", "--help")
	if err == nil {
		_, err = u.Helm.Output(ctx, u.Arguments.Pull(string(help), u.temporary)...)
	}
	if err != nil {
		return "", err
	}
	pulled, err := os.ReadDir(u.temporary)
	i := slices.IndexFunc(pulled, func(entry os.DirEntry) bool {
		return !strings.HasPrefix(entry.Name(), "values-") && filepath.Ext(entry.Name()) != ".prov"
	})
	if i < 0 {
		return "", errors.Join(errors.New(`"helm pull" has left no archive`), err)
	}
	location = filepath.Join(u.temporary, pulled[i].Name())
	files, err := source.ChartAt(location)
	if !fetch.IsAddress(name) || fetch.IsOCI(name) && !fetch.HasTag(name) {
		u.Arguments = u.Arguments.With("version", files.Metadata().Version)
	}
	return location, err
}

// readRelease goes by the marks on the CRDs where the record cannot be read.
func (u *upgrade) readRelease(ctx context.Context) error {
	reader := helm.NewReader(u.clients)
	releases, err := reader.List(ctx, u.Namespace)
	i := slices.IndexFunc(releases, func(release helm.Release) bool { return release.ObjectName == u.Release && !release.IsUninstalled() })
	if i >= 0 {
		u.before, err = reader.Read(ctx, releases[i].Current)
		u.first = reader.FirstCRDs(ctx, releases[i])
	}
	switch {
	case err != nil && !helm.IsUnusable(err):
		return err
	case u.before != nil:
		u.Templated = u.before.Templated
		return nil
	}
	claims, err := claimsIn(ctx, u.clients)
	u.Templated = claims[u.Release]
	return err
}

func (u *upgrade) dryRun(ctx context.Context) error {
	arguments := u.Arguments.Without("hide-secret", "debug").With("dry-run", "server").With("output", "json")
	printed, err := u.Helm.Output(ctx, arguments.Upgrade()...)
	if isAbout(err, "invalid ownership metadata") && isAbout(err, "CustomResourceDefinition") && arguments.Knows("take-ownership") {
		// The forecast refuses it too, names every such CRD, and has the next step.
		printed, err = u.Helm.Output(ctx, arguments.With("take-ownership", "true").Upgrade()...)
	}
	if err != nil {
		return err
	}
	for line := range bytes.Lines(printed) { // a download prints lines of its own
		if bytes.HasPrefix(line, []byte("{")) {
			if u.after, err = helm.Parse(line); err == nil {
				return nil
			}
		}
	}
	return errors.New("the output of Helm's dry run cannot be read; this needs Helm 3.13 or later")
}

func (u *upgrade) valuesOfDryRun() (chart.Options, error) {
	options := chart.Options{Values: u.after.Values()}
	if u.Arguments.IsOn("reuse-values") {
		options.Defaults = u.after.Defaults()
	}
	return options, nil
}

// valuesOfFlags merges as Helm does, for a release that Helm cannot render yet.
func (u *upgrade) valuesOfFlags() (options chart.Options, err error) {
	a := u.Arguments
	options.Values, err = chart.ValueFlags{
		Files: strings.FieldsFunc(strings.Join(a.Values("values"), ","), func(r rune) bool { return r == ',' }),
		JSON:  a.Values("set-json"), Set: a.Values("set"), Strings: a.Values("set-string"),
		FromFiles: a.Values("set-file"), Literals: a.Values("set-literal"),
	}.Merge()
	if err != nil {
		return options, errors.New(`the values cannot be read ahead of Helm; add the chart's new CRDs first, with "crd-manager apply --chart"`)
	}
	if u.before != nil && !a.IsOn("reset-values") && (len(options.Values) == 0 || a.IsOn("reuse-values", "reset-then-reuse-values")) {
		options.Values = commonutil.CoalesceTables(options.Values, u.before.Values())
	}
	return options, nil
}

// readFolders reads the crds folders of the chart, and of the subcharts that the values enable.
func (u *upgrade) readFolders(ctx context.Context, location string, values func() (chart.Options, error)) error {
	if u.inFolders = new(manifest.Set); u.Arguments.IsOn("skip-crds") {
		return nil
	}
	options, err := values()
	if err != nil {
		return err
	}
	files, err := source.ChartAt(location)
	if err != nil {
		return err
	}
	options.OnlyFolders, options.HasSecretValues, options.KubeVersion = true, true, u.gitVersion
	if u.inFolders, err = crdsOf(ctx, files, options); err != nil {
		return err
	}
	u.inFolders.CRDs = slices.DeleteFunc(u.inFolders.CRDs, func(crd *manifest.CRD) bool {
		return slices.ContainsFunc(u.templated, func(other *manifest.CRD) bool { return other.Name == crd.Name })
	})
	helm.MarkAsOf(u.Release, u.inFolders.CRDs, u.first)
	return nil
}

// expand only adds, which is safe whatever the check finds afterwards.
func (u *upgrade) expand(ctx context.Context) (err error) {
	if u.isDryRun() {
		return nil
	}
	u.Next = u.inFolders.CRDs
	if u.Live, err = liveCRDs(ctx, u.clients, u.Upgrade); err != nil {
		return err
	}
	options := u.Engine
	options.Hold = plan.Hold{By: "Helm's dry run", Reason: v1alpha1.KeptHelmRelease, Standing: plan.CannotStart}
	if _, err = u.pass(ctx, u.inFolders.CRDs, options); err == nil {
		u.Tell("The chart's new kinds and versions are added first, since Helm cannot render the release without them.")
	}
	return err
}

func (u *upgrade) gather(ctx context.Context) (err error) {
	u.Next = manifest.Merge(u.inFolders.CRDs, u.templated)
	if u.accepted, err = u.Accept(u.Next); err == nil {
		u.Live, err = liveCRDs(ctx, u.clients, u.Upgrade)
	}
	return err
}
