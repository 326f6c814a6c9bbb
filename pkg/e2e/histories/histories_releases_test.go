package histories

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

type (
	schemaNode = apiextv1.JSONSchemaProps
	conversion = apiextv1.CustomResourceConversion
	crdSpec    = apiextv1.CustomResourceDefinitionSpec
	crdVersion = apiextv1.CustomResourceDefinitionVersion
)

var versionNames = []string{"v1alpha1", "v1beta1", "v1", "v2", "v3", "v4"}

// script is all that a seed decides of one CRD before its history runs.
type script struct {
	name     string
	releases []scriptedRelease
	// converted means that each version nests its spec under its own name, and a webhook moves it.
	converted bool
	// foreign means that another tool installs the first release.
	foreign bool
	// trimmed means that the tool leaves objects at a version, and takes it out of storedVersions.
	trimmed bool
	// tidy objects use no field that a later release lacks, so that removals go ahead.
	tidy bool
	// admitted means that an admission webhook can hold the kind's writes.
	admitted bool
}

type scriptedRelease struct {
	// versions are not nested yet. The oldest is first.
	versions []crdVersion
	crd      *fixture.CRD
	// accept means that the user pastes the accept lines of plan.
	accept bool
	// closes means that the user also accepts that free-form nodes are closed.
	closes bool
}

// dice is a seeded source of choices, schemas and values.
type dice struct{ fixture.Random }

func newDice(seed uint64) dice { return dice{fixture.NewRandom(seed)} }

func (d dice) fork() dice { return newDice(d.Uint64()) }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// newScript draws releases until isValid takes them, so that a refusal is never the source's fault.
func newScript(d dice, name string, rollouts []rollout, webhook *conversion, isValid func(*fixture.CRD) bool) *script {
	s := &script{name: name, converted: d.percent(25), foreign: d.percent(35), tidy: d.percent(45)}
	s.trimmed, s.admitted = s.foreign && d.percent(35), strings.HasPrefix(name, admittedPlural)
	for len(s.releases) < len(rollouts) {
		next := scriptedRelease{accept: d.percent(50), closes: d.percent(50)}
		next.accept = next.accept || s.trimmed // or another tool's version might just stay
		if rollouts[len(s.releases)].goesBack {
			earlier := s.releases[len(s.releases)-2]
			next.versions, next.crd = earlier.versions, earlier.crd
		} else {
			next.versions = s.nextVersions(d)
			next.crd = s.definition(next.versions)
			next.crd.Labels = rollouts[len(s.releases)].labels
			next.crd.Spec.Conversion = s.conversion(d, next.versions, webhook, len(s.releases) == len(rollouts)-1)
		}
		if s.converted {
			// Versions that differ wholly and are not converted have no values in common to keep track of.
			next.accept = next.accept && (hasWebhook(&next.crd.Spec) || len(next.versions) == 1)
		}
		if isValid(next.crd) {
			s.releases = append(s.releases, next)
		}
	}
	return s
}

func (s *script) nextVersions(d dice) []crdVersion {
	if len(s.releases) == 0 {
		return s.firstVersions(d)
	}
	last := crdSpec{Versions: s.releases[len(s.releases)-1].versions}
	versions := last.DeepCopy().Versions
	switch {
	case s.trimmed && len(s.releases) == 1:
		versions = versions[1:]
	case d.percent(55):
		versions = d.changeVersions(versions)
	default:
		d.changeSchemas(versions)
	}
	for range d.IntN(3) {
		d.changeSchemas(versions)
	}
	return versions
}

func (s *script) firstVersions(d dice) []crdVersion {
	root := d.Schema()
	root.Properties["status"] = *fixture.Schema("{type: object, properties: {a: {type: string}}}")
	for range 2 {
		d.addField(root)
	}
	d.changeLimit(root)
	first := crdVersion{
		Name: oneOf(d, versionNames[:3]...), Served: true, Storage: true,
		Schema: &apiextv1.CustomResourceValidation{OpenAPIV3Schema: root},
	}
	if d.percent(50) {
		toggleStatus(&first)
	}
	versions := []crdVersion{first}
	if s.trimmed || d.percent(50) {
		versions = d.addVersion(versions)
		if s.trimmed || d.percent(50) {
			storeAt(versions, 1)
		}
	}
	return versions
}

