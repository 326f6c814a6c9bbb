package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

const (
	current, blocked, ahead = v1alpha1.StateCurrent, v1alpha1.StateBlocked, v1alpha1.StateAhead

	shortA, integerA = "a: {type: string, maxLength: 3},", "a: {type: integer},"
)

func TestThreeReleasesAndBack(t *testing.T) {
	one, two, three := fixture.Simple(widgets, a), fixture.Simple(widgets, a+b), fixture.Simple(widgets, b+c)
	s := newStory(t, one)
	s.release(target(one), current)
	s.release(target(two), current, plan.Expand)
	s.object = "a: x"
	assert.Equal(t, kept(v1alpha1.KeptObjectsHarmed, "FieldRemoved:spec.a"), s.release(target(three), blocked, plan.Expand).Kept)
	assert.Equal(t, kept(v1alpha1.KeptAhead, "FieldRemoved:spec.c"), s.release(target(two), ahead).Kept)
	s.object = ""
	s.release(target(three), current, plan.Fence, plan.Contract)
	s.release(target(one), ahead, plan.Expand)
	s.release(target(three), current, plan.Fence, plan.Contract)
}

func TestWhatOthersAddedStays(t *testing.T) {
	s := newStory(t, fixture.Simple(widgets, a+b))
	s.seen.Live.Spec = *fixture.Stored(fixture.Simple(widgets, a+b+c))
	next := target(fixture.Simple(widgets, a))
	assert.True(t, s.release(next, ahead).MayAssumeNewer)
	s.release(accepting(next, "FieldRemoved:spec.c"), current, plan.Fence, plan.Contract)
}

func TestSwitchComesAtOnceAndRemoveAfterTheWait(t *testing.T) {
	s, next := newStory(t, fixture.Simple(widgets, a+b)), fixture.Simple(widgets, shortA+c)
	switchedAt := s.seen.Now
	status := s.release(waiting(next, time.Hour), current, plan.Expand, plan.Contract)
	assert.Equal(t, kept(v1alpha1.KeptWaiting, "FieldRemoved:spec.b"), status.Kept)
	assert.Equal(t, switchedAt.Add(time.Hour), status.RemoveAt)
	assert.Equal(t, []string{"FieldRemoved:spec.b"}, s.left(next))
	assert.True(t, status.Ready)
	assert.False(t, s.withdrew, "the old operator's gate stays open")

	s.seen.Now = switchedAt.Add(59 * time.Minute)
	assert.Equal(t, status.RemoveAt, s.release(waiting(next, time.Hour), current).RemoveAt)
	s.object = "b: x"
	s.release(waiting(next, time.Hour), blocked)
	assert.Equal(t, kept(v1alpha1.KeptByRule, "FieldRemoved:spec.b"), s.release(waiting(next, plan.Never), current).Kept)

	s.object, s.seen.Now = "", switchedAt.Add(time.Hour)
	status = s.release(waiting(next, time.Hour), current, plan.Fence, plan.Contract)
	assert.Empty(t, status.Kept)
	assert.Zero(t, status.RemoveAt)
	assert.True(t, s.withdrew)
	assert.True(t, compat.Equal(fixture.Stored(next), &s.seen.Live.Spec))
}

func TestARollbackStartsTheWaitAgain(t *testing.T) {
	one, two := fixture.Simple(widgets, a+b), fixture.Simple(widgets, a+c)
	s := newStory(t, one)
	s.release(waiting(two, time.Hour), current, plan.Expand)
	s.seen.Now = s.seen.Now.Add(time.Minute)
	s.release(waiting(one, time.Hour), ahead)
	s.seen.Now = s.seen.Now.Add(24 * time.Hour)
	s.release(waiting(one, time.Hour), ahead)
	assert.Equal(t, s.seen.Now.Add(time.Hour), s.release(waiting(two, time.Hour), current).RemoveAt)
}

