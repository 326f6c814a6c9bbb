package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestAcceptIsForOneChange(t *testing.T) {
	const removed = "FieldRemoved:spec.a"
	s := newStory(t, fixture.Definition(numbered("1.0.0", a+b).Source))
	s.object = "a: x"
	two := numbered("2.0.0", b)
	s.run(accepting(two, removed+"@000000"))
	assert.NotNil(t, s.field("v1", "spec.a"), "an accept for another source does nothing")
	status, _ := s.run(accepting(two, removed+"@"+two.Source.Digest()[:compat.PinLength]))
	require.Equal(t, current, status.State, status.Message)
	require.Nil(t, s.field("v1", "spec.a"))

	status, _ = s.run(accepting(numbered("3.0.0", a+b), removed))
	assert.Equal(t, []string{removed}, status.Spent)
	four := numbered("4.0.0", b+c)
	status, _ = s.run(accepting(four, removed))
	assert.Equal(t, blocked, status.State)
	assert.NotNil(t, s.field("v1", "spec.a"))

	status, _ = s.run(accepting(four, removed+"@"+four.Source.Digest()[:compat.PinLength]))
	assert.Equal(t, current, status.State, status.Message)
	assert.Nil(t, s.field("v1", "spec.a"))
}

func TestRuleRollsBackOnceAndLosesNothing(t *testing.T) {
	one, two, three := fixture.Simple(widgets, a), fixture.Simple(widgets, a+b), fixture.Simple(widgets, a+b+c)
	rollingBack := func(crd *fixture.CRD) plan.Desired {
		desired := target(crd)
		desired.Rollback = true
		return desired
	}
	s := newStory(t, one)
	s.release(target(two), current, plan.Expand)
	s.release(target(three), current, plan.Expand)

	s.object = "c: x"
	s.release(rollingBack(two), blocked)
	s.object = ""
	s.release(rollingBack(two), current, plan.Fence, plan.Contract)
	assert.Empty(t, s.left(two))
	s.release(rollingBack(one), ahead)
}

func TestAcceptIsSpentOnceALaterReleaseTakesItsLossBack(t *testing.T) {
	const removed = "FieldRemoved:spec.a"
	two := numbered("2.0.0", b)
	for name, test := range map[string]struct {
		first  plan.Desired
		accept string
	}{
		"within the wait":                         {numbered("1.0.0", a+b), removed},
		"within the wait, and pinned":             {numbered("1.0.0", a+b), removed + "@" + two.Source.Digest()[:compat.PinLength]},
		"after a release of ours that spent none": {two, removed},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, fixture.Definition(test.first.Source))
			two := two
			two.RemoveAfter = time.Hour
			s.run(accepting(two, test.accept))
			s.run(accepting(numbered("3.0.0", a+b), test.accept))
			s.object = "a: x"
			status, _ := s.run(accepting(numbered("4.0.0", b), test.accept))
			assert.Equal(t, blocked, status.State)
			assert.Equal(t, []string{test.accept}, status.Spent)
		})
	}
}

func numbered(number, properties string) plan.Desired {
	crd := fixture.Simple(widgets, properties)
	crd.Labels = map[string]string{"app.kubernetes.io/version": number}
	return target(crd)
}

func TestAcceptLastsUntilTheObjectsHaveMoved(t *testing.T) {
	v := fixture.Version
	s := newStory(t, fixture.New(widgets, v("v2", a), v("v1", a)))
	s.object = "a: long"
	next := fixture.New(widgets, v("v2", shortA))
	status, _ := s.run(accepting(target(next), "BoundTightened:spec.a"))
	assert.Equal(t, current, status.State, status.Message)
	assert.Empty(t, s.left(next))
}

func TestAcceptOfTheStoredVersionCountsAfterTheMigration(t *testing.T) {
	v := fixture.Version
	s := newStory(t, fixture.New(widgets, v("v1alpha1", a+b), v("v1", a+b)))
	s.object = "a: x"
	next := fixture.New(widgets, v("v2", b))
	status, _ := s.run(accepting(waiting(next, time.Hour), "VersionRemoved:v1"))
	assert.Equal(t, current, status.State, status.Message)
}