func (d dice) changeVersions(versions []crdVersion) []crdVersion {
	if len(versions) == 1 || len(versions) == 2 && d.percent(30) {
		versions = d.addVersion(versions)
	}
	newest := len(versions) - 1
	if d.percent(65) {
		storeAt(versions, newest)
	}
	switch d.IntN(5) {
	case 0:
		versions[0].Served = !versions[0].Served
	case 1, 2:
		if versions[0].Storage {
			storeAt(versions, newest)
		}
		versions = versions[1:]
	}
	return versions
}

func (d dice) addVersion(versions []crdVersion) []crdVersion {
	added := versions[len(versions)-1].DeepCopy()
	added.Name, added.Storage = versionNames[slices.Index(versionNames, added.Name)+1], false
	for range d.IntN(3) {
		d.changeVersion(added)
	}
	return append(versions, *added)
}

func storeAt(versions []crdVersion, index int) {
	for i := range versions {
		versions[i].Storage = i == index
	}
}

// changeSchemas makes one change, to one version or to all.
func (d dice) changeSchemas(versions []crdVersion) {
	seed, only, all := d.Uint64(), d.IntN(len(versions)), d.percent(65)
	for i := range versions {
		if all || i == only {
			newDice(seed).changeVersion(&versions[i])
		}
	}
}

func (d dice) changeVersion(version *crdVersion) {
	root := version.Schema.OpenAPIV3Schema
	switch roll := d.IntN(100); {
	case roll < 26:
		d.removeField(root)
	case roll < 36:
		d.addField(root)
	case roll < 52:
		d.changeLimit(root)
	case roll < 64:
		d.editField(root, func(parent *schemaNode, name string) { parent.Properties[name] = d.field() })
	case roll < 72:
		d.changeDefault(root)
	case roll < 77:
		toggleStatus(version)
	case roll < 80:
		toggleScale(version)
	case roll < 86:
		d.Revalidate(root)
	default:
		changed := d.Change(root)
		for name, top := range changed.Properties {
			if top.Type == "object" && top.Default == nil && !top.Nullable {
				root.Properties[name] = top
			}
		}
	}
}

func toggleStatus(version *crdVersion) {
	if version.Subresources != nil {
		version.Subresources = nil
		return
	}
	version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
}

func toggleScale(version *crdVersion) {
	if version.Subresources == nil {
		toggleStatus(version)
	}
	if version.Subresources.Scale != nil {
		version.Subresources.Scale = nil
		return
	}
	version.Subresources.Scale = &apiextv1.CustomResourceSubresourceScale{
		SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas",
	}
}

func (d dice) field() schemaNode {
	return *fixture.Schema(oneOf(d,
		"{type: string}", "{type: integer}", "{type: string, default: first}", "{type: integer, default: 7}", "{type: string, nullable: true}",
		"{type: object, x-kubernetes-preserve-unknown-fields: true}",
		"{type: object, properties: {a: {type: string}, b: {type: integer, default: 7}}}",
		"{type: array, items: {type: object, properties: {a: {type: string}, b: {type: integer}}}}",
		"{type: object, additionalProperties: {type: object, properties: {a: {type: string}, c: {type: boolean}}}}"))
}

// eachObject visits the nodes below the root that can have properties, in a fixed order.
func eachObject(node *schemaNode, visit func(*schemaNode)) {
	below := func(child *schemaNode) {
		if child.Type == "object" && child.AdditionalProperties == nil {
			visit(child)
		}
		eachObject(child, visit)
	}
	for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
		child := node.Properties[name]
		below(&child)
		node.Properties[name] = child
	}
	if node.Items != nil {
		below(node.Items.Schema)
	}
	if node.AdditionalProperties != nil {
		below(node.AdditionalProperties.Schema)
	}
}

// editOne makes one of the edits that offer gives for the objects of a schema.
func (d dice) editOne(root *schemaNode, offer func(*schemaNode) []func()) {
	count := 0
	eachObject(root, func(node *schemaNode) { count += len(offer(node)) })
	chosen := d.IntN(max(1, count))
	eachObject(root, func(node *schemaNode) {
		edits := offer(node)
		if chosen >= 0 && chosen < len(edits) {
			edits[chosen]()
		}
		chosen -= len(edits)
	})
}

func (d dice) editField(root *schemaNode, edit func(parent *schemaNode, name string)) {
	d.editOne(root, func(node *schemaNode) (edits []func()) {
		for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
			edits = append(edits, func() { edit(node, name) })
		}
		return edits
	})
}

func (d dice) removeField(root *schemaNode) {
	d.editField(root, func(parent *schemaNode, name string) {
		delete(parent.Properties, name)
		parent.Required = slices.DeleteFunc(parent.Required, func(required string) bool { return required == name })
	})
}

