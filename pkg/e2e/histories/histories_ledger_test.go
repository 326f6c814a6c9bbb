package histories

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// ledger has the values that the API server has shown for each object, and those that then went.
// It records; the verdict on a loss is given once the update is over.
type ledger struct {
	mutex   sync.Mutex
	objects map[string]map[string]ledgerValue
	losses  []loss
	// disturbed means that a client has changed some object's values since the update began.
	disturbed bool
	// replaced has each object's spec or status that a client has written anew during the present release.
	replaced sets.Set[[2]string]
}

type ledgerValue struct {
	path  valuePath
	value any
	// version is the one that first showed the value.
	version string
	// recent means that it was written after the update began.
	recent bool
}

type loss struct {
	ledgerValue
	object string
	// writtenAt is the version of the write-back that lost the value, or empty if reads did not show it.
	writtenAt string
	changed   bool
	now       any
}

// shown is an object's spec and status in one response.
type shown struct {
	version string
	content map[string]any
}

func (l *ledger) names() []string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Sorted(maps.Keys(l.objects))
}

// beginUpdate makes all that is known so far count as stored before the update.
func (l *ledger) beginUpdate() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.losses, l.disturbed = nil, false
	for _, values := range l.objects {
		for key, value := range values {
			value.recent = false
			values[key] = value
		}
	}
}

// wrote takes in the response to a write that meant to replace one top-level field, or none.
// A write replaces the whole object, so what its response lacks is gone.
func (l *ledger) wrote(name, replaced string, response shown) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	before := len(l.objects[name])
	l.replaced.Insert([2]string{name, replaced})
	maps.DeleteFunc(l.objects[name], func(_ string, value ledgerValue) bool { return value.path[0] == replaced })
	kept := l.compare(name, response.version, response)
	l.disturbed = l.disturbed || replaced != "" || len(kept) != before
	l.objects[name] = withLeaves(kept, response)
	l.disturbed = l.disturbed || len(l.objects[name]) != before
}

// wouldWrite takes in the response to a dry run of a write-back.
func (l *ledger) wouldWrite(name string, response shown) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.compare(name, response.version, response)
}

// read takes in an object as each served version shows it. One that shows a value is enough.
func (l *ledger) read(name string, responses []shown) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.objects[name] = withLeaves(l.compare(name, "", responses...), responses...)
}

// forget is for an object whose values are not known, as after a write that got no clear answer.
func (l *ledger) forget(name string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.objects[name], l.disturbed = nil, true
	l.replaced.Insert([2]string{name, "spec"}, [2]string{name, "status"})
}

// compare records the values that no response shows, and returns the others.
func (l *ledger) compare(name, writtenAt string, responses ...shown) map[string]ledgerValue {
	kept := map[string]ledgerValue{}
	for key, known := range l.objects[name] {
		if slices.ContainsFunc(responses, func(r shown) bool { return known.path.holds(r.content, known.value) }) {
			kept[key] = known
			continue
		}
		lost := loss{ledgerValue: known, object: name, writtenAt: writtenAt}
		for _, response := range responses {
			if now, found := known.path.find(response.content); found {
				lost.changed, lost.now = true, now
			}
		}
		l.losses = append(l.losses, lost)
	}
	return kept
}

func withLeaves(values map[string]ledgerValue, responses ...shown) map[string]ledgerValue {
	for _, response := range responses {
		eachLeaf(nil, response.content, func(path valuePath, value any) {
			if _, known := values[path.String()]; !known {
				values[path.String()] = ledgerValue{path: path, value: value, version: response.version, recent: true}
			}
		})
	}
	return values
}

func (l *ledger) wasReplaced(lost loss) bool {
	return l.replaced.Has([2]string{lost.object, lost.path[0].(string)})
}
