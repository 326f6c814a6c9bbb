package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const maxNote = 1200

// ErrNoRelease is part of the error for a pattern on the command line that matches nothing.
var ErrNoRelease = errors.New(`no Helm release matches; "helm list --all-namespaces" shows them`)

// helmReleases are those of one namespace, or of all. Load reads each as a source of its own.
type helmReleases struct {
	env      *Environment
	scope    string
	patterns []helm.Pattern
	// named are the releases whose chart is a source too, so that their subcharts are known.
	named []cache.ObjectName
	// mustMatch makes it an error if there is no such release. A policy may well wait for one.
	mustMatch bool
}

func (h helmReleases) String() string { return "Helm releases " + prose.Few(h.patterns) }

// HelmReleases returns the source that a pattern on the command line names.
func (e *Environment) HelmReleases(pattern helm.Pattern, named ...cache.ObjectName) Entry {
	source := helmReleases{env: e, scope: pattern.Scope(), patterns: []helm.Pattern{pattern}, named: named, mustMatch: true}
	return Entry{releases: &source, Key: source.String()}
}

// policyReleases gives each namespace an entry, so that one which may not be read stops no other.
func (e *Environment) policyReleases(spec v1alpha1.HelmReleasesSource, all []v1alpha1.Source, entry Entry) (entries []Entry) {
	var named []cache.ObjectName
	for _, other := range all {
		if other.Chart != nil {
			named = append(named, cache.NewObjectName(other.Chart.Namespace, other.Chart.Release))
		}
	}
	names := spec.Names
	if len(names) == 0 {
		names = []string{"*"}
	}
	for _, namespace := range spec.Namespaces {
		source := helmReleases{env: e, scope: namespace, named: named}
		for _, name := range names {
			source.patterns = append(source.patterns, helm.Pattern{Namespace: namespace, Name: name})
		}
		own := entry
		own.releases, own.Key, own.IsRemote = &source, entry.Key+namespace, true
		entries = append(entries, own)
	}
	return entries
}

func (h helmReleases) members(ctx context.Context) (members []helmRelease, err error) {
	reader, err := h.env.Helm(ctx)
	if err != nil {
		return nil, err
	}
	releases, err := reader.List(ctx, h.scope)
	switch {
	case apierrors.IsForbidden(err):
		return nil, downloadError{
			fmt.Errorf("%s: Helm's records may not be read; the chart's helmReleases.namespaces gives a manager that right: %w", h, err),
		}
	case err != nil:
		return nil, fmt.Errorf("%s: %w: %w", h, ErrUnavailable, err)
	}
	for _, release := range releases {
		if !release.IsLeaving() && slices.ContainsFunc(h.patterns, func(p helm.Pattern) bool { return p.Matches(release.ObjectName) }) {
			members = append(members,
				helmRelease{env: h.env, reader: reader, Release: release, isNamed: slices.Contains(h.named, release.ObjectName)})
		}
	}
	if len(members) == 0 && h.mustMatch && h.patterns[0] != (helm.Pattern{Namespace: "*", Name: "*"}) {
		return nil, fmt.Errorf("%s: %w", h.patterns[0], ErrNoRelease)
	}
	return members, nil
}

// helmRelease gives the CRDs in the crds folders of a release's latest revision.
type helmRelease struct {
	helm.Release
	env     *Environment
	reader  *helm.Reader
	isNamed bool
}

func (h helmRelease) String() string { return h.Title() }

// read skips a record that is of no use, and notes that. It fails only if the API server does not answer.
func (h helmRelease) read(ctx context.Context, entry Entry, before content) (content, error) {
	stamp := fmt.Sprint(h.Latest.Stamp, h.isNamed)
	if before.stamp == stamp && !before.mayImprove {
		return before, nil
	}
	read := content{stamp: stamp, set: &manifest.Set{}}
	note := func(format string, args ...any) {
		message := prose.Clip(h.Title()+fmt.Sprintf(format, args...), maxNote)
		read.notes = append(read.notes, v1alpha1.Note{Reason: v1alpha1.NoteReleaseIncomplete, Subject: h.ObjectName.String(), Message: message})
	}
	stored, err := h.reader.Read(ctx, h.Latest)
	switch {
	case helm.IsUnusable(err):
		read.mayImprove = !errors.Is(err, helm.ErrDamaged)
		note(" is skipped: %v.", err)
		return read, nil
	case err != nil:
		return read, fmt.Errorf("%s: %w: %w", h, ErrUnavailable, err)
	}
	files := stored.Files
	if len(stored.Subcharts) > 0 && !h.isNamed {
		if all, err := h.filesOfHelmChart(ctx, stored); err == nil {
			files = all
		} else {
			read.mayImprove = !errors.Is(err, helm.ErrNoHelmChart)
			note(" has subcharts (%s), whose CRDs are not known: Helm does not record them%s. %s", prose.Few(stored.Subcharts),
				causeOf(err), h.howToName())
		}
	}
	crds, err := helm.CRDsIn(h.Title(), files, entry.Lenient)
	if err != nil {
		note(" is skipped: %v.", err)
	}
	var first []*manifest.CRD
	if len(crds) > 0 && h.Oldest != h.Latest && !h.env.OnlyLatest {
		first = h.reader.FirstCRDs(ctx, h.Release)
	}
	helm.MarkAsOf(h.ObjectName, crds, first)
	for _, crd := range crds {
		if !h.IsDeployed() {
			crd.Release.Unfinished = string(h.Latest.Status)
		}
	}
	read.set.CRDs = crds
	return read, nil
}

func causeOf(err error) string {
	if errors.Is(err, helm.ErrNoHelmChart) {
		return ""
	}
	return ", and its HelmChart does not help: " + err.Error()
}

func (h helmRelease) howToName() string {
	if h.env.Logins != nil {
		return fmt.Sprintf("Name its chart with --chart CHART --release %s -n %s.", h.Name, h.Namespace)
	}
	return fmt.Sprintf("Add its chart as a source, with release: %s and namespace: %s.", h.Name, h.Namespace)
}

// filesOfHelmChart gets the very chart of a release from where k3s or rke2 did.
func (h helmRelease) filesOfHelmChart(ctx context.Context, stored *helm.Stored) ([]manifest.File, error) {
	origin, err := h.reader.HelmChartOf(ctx, h.ObjectName)
	if err != nil {
		return nil, err
	}
	options := chart.Options{Values: stored.Values(), OnlyFolders: true, HasSecretValues: true}
	source := h.env.newChart(v1alpha1.ChartSource{Ref: origin.Chart, Repo: origin.Repo, Version: stored.Version}, options)
	var files manifest.Files
	switch {
	case len(origin.Content) > 0:
		_, err = source.rendering.archive(ctx, chart.NewArchive(origin.Content), &files)
	case strings.Contains(origin.Chart, "%{") || !IsRemoteChart(v1alpha1.ChartSource{Ref: origin.Chart, Repo: origin.Repo}):
		err = errors.New("it names no address from which the chart can be fetched")
	default:
		_, err = source.Read(ctx, &files)
	}
	if errors.Is(err, manifest.ErrNoCRD) {
		return nil, nil
	}
	if err == nil && slices.ContainsFunc(files.List, func(file manifest.File) bool { return file.Chart != stored.ChartVersion() }) {
		return nil, errors.New("it has another chart than the release")
	}
	return files.List, err
}
