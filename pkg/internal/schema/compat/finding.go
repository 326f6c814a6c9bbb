// Package compat compares two CRD specs. It tells what the newer one adds, what it takes away,
// and which spec holds both. It does no I/O and never changes its arguments.
package compat

import (
	"fmt"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Kind is a class of change that removes or tightens something.
type Kind string

// The kinds whose subject is a field path.
const (
	FieldRemoved           Kind = "FieldRemoved"
	FieldTyped             Kind = "FieldTyped"
	TypeChanged            Kind = "TypeChanged"
	RequiredAdded          Kind = "RequiredAdded"
	EnumValueRemoved       Kind = "EnumValueRemoved"
	EnumAdded              Kind = "EnumAdded"
	BoundTightened         Kind = "BoundTightened"
	PatternChanged         Kind = "PatternChanged"
	FormatChanged          Kind = "FormatChanged"
	NullableRemoved        Kind = "NullableRemoved"
	DefaultChanged         Kind = "DefaultChanged"
	ListTypeChanged        Kind = "ListTypeChanged"
	MapTypeChanged         Kind = "MapTypeChanged"
	UnknownFieldsPruned    Kind = "UnknownFieldsPruned"
	RuleAdded              Kind = "RuleAdded"
	SchemaChanged          Kind = "SchemaChanged"
	SelectableFieldRemoved Kind = "SelectableFieldRemoved"
)

// The kinds whose subject is a version or another name.
const (
	VersionRemoved     Kind = "VersionRemoved"
	VersionUnserved    Kind = "VersionUnserved"
	StorageChanged     Kind = "StorageChanged"
	SubresourceRemoved Kind = "SubresourceRemoved"
	SubresourceChanged Kind = "SubresourceChanged"
	NameRemoved        Kind = "NameRemoved"
	NameChanged        Kind = "NameChanged"
	ScopeChanged       Kind = "ScopeChanged"
	ConversionChanged  Kind = "ConversionChanged"
)

var kinds = map[Kind]struct {
	phrase   string
	inSchema bool
}{
	FieldRemoved:           {"removes %s", true},
	FieldTyped:             {"declares %s, which was free-form", true},
	TypeChanged:            {"changes the type of %s", true},
	RequiredAdded:          {"requires %s", true},
	EnumValueRemoved:       {"removes an enum value of %s", true},
	EnumAdded:              {"limits %s to an enum", true},
	BoundTightened:         {"tightens a bound of %s", true},
	PatternChanged:         {"changes the pattern of %s", true},
	FormatChanged:          {"changes the format of %s", true},
	NullableRemoved:        {"forbids null at %s", true},
	DefaultChanged:         {"changes the default of %s", true},
	ListTypeChanged:        {"changes the list type of %s", true},
	MapTypeChanged:         {"changes the map type of %s", true},
	UnknownFieldsPruned:    {"prunes undeclared fields of %s", true},
	RuleAdded:              {"adds a CEL rule to %s", true},
	SchemaChanged:          {"changes the validation of %s", true},
	SelectableFieldRemoved: {"stops selection by %s", false},
	VersionRemoved:         {"removes version %s", false},
	VersionUnserved:        {"stops serving version %s", false},
	StorageChanged:         {"moves storage to version %s", false},
	SubresourceRemoved:     {"removes the %s subresource", false},
	SubresourceChanged:     {"changes the %s subresource", false},
	NameRemoved:            {"removes the short name or category %s", false},
	NameChanged:            {"changes names.%s", false},
	ScopeChanged:           {"changes the scope to %s", false},
	ConversionChanged:      {"changes conversion to %s", false},
}

// InSchema reports whether findings of this kind change how objects are pruned or validated.
func (k Kind) InSchema() bool { return kinds[k].inSchema }

// Prunes reports whether findings of this kind can make the API server drop a value.
func (k Kind) Prunes() bool {
	return k == FieldRemoved || k == FieldTyped || k == TypeChanged || k == UnknownFieldsPruned
}

// Removes reports whether findings of this kind take away something that an older release may still use.
func (k Kind) Removes() bool {
	return slices.Contains([]Kind{
		FieldRemoved, EnumValueRemoved, NullableRemoved, UnknownFieldsPruned, SelectableFieldRemoved,
		VersionRemoved, VersionUnserved, SubresourceRemoved, NameRemoved, ConversionChanged,
	}, k)
}

// Moves reports whether findings of this kind change the version at which objects are stored or read.
func (k Kind) Moves() bool {
	return k == VersionRemoved || k == VersionUnserved || k == StorageChanged || k == ConversionChanged
}

// WebhookRetired is the finding of a change from a conversion webhook to none.
var WebhookRetired = Finding{Kind: ConversionChanged, Subject: "None"}

// Finding is one thing that a change removes or tightens.
type Finding struct {
	Kind    Kind
	Subject string
	// Versions are those in which the change is made; none for a change to the whole CRD.
	Versions []string
	// Detail quotes the schemas. It stays out of a policy's status, where an enum value beside
	// an object's name would tell what the object holds.
	Detail string
	// Removes lists the elements that go.
	Removes []Element
}

// ID is the stable name by which a rule accepts the finding.
func (f Finding) ID() string { return string(f.Kind) + ":" + f.Subject }

// Path is the subject of a finding whose kind is InSchema.
func (f Finding) Path() fieldpath.Path {
	if f.Subject == fieldpath.Root.String() {
		return fieldpath.Root
	}
	return fieldpath.Path(f.Subject)
}

// Phrase completes "the update ...".
func (f Finding) Phrase() string {
	subject := f.Subject
	if f.Kind.InSchema() && f.Path() == fieldpath.Root {
		subject = "the whole object"
	}
	return fmt.Sprintf(kinds[f.Kind].phrase, subject)
}