func (d dice) addField(root *schemaNode) {
	d.editOne(root, func(node *schemaNode) (edits []func()) {
		for _, name := range []string{"a", "b", "c", "d"} {
			if _, taken := node.Properties[name]; taken {
				continue
			}
			edits = append(edits, func() {
				if node.Properties == nil {
					node.Properties = map[string]schemaNode{}
				}
				node.Properties[name] = d.field()
			})
		}
		return edits
	})
}

func (d dice) changeDefault(root *schemaNode) {
	defaults := map[string][]*apiextv1.JSON{
		"string":  {nil, {Raw: []byte(`"second"`)}, {Raw: []byte(`"third"`)}},
		"integer": {nil, {Raw: []byte("8")}, {Raw: []byte("9")}},
	}
	d.editOne(root, func(node *schemaNode) (edits []func()) {
		for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
			field := node.Properties[name]
			if defaults[field.Type] == nil {
				continue
			}
			edit := func() {
				field.Default = oneOf(d, defaults[field.Type]...)
				node.Properties[name] = field
			}
			edits = append(edits, edit)
			if field.Default != nil {
				edits = append(edits, edit, edit, edit) // changing a default is riskier than adding one
			}
		}
		return edits
	})
}

// limits overlap in part, so that any two of a type refuse some value together, and each takes some that the other refuses.
var limits = map[string][]string{
	"integer": {"minimum: 0, maximum: 2", "minimum: 2, maximum: 3", "multipleOf: 2", rule("self < 3"), rule("self >= 2 && self < 100")},
	"string":  {"maxLength: 2", "minLength: 2, maxLength: 3", "pattern: ^a", rule("size(self) < 3"), rule("self.contains('b')")},
}

func rule(text string) string { return `x-kubernetes-validations: [{rule: "` + text + `"}]` }

// changeLimit gives a field of the spec other validation, and mostly one that has some.
func (d dice) changeLimit(root *schemaNode) {
	spec := &schemaNode{Properties: map[string]schemaNode{"spec": root.Properties["spec"]}}
	d.editOne(spec, func(node *schemaNode) (edits []func()) {
		for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
			field := node.Properties[name]
			if limits[field.Type] == nil {
				continue
			}
			weight := 1
			if field.Title != "" {
				weight = 20
			}
			edits = append(edits, slices.Repeat([]func(){func() {
				limit := oneOf(d, limits[field.Type]...)
				node.Properties[name] = *fixture.Schema(fmt.Sprintf("{type: %s, title: limited, %s}", field.Type, limit))
			}}, weight)...)
		}
		return edits
	})
}

func (s *script) definition(versions []crdVersion) *fixture.CRD {
	crd := fixture.New(s.name, versions...)
	for i, version := range crd.Spec.Versions {
		crd.Spec.Versions[i].Storage = versions[i].Storage
		if s.converted {
			top := version.Schema.OpenAPIV3Schema.Properties
			top["spec"] = schemaNode{Type: "object", Properties: map[string]schemaNode{version.Name: top["spec"]}}
		}
	}
	return crd
}

// conversion has the webhook come with the second version. The last release may retire it.
func (s *script) conversion(d dice, versions []crdVersion, webhook *conversion, isLast bool) *conversion {
	if !s.converted || len(s.releases) == 0 && len(versions) == 1 {
		return nil
	}
	if len(s.releases) == 0 {
		return webhook
	}
	before := &s.releases[len(s.releases)-1].crd.Spec
	if isLast && hasWebhook(before) && versionIn(before, versions[len(versions)-1].Name) != nil && d.percent(45) {
		return &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
	}
	return webhook
}

func hasWebhook(spec *crdSpec) bool {
	return spec.Conversion != nil && spec.Conversion.Strategy == apiextv1.WebhookConverter
}

func versionIn(spec *crdSpec, name string) *crdVersion {
	if i := slices.IndexFunc(spec.Versions, func(v crdVersion) bool { return v.Name == name }); i >= 0 {
		return &spec.Versions[i]
	}
	return nil
}

func serves(spec *crdSpec, name string) bool {
	version := versionIn(spec, name)
	return version != nil && version.Served
}

func storageOf(spec *crdSpec) crdVersion {
	return spec.Versions[slices.IndexFunc(spec.Versions, func(v crdVersion) bool { return v.Storage })]
}

func servedOf(versions []crdVersion) []crdVersion {
	return slices.DeleteFunc(slices.Clone(versions), func(v crdVersion) bool { return !v.Served })
}
