package plan

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// Standing is how far a CRD would let its release go.
//
// Switch and Remove each begin in two rounds. When every CRD has passed its inspection, each closes
// its fence, inspects again and makes its backup. When all have done that, they write. So a release
// that is held gets no fence, and a late value in one CRD stops all of them.
type Standing int

const (
	// CannotStart means that the new release could not use the CRD, as far as is known.
	CannotStart Standing = iota
	// CanSwitch means that no object is in the way of making the CRD ready.
	CanSwitch
	// ReadyToSwitch means that only the writes are left to do that, or that the CRD is ready.
	ReadyToSwitch
	// CanRemove means that the CRD has switched, and that none of its findings is held.
	CanRemove
	// ReadyToRemove means that only the writes are left to do that, or that nothing is due.
	ReadyToRemove
)

// Release is how the other CRDs of a release stand.
type Release struct {
	// Reached is the lowest standing among them.
	Reached Standing
	// Stopped are those that get no further by themselves, and are short of ReadyToRemove.
	Stopped map[string]Standing
}

// Hold is something besides its CRDs that stops a release. Its zero value is none.
type Hold struct {
	// By names the cause, and Reason is what the CRDs give for what they keep meanwhile.
	By     string
	Reason v1alpha1.KeptReason
	// Standing is how far the release may go.
	Standing Standing
}

// HoldOfHelm keeps all that the running operator may need, until Helm has deployed the new one.
func HoldOfHelm(release string) Hold {
	return Hold{By: "Helm release " + release, Reason: v1alpha1.KeptHelmRelease, Standing: ReadyToSwitch}
}

// Alone is the Release of a CRD that is the only one.
var Alone = Release{Reached: ReadyToRemove}

// Holding returns the CRDs that keep the release from reaching a standing, sorted.
func (r Release) Holding(standing Standing) (names []string) {
	for name, stoppedAt := range r.Stopped {
		if stoppedAt < standing {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// rounds are the two standings by which a stage begins.
type rounds struct{ prepare, write Standing }

var (
	switchRounds = rounds{prepare: CanSwitch, write: ReadyToSwitch}
	removeRounds = rounds{prepare: CanRemove, write: ReadyToRemove}
)

func (u update) releaseHasReached(standing Standing) bool {
	return u.observed.Release.Reached >= standing
}

func (u update) releaseIsHeldAt(standing Standing) bool {
	return len(u.observed.Release.Holding(standing)) > 0
}

// awaitRelease waits while the other CRDs are on their way to a standing. If one has stopped short
// of it, this CRD comes to rest until the release can begin the stage again.
func (u update) awaitRelease(standing Standing, stage rounds) Decision {
	if u.releaseIsHeldAt(standing) {
		return u.rest(stage.prepare, stage.prepare)
	}
	status := u.working("The other CRDs of the release are being checked.")
	status.Standing, status.Awaits = standing, standing
	return Decision{Action: AwaitRelease, Status: status}
}