func TestHeldFindingLetsTheOthersSwitchAndNoneRemove(t *testing.T) {
	s, next := newStory(t, fixture.Simple(widgets, a+b+c)), fixture.Simple(widgets, shortA)
	s.object = "a: x, b: x"
	status := s.release(target(next), blocked, plan.Contract)
	assert.Equal(t, []string{"FieldRemoved:spec.b", "FieldRemoved:spec.c"}, s.left(next))
	assert.Equal(t,
		append(kept(v1alpha1.KeptObjectsHarmed, "FieldRemoved:spec.b"), kept(v1alpha1.KeptReleaseHeld, "FieldRemoved:spec.c")...),
		status.Kept)
	assert.Equal(t, plan.ReadyToSwitch, status.Standing)
	s.release(target(next), blocked)
}

func TestACRDThatCannotGetReadyOnlyExpands(t *testing.T) {
	next := fixture.Simple(widgets, integerA+"b: {type: string, maxLength: 3},"+c)
	s := newStory(t, fixture.Simple(widgets, a+b))
	s.object = "a: x"
	status := s.release(target(next), blocked, plan.Expand)
	assert.False(t, status.Ready)
	assert.Equal(t, plan.CannotStart, status.Standing)
	assert.Equal(t, []string{"TypeChanged:spec.a", "BoundTightened:spec.b"}, s.left(next))
}

func TestObjectsThatFailAtTheOnlyNewVersionKeepTheCRDUnready(t *testing.T) {
	requiring := fixture.New(widgets, fixture.Version("v2", a+b))
	spec := compat.RootSchema(&requiring.Spec, "v2").Properties["spec"]
	spec.Required = []string{"b"}
	compat.RootSchema(&requiring.Spec, "v2").Properties["spec"] = spec
	for name, next := range map[string]*fixture.CRD{"a new required field": requiring,
		"another type": fixture.New(widgets, fixture.Version("v2", integerA))} {
		s := newStory(t, fixture.Simple(widgets, a))
		s.object = "a: x"
		status := s.release(target(next), blocked, plan.Expand)
		assert.False(t, status.Ready, name)
		assert.Equal(t, plan.CannotStart, status.Standing, name)
	}
}

func withStatus(crd *fixture.CRD, isSubresource bool) *fixture.CRD {
	compat.RootSchema(&crd.Spec, "v1").Properties["status"] = *fixture.Schema("{type: object, properties: {" + a + "}}")
	if isSubresource {
		crd.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	}
	return crd
}

func TestAReleaseThatCannotStartOnlyExpands(t *testing.T) {
	for name, test := range map[string]struct {
		next   *fixture.CRD
		state  v1alpha1.State
		finish []plan.Action
	}{
		"a dropped field":        {withStatus(fixture.Simple(widgets, a+c), false), current, []plan.Action{plan.Fence, plan.Contract}},
		"a tighter bound":        {withStatus(fixture.Simple(widgets, shortA+b+c), false), blocked, []plan.Action{plan.Contract}},
		"another type":           {withStatus(fixture.Simple(widgets, integerA+b+c), false), blocked, []plan.Action{plan.Fence, plan.Contract}},
		"the status subresource": {withStatus(fixture.Simple(widgets, a+b+c), true), blocked, []plan.Action{plan.Expand}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, withStatus(fixture.Simple(widgets, a+b), false))
			s.siblingStopsAt(plan.CannotStart)
			status := s.release(target(test.next), test.state, plan.Expand)
			assert.True(t, compat.Equal(fixture.Stored(withStatus(fixture.Simple(widgets, a+b+c), false)), &s.seen.Live.Spec))
			assert.Equal(t, []string{"gadgets.example.com"}, status.HeldBy)
			assert.GreaterOrEqual(t, status.Standing, plan.CanSwitch, "it does not hold the release itself")
			assert.Zero(t, status.RemoveAt)

			s.seen.Release = plan.Alone
			s.release(target(test.next), current, test.finish...)
			assert.True(t, compat.Equal(fixture.Stored(test.next), &s.seen.Live.Spec))
		})
	}
}

func TestWritesWaitUntilTheOthersAreBehindTheirFences(t *testing.T) {
	s, next := newStory(t, fixture.Simple(widgets, a+b)), target(fixture.Simple(widgets, a))
	s.seen.Release, s.stopAfter = plan.Release{Reached: plan.CanRemove}, plan.Fence
	s.run(next)
	for d := plan.Decide(next, s.seen); d.Action != plan.AwaitRelease; d = plan.Decide(next, s.seen) {
		require.Equal(t, plan.Inspect, d.Action)
		assert.True(t, d.Inspection.Settled)
		s.act(d)
	}
	s.seen.Release = plan.Alone
	assert.Equal(t, plan.Contract, plan.Decide(next, s.seen).Action)
}

