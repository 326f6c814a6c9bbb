package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// update is all that the decision about a CRD goes by, if that is ours to keep current.
type update struct {
	// crd is what the policy asks for.
	crd      Desired
	observed Observation
	status   Status
	// record is the one that the next write stores.
	record marks.Record
	// unfenced is the live spec without our fence. Change.Live is that, with the kept parts that it has lost.
	unfenced *compat.Spec
	lost     []compat.Finding
	// source is the source's spec as this cluster takes it.
	source *compat.Spec
	// end is that, with what the rule's versions and the CRD's other sources keep. forOthers are the findings that those hold back.
	end       *compat.Spec
	forOthers []compat.Finding
	// Change leads to the end of the whole update, or of the part that part names.
	harm.Change
	part  string
	whole *update
	// migrates means that the part is a Switch that moves the objects, and switchesAt that its writes begin the wait.
	migrates   bool
	switchesAt time.Time

	// expanded is the spec that stands between Expand and Switch, and findings are what is left then.
	expanded *compat.Spec
	// hasDisruption means that some of expanded waits for the Switch too. See withoutDisruption.
	hasDisruption bool
	additions     []string
	findings      []Finding
	// held has the ids of the findings that objects hold.
	held sets.Set[string]
}

func newUpdate(desired Desired, observed Observation, status Status) update {
	u := update{crd: desired, observed: observed, status: status, record: observed.record(), unfenced: harm.Unfence(&observed.Live.Spec)}
	u.record.Caution = max(u.record.Caution, observed.Caution)
	u.Live, u.lost = withKept(u.unfenced, u.record)
	u.Live, u.lost = u.withHeldStorage()
	lastSource := u.record.Judged.Source
	u.record = u.judgedRecord()
	if u.record.Judged.Source != lastSource {
		u.record.Spent = u.spentByNewSource()
	}
	u.record = u.withRollback()
	u.record.Caution = max(u.record.Caution, observed.Caution) // a new source starts from none
	u.Accepted, u.status.Spent = u.inForce()
	if u.source = u.sourceInCluster(); compat.Equal(u.source, u.Live) {
		u.source = u.Live // the usual case, in which no later comparison has to read the schemas
	}
	u.record.Pending = u.stillPending()
	u.status.Judged = u.record.Judged
	u.StoredVersions, u.FormerStorage = observed.Live.Status.StoredVersions, u.record.FormerStorage
	u.end, u.forOthers = u.withOtherSources(u.source)
	u.end = u.withNeededVersions(u.end)
	return u.toward(u.end)
}

// toward returns the update with another spec as its end.
func (u update) toward(spec *compat.Spec) update {
	u.Desired, u.Rewrite = spec, u.observed.MustPin
	u.Migrated = u.observed.Migrated && compat.StorageVersion(u.Live) == compat.StorageVersion(spec)
	return u
}

func decideUpdate(desired Desired, observed Observation, status Status) Decision {
	u := newUpdate(desired, observed, status)
	comparison := u.compare()
	u.Findings, u.additions = comparison.Findings, comparison.Additions
	u.findings = u.weigh(comparison.Expanded)
	u.held = u.heldByObjects()
	u.expanded = u.expand(comparison.Expanded)
	if observed.LeaveWording && len(u.additions)+len(u.lost) == 0 && compat.Equal(u.expanded, comparison.Expanded) {
		u.expanded = u.Live
	}
	u.hasDisruption = len(u.additions) > 0 && !compat.Equal(u.withoutDisruption(u.expanded), u.expanded)

	d := u.next()
	d.Additions, d.Notes = slices.Concat(u.putBack(), u.additions), slices.Concat(
		u.takeoverNotes(),
		comparison.Notes,
		u.notes(),
		u.unusedAccepts(),
	)
	d.PutsBack = d.Write != nil && len(u.lost) > 0
	if d.Action != Expand && !u.isBackward() {
		d.Going = u.goingVersions()
	}
	// Our own borrowed fields are no news to the reader, unless an object has come to use one.
	d.Findings = slices.DeleteFunc(slices.Clone(u.findings), func(f Finding) bool { return f.Tally() == nil && u.isBorrowed(f.Finding) })
	return d
}

// comparer compares the live spec with one that lies on the way to the source.
func (u update) comparer() compat.Options {
	// A scale subresource that we had, or that an older release needs, is put back unchecked.
	isNew := !u.crd.Shared && !u.isOlder() && !u.hadSource()
	return compat.Options{KeepsTypes: true, FindsScale: isNew, Caution: u.record.Caution}
}

