package schedule

import (
	"maps"
	"sync"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Releases is how the CRDs of one policy stand, for those that wait for the others of their release.
// Its zero value has no CRD. It is safe for concurrent use.
type Releases struct {
	mutex sync.Mutex
	crds  map[string]*entry
}

// entry is the last that is known of one CRD, under one desired state.
type entry struct {
	desired plan.Desired
	release *release
	// standing is how far the CRD lets the others go, and awaits how far it needs them to.
	standing, awaits plan.Standing
	// hasStopped means that no work is under way which could raise the standing.
	hasStopped bool
	// hasFailed means that the last run was stopped by something that an inspection does not show.
	hasFailed bool
	// removeAt is when the CRD's own wait ends.
	removeAt time.Time
}

// release sums up its CRDs, so that none has to go over all the others. It leaves out the optional ones.
type release struct {
	entries []*entry
	counts  [plan.ReadyToRemove + 1]int
	stopped map[string]plan.Standing
	// atWork counts the CRDs that a command has not finished with, the optional ones too.
	atWork int
	// changed is closed, and replaced, when they change.
	changed chan struct{}
}

// Set names the policy's CRDs. Nothing is known of one whose desired state has changed.
func (r *Releases) Set(all []plan.Desired) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	last := r.crds
	r.crds = map[string]*entry{}
	for _, names := range group(all) {
		release := &release{stopped: map[string]plan.Standing{}, atWork: len(names), changed: make(chan struct{})}
		for _, desired := range names {
			e := entry{desired: desired}
			if known := last[desired.Name]; known != nil && known.desired.Same(desired) {
				e = *known
			}
			e.release = release
			r.crds[desired.Name], release.entries = &e, append(release.entries, &e)
			e.count(1)
			// A hold counts as a CRD that has stopped.
			if hold := desired.Hold; hold.By != "" {
				release.counts[hold.Standing]++
				release.stopped[hold.By] = hold.Standing
			}
		}
	}
	for _, e := range last {
		e.release.notify()
	}
}

// group returns the releases: the CRDs of one source, with those of the same API groups. A chart may
// give each CRD a ConfigMap of its own.
func group(all []plan.Desired) map[string][]plan.Desired {
	joined := map[string]string{}
	root := func(key string) string {
		for joined[key] != "" {
			key = joined[key]
		}
		return key
	}
	groupKey := func(desired plan.Desired) string { return "group " + plan.GroupOf(desired.Name) }
	for _, desired := range all {
		if desired.Source == nil {
			continue
		}
		if from, to := root(groupKey(desired)), root("source "+desired.Source.From); from != to {
			joined[from] = to
		}
	}
	releases := map[string][]plan.Desired{}
	for _, desired := range all {
		key := root(groupKey(desired))
		releases[key] = append(releases[key], desired)
	}
	return releases
}

// count adds the entry to its release's sums, or with -1 takes it out.
func (e *entry) count(sign int) {
	if e.desired.Optional {
		return
	}
	e.release.counts[e.standing] += sign
	delete(e.release.stopped, e.desired.Name)
	if sign > 0 && e.hasStopped && e.standing < plan.ReadyToRemove {
		e.release.stopped[e.desired.Name] = e.standing
	}
}

func (e *entry) set(standing plan.Standing, hasStopped bool) {
	if e.standing == standing && e.hasStopped == hasStopped {
		return
	}
	e.count(-1)
	e.standing, e.hasStopped = standing, hasStopped
	e.count(1)
	e.release.notify()
}

func (e *entry) setAwaits(standing plan.Standing) {
	if e.awaits != standing {
		e.awaits = standing
		e.release.notify()
	}
}

// others returns how the other CRDs of the entry's release stand.
func (e *entry) others() plan.Release {
	e.count(-1)
	defer e.count(1)
	others := plan.Release{Stopped: maps.Clone(e.release.stopped)}
	// A CRD that waits for more than it gives would wait for ever for those that it holds itself.
	if e.standing < e.awaits && !e.desired.Optional {
		for _, other := range e.release.entries {
			if other != e && !other.desired.Optional && e.standing < other.awaits {
				others.Stopped[other.desired.Name] = other.standing
			}
		}
	}
	for others.Reached < plan.ReadyToRemove && e.release.counts[others.Reached] == 0 {
		others.Reached++
	}
	return others
}

func (r *release) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}
