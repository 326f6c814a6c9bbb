package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// PinLength is the number of digits in an accept's pin.
const PinLength = 6

var pinned = regexp.MustCompile(`^(.+)@([0-9a-f]{6})[0-9a-f]{0,6}$`)

// Accept lets a finding through, with all findings of its kind that lie under its path.
type Accept struct {
	Finding
	// Pin, if set, ties it to one source.
	Pin string
	// Stands means that it is never spent.
	Stands bool
}

// String is the accept as a person writes it.
func (a Accept) String() string {
	if a.Pin == "" {
		return a.ID()
	}
	return a.ID() + "@" + a.Pin
}

// Covers reports whether the accept names the finding, or a path above it.
func (a Accept) Covers(finding Finding) bool {
	return a.Kind == finding.Kind && (a.Subject == finding.Subject || finding.Kind.InSchema() && a.Path().Covers(finding.Path()))
}

// Accepted is all that a rule lets through.
type Accepted []Accept

// ParseAccepted reads finding ids, each with or without a pin.
func ParseAccepted(texts []string) (Accepted, error) {
	var accepted Accepted
	for _, text := range texts {
		id, pin := text, ""
		if parts := pinned.FindStringSubmatch(text); parts != nil {
			id, pin = parts[1], parts[2]
		}
		name, subject, _ := strings.Cut(id, ":")
		kind := Kind(name)
		if _, known := kinds[kind]; !known || subject == "" {
			return nil, fmt.Errorf("%q is not a finding id: write Kind:path or Kind:version, as plan prints it", text)
		}
		if kind.InSchema() {
			path, err := fieldpath.Parse(subject)
			if err != nil {
				return nil, fmt.Errorf("accept %s: %w", kind, err)
			}
			subject = path.String()
		}
		accepted = append(accepted, Accept{Finding: Finding{Kind: kind, Subject: subject}, Pin: pin})
	}
	return accepted, nil
}

// Has reports whether any of the accepts covers the finding.
func (a Accepted) Has(finding Finding) bool {
	return slices.ContainsFunc(a, func(accept Accept) bool { return accept.Covers(finding) })
}

// For leaves out the accepts that are pinned to another source than the one with this digest.
func (a Accepted) For(digest string) Accepted {
	return slices.DeleteFunc(slices.Clone(a), func(accept Accept) bool { return !strings.HasPrefix(digest, accept.Pin) })
}
