package harm

import (
	"cmp"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Report is the harm that an inspection found, by finding id. An empty one means harmless.
type Report map[string]*Tally

// Tally is the harm that one finding would do.
type Tally struct {
	Finding compat.Finding
	// Effect is the worst of the effects.
	Effect Effect
	Count  int
	// Objects are names, in the order read.
	Objects []string
	// Places are sorted, the worst effect first.
	Places      []*Place
	InMigration bool
	// FailsClients is true if it is of any of the harms.
	FailsClients bool
	// Refusal is why the first object that cannot be rewritten is refused.
	Refusal *field.Error
	// WrongTypes are the paths of the values that no longer fit their type.
	WrongTypes []fieldpath.Path
}

// Place is one effect at one path.
type Place struct {
	Path   fieldpath.Path `json:"path"`
	Effect Effect         `json:"effect"`
	// Count is the number of objects, and Empty that of those whose values there are all empty.
	Count int `json:"count"`
	Empty int `json:"empty,omitempty"`
	// Managers are the field managers that set the values.
	Managers []string `json:"managers,omitempty"`
	Objects  []string `json:"objects,omitempty"`
	// Values are by object. A path through a list or a map can have several.
	Values map[string][]any `json:"values,omitempty"`
}

// Detail is how much a Report keeps.
type Detail int

const (
	// Brief keeps a few names and places, so that memory is bounded.
	Brief Detail = iota
	// Full keeps every name, place and field manager.
	Full
	// WithValues also keeps the values.
	WithValues
)

const (
	briefNames = 5
	// Undeclared keys make places as many as the objects.
	briefPlaces = 16
)

var worstFirst = []Effect{CannotBeRewritten, LosesValue, ChangesValue, BecomesInvalid}

func compareEffects(a, b Effect) int {
	return slices.Index(worstFirst, a) - slices.Index(worstFirst, b)
}

// Add counts the harms of one object.
func (r Report) Add(name string, object Object, harms []Harm, detail Detail) {
	tallied, filled := map[*Tally]bool{}, map[*Place]bool{}
	keep := func(names []string) []string {
		if detail == Brief && len(names) >= briefNames {
			return names
		}
		return append(names, name)
	}
	for _, harm := range harms {
		tally := r.tally(harm)
		if !tallied[tally] {
			tallied[tally], tally.Count, tally.Objects = true, tally.Count+1, keep(tally.Objects)
		}
		if harm.Effect == CannotBeRewritten && tally.Refusal == nil {
			tally.Refusal = harm.Error
		}
		if harm.WrongType && !slices.Contains(tally.WrongTypes, harm.Path) {
			tally.WrongTypes = append(tally.WrongTypes, harm.Path)
		}
		place := tally.place(harm, detail)
		if _, isCounted := filled[place]; !isCounted {
			place.Count, place.Objects = place.Count+1, keep(place.Objects)
			if detail != Brief {
				place.Managers = slices.Compact(slices.Sorted(slices.Values(append(place.Managers, managersOf(object, harm.Path)...))))
			}
		}
		hasValue := harm.Effect == LosesValue || harm.Effect == ChangesValue
		filled[place] = filled[place] || !hasValue || !isEmpty(harm.Value)
		if detail == WithValues && hasValue {
			if place.Values == nil {
				place.Values = map[string][]any{}
			}
			place.Values[name] = append(place.Values[name], harm.Value)
		}
	}
	for place, isFilled := range filled {
		if !isFilled {
			place.Empty++
		}
	}
}

func (r Report) tally(harm Harm) *Tally {
	id := harm.Finding.ID()
	if r[id] == nil {
		r[id] = &Tally{Finding: harm.Finding, Effect: harm.Effect}
	}
	if compareEffects(harm.Effect, r[id].Effect) < 0 {
		r[id].Effect = harm.Effect
	}
	r[id].InMigration = r[id].InMigration || harm.InMigration
	r[id].FailsClients = r[id].FailsClients || harm.FailsClients
	return r[id]
}

// place keeps the first places in sort order, so that the result does not depend on map order.
func (t *Tally) place(harm Harm, detail Detail) *Place {
	place := &Place{Path: harm.Path, Effect: harm.Effect}
	i, found := slices.BinarySearchFunc(t.Places, place, comparePlaces)
	if found {
		return t.Places[i]
	}
	if t.Places = slices.Insert(t.Places, i, place); detail == Brief {
		t.Places = t.Places[:min(len(t.Places), briefPlaces)]
	}
	return place
}

// Paths returns the places that have the tally's worst effect.
func (t *Tally) Paths() (paths []fieldpath.Path) {
	for _, place := range t.Places {
		if place.Effect == t.Effect {
			paths = append(paths, place.Path)
		}
	}
	return paths
}

// isEmpty is true of null, and of an empty string, list or object.
func isEmpty(value any) bool {
	switch value.(type) {
	case string, []any, Object:
		return reflect.ValueOf(value).Len() == 0
	}
	return value == nil
}

// LosesValueNear reports whether a value is lost at, above or below path.
func (r Report) LosesValueNear(path fieldpath.Path) bool {
	for _, tally := range r {
		if slices.ContainsFunc(tally.Places, func(place *Place) bool {
			return place.Effect == LosesValue && (path.Covers(place.Path) || place.Path.Covers(path))
		}) {
			return true
		}
	}
	return false
}

// With returns the tally with the places that an earlier one had, and it lacks. Either may be nil.
func (t *Tally) With(earlier *Tally) *Tally {
	if t == nil || earlier == nil {
		return cmp.Or(t, earlier)
	}
	both := *t
	both.Places, both.Objects = slices.Clone(t.Places), slices.Clone(t.Objects)
	listed := sets.New(t.Objects...)
	for _, place := range earlier.Places {
		if i, found := slices.BinarySearchFunc(both.Places, place, comparePlaces); !found {
			both.Places = slices.Insert(both.Places, i, place)
			both.Objects = append(both.Objects, sets.List(sets.New(place.Objects...).Difference(listed))...)
			listed.Insert(place.Objects...)
		}
	}
	both.Count, both.Effect = max(both.Count, len(both.Objects)), both.Places[0].Effect
	return &both
}

func comparePlaces(a, b *Place) int {
	return cmp.Or(compareEffects(a.Effect, b.Effect), cmp.Compare(a.Path, b.Path))
}
