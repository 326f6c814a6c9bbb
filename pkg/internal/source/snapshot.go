package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"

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
	set  *manifest.Set
	err  error
}

// Revisions say which release the rules belong to. Either may be empty.
type Revisions struct{ Policy, Manager string }

// Load reads the sources, and parses those that differ from the previous snapshot, which may be
// nil. A bad source is among the snapshot's Failures; an error means that the API server could not be reached.
//
// A chart's upgrade changes ConfigMaps before the new manager brings the new policy. So a source
// of another revision is not used: under the old rules it could be applied with an accept that the
// new ones have dropped. What it held before stands in for it.
func Load(ctx context.Context, entries []Entry, revisions Revisions, previous *Snapshot) (*Snapshot, error) {
	var (
		snapshot = &Snapshot{byKey: map[string]content{}}
		contents = make([]content, len(entries))
		files    manifest.Files // one for all, so that the limit is the policy's
		parsers  []func() error
		expected = cmp.Or(revisions.Policy, revisions.Manager)
	)
	previous = cmp.Or(previous, &Snapshot{})
	for i, entry := range entries {
		before, wasRead := previous.byKey[entry.Key]
		if entry.IsRemote && wasRead && !IsRetriable(before.err) && files.Count(before.size) == nil {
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
		case isOther && revisions.Policy != "":
			contents[i] = content{err: otherRevisionError{source: entry.String(), revision: read.Revision, expected: expected}}
		case before.sum == read.sum:
			contents[i].set, contents[i].err = before.set, before.err
		default:
			parsers = append(parsers, func() error {
				contents[i].set, contents[i].err = manifest.Consume(entry.String(), own)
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
	snapshot.merge(entries, contents, previous)
	return snapshot, nil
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

func (e Entry) read(ctx context.Context, files *manifest.Files) (read content, own []manifest.File) {
	first, size := len(files.List), files.Size()
	files.Unread = nil
	read.Info, read.err = e.Read(ctx, files)
	own, read.size = files.List[first:], files.Size()-size
	if len(files.Unread) > 0 {
		read.Warnings = append(read.Warnings, fmt.Sprintf("the CRDs in %s are not read; %s reads subfolders", prose.Few(files.Unread), e.RecurseWith))
	}
	if read.err == nil {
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

func (s *Snapshot) merge(entries []Entry, contents []content, previous *Snapshot) {
	var lists [][]*manifest.CRD
	hasRemoteFailed := false
	for i, content := range contents {
		entry := entries[i]
		s.byKey[entry.Key], s.Warnings = content, append(s.Warnings, content.Warnings...)
		if content.err != nil {
			s.Failures, hasRemoteFailed = append(s.Failures, content.err), hasRemoteFailed || entry.IsRemote
			continue
		}
		lists, s.Skipped, s.Warnings = append(lists, content.set.CRDs), s.Skipped+content.set.Skipped, append(s.Warnings, content.set.Warnings...)
		if content.Digest != "" {
			s.Digests = append(s.Digests, v1alpha1.SourceStatus{Name: entry.String(), Digest: content.Digest})
		}
		if entry.IsRemote {
			s.remote = append(s.remote, content.set.CRDs...)
		}
	}
	if hasRemoteFailed {
		defined := map[string]bool{}
		for _, crd := range slices.Concat(lists...) {
			defined[crd.Name] = true
		}
		s.LastRead = slices.DeleteFunc(slices.Concat(previous.remote, previous.LastRead), func(crd *manifest.CRD) bool { return defined[crd.Name] })
	}
	crds, conflicts := manifest.Merge(lists...)
	s.CRDs, s.Failures = crds, append(s.Failures, conflicts...)
	if len(crds) > manifest.MaxCRDs {
		s.CRDs, s.Failures = nil, append(s.Failures, manifest.ErrTooMany)
	}
}