// compare lets a typed field become free-form at once, unless the source is a step backward.
func (u update) compare() compat.Comparison {
	options := u.comparer()
	options.Holds = func(f compat.Finding) bool { return !u.clashes(f) }
	strict := options.Compare(u.Live, u.Desired)
	mayFree := func(f compat.Finding) bool { return f.Kind == compat.FieldRemoved || f.Kind == compat.TypeChanged }
	if u.crd.Shared || !slices.ContainsFunc(strict.Findings, mayFree) || slices.ContainsFunc(strict.Findings, u.goesBackward) {
		return strict
	}
	options.KeepsTypes = false
	return options.Compare(u.Live, u.Desired)
}

// clashes reports whether a finding removes a name that cannot be kept: the API server has refused
// it, or another CRD of the release takes it over.
func (u update) clashes(f compat.Finding) bool {
	if f.Kind != compat.NameRemoved || !slices.Contains(u.Live.Names.ShortNames, f.Subject) {
		return false
	}
	live := u.observed.Live
	isRefused := apihelpers.IsCRDConditionFalse(live, apiextv1.NamesAccepted) &&
		!slices.Contains(live.Status.AcceptedNames.ShortNames, f.Subject)
	return isRefused || slices.Contains(u.crd.GroupShortNames, f.Subject)
}

// hadSource reports whether the CRD has had all the elements of its source, so that a lack of one is drift.
func (u update) hadSource() bool { return u.record.Ever().Has(u.crd.Source.Elements()...) }

func (u update) isBorrowed(f compat.Finding) bool { return compat.IsBorrowed(f, u.Live) }

// weigh adds to each finding what stands in its way, and puts those that hold the update first.
func (u update) weigh(expanded *compat.Spec) (findings []Finding) {
	if len(u.Findings) == 0 {
		return nil
	}
	harms, losses := u.harmThatHolds(), u.inspected().Loss
	// A harm can lie between two versions, where the comparison of each with itself finds nothing.
	all := slices.Clone(u.Findings)
	for _, report := range []harm.Report{harms, losses} {
		for _, id := range slices.Sorted(maps.Keys(report)) {
			found := report[id].Finding
			// A dry run keeps its inspection past the writes that it pretends.
			isGone := found.Kind == compat.VersionRemoved && compat.FindVersion(u.Live, found.Subject) == nil
			if !isGone && !slices.ContainsFunc(all, func(f compat.Finding) bool { return f.ID() == id }) {
				all = append(all, found)
			}
		}
	}
	gaps := compat.Gaps(expanded, u.Desired)
	for i, f := range all {
		weighed := Finding{Finding: f, Accept: u.pinned(f).String(), Accepted: u.Accepted.Has(f), Harm: harms[f.ID()], Loss: losses[f.ID()]}
		weighed.Needed = slices.ContainsFunc(gaps, func(gap compat.Gap) bool { return gap.IsClosedBy(f) }) || u.failsClients(weighed.Tally())
		weighed.Backward = i < len(u.Findings) && u.goesBackward(f)
		findings = append(findings, weighed)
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

// failsClients reports whether objects cannot be read or written at the source's versions as they are.
// A conversion webhook is the new release's own, and may deal with that.
func (u update) failsClients(tally *harm.Tally) bool {
	return tally != nil && tally.FailsClients && !compat.HasWebhook(u.Live)
}

// harmThatHolds leaves out the harm of a removal that the rule puts off for ever.
func (u update) harmThatHolds() harm.Report {
	harms := u.inspected().Harm
	if u.crd.RemoveAfter == Never {
		harms = maps.Clone(harms)
		maps.DeleteFunc(harms, func(_ string, tally *harm.Tally) bool {
			return u.isRemoval(tally.Finding) && !tally.InMigration && !u.failsClients(tally)
		})
	}
	return harms
}

func (u update) notes() (notes []string) {
	if why := u.inspected().Unreadable; why != "" {
		notes = append(notes, "the objects could not be read, so it is not known which of them are harmed, and none is backed up: "+why)
	}
	isSourcesWebhook := compat.HasWebhook(u.Desired) && compat.SameAddress(u.Desired, u.crd.Source.Spec())
	if u.keepsConversion() && !isSourcesWebhook {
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

// heldByObjects leaves out what is not applied anyway, since the CRD is ahead.
func (u update) heldByObjects() sets.Set[string] {
	harms, backward := maps.Clone(u.harmThatHolds()), u.backwardFindings()
	maps.DeleteFunc(harms, func(id string, _ *harm.Tally) bool { return backward.Has(id) })
	return u.heldBy(harms)
}
