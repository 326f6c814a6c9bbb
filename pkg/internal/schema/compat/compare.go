package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// The API server's limit for one version.
const maxSelectableFields = 8

// Comparison is the way from a live spec to a desired one.
type Comparison struct {
	// Expanded has all that the desired spec adds, relaxes or rewords, and still accepts and keeps all that
	// the live spec does. Without findings it equals the desired spec. It shares memory with both.
	Expanded *Spec
	// Findings are what lies between Expanded and the desired spec, sorted by subject.
	Findings []Finding
	// Additions describe what Expanded gains, rewording aside.
	Additions []string
	// Notes tell of additions that change how the API server treats existing clients.
	Notes []string
}

// Options change what a comparison keeps of the live spec.
type Options struct {
	// Holds, if set, picks the findings that Expanded leaves out. It applies the others.
	Holds func(Finding) bool
	// KeepsTypes makes it a finding when a typed field becomes free-form, and not a relaxation.
	KeepsTypes bool
	// FindsScale makes a new scale subresource a finding, since it validates stored values.
	FindsScale bool
	// Caution applies while a finding is held.
	Caution Caution
}

type comparer struct {
	Options
	findings  map[string]*Finding
	additions []string
	notes     []string
	// held counts the changes that were left out so far.
	held int
}

// Compare finds the way from live to desired.
func Compare(live, desired *Spec) Comparison { return Options{}.Compare(live, desired) }

// Compare finds the way from live to desired.
func (o Options) Compare(live, desired *Spec) Comparison {
	comparison := o.compare(live, desired)
	if len(comparison.Findings) > 0 {
		comparison.Expanded = o.Caution.apply(live, comparison.Expanded)
	}
	return comparison
}

func (o Options) compare(live, desired *Spec) Comparison {
	if Equal(live, desired) {
		return Comparison{Expanded: live}
	}
	c := comparer{Options: o, findings: map[string]*Finding{}}
	expanded := *desired
	expanded.Names = c.names(live.Names, desired.Names)
	expanded.Versions = c.versions(live, desired)
	if live.Scope != desired.Scope && c.find(ScopeChanged, string(desired.Scope), "", changed(live.Scope, desired.Scope)) {
		expanded.Scope = live.Scope
	}
	switch {
	case HasWebhook(live) && !HasWebhook(desired):
		if c.find(ConversionChanged, WebhookRetired.Subject, "", "the webhook is retired") {
			expanded.Conversion = live.Conversion
		}
	case !HasWebhook(live) && HasWebhook(desired):
		c.add("adds a conversion webhook")
		c.notes = append(c.notes, "objects can be read at another version than their stored one only while the new conversion webhook answers")
	case HasWebhook(live) && !Equal(live.Conversion, desired.Conversion):
		c.add("changes how the conversion webhook is reached")
	}
	expanded.PreserveUnknownFields = desired.PreserveUnknownFields ||
		live.PreserveUnknownFields && c.holds(UnknownFieldsPruned, fieldpath.Root.String())
	return c.result(&expanded)
}

// CompareSchemas returns what is removed or tightened between two root schemas.
func CompareSchemas(from, to *Schema) []Finding {
	c := comparer{Options: Options{KeepsTypes: true}, findings: map[string]*Finding{}}
	c.schema(site{}, from, to)
	return c.result(nil).Findings
}

func (c *comparer) result(expanded *Spec) Comparison {
	slices.Sort(c.additions)
	result := Comparison{Expanded: expanded, Additions: slices.Compact(c.additions), Notes: c.notes}
	for _, finding := range c.findings {
		result.Findings = append(result.Findings, *finding)
	}
	slices.SortFunc(result.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
	})
	return result
}

func (c *comparer) holds(kind Kind, subject string) bool {
	return c.Holds == nil || c.Holds(Finding{Kind: kind, Subject: subject})
}

// find notes a finding, and reports whether it is held. The same change in several versions is one finding.
func (c *comparer) find(kind Kind, subject, version, detail string, removes ...Element) (isHeld bool) {
	if !c.holds(kind, subject) {
		return false
	}
	c.held++
	finding := &Finding{Kind: kind, Subject: subject}
	if known := c.findings[finding.ID()]; known != nil {
		finding = known
	}
	c.findings[finding.ID()] = finding
	if version != "" && !slices.Contains(finding.Versions, version) {
		finding.Versions = append(finding.Versions, version)
	}
	if !strings.Contains(finding.Detail, detail) {
		finding.Detail = strings.TrimPrefix(finding.Detail+"; "+detail, "; ")
	}
	finding.Removes = append(finding.Removes, removes...)
	return true
}

func (c *comparer) add(phrase string) { c.additions = append(c.additions, phrase) }

func changed[T ~string](from, to T) string {
	return fmt.Sprintf("%s -> %s", cmp.Or(from, "none"), cmp.Or(to, "none"))
}

// without returns the items of a that b lacks.
func without[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), sets.New(b...).Has)
}

// union keeps the live order while live has more, so that holding something back needs no write.
func union[T comparable](live, desired []T) []T {
	if len(without(live, desired)) == 0 {
		return desired
	}
	return slices.Concat(live, without(desired, live))
}

