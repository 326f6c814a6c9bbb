package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// backupError is a backup that was asked for and could not be made. The loss waits.
type backupError struct{ error }

// harmID identifies one harm to one value of one object.
type harmID [sha256.Size]byte

// losses collects what accepted findings harm.
type losses struct {
	report harm.Report
	detail harm.Detail
	// backup is nil if none is to be made.
	backup *backup.Backup
	known  sets.Set[harmID]
}

func (r *run) newLosses(report harm.Report, known sets.Set[harmID]) losses {
	l := losses{report: report, known: known, detail: max(r.Detail, harm.Full)} // the log names all that goes
	if r.Backups != nil && !r.DryRun && !r.scan.onlyInforms {
		l.backup = backup.New(r.stored.Name, r.stored.UID, r.Desired.Source.Digest())
	}
	return l
}

// add takes in an object, as read at these versions.
func (l losses) add(views harm.Views, versions []string, accepted []harm.Harm) {
	if len(accepted) == 0 {
		return
	}
	object := &unstructured.Unstructured{Object: views[versions[0]]}
	l.report.Add(cache.MetaObjectToName(object).String(), object.Object, accepted, l.detail)
	lines := describe(accepted)
	l.known.Insert(harmIDs(object, lines)...)
	if l.backup != nil {
		l.backup.Add(fmt.Sprint(lines), views.Restorable(versions, accepted)...)
	}
}

// addIfNew passes over an object that was written with no new value at risk.
func (l losses) addIfNew(views harm.Views, accepted []harm.Harm) {
	versions := slices.Sorted(maps.Keys(views))
	if !l.known.HasAll(harmIDs(&unstructured.Unstructured{Object: views[versions[0]]}, describe(accepted))...) {
		l.add(views, versions, accepted)
	}
}

func harmIDs(object *unstructured.Unstructured, described []string) (ids []harmID) {
	for _, line := range described {
		ids = append(ids, sha256.Sum256(fmt.Append(nil, object.GetUID(), " ", line)))
	}
	return ids
}

// describe is the same for the same harms in any order.
func describe(harms []harm.Harm) (lines []string) {
	for _, h := range harms {
		lines = append(lines, h.Key())
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// saveBackup returns once the harmed objects are safe. Harmed may be nil.
func (r *run) saveBackup(ctx context.Context, harmed *backup.Backup) error {
	if harmed == nil || harmed.Objects == 0 && harmed.Err == nil {
		return nil
	}
	where, err := "", harmed.Err
	if err == nil {
		where, err = r.Backups.Save(ctx, harmed)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), error(backupError{err}))
	}
	if !slices.Contains(r.result.Backups, where) {
		r.result.Backups = append(r.result.Backups, where)
	}
	return nil
}