func TestDroppingAStoredVersion(t *testing.T) {
	s, next := newStory(t, fixture.Simple(widgets, a+b)), fixture.New(widgets, fixture.Version("v2", a))
	status := s.release(waiting(next, time.Hour), current, plan.Expand, plan.MoveStorage, plan.Migrate)
	assert.Equal(t, kept(v1alpha1.KeptWaiting, "VersionRemoved:v1"), status.Kept)
	assert.Equal(t, []string{"v2"}, s.seen.Live.Status.StoredVersions)
	assert.NotNil(t, s.field("v2", "spec.b"), "the old operator's writes are stored whole")

	s.seen.Now = status.RemoveAt
	s.siblingStopsAt(plan.ReadyToSwitch)
	assert.Equal(t, kept(v1alpha1.KeptReleaseHeld, "VersionRemoved:v1"), s.release(waiting(next, time.Hour), current).Kept)
	s.seen.Release = plan.Alone
	s.release(waiting(next, time.Hour), current, plan.Migrate, plan.Fence, plan.Contract, plan.CleanManagedFields, plan.DropVersions)
	assert.True(t, compat.Equal(fixture.Stored(next), &s.seen.Live.Spec))
	assert.Nil(t, s.seen.DroppedVersions())
}

func TestDroppingAVersionBesideAStoredOneThatIsNotServed(t *testing.T) {
	v0, v1, v2 := fixture.Version("v0", a), fixture.Version("v1", a+b), fixture.Version("v2", a)
	v1.Served = false
	s := newStory(t, fixture.New(widgets, v0, v1, v2))
	s.seen.Live.Status.StoredVersions = []string{"v1", "v2"}
	s.release(target(fixture.New(widgets, v1, v2)), current,
		plan.Expand, plan.Expand, plan.Migrate, plan.Fence, plan.Contract, plan.CleanManagedFields, plan.DropVersions)
}

func TestARuleKeepsAVersion(t *testing.T) {
	next := fixture.New(widgets, fixture.Version("v2", a))
	s, wanted := newStory(t, fixture.Simple(widgets, a)), target(next)
	wanted.Versions = []string{"v1", "v2"}
	assert.Equal(t, kept(v1alpha1.KeptByRule, "VersionRemoved:v1"), s.release(wanted, current, plan.Expand, plan.Contract, plan.Migrate).Kept)
}

func TestObjectsMoveAsSoonAsStorageHas(t *testing.T) {
	s := newStory(t, fixture.Simple(widgets, a))
	s.release(target(fixture.New(widgets, fixture.Version("v1", a), fixture.Version("v2", a))), current, plan.Expand,
		plan.Contract, plan.Migrate)
	assert.Equal(t, []string{"v2"}, s.seen.Live.Status.StoredVersions)
}

func TestAFreeFormFieldStaysOpenUntilThatIsAccepted(t *testing.T) {
	next := fixture.Simple(widgets, "f: {type: object, properties: {inner: {type: object, properties: {"+shortA+"}}}}")
	s := newStory(t, fixture.Simple(widgets, "f: {type: object, x-kubernetes-preserve-unknown-fields: true}"))
	s.object = "f: {other: 1}"
	s.run(target(next))
	assert.Equal(t, v1alpha1.ReasonObjectsHarmed, s.release(target(next), blocked).Reason)

	s.object = ""
	status := s.release(target(next), current, plan.Contract) // a string has no keys to keep
	assert.Equal(t, kept(v1alpha1.KeptFreeForm, "UnknownFieldsPruned:spec.f"), status.Kept)
	assert.Zero(t, status.RemoveAt)
	assert.NotNil(t, s.field("v1", "spec.f.inner.a").MaxLength)
	assert.True(t, fieldpath.Preserves(s.field("v1", "spec.f.inner")))

	s.release(accepting(target(next), "UnknownFieldsPruned:spec.f"), current, plan.Contract)
	assert.True(t, compat.Equal(fixture.Stored(next), &s.seen.Live.Spec))
}

