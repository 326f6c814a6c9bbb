package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// An accept is for one change. The write that applies its finding adds it to the record's Spent,
// with a pin that stands for the source. A person who wants the same loss again gets another pin.

// maxSpent is as many as one rule can list.
const maxSpent = 2000

// pinOf returns the pin under which a finding of this source can be accepted now.
func pinOf(f compat.Finding, digest string, spent []string) string {
	pin := digest[:compat.PinLength]
	for slices.Contains(spent, compat.Accept{Finding: f, Pin: pin}.String()) {
		pin = fmt.Sprintf("%x", sha256.Sum256([]byte(pin)))[:compat.PinLength]
	}
	return pin
}

// unspent returns the accepts that have not been used, and the others.
func unspent(accepted compat.Accepted, record marks.Record) (open compat.Accepted, spent []string) {
	if len(accepted) == 0 {
		return nil, nil
	}
	used, _ := compat.ParseAccepted(record.Spent) // we wrote them
	for _, accept := range accepted {
		isSpent := slices.ContainsFunc(used, func(earlier compat.Accept) bool {
			return accept.Pin == "" && accept.Covers(earlier.Finding) || accept.String() == earlier.String()
		})
		if isSpent && !accept.Stands {
			spent = append(spent, accept.String())
		} else {
			open = append(open, accept)
		}
	}
	return open, spent
}

// inForce returns the rule's accepts that count for the present source, and those that are spent.
func (u update) inForce() (accepted compat.Accepted, spent []string) {
	open, spent := unspent(u.crd.Accepted, u.record)
	return slices.DeleteFunc(open,
		func(accept compat.Accept) bool { return accept.Pin != "" && accept.Pin != u.pinned(accept.Finding).Pin }), spent
}

// pinned is the accept that plan prints for a finding.
func (u update) pinned(f compat.Finding) compat.Accept {
	return compat.Accept{Finding: f, Pin: pinOf(f, u.crd.Source.Digest(), u.record.Spent)}
}

// spentAfter returns the record's Spent as it is once a spec has been written.
func (u update) spentAfter(spec *compat.Spec) []string {
	whole, spent := cmp.Or(u.whole, &u), u.record.Spent
	if len(u.Accepted) == 0 {
		return spent
	}
	before, after := whole.Change, whole.Change
	after.Live, after.Findings = spec, u.comparer().Compare(spec, whole.Desired).Findings
	for _, accept := range u.Accepted {
		wasNeeded := names(accept, before) && accept.Kind != compat.StorageChanged || movesUnder(accept, before)
		isNeeded := names(accept, after) || movesUnder(accept, after)
		if text := u.pinned(accept.Finding).String(); wasNeeded && !isNeeded && !accept.Stands && !slices.Contains(spent, text) {
			spent = append(slices.Clip(spent), text)
		}
	}
	return spent[max(0, len(spent)-maxSpent):]
}

// spentByNewSource returns the record's Spent with each accept whose loss the last source made or waited
// for, and which this source takes back. Left open, such an accept would let the next removal through.
func (u update) spentByNewSource() []string {
	open, _ := unspent(u.crd.Accepted, u.record)
	spent := slices.Clip(u.record.Spent)
	if len(open) == 0 {
		return spent
	}
	source := u.crd.Source.Spec()
	change := harm.Change{Live: u.Live, Desired: source, Findings: compat.Compare(u.Live, source).Findings}
	returning, kept := compat.Compare(source, u.Live).Findings, u.record.Kept.Unpack()
	for _, accept := range open {
		isBack := slices.ContainsFunc(returning, accept.Covers) || kept != nil && has(kept, accept.Finding)
		if isBack && !accept.Stands && !names(accept, change) && !movesUnder(accept, change) {
			accept.Pin = cmp.Or(accept.Pin, u.pinned(accept.Finding).Pin)
			spent = append(spent, accept.String())
		}
	}
	return spent[max(0, len(spent)-maxSpent):]
}

// has reports whether a spec has the path or the version that a finding is about.
func has(spec *compat.Spec, f compat.Finding) bool {
	return slices.ContainsFunc(compat.VersionNames(spec), func(version string) bool {
		return f.Subject == version || f.Kind.InSchema() && fieldpath.Find(compat.RootSchema(spec, version), f.Path()) != nil
	})
}

func names(accept compat.Accept, change harm.Change) bool {
	return slices.ContainsFunc(change.Findings, accept.Covers)
}

// movesUnder reports whether an accept covers what objects may still lose on their way to another version.
func movesUnder(accept compat.Accept, change harm.Change) bool {
	storage := compat.StorageVersion(change.Desired)
	return slices.ContainsFunc(change.Findings, func(f compat.Finding) bool {
		switch {
		case accept.Kind == compat.StorageChanged:
			return accept.Subject == storage && (f.Kind.Moves() || compat.IsBorrowed(f, change.Live))
		case f.Kind == compat.VersionRemoved || f.Kind == compat.VersionUnserved:
			return slices.ContainsFunc(
				compat.CompareSchemas(compat.RootSchema(change.Live, f.Subject), compat.RootSchema(change.Desired, storage)),
				accept.Covers,
			)
		}
		return false
	})
}

// unusedAccepts explains each of the rule's accepts that would cover a held finding, but does not count.
func (u update) unusedAccepts() (notes []string) {
	for _, accept := range u.crd.Accepted {
		isHeld := slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Holds() && !f.Accepted && accept.Covers(f.Finding) })
		switch {
		case !isHeld:
		case slices.Contains(u.status.Spent, accept.String()):
			notes = append(notes, fmt.Sprintf("the accept %s is spent: it has been used for an earlier change", accept))
		default:
			notes = append(notes, fmt.Sprintf("the accept %s is for another source", accept))
		}
	}
	return notes
}

// Reopened returns a record for a CRD to which a restore has given back what these findings took. None
// of that is removed again for the present source, whatever a rule still accepts.
func Reopened(record marks.Record, undone []compat.Finding) marks.Record {
	record.Restored, record.Kept, record.Pending = true, nil, marks.Pending{}
	used, _ := compat.ParseAccepted(record.Spent)
	for _, f := range undone {
		if len(record.Sources) > 0 && !used.Has(f) { // a release that spent no accepts has made the loss
			accept := compat.Accept{Finding: f, Pin: pinOf(f, record.Sources[len(record.Sources)-1], record.Spent)}
			record.Spent = append(slices.Clip(record.Spent), accept.String())
		}
	}
	return record
}
