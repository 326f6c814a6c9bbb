package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/source/child"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/kustomize"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"golang.org/x/sync/errgroup"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Snapshot is all that some sources defined at one time. It is never changed.
type Snapshot struct {
	manifest.Set
	// Failures are the sources that cannot be used. None of their CRDs is in CRDs.
	Failures []error
	// LastRead stand in for the CRDs of sources among the Failures, so that repairs go on.
	LastRead []*manifest.CRD
	// RemoteFailed means that one of the Failures is a source that has to be fetched.
	RemoteFailed bool
	// Revisions are those that the sources say they belong to.
	Revisions []string
	// Digests are those of the charts and remote sources.
	Digests []v1alpha1.SourceStatus

	byKey  map[string]content
	remote []*manifest.CRD
}

// content is one source, parsed.
type content struct {
	Info
	sum  [sha256.Size]byte
	size int
	at   time.Time
	// set has the CRDs as the files do, with repeats.
	set *manifest.Set
	err error

	// These are for a Helm release. Stamp changes with its record, and mayImprove asks to read that again all the same.
	stamp      string
	notes      []v1alpha1.Note
	mayImprove bool
}

// part is the content of an entry, or of one of its Helm releases.
type part struct {
	entry Entry
	content
}

// Revisions say which release the rules belong to. Either may be empty.
type Revisions struct{ Policy, Manager string }

// Options are those of one Load.
type Options struct {
	Revisions
	// Ignores, if set, picks the CRDs whose definitions do not matter, and so need not agree.
	Ignores func(crd string) bool
}

// Load reads the sources, and parses those that differ from the previous snapshot, which may be
// nil. A bad source is among the snapshot's Failures; an error means that the API server could not be reached.
//
// A chart's upgrade changes ConfigMaps before the new manager brings the new policy. So a source
// of another revision is not used: under the old rules it could be applied with an accept that the
// new ones have dropped. What it held before stands in for it.
func Load(ctx context.Context, entries []Entry, options Options, previous *Snapshot) (*Snapshot, error) {
	var (
		snapshot = &Snapshot{byKey: map[string]content{}}
		contents = make([]content, len(entries))
		files    manifest.Files // one for all, so that the limit is the policy's
		parsers  []func() error
		expected = cmp.Or(options.Policy, options.Manager)
	)
	previous = cmp.Or(previous, &Snapshot{})
	for i, entry := range entries {
		if entry.releases != nil {
			continue
		}
		before, wasRead := previous.byKey[entry.Key]
		if entry.IsRemote && wasRead && !before.isDue() && files.Count(before.size) == nil {
			contents[i] = before
			continue
		}
		read, own := entry.read(ctx, &files)
		if err := cmp.Or(context.Cause(ctx), read.err); ctx.Err() != nil || errors.Is(err, ErrUnavailable) {
			return nil, err
		}
		snapshot.Revisions, contents[i] = append(snapshot.Revisions, read.Revision), read
		switch isOther := read.Revision != "" && expected != "" && read.Revision != expected; {
		case read.err != nil:
		case isOther && before.Revision == expected:
			contents[i] = before
		case isOther && options.Policy != "":
			contents[i] = content{err: otherRevisionError{source: entry.String(), revision: read.Revision, expected: expected}}
		case before.sum == read.sum:
			contents[i].set, contents[i].err = before.set, before.err
		default:
			parsers = append(parsers, func() error {
				contents[i].set, contents[i].err = manifest.Parse(entry.String(), own)
				return nil
			})
		}
	}

	// Only now, so that input past the limit is refused before any of it is parsed.
	var parsing errgroup.Group
	parsing.SetLimit(runtime.GOMAXPROCS(0))
	for _, parse := range parsers {
		parsing.Go(parse)
	}
	_ = parsing.Wait()

	var parts []part
	for i, entry := range entries {
		own := []part{{entry, contents[i]}}
		if entry.releases != nil {
			var err error
			if own, err = entry.readReleases(ctx, previous); err != nil {
				return nil, err
			}
		}
		parts = append(parts, own...)
	}
	snapshot.merge(parts, options.Ignores, previous)
	return snapshot, nil
}

// readReleases parses each release as soon as it is read, so their records need not fit in memory together.
func (e Entry) readReleases(ctx context.Context, previous *Snapshot) ([]part, error) {
	releases, err := e.releases.members(ctx)
	switch {
	case errors.Is(err, ErrUnavailable) || ctx.Err() != nil:
		return nil, cmp.Or(context.Cause(ctx), err)
	case err != nil:
		return []part{{e, content{err: err}}}, nil
	}
	parts := make([]part, len(releases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), helm.Concurrency))
	for i, release := range releases {
		parts[i].entry = e
		parts[i].entry.Key += " " + release.Title()
		group.Go(func() (err error) {
			parts[i].content, err = release.read(ctx, e, previous.byKey[parts[i].entry.Key])
			return err
		})
	}
	return parts, group.Wait()
}

type otherRevisionError struct{ source, revision, expected string }

