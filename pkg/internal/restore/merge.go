package restore

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// valueResult is what became of one lost value.
type valueResult string

const (
	putBack     valueResult = "it was put back"
	isThere     valueResult = "it is there"
	setSince    valueResult = "another value has been set since"
	goneSince   valueResult = "what held it has been removed since"
	listChanged valueResult = "its list has changed, and nothing tells which item it belongs to"
)

// merger puts the lost values of one saved object into the live one.
type merger struct {
	saved harm.Object
	// read is the saved object as the API server would show it now.
	read harm.Object
	// lost are the locations to restore, and allLost those at which the live object may differ for the loss.
	lost, allLost []backup.Location
	root          *structuralschema.Structural
	// isConverted means that a webhook converts the object, and may leave out a field that the loss has emptied.
	isConverted bool
}

func newMerger(f *form, schema *validate.Schema) merger {
	return merger{
		saved: f.Object, read: schema.Read(f.Object), lost: f.lost, allLost: slices.Concat(f.lost, f.allLost),
		root: schema.Structural,
	}
}

// into changes live, and returns a valueResult for each lost location.
func (m merger) into(live harm.Object) (results []valueResult) {
	before := runtime.DeepCopyJSON(live)
	for _, location := range m.lost {
		results = append(results, m.put(place{saved: m.saved, read: m.read, before: before, live: live, node: m.root}, location))
	}
	return results
}

// place is the same spot in each form of the object. Before is live, as it was read.
type place struct {
	saved, read, before, live any
	node                      *structuralschema.Structural
	at                        backup.Location
}

// down takes the key in the saved object, and the one in the live object, which differ for an item that has moved.
func (p place) down(savedKey, liveKey string) (next place, found bool) {
	next.saved, _ = childOf(p.saved, savedKey)
	next.read, _ = childOf(p.read, savedKey)
	next.live, _ = childOf(p.live, liveKey)
	next.before, found = childOf(p.before, liveKey)
	next.at = append(slices.Clip(p.at), savedKey)
	if p.node != nil {
		next.node = p.node.Items
		if property, isDeclared := p.node.Properties[savedKey]; isDeclared {
			next.node = &property
		} else if p.node.AdditionalProperties != nil {
			next.node = p.node.AdditionalProperties.Structural
		}
	}
	return next, found
}

func (m merger) put(p place, rest backup.Location) valueResult {
	key := rest[0]
	if _, isSaved := childOf(p.saved, key); !isSaved {
		return isThere // the backup has been edited, and has nothing to put there
	}
	if typeOf(p.saved) != typeOf(p.before) {
		return setSince
	}
	if _, isList := p.saved.([]any); isList {
		position, why := m.findItem(p, key)
		if why != "" {
			return why
		}
		item, _ := p.down(key, position)
		if len(rest) == 1 {
			return cmp.Or(sameOr(item), listChanged)
		}
		return m.put(item, rest[1:])
	}
	child, isPresent := p.down(key, key)
	_, isItemLost := child.saved.([]any)
	switch byDefault, hasDefault := validate.DefaultOf(child.node); {
	case len(rest) == 2 && isItemLost && isPresent:
		return m.putItems(p, child, key)
	case len(rest) > 1 && !isPresent && (!m.isConverted || !m.isAllLost(child.saved, child.at)):
		return goneSince
	case len(rest) > 1 && isPresent:
		return m.put(child, rest[1:])
	case isPresent && sameOr(child) != "":
		return isThere
	case isPresent && (!hasDefault || !reflect.DeepEqual(child.before, byDefault)):
		return setSince
	}
	p.live.(harm.Object)[key] = runtime.DeepCopyJSONValue(child.saved)
	return putBack
}

// isAllLost reports whether a saved value holds nothing but lost ones.
func (m merger) isAllLost(saved any, at backup.Location) bool {
	if slices.ContainsFunc(m.lost, func(lost backup.Location) bool { return lost.Covers(at) }) {
		return true
	}
	fields, _ := saved.(harm.Object)
	return len(fields) > 0 && !slices.ContainsFunc(keysOf(fields), func(key string) bool {
		return !m.isAllLost(fields[key], append(slices.Clip(at), key))
	})
}

