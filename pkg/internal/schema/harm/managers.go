package harm

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// entry is one of an object's managedFields.
type entry struct {
	manager, apiVersion string
	operation           metav1.ManagedFieldsOperationType
	// fields is a fieldsV1 tree.
	fields Object
}

// entriesOf copies nothing. GetManagedFields would convert every tree, which takes longer than judging the object.
func entriesOf(object Object) (entries []entry) {
	listed, _, _ := unstructured.NestedFieldNoCopy(object, "metadata", "managedFields")
	list, _ := listed.([]any)
	for _, item := range list {
		raw, _ := item.(Object)
		manager, _ := raw["manager"].(string)
		apiVersion, _ := raw["apiVersion"].(string)
		operation, _ := raw["operation"].(string)
		fields, _ := raw["fieldsV1"].(Object)
		entries = append(entries, entry{manager, apiVersion, metav1.ManagedFieldsOperationType(operation), fields})
	}
	return entries
}

// managersOf returns the field managers that own a value at path.
func managersOf(object Object, path fieldpath.Path) (managers []string) {
	for _, owner := range entriesOf(object) {
		if len(owner.fields) > 0 && owns(owner.fields, path.Steps()) {
			managers = append(managers, owner.manager)
		}
	}
	return managers
}

// owns follows steps through a fieldsV1 tree. A leaf owns all that is under it, as in an atomic list.
func owns(fields Object, steps []fieldpath.Step) bool {
	if len(steps) == 0 || len(fields) == 0 {
		return true
	}
	for key, value := range fields {
		name, isField := strings.CutPrefix(key, "f:")
		fits := map[fieldpath.StepKind]bool{
			fieldpath.Field: isField && name == steps[0].Name, fieldpath.Values: isField, fieldpath.Items: !isField && key != ".",
		}
		if child, _ := value.(Object); fits[steps[0].Kind] && owns(child, steps[1:]) {
			return true
		}
	}
	return false
}

// fieldsOf returns the fieldsV1 tree of a manager that owns all of an object. A webhook may park
// values in labels and annotations, so those count.
func fieldsOf(object Object, schema *node) Object {
	fields := fieldTree(part{value: Content(object), schema: schema})
	meta, _ := object["metadata"].(Object)
	fields["f:metadata"] = fieldTree(part{value: Object{"annotations": meta["annotations"], "labels": meta["labels"]}})
	return fields
}

func fieldTree(whole part) Object {
	tree := Object{}
	for _, child := range whole.parts() {
		tree[child.name] = fieldTree(child)
	}
	return tree
}

// part is a value that a field manager can own by itself. Its name is its key in a fieldsV1 tree.
type part struct {
	name   string
	path   fieldpath.Path
	value  any
	schema *node
}

// parts returns those one level down. An atomic value has none.
func (p part) parts() (parts []part) {
	if isAtomic(p.value, p.schema) {
		return nil
	}
	object, _ := p.value.(Object)
	for key, value := range object {
		schema, path := member(p.schema, p.path, key)
		parts = append(parts, part{"f:" + key, path, value, schema})
	}
	list, _ := p.value.([]any)
	for _, value := range list {
		parts = append(parts, part{itemName(value, p.schema), p.path.Items(), value, p.schema.Items})
	}
	return parts
}

func itemName(value any, list *node) string {
	if len(list.XListMapKeys) == 0 {
		return "v:" + spellJSON(value)
	}
	fields, _ := value.(Object)
	keys := Object{}
	for _, key := range list.XListMapKeys {
		keys[key] = fields[key]
	}
	return "k:" + spellJSON(keys)
}

// isAtomic reports whether server-side apply takes a value as a whole.
func isAtomic(value any, schema *node) bool {
	switch value.(type) {
	case Object:
		return schema != nil && ptr.Deref(schema.XMapType, "") == "atomic"
	case []any:
		return schema == nil || ptr.Deref(schema.XListType, "atomic") == "atomic"
	}
	return true
}

// spellJSON cannot fail on what was decoded from JSON.
func spellJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