func (c *comparer) names(live, desired apiextv1.CustomResourceDefinitionNames) apiextv1.CustomResourceDefinitionNames {
	keep := func(field, live, desired string) string {
		if live != desired && c.find(NameChanged, field, "", changed(live, desired)) {
			return live
		}
		return desired
	}
	unite := func(what string, live, desired []string) []string {
		live = slices.DeleteFunc(slices.Clone(live), func(name string) bool {
			return !slices.Contains(desired, name) && !c.find(NameRemoved, name, "", what)
		})
		for _, name := range without(desired, live) {
			c.add("adds the " + what + " " + name)
		}
		return union(live, desired)
	}
	return apiextv1.CustomResourceDefinitionNames{
		Plural:     keep("plural", live.Plural, desired.Plural),
		Singular:   keep("singular", live.Singular, desired.Singular),
		Kind:       keep("kind", live.Kind, desired.Kind),
		ListKind:   keep("listKind", live.ListKind, desired.ListKind),
		ShortNames: unite("short name", live.ShortNames, desired.ShortNames),
		Categories: unite("category", live.Categories, desired.Categories),
	}
}

func (c *comparer) versions(live, desired *Spec) []Version {
	storage := StorageVersion(live)
	if next := StorageVersion(desired); next != storage && !c.find(StorageChanged, next, "", changed(storage, next)) {
		storage = next
	}
	staying := slices.DeleteFunc(VersionNames(live), func(name string) bool {
		return FindVersion(desired, name) == nil && !c.find(VersionRemoved, name, "", "", versionElements(FindVersion(live, name))...)
	})
	var versions []Version
	for _, name := range union(staying, VersionNames(desired)) {
		var version Version
		switch before, after := FindVersion(live, name), FindVersion(desired, name); {
		case before == nil:
			c.add("adds version " + name)
			version = *after
		case after == nil:
			version = *before
		default:
			version = c.version(live, desired, name)
		}
		version.Storage = name == storage
		versions = append(versions, version)
	}
	return versions
}

func (c *comparer) version(liveSpec, desiredSpec *Spec, name string) Version {
	live, desired := FindVersion(liveSpec, name), FindVersion(desiredSpec, name)
	out := *desired
	if live.Served && !desired.Served {
		out.Served = c.find(VersionUnserved, name, "", "", servedElement(name))
	} else if desired.Served && !live.Served {
		c.add("serves version " + name)
	}

	root := site{version: name}
	for _, field := range without(live.SelectableFields, desired.SelectableFields) {
		if path, err := fieldpath.Parse(field.JSONPath); err == nil && c.holds(SelectableFieldRemoved, strings.TrimPrefix(field.JSONPath, ".")) {
			root.selected = append(root.selected, path)
		}
	}
	schema := c.schema(root, RootSchema(liveSpec, name), RootSchema(desiredSpec, name))
	out.Schema = &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &schema}
	if liveSpec.PreserveUnknownFields && !desiredSpec.PreserveUnknownFields &&
		c.find(UnknownFieldsPruned, fieldpath.Root.String(), name, "spec.preserveUnknownFields is turned off") {
		// A CRD from the v1beta1 era keeps every field as it is, and may not be given defaults.
		out.Schema = live.Schema
	}
	out.Subresources = c.subresources(name, live.Subresources, desired.Subresources)
	if IgnoresStatus(desiredSpec, liveSpec, name) {
		c.notes = append(c.notes,
			"status written through the main resource will be ignored in "+name+", so clients must use the new status subresource")
	}
	out.SelectableFields = c.selectableFields(name, live.SelectableFields, desired.SelectableFields, &schema)
	return out
}

func (c *comparer) subresources(
	version string, liveRef, desiredRef *apiextv1.CustomResourceSubresources,
) *apiextv1.CustomResourceSubresources {
	var none apiextv1.CustomResourceSubresources
	live, out := ptr.Deref(liveRef, none), ptr.Deref(desiredRef, none)
	switch {
	case live.Status != nil && out.Status == nil && c.find(SubresourceRemoved, "status", version, "", subresourceElement(version, "status")):
		out.Status = live.Status
	case live.Status == nil && out.Status != nil:
		c.add("adds the status subresource")
	}
	switch {
	case live.Scale == nil && out.Scale != nil && c.FindsScale && c.find(SubresourceChanged, "scale", version, "it is new"):
		out.Scale = nil
	case live.Scale == nil && out.Scale != nil:
		c.add("adds the scale subresource")
	case live.Scale == nil:
	case out.Scale == nil && c.find(SubresourceRemoved, "scale", version, "", subresourceElement(version, "scale")),
		out.Scale != nil && !Equal(live.Scale, out.Scale) && c.find(SubresourceChanged, "scale", version, ""):
		out.Scale = live.Scale
	}
	if out == ptr.Deref(desiredRef, none) {
		return desiredRef
	}
	if out == none {
		return liveRef
	}
	return &out
}

func (c *comparer) selectableFields(version string, live, desired []apiextv1.SelectableField, schema *Schema) []apiextv1.SelectableField {
	live = slices.DeleteFunc(slices.Clone(live), func(field apiextv1.SelectableField) bool {
		return !slices.Contains(desired, field) && !c.find(SelectableFieldRemoved, strings.TrimPrefix(field.JSONPath, "."), version, "")
	})
	gone := without(live, desired)
	if len(desired)+len(gone) > maxSelectableFields && len(gone) > 0 {
		return live
	}
	for _, field := range without(desired, live) {
		// A field whose declaration or type has to wait cannot be selected by yet.
		if path, err := fieldpath.Parse(field.JSONPath); err == nil && len(c.findings) > 0 && !isSelectable(fieldpath.Find(schema, path)) {
			return live
		}
		c.add("adds selection by " + strings.TrimPrefix(field.JSONPath, "."))
	}
	return union(live, desired)
}

func isSelectable(field *Schema) bool {
	return field != nil && slices.Contains([]string{"string", "integer", "boolean"}, field.Type)
}
