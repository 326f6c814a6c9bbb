// Package diff compares two sets of CRDs, and judges manifests under the change. It does no I/O.
package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Change is the way in which a CRD differs between two sets of files.
type Change string

// The changes, gravest first.
const (
	Invalid   Change = "Invalid"
	Removed   Change = "Removed"
	Tightened Change = "Tightened"
	Moved     Change = "Moved"
	Expanded  Change = "Expanded"
	Added     Change = "Added"
	Reworded  Change = "Reworded"
	Unchanged Change = "Unchanged"
)

var gravestFirst = []Change{Invalid, Removed, Tightened, Moved, Expanded, Added, Reworded, Unchanged}

// Finding is something that a change removes or tightens.
type Finding struct {
	plan.Finding
	Severity compat.Severity
}

// Difference is how one CRD differs.
type Difference struct {
	Name             string
	Change           Change
	Findings         []Finding
	Additions, Notes []string
	// Accepted is for a CRD that is removed. It means that the removal of each of its versions is.
	Accepted bool
	// Helm is what Helm would do, if the CRD moves into a chart's templates or out of them.
	Helm *helm.Effect
	// Orphans name the manifests of a CRD that is removed.
	Orphans []string
	// Invalid is why an API server would refuse the new CRD.
	Invalid string
	// Refused are the manifests that only the new CRD refuses, where no finding says so.
	Refused []Refused

	before, after *manifest.CRD
	accepted      compat.Accepted
}

// Result is a comparison.
type Result struct {
	// CRDs has the gravest first.
	CRDs []Difference
	// Objects is set once manifests have been judged.
	Objects *Judged
}

// Compare compares two sets of CRDs. Accepted gives what is accepted for a CRD.
func Compare(before, after []*manifest.CRD, accepted func(crd string) compat.Accepted) *Result {
	pairs := map[string][2]*manifest.CRD{}
	for side, crds := range [][]*manifest.CRD{before, after} {
		for _, crd := range crds {
			pair := pairs[crd.Name]
			pair[side] = crd
			pairs[crd.Name] = pair
		}
	}
	result := &Result{}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		d := Difference{Name: name, before: pairs[name][0], after: pairs[name][1], accepted: accepted(name)}
		if d.after != nil {
			d.accepted = d.accepted.For(d.after.Digest())
		}
		d.compare()
		d.comparePlacements()
		result.CRDs = append(result.CRDs, d)
	}
	result.sort()
	return result
}

