package harm

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// No schema tells what a conversion webhook does with a value. One that does not show in its own
// place after a conversion is moved, respelt or dropped. It is dropped if changing it changes nothing.

// probesPerPath bounds the dry runs of an inspection, whatever the number of objects.
const probesPerPath = 3

// Outcome is what an edit at one version does to the object at another.
type Outcome int

const (
	// Untold means that the API server or the webhook did not take the edit.
	Untold Outcome = iota
	// Shows means that the edit changes the converted object.
	Shows
	// HasNoEffect means that it does not.
	HasNoEffect
	// DoesNotFit means that the converted object has fields which its version does not declare.
	DoesNotFit
)

// Probe asks whether an edit of an object changes any of some fields at another version.
type Probe struct {
	Object Object
	// Edit changes a copy of the object, or of a later state of it, in place.
	Edit func(Object)
	// Fields is a tree as managedFields spell it, at APIVersion.
	APIVersion string
	Fields     Object
}

// Prober answers a Probe by a dry run.
type Prober func(Probe) (Outcome, error)

// conversion is the way from one version to another.
type conversion struct{ from, to string }

// convertedPath is a path of the version that a conversion starts from.
type convertedPath struct {
	conversion
	path fieldpath.Path
}

// probed is what the probes so far have told of one path.
type probed struct {
	probes  int
	outcome Outcome
}

// dropped returns the strays that the conversion drops. A value that shows nowhere counts as dropped
// until a probe shows its effect. One that has its like under another name counts as moved until a probe shows none.
func (j *Judge) dropped(views Views, way conversion, strays strays, prober Prober) (lost []stray, err error) {
	for _, path := range slices.Sorted(maps.Keys(strays)) {
		key := convertedPath{way, path}
		known := j.probed[key]
		if known.outcome != Shows && known.probes < probesPerPath {
			outcome, err := j.probePath(views, key, strays[path], prober)
			if err != nil && slices.ContainsFunc(strays[path], func(s stray) bool { return s.hasVanished && !isZero(s.value) }) {
				return nil, err
			}
			known.probes++
			if outcome != Untold {
				known.outcome = outcome
			}
			j.probed[key] = known
		}
		for _, s := range strays[path] {
			// Webhooks omit zero values, which is no loss. A schema that prunes one is another matter.
			isDropped := known.outcome == HasNoEffect || known.outcome == Untold && s.hasVanished
			if isDropped && !isZero(s.value) || known.outcome == DoesNotFit && s.hasVanished {
				lost = append(lost, s)
			}
		}
	}
	return lost, nil
}

// probePath tries both taking the values out and changing them, since validation or the webhook may undo or refuse either.
func (j *Judge) probePath(views Views, at convertedPath, strays []stray, prober Prober) (outcome Outcome, err error) {
	stored, converted, steps := views[at.from], j.withoutBorrowed(views, at.to), at.path.Steps()
	// A webhook may carry over some items of a list and drop others, so those that it carries stay as they are.
	var carried []any
	valuesAt(stored, steps, func(value any) {
		if !slices.ContainsFunc(strays, func(s stray) bool { return reflect.DeepEqual(s.value, value) }) {
			carried = append(carried, value)
		}
	})
	probe := Probe{Object: stored, Fields: fieldsOf(converted, j.shapes[at.to])}
	probe.APIVersion, _ = converted["apiVersion"].(string)
	for _, change := range []change{remove, next(nodeAt(j.shapes[at.from], at.path)), previous} {
		probe.Edit = func(object Object) {
			editAt(object, steps, func(value any) (any, bool) {
				if slices.ContainsFunc(carried, func(other any) bool { return reflect.DeepEqual(other, value) }) {
					return value, true
				}
				return change(value)
			})
		}
		answer, err := prober(probe)
		switch {
		case err != nil:
			return Untold, err
		case answer == Shows || answer == DoesNotFit || answer == HasNoEffect && outcome == HasNoEffect:
			return answer, nil
		case answer == HasNoEffect:
			outcome = answer
		}
	}
	return outcome, nil
}

// change returns what to put in the place of a value, or that the value is to go.
type change func(value any) (changed any, keep bool)

func remove(any) (any, bool) { return nil, false }

// next picks another value of the schema's enum, or else a larger one.
func next(schema *node) change {
	return func(value any) (any, bool) {
		if schema != nil && schema.ValueValidation != nil {
			for _, allowed := range schema.ValueValidation.Enum {
				if allowed.Object != nil && !reflect.DeepEqual(allowed.Object, value) {
					return allowed.Object, true
				}
			}
		}
		switch value := value.(type) {
		case string:
			return "1" + value, true
		case int64:
			return value + 1, true
		case float64:
			return value + 1, true
		case bool:
			return !value, true
		}
		return nil, false
	}
}

// previous is for a value that validation does not let grow. A string keeps its length and its form.
func previous(value any) (any, bool) {
	switch value := value.(type) {
	case string:
		i := strings.LastIndexAny(value, "123456789")
		if i < 0 {
			i = strings.LastIndexFunc(value, func(r rune) bool { return 'a' < r && r <= 'z' || 'A' < r && r <= 'Z' })
		}
		if i >= 0 {
			return value[:i] + string(rune(value[i]-1)) + value[i+1:], true
		}
	case int64:
		return value - 1, true
	case float64:
		return value - 1, true
	}
	return value, true
}

// editAt changes or removes, in place, all that value holds at the end of steps.
func editAt(value any, steps []fieldpath.Step, change change) (edited any, keep bool) {
	if len(steps) == 0 {
		return change(value)
	}
	switch value := value.(type) {
	case Object:
		for key, child := range value {
			if steps[0].Kind == fieldpath.Values || steps[0].Kind == fieldpath.Field && steps[0].Name == key {
				if value[key], keep = editAt(child, steps[1:], change); !keep {
					delete(value, key)
				}
			}
		}
	case []any:
		items := []any{}
		for _, child := range value {
			if child, keep := editAt(child, steps[1:], change); keep {
				items = append(items, child)
			}
		}
		return items, true
	}
	return value, true
}
