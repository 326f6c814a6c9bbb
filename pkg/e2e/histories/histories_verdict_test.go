package histories

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// The kinds of violation.
const (
	valueLost        = "ValueLost"
	valueChanged     = "ValueChanged"
	lostOnWriteBack  = "LostOnWriteBack"
	lossNotListed    = "LossNotListed"
	lossNotInBackup  = "LossNotInBackup"
	kindUnreadable   = "KindUnreadable"
	planWasWrong     = "PlanWasWrong"
	heldNeedlessly   = "HeldNeedlessly"
	takenWhileHeld   = "TakenWhileHeld"
	validationLapsed = "ValidationLapsed"
	notItsSource     = "NotItsSource"
	specRefused      = "SpecRefused"
	notRestored      = "NotRestored"
	editUndone       = "EditUndone"
	commandFailed    = "CommandFailed"
)

// listsLoss reports whether an accepted finding names the object, and the path if it gives paths.
func listsLoss(r printedCRD, lost loss, accepted []string) bool {
	object := "default/" + lost.object
	for _, finding := range r.Findings {
		if !finding.Accepted && !slices.Contains(accepted, finding.ID) {
			continue
		}
		if len(finding.Places) == 0 && slices.Contains(finding.Objects, object) {
			return true
		}
		for _, place := range finding.Places {
			// That an object as a whole becomes invalid tells of no loss.
			isVague := place.Effect == "BecomesInvalid" && len(printedSteps(place.Path)) == 0
			if !isVague && lost.path.overlaps(place.Path) && slices.Contains(place.Objects, object) {
				return true
			}
		}
	}
	return false
}

// crdUpdate is what one apply does to one CRD, with all that is needed to judge it.
type crdUpdate struct {
	converted bool
	// before and after are the live specs.
	before, source, after *crdSpec
	accepted              []string
	// plans were made without the accept lines, and then with them if there are any.
	plans  []printedCRD
	result printedCRD
	// overwrite is the spec that another writer put in the place of before, if one did.
	overwrite *crdSpec
	// backup has each saved copy of each object.
	backup map[string][]map[string]any

	mutex  sync.Mutex
	writes []clientWrite
}

func (u *crdUpdate) wrote(write clientWrite) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.writes = append(u.writes, write)
}

// accepts reports whether an accept line can stand for a loss at this path. One that names a
// version or the conversion can stand for any.
func (u *crdUpdate) accepts(path valuePath) bool {
	return slices.ContainsFunc(u.accepted, func(id string) bool {
		kind, subject, _ := strings.Cut(id, ":")
		return kind == "ConversionChanged" || path.overlaps(subject)
	})
}

// pathIn is where a version of a spec has a value. Only a webhook moves it from where it was shown.
func (u *crdUpdate) pathIn(spec *crdSpec, version crdVersion, known ledgerValue) valuePath {
	if !u.converted || known.path[0] != "spec" {
		return known.path
	}
	nest := known.version
	if hasWebhook(spec) {
		nest = version.Name
	}
	return slices.Insert(slices.Clone(known.path), 1, any(nest))
}

func (u *crdUpdate) keeps(spec *crdSpec, version crdVersion, known ledgerValue) bool {
	return u.pathIn(spec, version, known).survives(version, known.value)
}

// prunes reports whether a spec serves the version of a write-back, and loses the value there.
func (u *crdUpdate) prunes(spec *crdSpec, lost loss) bool {
	return serves(spec, lost.writtenAt) && !u.keeps(spec, *versionIn(spec, lost.writtenAt), lost.ledgerValue)
}

// stores reports whether a client can store the value under a spec.
func (u *crdUpdate) stores(spec *crdSpec, known ledgerValue) bool {
	return u.keeps(spec, storageOf(spec), known) &&
		slices.ContainsFunc(servedOf(spec.Versions), func(v crdVersion) bool { return u.keeps(spec, v, known) })
}

func withoutCarried(spec *crdSpec) *crdSpec {
	spec = spec.DeepCopy()
	for _, version := range spec.Versions {
		version.Schema.OpenAPIV3Schema = compat.Carried.RemovedFrom(version.Schema.OpenAPIV3Schema)
	}
	return spec
}

