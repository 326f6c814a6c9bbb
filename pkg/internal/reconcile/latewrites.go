package reconcile

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// backlogPause is how long a watch is silent before it counts as having no backlog.
const backlogPause = 100 * time.Millisecond

var errWatchEnded = errors.New("the watch of the objects ended before the update was sent")

// lateWrites judges the objects that are written after a scan.
type lateWrites struct {
	scan scan
	// changes is nil if objects may not be watched, and once the watch has ended.
	changes <-chan harm.Views
	// reached is the resourceVersion up to which writes have been judged, at each version.
	reached map[string]string
	// late is the accepted harm that the scan did not see.
	late losses
	// harmed names an object that would lose a value.
	harmed string
}

func (l *lateWrites) open(ctx context.Context, after scan, late losses) (err error) {
	l.scan, l.late, l.reached = after, late, map[string]string{}
	for _, version := range after.versions {
		l.reached[version] = after.resourceVersion
	}
	l.changes, err = after.kind.WatchUntilNewSpec(ctx, after.versions, after.resourceVersion)
	return err
}

// catchUp judges what has been written so far. A watch that ends takes its backlog with it.
func (l *lateWrites) catchUp(ctx context.Context) error {
	if l.changes == nil {
		return nil
	}
	now, err := l.scan.kind.ResourceVersion(ctx)
	for err == nil && l.harmed == "" && !l.hasReached(now) {
		select {
		case <-time.After(backlogPause):
			return nil
		case views, isOpen := <-l.changes:
			if !isOpen {
				return errWatchEnded
			}
			l.judge(ctx, views)
		}
	}
	return err
}

// follow goes on until the watch ends or an object is harmed.
func (l *lateWrites) follow(ctx context.Context) error {
	for l.changes != nil && l.harmed == "" {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case views, isOpen := <-l.changes:
			if isOpen {
				l.judge(ctx, views)
			} else {
				l.changes = nil
			}
		}
	}
	return nil
}

func (l *lateWrites) judge(ctx context.Context, views harm.Views) {
	object := &unstructured.Unstructured{Object: views.Merged()}
	for version := range views {
		if isNewer(object.GetResourceVersion(), l.reached[version]) {
			l.reached[version] = object.GetResourceVersion()
		}
	}
	lost := slices.DeleteFunc(l.scan.judge.Harms(ctx, views), func(h harm.Harm) bool { return h.Effect != harm.LosesValue })
	if slices.ContainsFunc(lost, func(h harm.Harm) bool { return !h.Accepted }) {
		l.harmed = cache.MetaObjectToName(object).String()
	} else {
		l.late.addIfNew(views, lost)
	}
}

func (l *lateWrites) hasReached(resourceVersion string) bool {
	return !slices.ContainsFunc(l.scan.versions, func(version string) bool { return isNewer(resourceVersion, l.reached[version]) })
}