// sameOr is isThere if the live value is the saved one, and else empty.
func sameOr(p place) valueResult {
	if reflect.DeepEqual(p.before, p.saved) || reflect.DeepEqual(p.before, p.read) {
		return isThere
	}
	return ""
}

// putItems is for a list that lost whole items. It gets them back if it is otherwise as it was.
func (m merger) putItems(parent, list place, key string) valueResult {
	read, _ := list.read.([]any)
	rest := []any{}
	for i, item := range read {
		at := append(slices.Clip(list.at), strconv.Itoa(i))
		if !slices.ContainsFunc(m.lost, func(location backup.Location) bool { return slices.Equal(location, at) }) {
			rest = append(rest, item)
		}
	}
	switch {
	case sameOr(list) != "":
		return isThere
	case !reflect.DeepEqual(list.before, rest):
		return setSince
	}
	parent.live.(harm.Object)[key] = runtime.DeepCopyJSONValue(list.saved)
	return putBack
}

// findItem returns the position in the live list of a saved item. It goes by the list's keys if the schema
// has any. Otherwise the item has to hold all that it held, but for its lost values, and no other may.
func (m merger) findItem(list place, savedPosition string) (position string, why valueResult) {
	saved, _ := list.read.([]any)
	live, _ := list.before.([]any)
	i, _ := strconv.Atoi(savedPosition)
	if i >= len(saved) {
		return "", listChanged
	}
	hasKeys := list.node != nil && len(list.node.XListMapKeys) > 0
	identify := func(items []any) (identities []any) {
		for _, item := range items {
			if fields, _ := item.(harm.Object); hasKeys {
				keys := harm.Object{}
				for _, key := range list.node.XListMapKeys {
					keys[key] = fields[key]
				}
				item = keys
			}
			identities = append(identities, m.withoutLost(item, list.at))
		}
		return identities
	}
	was, is := identify(saved), identify(live)
	if reflect.DeepEqual(was, is) || !hasKeys && slices.EqualFunc(live, saved, holds) {
		return savedPosition, ""
	}

	found := positions(is, func(item any) bool { return holds(item, was[i]) })
	switch {
	case hasKeys && len(found) == 0:
		return "", goneSince
	case len(found) != 1 || len(keysOf(was[i])) == 0 && typeOf(was[i]) == "object":
		return "", listChanged
	case len(positions(was, func(item any) bool { return holds(is[found[0]], item) })) > 1:
		return "", listChanged
	}
	return strconv.Itoa(found[0]), ""
}

func positions(items []any, matches func(any) bool) (found []int) {
	for i, item := range items {
		if matches(item) {
			found = append(found, i)
		}
	}
	return found
}

// holds reports whether a value is another, or that with more fields.
func holds(value, part any) bool {
	switch part := part.(type) {
	case harm.Object:
		fields, isObject := value.(harm.Object)
		return isObject && !slices.ContainsFunc(keysOf(part), func(key string) bool { return !holds(fields[key], part[key]) })
	case []any:
		items, isList := value.([]any)
		return isList && slices.EqualFunc(items, part, holds)
	}
	return value == part
}

// withoutLost returns an item of the list at a location, less the places at which any of its items lost a value.
func (m merger) withoutLost(item any, list backup.Location) any {
	item = runtime.DeepCopyJSONValue(item)
	for _, location := range m.allLost {
		if list.Covers(location) && len(location) > len(list)+1 {
			remove(item, location[len(list)+1:])
		}
	}
	return item
}

// remove takes a position in a list to stand for all of its items.
func remove(value any, location backup.Location) {
	switch value := value.(type) {
	case harm.Object:
		if _, isList := value[location[0]].([]any); len(location) == 1 || len(location) == 2 && isList {
			delete(value, location[0])
		} else {
			remove(value[location[0]], location[1:])
		}
	case []any:
		for _, item := range value {
			if len(location) > 1 {
				remove(item, location[1:])
			}
		}
	}
}