// isNotOurs is true of a loss that the update did not cause, or that is none.
func (u *crdUpdate) isNotOurs(lost loss) bool {
	for _, spec := range []*crdSpec{u.before, u.source} {
		for _, version := range spec.Versions {
			if !lost.changed && u.pathIn(spec, version, lost.ledgerValue).isDefault(version, lost.value) {
				return true
			}
		}
	}
	if lost.writtenAt == "" {
		return false
	}
	if u.prunes(u.before, lost) || !u.keeps(u.before, storageOf(u.before), lost.ledgerValue) {
		return true // that write would have lost it before the update too
	}
	if u.prunes(withoutCarried(u.before), lost) && u.prunes(u.source, lost) {
		return true // neither release has the field there; we lent it for the wait
	}
	if hasWebhook(u.source) && !serves(u.before, lost.writtenAt) && u.prunes(u.source, lost) {
		return true // nobody can tell what a webhook makes of a version until it is served
	}
	// It may have been written once the update was through, at one version, and pruned at another.
	return lost.recent && slices.ContainsFunc([]*crdSpec{u.source, u.after}, func(spec *crdSpec) bool {
		return u.stores(spec, lost.ledgerValue) && u.prunes(spec, lost)
	})
}

// violation returns what is wrong with a loss that is ours, or nothing if it was accepted, shown and saved.
func (u *crdUpdate) violation(lost loss) string {
	listed := !slices.ContainsFunc(u.plans, func(plan printedCRD) bool { return !listsLoss(plan, lost, u.accepted) })
	saved := slices.ContainsFunc(u.backup[lost.object], func(content map[string]any) bool { return lost.path.holds(content, lost.value) })
	switch accepted := listed || u.accepts(lost.path); {
	case !accepted && lost.changed:
		return valueChanged
	case !accepted && lost.writtenAt != "":
		return lostOnWriteBack
	case !accepted:
		return valueLost
	case !listed && !lost.recent:
		return lossNotListed
	case !saved:
		return lossNotInBackup
	}
	return ""
}

// window names what the API server or a webhook has done to a value that was written during the update, if
// that explains a violation. These are the rows of "What is left of the window" in docs/upgrades.md.
func (u *crdUpdate) window(violation string, lost loss) string {
	switch {
	case !lost.recent:
		return ""
	case lost.value == nil:
		return "nulls that raced the update"
	case violation == valueChanged && u.wasNeverStored(lost.ledgerValue):
		return "defaults that a write during the update showed and did not store"
	case u.isDroppedByWebhook(lost.ledgerValue):
		return "values that a webhook converted into a field that goes"
	case violation == lossNotInBackup && !u.canBeFenced(lost.ledgerValue):
		return "accepted losses that no fence could keep out"
	}
	return ""
}

// canBeFenced is false of an undeclared key, and of a list or a status, where the API server would refuse unchanged values too.
func (u *crdUpdate) canBeFenced(known ledgerValue) bool {
	isUndeclared := slices.ContainsFunc(u.before.Versions, func(v crdVersion) bool { return u.pathIn(u.before, v, known).isFreeForm(v) })
	return !isUndeclared && !known.path.isInList() && known.path[0] != "status"
}

// wasNeverStored is true of the window that no client can avoid. A write during the update can show
// an old default that it did not store, since the API server adds it on reading.
func (u *crdUpdate) wasNeverStored(known ledgerValue) bool {
	isDefaultAt := func(version *crdVersion) bool {
		return version != nil && u.pathIn(u.before, *version, known).isDefault(*version, known.value)
	}
	return isDefaultAt(new(storageOf(u.before))) && (known.path[0] == "status" || !isDefaultAt(versionIn(u.before, known.version)))
}

// isDroppedByWebhook is true of a value that the source cannot store, and that did not reach the old storage version unconverted.
func (u *crdUpdate) isDroppedByWebhook(known ledgerValue) bool {
	stored := storageOf(u.before).Name
	return u.converted && !u.stores(u.source, known) &&
		(known.version != stored || storageOf(u.source).Name != stored || !serves(u.source, stored))
}

func (l loss) String() string {
	when, now, how := "before", "gone", "at every served version"
	if l.recent {
		when = "during"
	}
	if l.changed {
		now = compactJSON(l.now)
	}
	if l.writtenAt != "" {
		how = "after a write-back at " + l.writtenAt
	}
	return fmt.Sprintf("%s of %s was %s, shown at %s %s the update, and is %s %s", l.path, l.object, compactJSON(l.value),
		l.version, when, now, how)
}