func TestWhatIsKeptComesBack(t *testing.T) {
	next := fixture.Simple(widgets, a+c)
	for name, lose := range map[string]func(*story){
		"after an apply of the source": func(s *story) { s.seen.Live.Spec = *fixture.Stored(next) },
		"after a replace":              func(s *story) { s.seen.Live = live(next) },
		"after a delete":               func(s *story) { s.seen.Live, s.object = nil, "" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, fixture.Simple(widgets, a+b))
			s.object = "b: x"
			status := s.release(target(next), blocked, plan.Expand)
			s.seen.OwnedUID = status.UID
			s.seen.Record, _ = marks.ParseRecord(status.Record)
			lose(s)
			status, _ = s.run(target(next))
			assert.NotNil(t, s.field("v1", "spec.b"))
			assert.Contains(t, []v1alpha1.State{blocked, ahead}, status.State)
			assert.False(t, s.withdrew)
		})
	}
}

func TestTheNextRunFinishesWhatAWriteMadeDue(t *testing.T) {
	s := newStory(t, fixture.Simple(widgets, a+b))
	s.object = "a: x, b: x"
	retyped := accepting(target(fixture.Simple(widgets, integerA+b)), "TypeChanged:spec.a")
	s.stopAfter = plan.Contract
	s.release(retyped, v1alpha1.StatePending, plan.Fence, plan.BackUp, plan.Contract)
	s.release(retyped, current, plan.RemoveOldValues)
	s.release(retyped, current)

	s.object, s.stopAfter = "b: x", plan.Contract
	s.release(accepting(target(fixture.Simple(widgets, integerA)), "FieldRemoved:spec.b"), v1alpha1.StatePending, plan.Fence,
		plan.BackUp, plan.Contract)
	s.object = ""
	// The stored values go before the field returns with another type.
	s.release(target(fixture.Simple(widgets, integerA+"b: {type: integer}")), current, plan.Migrate, plan.Expand)
}

func released(version, properties string) plan.Desired {
	crd := fixture.Simple(widgets, properties)
	crd.Labels = map[string]string{"app.kubernetes.io/version": version}
	return target(crd)
}

func TestReleaseNumbersDecideFirst(t *testing.T) {
	s := newStory(t, fixture.Definition(released("1.0.0", a).Source))
	s.release(released("1.1.0", a+b), current, plan.Expand)
	s.release(released("1.2.0", a), current, plan.Mark, plan.Fence, plan.Contract)
	assert.Equal(t, "1.2.0", s.seen.Live.Labels["app.kubernetes.io/version"])

	older := released("0.9.0", c)
	older.AssumeNewer = true
	assert.Equal(t, v1alpha1.ReasonOlderSource, s.release(older, ahead, plan.Expand).Reason)
}

func TestAnOperatorThatCannotTellTheDirectionTakesNothingAway(t *testing.T) {
	s, first := newStory(t, fixture.Simple(widgets, a+b)), target(fixture.Simple(widgets, a))
	first.Origin, first.Once = plan.FromGo, true
	assert.Contains(t, s.release(first, ahead).Message, "ensure.Version")
	first.AssumeNewer = true
	s.release(first, current, plan.Fence, plan.Contract)

	second := target(fixture.Simple(widgets, c))
	second.Policy, second.Once, second.Adopt = "second", true, v1alpha1.AdoptIfUnclaimed
	assert.Equal(t, v1alpha1.ReasonClaimed, s.release(second, v1alpha1.StateForeign).Reason)
	second.Adopt = v1alpha1.AdoptAlways
	s.release(second, ahead, plan.Expand)
}

