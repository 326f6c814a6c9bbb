package reconcile

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Release is how the CRDs of one policy stand, for those that wait for the others of their source.
// Its zero value has no CRD. It is safe for concurrent use.
type Release struct {
	mutex   sync.Mutex
	desired []plan.Desired
	reports map[string]readiness
	changed chan struct{}
}

// readiness is the last that is known of a CRD, under one desired state.
type readiness struct {
	desired plan.Desired
	ready   bool
	// final means that no work is under way which could make it ready.
	final bool
	// waiting means that it goes on once the others are ready.
	waiting bool
}

// Set names the policy's CRDs.
func (r *Release) Set(desired []plan.Desired) {
	r.change(func() {
		reports := map[string]readiness{}
		for _, crd := range desired {
			reports[crd.Name] = r.reports[crd.Name]
		}
		r.desired, r.reports = desired, reports
	})
}

// GiveUp tells the others that a CRD gets no further run.
func (r *Release) GiveUp(desired plan.Desired, result Result) {
	r.report(desired, result.Status, true, false)
}

func (r *Release) report(desired plan.Desired, status plan.Status, final, waiting bool) {
	r.change(func() {
		if _, isListed := r.reports[desired.Name]; isListed {
			// An operator also waits on a CRD that is ready, but behind.
			r.reports[desired.Name] = readiness{desired, status.Ready && !status.IsBehind(), final, waiting}
		}
	})
}

func (r *Release) change(edit func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if edit(); r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// areSiblings is true of CRDs of one source, or of one API group: a chart may give each CRD a ConfigMap of its own.
func areSiblings(a, b plan.Desired) bool {
	_, groupA, _ := strings.Cut(a.Name, ".")
	_, groupB, _ := strings.Cut(b.Name, ".")
	return a.Name != b.Name && (groupA == groupB || a.Source != nil && b.Source != nil && a.Source.From == b.Source.From)
}

// unready returns a CRD's siblings that are not ready, and whether none of them is still at work.
func (r *Release) unready(of plan.Desired) (names []string, final bool, changed <-chan struct{}) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	final = true
	for _, sibling := range r.desired {
		if sibling.Optional || !areSiblings(of, sibling) {
			continue
		}
		report := r.reports[sibling.Name]
		// Two that only their own contractions make ready must not wait for each other.
		if isKnown := report.desired.Same(sibling); !isKnown || !report.ready && (!report.waiting || r.reports[of.Name].ready) {
			names, final = append(names, sibling.Name), final && isKnown && report.final
		}
	}
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	slices.Sort(names)
	return names, final, r.changed
}

// await returns a CRD's siblings that are not ready, once there are none or, with orFinal, none is at work.
func (r *Release) await(ctx context.Context, of plan.Desired, orFinal bool) ([]string, error) {
	for {
		names, final, changed := r.unready(of)
		if len(names) == 0 || orFinal && final {
			return names, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitRelease finds out whether the new operator can start, before a version is taken from the old one.
func (r *run) awaitRelease(ctx context.Context, decision *plan.Decision) error {
	r.giveBackWeight()
	r.hasAwaitedRelease = true
	if _, err := r.announce(ctx, *decision, plan.Inspect); err != nil {
		return err
	}
	wait := func(ctx context.Context) (err error) {
		r.observed.Unready, err = r.Release.await(ctx, r.Desired, true)
		r.observed.ReleaseChecked = err == nil
		return err
	}
	if unready, isFinal, _ := r.Release.unready(r.Desired); len(unready) == 0 || isFinal || r.DryRun {
		return r.whileUnchanged(ctx, wait)
	}
	// The others may be waiting for this very room. What was held in it goes too, so the objects are inspected again.
	r.endUpdate()
	r.scan, r.result.scan, r.observed.Inspected, r.observed.Parts = scan{}, scan{}, plan.Inspected{}, nil
	return r.withoutCRD(ctx, decision, wait)
}
