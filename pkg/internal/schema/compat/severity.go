package compat

import (
	"slices"
	"strings"
)

// Severity is the worst that a finding can do, whatever is stored.
type Severity string

// The severities.
const (
	// Loss can lose values.
	Loss Severity = "loss"
	// Breaking takes away something that clients use, or changes what they get.
	Breaking Severity = "breaking"
	// Tightening refuses more, or changes nothing that a client sees.
	Tightening Severity = "tightening"
)

// Severities lists them, gravest first.
var Severities = []Severity{Loss, Breaking, Tightening}

// Compare is negative if s is the graver. Any other word is the mildest of all.
func (s Severity) Compare(other Severity) int {
	rank := func(s Severity) int { return slices.Index(append(slices.Clip(Severities), s), s) }
	return rank(s) - rank(other)
}

// Severity goes by the finding's kind. But a first default takes nothing from anyone.
func (f Finding) Severity() Severity {
	if f.Kind == DefaultChanged && strings.HasPrefix(f.Detail, "none ->") && !strings.Contains(f.Detail, "; ") {
		return Tightening
	}
	switch f.Kind {
	case FieldRemoved, FieldTyped, TypeChanged, UnknownFieldsPruned, NullableRemoved, ConversionChanged, ScopeChanged:
		return Loss
	case VersionRemoved,
		VersionUnserved,
		SubresourceRemoved,
		SubresourceChanged,
		SelectableFieldRemoved,
		NameRemoved,
		NameChanged,
		DefaultChanged:
		return Breaking
	default:
		return Tightening
	}
}