func TestAShortNameThatClashesGoesAtOnce(t *testing.T) {
	first := fixture.Simple(widgets, a)
	first.Spec.Names.ShortNames = []string{"w"}
	next := waiting(fixture.Simple(widgets, a), time.Hour)
	s := newStory(t, first)
	assert.Equal(t, kept(v1alpha1.KeptWaiting, "NameRemoved:w"), s.release(next, current).Kept)
	next.GroupShortNames = []string{"w"}
	assert.Empty(t, s.release(next, current, plan.Expand).Kept)

	s = newStory(t, first)
	s.seen.Live.Status.AcceptedNames = fixture.Stored(fixture.Simple(widgets, a)).Names
	s.seen.Live.Status.Conditions = []apiextv1.CustomResourceDefinitionCondition{
		{Type: apiextv1.NamesAccepted, Status: apiextv1.ConditionFalse},
	}
	s.release(target(first), v1alpha1.StateRejected)
	s.release(waiting(fixture.Simple(widgets, a), time.Hour), current, plan.Expand, plan.AcceptNames)
}

func TestSourceMarksFollowTheSource(t *testing.T) {
	one, two := fixture.Simple(widgets, a), fixture.Simple(widgets, a+b)
	one.Annotations, two.Annotations = map[string]string{"version": "1", "old": "x"}, map[string]string{"version": "2"}
	s := newStory(t, one)
	s.seen.Live.Annotations["theirs"] = "y"
	s.release(target(two), v1alpha1.StateCurrent, plan.Expand)
	assert.NotContains(t, s.seen.Live.Annotations, "old")
	s.release(target(one), v1alpha1.StateAhead, plan.Mark)
	assert.Subset(t, s.seen.Live.Annotations, map[string]string{"version": "2", "theirs": "y"})
}

func TestOtherRevisionsAreWithdrawnOnlyWhenTheyMayLackFields(t *testing.T) {
	one, two := fixture.Simple(widgets, a), fixture.Simple(widgets, a+b)
	s := newStory(t, one)
	s.seen.OwnedUID = "uid"
	assert.False(t, plan.Decide(target(two), s.seen).Withdraws, "expanding")
	s.release(target(two), v1alpha1.StateCurrent, plan.Expand)
	s.seen.Record, _ = marks.ReadRecord(&s.seen.Live.ObjectMeta)

	s.seen.Live.Spec = *fixture.Stored(one)
	assert.False(t, plan.Decide(target(two), s.seen).Withdraws, "repairing all that was lost")
	assert.True(t, plan.Decide(target(one), s.seen).Withdraws, "an overwrite took the newer field")
	s.seen.Live = nil
	assert.True(t, plan.Decide(target(one), s.seen).Withdraws, "recreating from the older source")
	assert.False(t, plan.Decide(target(one), plan.Observation{}).Withdraws, "creating a new CRD")
}

// ofParent is a file of a parent chart, which gives NAME-VERSION.
func ofParent(chart, properties string) plan.Desired {
	desired := target(fixture.Simple(widgets, properties))
	desired.Source = desired.Source.WithAnnotation(v1alpha1.AnnotationChart, chart)
	desired.Source.FromParent = true
	return desired
}

func TestAParentChartTakesAwayOnlyUnderAHigherVersion(t *testing.T) {
	for _, test := range []struct {
		first, next string
		want        v1alpha1.State
	}{
		{"operator-2.0.0", "operator-2.0.1", current},
		{"operator-2.0.0", "operator-1.0.0", ahead},
		{"operator-2.0.0", "operator-2.0.0", ahead},
		{"operator-2.0.0", "another-3.0.0", ahead},
		{"", "operator-3.0.0", ahead},
		{"operator-2", "operator-3", ahead},
	} {
		s := newStory(t, fixture.Simple(widgets, a+b))
		s.run(ofParent(test.first, a+b))
		status, _ := s.run(ofParent(test.next, a))
		assert.Equal(t, test.want, status.State, test)
		assert.Equal(t, test.want == ahead, s.field("v1", "spec.b") != nil, test)
	}
}

func TestDriftIsRepairedUnderAParentChartOfUnknownDirection(t *testing.T) {
	const limited = "a: {type: string, maxLength: 5}"
	s, source := newStory(t, fixture.Simple(widgets, limited)), ofParent("operator-1.0.0", limited)
	assert.Equal(t, v1alpha1.DirectionUnknown, s.release(source, current, plan.Mark).Judged.Direction)
	s.seen.Live.Spec = *fixture.Stored(fixture.Simple(widgets, a))
	s.release(source, current, plan.Contract)
}