func (r *Result) sort() {
	for _, d := range r.CRDs {
		slices.SortStableFunc(d.Findings, func(a, b Finding) int {
			return cmp.Or(trueFirst(a.Harm != nil, b.Harm != nil), a.Severity.Compare(b.Severity), trueFirst(len(a.Removes) > 0, len(b.Removes) > 0))
		})
	}
	slices.SortStableFunc(r.CRDs, func(a, b Difference) int {
		return cmp.Or(a.worstHarm().Compare(b.worstHarm()),
			slices.Index(gravestFirst, a.Change)-slices.Index(gravestFirst, b.Change), a.Severity().Compare(b.Severity()))
	})
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// IsSafe means that nothing is removed or tightened, accepted or not.
func (r *Result) IsSafe() bool {
	return !slices.ContainsFunc(r.CRDs, func(d Difference) bool {
		return d.Change == Removed || d.Change == Tightened || d.Helm != nil || d.Change == Invalid && len(d.Findings) > 0
	})
}

// Reaches reports whether something that is not accepted is at least this grave. Once manifests have
// been judged, only the harm to them counts. A CRD that is invalid always does.
func (r *Result) Reaches(line compat.Severity) bool {
	return slices.ContainsFunc(r.CRDs, func(d Difference) bool {
		worst := d.Severity()
		if r.Objects != nil {
			worst = slices.MinFunc([]compat.Severity{d.worstHarm(), d.helmSeverity()}, compat.Severity.Compare)
		}
		return d.Change == Invalid || worst != "" && worst.Compare(line) <= 0
	})
}

// Severity is the gravest of what is not accepted, or empty.
func (d Difference) Severity() (worst compat.Severity) {
	if d.Change == Removed && !d.Accepted {
		return compat.Loss // Helm, Flux and Argo CD delete it, with its objects
	}
	worst = d.helmSeverity()
	for _, f := range d.Findings {
		if !f.Accepted && f.Severity.Compare(worst) < 0 {
			worst = f.Severity
		}
	}
	return worst
}

func (d *Difference) compare() {
	switch {
	case d.before == nil:
		d.Change = Added
		return
	case d.after == nil:
		d.Change, d.Accepted = Removed, !slices.ContainsFunc(d.before.Spec().Versions, func(v compat.Version) bool {
			return !d.accepted.Has(compat.Finding{Kind: compat.VersionRemoved, Subject: v.Name})
		})
		return
	case isSame(d.before, d.after):
		d.Change = Unchanged
		return
	}
	comparison := compat.Compare(d.before.Spec(),
		compat.DesiredSpec(d.before.Spec(), d.after.Spec(), compat.Conversion{WebhookFromSource: true, CAFromSource: true}))
	d.Additions, d.Notes = comparison.Additions, comparison.Notes
	for _, f := range comparison.Findings {
		d.Findings = append(d.Findings, Finding{plan.Finding{Finding: f, Accepted: d.accepted.Has(f)}, f.Severity()})
	}
	d.compareAcrossVersions()
	switch {
	case len(d.Findings) > 0:
		d.Change = Tightened
	case len(d.Additions) > 0:
		d.Change = Expanded
	default:
		d.Change = Reworded
	}
}

// isSame passes over what a cluster adds to a CRD: the marks of tools, a default conversion, and an injected CA.
func isSame(a, b *manifest.CRD) bool {
	if b.IsExported {
		a, b = b, a
	}
	isInjected := a.IsExported && !b.IsExported
	origin := compat.Conversion{WebhookFromSource: true, CAFromSource: true}
	return a.SameDefinition(b) || isInjected && compat.Equal(a.Spec(), compat.DesiredSpec(a.Spec(), b.Spec(), origin))
}

func (d *Difference) comparePlacements() {
	switch {
	case d.before == nil || d.after == nil || d.before.Placement == "" || d.after.Placement == "":
	case d.before.IsTemplated() && !d.after.IsTemplated() && !marks.IsKeptByHelm(&metav1.ObjectMeta{Annotations: d.before.Annotations}):
		d.Helm = new(helm.Deletion(d.Name, d.after))
	case !d.before.IsTemplated() && d.after.IsTemplated():
		d.Helm = new(helm.NotOwned(d.Name))
	}
	if d.Helm != nil {
		d.Notes = append(d.Notes, string(d.Helm.Outcome)+": "+d.Helm.Message)
		if d.Change == Unchanged || d.Change == Reworded {
			d.Change = Moved
		}
	}
}

// helmSeverity holds whatever the manifests are.
func (d Difference) helmSeverity() compat.Severity {
	switch {
	case d.Helm == nil:
		return ""
	case d.Helm.Outcome == helm.Deleted:
		return compat.Loss
	}
	return compat.Breaking
}

// compareAcrossVersions adds what lies between the old storage version and the new one, which
// every object passes through.
func (d *Difference) compareAcrossVersions() {
	from, to := compat.StorageVersion(d.before.Spec()), compat.StorageVersion(d.after.Spec())
	if from == to || from == "" || to == "" {
		return
	}
	alone := func(spec *compat.Spec, version string) *compat.Spec {
		only := *compat.FindVersion(spec, version)
		only.Name = to
		return &compat.Spec{Versions: []compat.Version{only}}
	}
	across := compat.Compare(alone(d.before.Spec(), from), alone(d.after.Spec(), to))
	d.Additions = slices.Compact(slices.Sorted(slices.Values(append(d.Additions, across.Additions...))))
	// As in plan, accepting the move accepts what it does.
	isMoveAccepted := slices.ContainsFunc(d.Findings, func(f Finding) bool {
		return f.Accepted &&
			(f.Kind == compat.VersionRemoved && f.Subject == from || f.Kind == compat.StorageChanged &&
				compat.FindVersion(d.after.Spec(), from) != nil)
	})
	isConverted, known := compat.HasWebhook(d.after.Spec()), len(d.Findings)
	for _, f := range across.Findings {
		if d.find(f.ID()) != nil {
			continue
		}
		severity := f.Severity()
		if f.Versions = []string{from, to}; isConverted && severity == compat.Loss {
			severity = compat.Breaking
		}
		f.Detail = strings.TrimSuffix("from "+from+" to "+to+": "+f.Detail, ": ")
		d.Findings = append(d.Findings, Finding{plan.Finding{Finding: f, Accepted: isMoveAccepted || d.accepted.Has(f)}, severity})
	}
	if isConverted && len(d.Findings) > known {
		d.Notes = append(d.Notes, `a webhook converts `+from+` to `+to+`, and only "crd-manager plan" can tell which values it keeps`)
	}
}

func (d *Difference) find(id string) *Finding {
	if i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.ID() == id }); i >= 0 {
		return &d.Findings[i]
	}
	return nil
}
