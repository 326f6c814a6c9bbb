package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// update is the decision about a CRD that is ours to keep current.
type update struct {
	// crd is what the policy asks for. The spec that comes of it is Change.Desired.
	crd      Desired
	observed Observation
	status   Status
	record   marks.Record
	harm.Change
	// part names the part of the update that Change is, and is empty for the whole.
	part string
}

func newUpdate(desired Desired, observed Observation, status Status) update {
	u := update{crd: desired, observed: observed, status: status, record: judgedRecord(desired, observed)}
	u.status.Judged = u.record.Judged
	u.Change = harm.Change{Live: harm.Unfence(&observed.Live.Spec), StoredVersions: observed.Live.Status.StoredVersions, Accepted: desired.Accepted}
	return u.toward(u.withNeededVersions(desiredSpec(desired, observed, u.record)))
}

// toward returns the update with another spec as its end.
func (u update) toward(spec *compat.Spec) update {
	u.Desired, u.Rewrite = spec, u.observed.MustPin
	u.Migrated = u.observed.Migrated && compat.StorageVersion(u.Live) == compat.StorageVersion(spec)
	return u
}

// decideUpdate expands at once, and contracts only when that is neither backward nor harmful.
func decideUpdate(desired Desired, observed Observation, status Status) Decision {
	u := newUpdate(desired, observed, status)
	comparison := u.compare()
	u.Findings = comparison.Findings
	findings := u.weigh(comparison.Expanded)
	isBackward := slices.ContainsFunc(findings, func(f Finding) bool { return f.Backward })
	expanded := u.expand(comparison.Expanded, isBackward)
	onlyRewords := len(comparison.Additions) == 0 && observed.LeaveWording && compat.Equal(expanded, comparison.Expanded)

	var d Decision
	current := u.status.with(v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate, "")
	switch isExpanded := expanded == u.Live || compat.Equal(expanded, u.Live); {
	case desired.Shared && (isExpanded || u.appliedBefore()):
		d = Decision{Status: current}
	case !isExpanded && !onlyRewords:
		d = u.write(Expand, expanded)
	case len(findings) == 0:
		if d = marked(desired, observed, current); d.Action == NoOp {
			d = u.migrateOrRest(current)
		}
	case isBackward:
		// Objects are read all the same, so that nobody accepts a finding without knowing its harm.
		if d = marked(desired, observed, u.ahead(findings)); d.Action == NoOp && !observed.Done && u.NeedsInspection() {
			d.Action, d.Inspection = Inspect, &Inspection{Change: u.Change, OnlyInforms: true}
		}
	default:
		if d = marked(desired, observed, u.writing()); d.Action == NoOp {
			d = u.contract(findings)
			d.Going = u.goingVersions()
		}
	}
	d.Additions, d.Notes = comparison.Additions, slices.Concat(comparison.Notes, u.notes())
	// Our own grafts are no news to the reader, unless an object has come to use one.
	d.Findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Harm == nil && f.Loss == nil && compat.IsGraft(f.Finding, u.Live) })
	d.InProgress = d.Action == Inspect || d.Action == AwaitRelease
	return d
}

// compare lets a typed field become free-form at once, unless the source is a step backward.
func (u update) compare() compat.Comparison {
	strict := compat.Options{KeepsTypes: true}.Compare(u.Live, u.Desired)
	mayFree := func(f compat.Finding) bool { return f.Kind == compat.FieldRemoved || f.Kind == compat.TypeChanged }
	if u.crd.Shared || !slices.ContainsFunc(strict.Findings, mayFree) || slices.ContainsFunc(strict.Findings, u.isBackward) {
		return strict
	}
	return compat.Compare(u.Live, u.Desired)
}

func (u update) isBackward(f compat.Finding) bool {
	return !u.Accepted.Has(f) && !compat.IsGraft(f, u.Live) && (isOlder(u.crd, u.record) || !u.record.Elements.Has(f.Removes...))
}

