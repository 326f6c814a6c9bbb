package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// The pauses between two inspections. After a slow one, they are this many times as long as it took.
const (
	minReinspect, reinspectFactor = time.Second, 10
	// A change that only alters the counts in the status can wait longer.
	minRecount, recountFactor = 5 * time.Second, 200
)

// Judging costs by the values in an object. Past this many in a second that change nothing, objects
// are left to the next recount.
const valueRate, valueBurst = 200, 5000

// harmedObjects are the objects that hold an update, each with the ids of the findings that harm it.
type harmedObjects map[cache.ObjectName][]string

// scanResult is what an inspection made of each object, so that a change to one can be judged alone.
type scanResult struct {
	inspector     *objects.Inspector
	onlyInforms   bool
	harmedObjects harmedObjects
	took          time.Duration
	// showsOldDefault means that an object has to be rewritten, to keep a default that changes.
	showsOldDefault bool
}

func (v *scanResult) sort(harms []harm.Harm) (held, accepted []harm.Harm) {
	for _, found := range harms {
		switch {
		case found.Accepted:
			accepted = append(accepted, found)
		case found.Pinnable && !v.onlyInforms:
			v.showsOldDefault = true
		default:
			held = append(held, found)
		}
	}
	return held, accepted
}

func findingsOf(held []harm.Harm) []string {
	ids := sets.New[string]()
	for _, h := range held {
		ids.Insert(h.Finding.ID())
	}
	return sets.List(ids)
}

// awaitChange follows the objects, and judges each that changes. It returns when another
// inspection would give another result, or ctx ends.
func (v *scanResult) awaitChange(ctx context.Context) {
	began := time.Now()
	notBefore := began.Add(max(minReinspect, reinspectFactor*v.took))
	counts, changed := map[string]int{}, harmedObjects{}
	for _, ids := range v.harmedObjects {
		for _, id := range ids {
			counts[id]++
		}
	}
	following, stop := context.WithCancel(ctx)
	defer stop()
	recountLater := sync.OnceFunc(func() { time.AfterFunc(time.Until(began.Add(max(minRecount, recountFactor*v.took))), stop) })
	// Busy objects that hold nothing must not delay the correction of one that does.
	ofHarmed, ofOthers := rate.NewLimiter(valueRate, valueBurst), rate.NewLimiter(valueRate, valueBurst)
	err := v.inspector.Follow(following, func(name cache.ObjectName, first harm.Views, all func() (harm.Views, error)) {
		before, hasChanged := changed[name]
		if !hasChanged {
			before = v.harmedObjects[name]
		}
		budget := ofOthers
		if len(before) > 0 {
			budget = ofHarmed
		}
		if len(first) > 0 && (budget.Tokens() <= 0 || !v.inspector.MayJudge()) {
			recountLater()
			return
		}
		now, err := v.judge(following, before, first, all)
		if err == nil && slices.Equal(before, now) {
			budget.ReserveN(time.Now(), min(first.Values(), valueBurst))
			return
		}
		changed[name] = now
		isNews := err != nil || slices.ContainsFunc(now, func(id string) bool { return counts[id] == 0 })
		for _, id := range now {
			counts[id]++
		}
		for _, id := range before {
			counts[id]--
			isNews = isNews || counts[id] == 0
		}
		if isNews {
			stop()
		} else {
			recountLater()
		}
	})
	if err != nil && following.Err() == nil {
		notBefore = notBefore.Add(maxQuickRetry) // with no watch, poll
	}
	_ = sleep(ctx, time.Until(notBefore))
}

// judge reads the object at the other versions only if the one that is watched does not bear out what was known.
func (v *scanResult) judge(ctx context.Context, known []string, first harm.Views, all func() (harm.Views, error)) ([]string, error) {
	if len(first) == 0 {
		return nil, nil
	}
	harms, err := v.inspector.SchemaHarms(ctx, first)
	held, _ := v.sort(harms)
	if err != nil || slices.Equal(findingsOf(held), known) {
		return known, err
	}
	views, err := all()
	if err != nil || len(views) == 0 {
		return nil, err
	}
	harms, err = v.inspector.Harms(ctx, views)
	held, _ = v.sort(harms)
	return findingsOf(held), err
}
