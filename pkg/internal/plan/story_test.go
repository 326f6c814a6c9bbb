package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// story takes one CRD through releases, with each decision taken as carried out.
type story struct {
	t    *testing.T
	seen plan.Observation
	// object is the spec of the one stored object, if there is one.
	object string
	// stopAfter ends the next run after that action, as a crash would.
	stopAfter plan.Action
	// withdrew means that the last run shut the gates of earlier revisions.
	withdrew bool
	// takes, if set, answers dry runs, and wrote is told of each write that changes the spec.
	takes func(*compat.Spec) bool
	wrote func(plan.Decision)
}

func newStory(t *testing.T, first *fixture.CRD) *story {
	s := &story{t: t, seen: plan.Observation{Live: live(first), Release: plan.Alone, Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}}
	s.seen.Live.Labels = map[string]string{v1alpha1.LabelPolicy: "mine"}
	s.release(target(first), v1alpha1.StateCurrent, plan.Mark)
	return s
}

// siblingStopsAt has another CRD of the release come to rest.
func (s *story) siblingStopsAt(standing plan.Standing) {
	s.seen.Release = plan.Release{Reached: standing, Stopped: map[string]plan.Standing{"gadgets.example.com": standing}}
}

// release returns the decision that the CRD comes to rest on, after exactly these writes.
func (s *story) release(wanted plan.Desired, state v1alpha1.State, writes ...plan.Action) plan.Status {
	s.t.Helper()
	status, taken := s.run(wanted)
	assert.Equal(s.t, writes, taken)
	assert.Equal(s.t, state, status.State, status.Message)
	return status
}

// run starts with nothing but the CRD. It leaves out of its list the actions that change nothing of the spec or the objects.
func (s *story) run(wanted plan.Desired) (status plan.Status, taken []plan.Action) {
	s.t.Helper()
	s.seen.Progress, s.seen.Attempt, s.withdrew = plan.Progress{}, plan.Attempt{DryRuns: map[string]bool{}}, false
	for range 100 {
		d := plan.Decide(wanted, s.seen)
		if d.Action != plan.NoOp {
			s.act(d)
		}
		isTrial := d.Action == plan.BackUp && d.Inspection.OnlyTries
		onlyReads := []plan.Action{plan.NoOp, plan.Inspect, plan.DryRun, plan.FindHelmUsers, plan.Verify, plan.Record}
		if !isTrial && !slices.Contains(onlyReads, d.Action) {
			taken = append(taken, d.Action)
		}
		if d.Action == plan.NoOp || d.Action == s.stopAfter {
			s.stopAfter = plan.NoOp
			return plan.Assess(wanted, s.seen, d, compat.ServedVersions(&s.seen.Live.Spec)), taken
		}
	}
	require.FailNow(s.t, "the update does not come to rest", "%v", taken)
	return status, nil
}

func (s *story) act(d plan.Decision) {
	require.NotEqual(s.t, plan.AwaitRelease, d.Action, "no other CRD is at work")
	s.withdrew = s.withdrew || d.Withdraws
	switch {
	case d.Action == plan.FindHelmUsers:
		s.seen.HelmUsers = map[string][]string{}
	case d.Action == plan.DryRun:
		s.seen.DryRuns[d.Part] = s.takes == nil || s.takes(&d.Write.Spec)
	case d.Action.ReadsObjects():
		s.inspect(d)
	case d.Write == nil:
		if d.Action == plan.Migrate {
			s.seen.Live.Status.StoredVersions, s.seen.Migrated = []string{compat.StorageVersion(&s.seen.Live.Spec)}, true
		}
		s.seen.Done = s.seen.Done.Union(sets.New(d.Action))
	case d.Action == plan.Create:
		s.seen.Live = live(d.Write)
		s.seen.Live.Labels, s.seen.Live.Annotations = d.Write.Labels, d.Write.Annotations
		record, _ := marks.ParseRecord(d.Write.Annotations[v1alpha1.AnnotationRecord])
		record.UID = s.seen.Live.UID
		record.Write(&s.seen.Live.ObjectMeta)
	default:
		if storage := compat.StorageVersion(&d.Write.Spec); storage != compat.StorageVersion(&s.seen.Live.Spec) {
			d.Write.Status.StoredVersions = sets.List(sets.New(s.seen.Live.Status.StoredVersions...).Insert(storage))
			s.seen.Migrated = false
		}
		if !compat.Equal(&d.Write.Spec, &s.seen.Live.Spec) {
			s.seen.Progress = plan.Progress{}
			if s.wrote != nil {
				s.wrote(d)
			}
		}
		s.seen.Live = d.Write
	}
}

func (s *story) inspect(d plan.Decision) {
	found := plan.Inspected{Done: true, Settled: d.Inspection.Settled, Harm: harm.Report{}, Loss: harm.Report{}}
	found.CanSave = d.Action == plan.BackUp
	found.Saved = found.CanSave && !d.Inspection.OnlyTries
	if s.object != "" {
		judge, err := harm.NewJudge(d.Inspection.Change)
		require.NoError(s.t, err)
		found.Objects = 1
		for _, h := range judge.Harms(s.t.Context(), harm.Views{"v1": fixture.Object(widgets, "v1", "w", s.object).Object}) {
			map[bool]harm.Report{false: found.Harm, true: found.Loss}[h.Accepted].Add("w", nil, []harm.Harm{h}, harm.Full)
		}
	}
	if s.seen.Inspections == nil {
		s.seen.Inspections = map[string]plan.Inspected{}
	}
	s.seen.Inspections[d.Part] = found
}

// left returns the findings that remain between the live spec and a source.
func (s *story) left(source *fixture.CRD) (ids []string) {
	for _, finding := range compat.Compare(&s.seen.Live.Spec, fixture.Stored(source)).Findings {
		ids = append(ids, finding.ID())
	}
	return ids
}

func (s *story) field(version string, path fieldpath.Path) *compat.Schema {
	return fieldpath.Find(compat.RootSchema(&s.seen.Live.Spec, version), path)
}

func waiting(crd *fixture.CRD, wait time.Duration) plan.Desired {
	desired := target(crd)
	desired.RemoveAfter = wait
	return desired
}

func accepting(desired plan.Desired, ids ...string) plan.Desired {
	desired.Accepted, _ = compat.ParseAccepted(ids)
	return desired
}

func kept(reason v1alpha1.KeptReason, ids ...string) (all []v1alpha1.Kept) {
	for _, id := range ids {
		all = append(all, v1alpha1.Kept{ID: id, Reason: reason})
	}
	return all
}