func (u update) notes() (notes []string) {
	if u.observed.Unreadable != "" {
		notes = append(notes, "the objects could not be read, so it is not known which of them are harmed, and none is backed up: "+u.observed.Unreadable)
	}
	isSourcesWebhook := compat.HasWebhook(u.Desired) && compat.SameAddress(u.Desired, u.crd.Source.Spec())
	if keepsConversion(u.crd, u.Live, u.record) && !isSourcesWebhook {
		notes = append(notes, "the conversion settings are kept, since the source is older")
	} else if !compat.SameAddress(u.Desired, u.crd.Source.Spec()) {
		notes = append(notes, fmt.Sprintf("the conversion webhook's address is kept, since field manager %q set it; the source has another",
			marks.AddressWriter(&u.observed.Live.ObjectMeta)))
	}
	if kept := u.keptVersions(); len(kept) > 0 {
		notes = append(notes, prose.Few(kept)+" stays served, since the rule's versions lists it")
	}
	if u.observed.MustPin {
		notes = append(notes, "a default changes, so the objects are rewritten first, and each keeps the value that it shows")
	}
	return notes
}

// appliedBefore keeps managers of different versions from rewording their shared CRD in turn.
func (u update) appliedBefore() bool {
	return slices.Contains(u.record.Sources, u.crd.Source.Digest()) && compat.ElementsOf(u.Live).Has(u.crd.Source.Elements()...)
}

// weigh adds to each finding what stands in its way, and puts those that hold the update first.
func (u update) weigh(expanded *compat.Spec) (findings []Finding) {
	if len(u.Findings) == 0 {
		return nil
	}
	// A harm can lie between two versions, where the comparison of each with itself finds nothing.
	all := slices.Clone(u.Findings)
	for _, report := range []harm.Report{u.observed.Harm, u.observed.Loss} {
		for _, id := range slices.Sorted(maps.Keys(report)) {
			if !slices.ContainsFunc(all, func(f compat.Finding) bool { return f.ID() == id }) {
				all = append(all, report[id].Finding)
			}
		}
	}
	gaps := compat.Gaps(expanded, u.Desired)
	for i, f := range all {
		findings = append(findings, Finding{
			Finding: f, Accepted: u.Accepted.Has(f), Harm: u.observed.Harm[f.ID()], Loss: u.observed.Loss[f.ID()],
			Needed:   slices.ContainsFunc(gaps, func(gap compat.Gap) bool { return gap.IsClosedBy(f) }),
			Backward: i < len(u.Findings) && u.isBackward(f),
		})
	}
	rank := func(f Finding) int {
		return slices.Index([]bool{
			f.Needed && f.Holds(), f.IsStuck(), f.Harm != nil && f.Harm.Effect == harm.LosesValue, f.Harm != nil,
			f.Loss != nil, f.Backward && len(f.Removes) > 0, f.Backward, true,
		}, true)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return rank(a) - rank(b) })
	return findings
}

func (u update) writing() Status {
	return u.status.with(v1alpha1.StatePending, v1alpha1.ReasonWriting, "The CRD is being updated.")
}

func (u update) write(action Action, spec *compat.Spec) Decision {
	return Decision{Status: u.writing(), Action: action, Part: u.part, Write: updated(u.crd, u.observed, spec), Continues: !compat.Equal(spec, u.Desired)}
}

func (u update) ahead(findings []Finding) Status {
	const foreign = "The CRD has parts that none of our sources brought, so nothing is taken away. "
	var status Status
	switch {
	case isOlder(u.crd, u.record):
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonOlderSource, fmt.Sprintf("The source is older (%s), so nothing is taken away. %s",
			cmp.Or(u.record.Judged.Sign, "it was applied before the current one"), backwardAdvice(u.crd, findings)))
	case u.crd.AssumeNewer:
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, foreign+backwardAdvice(u.crd, findings))
	default:
		held := holding(findings)
		status = u.status.with(v1alpha1.StateAhead, v1alpha1.ReasonForeignAdditions, fmt.Sprintf(
			"%sThe source %s.%s If the source is the newer one, %s; what would harm an object is still held.", foreign, held[0].Sentence(), andOthers(held), u.crd.toAssumeNewer()))
		status.MayAssumeNewer = true
	}
	if holders := u.Holders(); len(holders) > 1 {
		status.Message += fmt.Sprintf(` Objects may be stored at %s; "crd-manager migrate" moves them to one.`, prose.Few(holders))
	}
	if storesAtUnknownVersion(u.crd, u.observed) {
		status = status.Troubled(status.State, status.Reason, fmt.Sprintf("Objects are stored at %s, which the source's conversion webhook need not know, so writes may fail. %s",
			compat.StorageVersion(u.Live), status.Message))
		status.Unusable = true
	}
	return status
}
