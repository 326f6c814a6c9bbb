package restore

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

func TestOnlyLostValuesArePutBack(t *testing.T) {
	const (
		fields = "size: {type: integer}, colour: {type: string}"
		item   = "{type: object, required: [name], properties: {name: {type: string}, " + fields + "}}"
		keyed  = "ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: " + item + "}"
		plain  = "ports: {type: array, items: " + item + "}"
		saved  = "ports: [{name: a, size: 1, colour: red}, {name: b, size: 2, colour: blue}]"
		twins  = "ports: [{name: a, colour: red}, {name: a, colour: blue}]"
		both   = "spec.ports.0.colour spec.ports.1.colour"
	)
	for name, test := range map[string]struct {
		schema, saved, lost, live string
		// want is the live object if it is empty.
		want    string
		results []valueResult
	}{
		"a later edit stays": {fields, "size: 1, colour: red", "spec.colour", "size: 2", "size: 2, colour: red",
			[]valueResult{putBack}},
		"a field that was removed since stays away": {fields, "size: 1, colour: red", "spec.colour", "", "colour: red", []valueResult{putBack}},
		"a value that was set since stays":          {fields, "colour: red", "spec.colour", "colour: blue", "", []valueResult{setSince}},
		"a second run finds it there":               {fields, "colour: red", "spec.colour", "colour: red", "", []valueResult{isThere}},
		"a default is no value that was set": {
			"colour: {type: string, default: grey}", "colour: red", "spec.colour", "colour: grey", "colour: red", []valueResult{putBack}},
		"what held it was removed": {plain, saved, both, "", "", []valueResult{goneSince, goneSince}},
		"items are found by their keys": {keyed, saved, both, "ports: [{name: c}, {name: b, size: 9}, {name: a}]",
			"ports: [{name: c}, {name: b, size: 9, colour: blue}, {name: a, colour: red}]", []valueResult{putBack, putBack}},
		"an item with a key was removed": {keyed, saved, both, "ports: [{name: b}]", "ports: [{name: b, colour: blue}]",
			[]valueResult{goneSince, putBack}},
		"items without keys are found by all else that they hold": {plain, saved, both, "ports: [{name: b, size: 2}, {name: a, size: 1}]",
			"ports: [{name: b, size: 2, colour: blue}, {name: a, size: 1, colour: red}]", []valueResult{putBack, putBack}},
		"an item without a key was edited": {plain, saved, both, "ports: [{name: a, size: 7}, {name: b, size: 2}]",
			"ports: [{name: a, size: 7}, {name: b, size: 2, colour: blue}]", []valueResult{listChanged, putBack}},
		"an item without a key gained a field": {plain, "ports: [{name: a, colour: red}]", "spec.ports.0.colour",
			"ports: [{name: b}, {name: a, size: 1}]",
			"ports: [{name: b}, {name: a, size: 1, colour: red}]", []valueResult{putBack}},
		"and a new one looks as it did": {plain, "ports: [{name: a, colour: red}]", "spec.ports.0.colour",
			"ports: [{name: a, size: 1}, {name: a}]",
			"", []valueResult{listChanged}},
		"items that look alike go by position in an unchanged list": {
			plain, twins, both, "ports: [{name: a}, {name: a}]", twins, []valueResult{putBack, putBack}},
		"one of two items that look alike was removed": {plain, twins, both, "ports: [{name: a}]", "", []valueResult{listChanged, listChanged}},
		"a list lost whole items": {"all: {type: array, items: {x-kubernetes-int-or-string: true}}", "all: [1, a, 2]", "spec.all.1",
			"all: [1, 2]", "all: [1, a, 2]", []valueResult{putBack}},
		"such a list was edited since": {"all: {type: array, items: {x-kubernetes-int-or-string: true}}", "all: [1, a, 2]", "spec.all.1",
			"all: [2]", "", []valueResult{setSince}},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := validate.New(fixture.Version("v1", test.schema).Schema.OpenAPIV3Schema)
			require.NoError(t, err)
			object := func(spec string) harm.Object { return fixture.Object("widgets.example.com", "v1", "a", spec).Object }
			var lost []backup.Location
			for location := range strings.FieldsSeq(test.lost) {
				lost = append(lost, strings.Split(location, "."))
			}
			live := object(test.live)
			assert.Equal(t, test.results,
				newMerger(&form{Unstructured: &unstructured.Unstructured{Object: object(test.saved)}, lost: lost}, schema).into(live))
			assert.Equal(t, object(cmp.Or(test.want, test.live)), live)
		})
	}
}

func TestAFieldThatAWebhookLeftOutComesBackWithItsLostValues(t *testing.T) {
	schema, err := validate.New(
		fixture.Version("v1", "tls: {type: object, x-kubernetes-preserve-unknown-fields: true}").Schema.OpenAPIV3Schema,
	)
	require.NoError(t, err)
	for saved, want := range map[string]valueResult{"{key: a}": putBack, "{key: a, mode: strict}": goneSince} {
		object, live := fixture.Content("{spec: {tls: "+saved+"}}"), fixture.Content("{spec: {}}")
		m := newMerger(&form{Unstructured: &unstructured.Unstructured{Object: object}, lost: []backup.Location{{"spec", "tls", "key"}}}, schema)
		m.isConverted = true
		assert.Equal(t, []valueResult{want}, m.into(live), saved)
		assert.Equal(t, want == putBack, assert.ObjectsAreEqual(object, live), saved)
	}
}