func (e otherRevisionError) Error() string {
	return fmt.Sprintf("%s belongs to revision %s, and waits for the policy, which is of revision %s", e.source, e.revision, e.expected)
}

// IsOfOtherRevision reports whether a source has failed because an upgrade or a rollback has replaced it.
func IsOfOtherRevision(failure error) bool {
	_, isOther := errors.AsType[otherRevisionError](failure)
	return isOther
}

// IsRetriable reports whether a remote source's failure may pass by itself.
func IsRetriable(failure error) bool {
	_, isDownload := errors.AsType[downloadError](failure)
	return isDownload
}

// isDue reports whether a remote source is worth another download. One that was wrong or slow is
// tried seldom, since each try counts against a registry's quota.
func (c content) isDue() bool {
	mayPassLater := errors.Is(c.err, fetch.ErrDigest) || errors.Is(c.err, child.ErrTime)
	return IsRetriable(c.err) || mayPassLater && time.Since(c.at) >= child.RetryAfter
}

func (e Entry) read(ctx context.Context, files *manifest.Files) (read content, own []manifest.File) {
	first, size := len(files.List), files.Size()
	files.Unread, files.Charts, files.Unlisted = nil, nil, nil
	files.Kustomize = func(folder manifest.Kustomization) ([]byte, error) { return kustomize.Build(ctx, folder) }
	read.Info, read.err = e.Read(ctx, files)
	own, read.size = files.List[first:], files.Size()-size
	if len(files.Unread) > 0 {
		read.Warnings = append(read.Warnings,
			fmt.Sprintf("the CRDs in %s are not read; %s reads subfolders", prose.Few(files.Unread), e.RecurseWith))
	}
	if len(files.Charts) > 0 {
		read.Warnings = append(read.Warnings,
			fmt.Sprintf("the CRDs in %s are not read; a chart has to be a source of its own", prose.Few(files.Charts)))
	}
	if len(files.Unlisted) > 0 {
		read.Warnings = append(read.Warnings,
			fmt.Sprintf("the CRDs in %s are not read, since the kustomization of that folder does not list them", prose.Few(files.Unlisted)))
	}
	if read.at = time.Now(); read.err == nil {
		sum := sha256.New()
		for i, file := range own {
			own[i].Lenient = e.Lenient
			_, _ = fmt.Fprintf(sum, "%q%q%d:", file.Name, file.Chart, len(file.Data))
			sum.Write(file.Data)
		}
		read.sum = [sha256.Size]byte(sum.Sum(nil))
	}
	return read, own
}

// crds returns those that the entry does not exclude, each once.
func (p part) crds(ignores func(string) bool) ([]*manifest.CRD, error) {
	if p.err != nil {
		return nil, p.err
	}
	wanted := slices.DeleteFunc(slices.Clone(p.set.CRDs), func(crd *manifest.CRD) bool {
		return slices.ContainsFunc(p.entry.Exclude, func(pattern string) bool {
			isExcluded, _ := path.Match(pattern, crd.Name)
			return isExcluded
		})
	})
	// One definition of an ignored CRD stays, so that its rule is seen to match.
	seen := sets.New[string]()
	return manifest.Unique(slices.DeleteFunc(wanted, func(crd *manifest.CRD) bool {
		isRepeat := seen.Has(crd.Name)
		seen.Insert(crd.Name)
		return isRepeat && ignores != nil && ignores(crd.Name)
	}))
}

func (s *Snapshot) merge(parts []part, ignores func(string) bool, previous *Snapshot) {
	var lists [][]*manifest.CRD
	for _, part := range parts {
		s.byKey[part.entry.Key], s.Warnings = part.content, append(s.Warnings, part.Warnings...)
		crds, err := part.crds(ignores)
		if err != nil {
			s.Failures, s.RemoteFailed = append(s.Failures, err), s.RemoteFailed || part.entry.IsRemote
			continue
		}
		lists, s.Skipped, s.Warnings = append(lists, crds), s.Skipped+part.set.Skipped, append(s.Warnings, part.set.Warnings...)
		for _, note := range part.notes {
			if !slices.Contains(s.Notes, note) { // two entries may follow one release
				s.Notes = append(s.Notes, note)
			}
		}
		if part.Digest != "" {
			s.Digests = append(s.Digests, v1alpha1.SourceStatus{Name: part.entry.String(), Digest: part.Digest})
		}
		if part.entry.IsRemote {
			s.remote = append(s.remote, crds...)
		}
	}
	s.CRDs = manifest.Merge(lists...)
	if s.RemoteFailed {
		s.LastRead = slices.DeleteFunc(manifest.Merge(previous.remote, previous.LastRead), func(last *manifest.CRD) bool {
			return slices.ContainsFunc(s.CRDs, func(crd *manifest.CRD) bool { return crd.Name == last.Name })
		})
	}
	if len(s.CRDs) > manifest.MaxCRDs {
		s.CRDs, s.Failures = nil, append(s.Failures, manifest.ErrTooMany)
	}
}
