// Package plan decides what to do about one CRD, from its rule, its source and what was observed.
// It does no I/O. Decide is the place to start reading.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Rule is all of a policy's rules for one CRD, folded into one.
type Rule struct {
	Mode  v1alpha1.Mode
	Adopt v1alpha1.Adopt
	// Protect is empty if no rule sets it: the default depends on who owns the CRD.
	Protect v1alpha1.Protect
	// RemoveAfter is the wait between Switch and Remove. It may be Never.
	RemoveAfter          time.Duration
	Rollback             bool
	AssumeNewer          bool
	Accepted             compat.Accepted
	Versions             []string
	Fields               []fieldpath.Path
	Optional             bool
	OverrideDistribution bool
}

// Desired is one CRD as a policy wants it.
type Desired struct {
	Name   string
	Policy string
	Rule
	// Source is nil if no source defines the CRD.
	Source *manifest.CRD
	// SourceFailed means that a source which may have defined the CRD cannot be read.
	SourceFailed bool
	// IsLastRead means that Source stands in for a remote one that cannot be read.
	IsLastRead   bool
	Suspend      bool
	Distribution v1alpha1.Distribution
	Origin       Origin
	// Once means that a command or ensure.CRDs acts as the policy, which is not in the cluster.
	Once bool
	// Hold keeps the CRD's release from going on.
	Hold Hold
	// LeftTo is the Helm release that is to create the CRD, if that is missing.
	LeftTo string
	// WrittenByHelm means that the update is only judged, ahead of Helm's own write.
	WrittenByHelm bool
	// GroupShortNames are those that the sources give to the CRDs of its API group.
	GroupShortNames []string
	// Shared marks the CRDPolicy CRD, which all managers expand and none owns.
	Shared bool
}

// Same reports whether two desired CRDs ask for the same thing.
func (desired Desired) Same(other Desired) bool {
	sameSource := desired.Source.Same(other.Source)
	desired.Source, other.Source = nil, nil
	return sameSource && reflect.DeepEqual(desired, other)
}

// Input is what a policy's desired CRDs are made from.
type Input struct {
	// Policy's status is the last one published, if any.
	Policy       *v1alpha1.CRDPolicy
	CRDs         []*manifest.CRD
	SourceFailed bool
	// LastRead stand in for the CRDs of a remote source that has failed.
	LastRead []*manifest.CRD
	// InCluster names the cluster's CRDs, for globs that require them.
	InCluster    []string
	Distribution v1alpha1.Distribution
	Suspend      bool
	Origin       Origin
	Once         bool
	// RemoveAfter is the default of the rules' removeAfter.
	RemoveAfter time.Duration
	// HelmClaims has, by CRD, the Helm release that has it in its templates, or soon will.
	HelmClaims map[string]string
	// Hold, if any, is for every CRD, and so is WrittenByHelm.
	Hold          Hold
	WrittenByHelm bool
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?") }

// Matches reports whether a rule's name or glob covers a CRD.
func Matches(pattern, name string) bool {
	if !isGlob(pattern) {
		return pattern == name
	}
	matched, _ := path.Match(pattern, name) // the API admits no character that makes a bad pattern
	return matched
}

// ReadsCluster reports whether a rule may take its CRDs from those in the cluster.
func ReadsCluster(rule v1alpha1.Rule) bool {
	return isGlob(rule.Name) && rule.Mode == v1alpha1.ModeRequire
}

// DesiredCRDs returns a policy's CRDs by name, and its globs that match nothing.
func DesiredCRDs(in Input) (all []Desired, unmatched []v1alpha1.Rule, err error) {
	sources := map[string]*manifest.CRD{}
	lastSeen := map[string]v1alpha1.CRDStatus{}
	if in.SourceFailed {
		// What a broken source defined is still reported on, and stays this policy's.
		for _, entry := range in.Policy.Status.Entries() {
			sources[entry.Name], lastSeen[entry.Name] = nil, entry
		}
	}
	rules := in.Policy.Spec.Rules
	for _, rule := range rules {
		if !isGlob(rule.Name) {
			sources[rule.Name] = nil
		}
	}
	shortNames := map[string][]string{}
	for _, crd := range slices.Concat(in.LastRead, in.CRDs) {
		sources[crd.Name] = crd
		shortNames[GroupOf(crd.Name)] = append(shortNames[GroupOf(crd.Name)], crd.ShortNames...)
	}

	named := slices.Collect(maps.Keys(sources))
	for _, rule := range rules {
		matches := func(name string) bool { return Matches(rule.Name, name) }
		found := !isGlob(rule.Name) || slices.ContainsFunc(named, matches)
		if !found && ReadsCluster(rule) {
			for _, name := range in.InCluster {
				if matches(name) {
					sources[name], found = nil, true
				}
			}
		}
		if !found {
			unmatched = append(unmatched, rule)
		}
	}

	helmOwners := helmOwners(in.CRDs, in.HelmClaims)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		desired := Desired{
			Name: name, Policy: in.Policy.Name, Source: sources[name], SourceFailed: in.SourceFailed && sources[name] == nil,
			Suspend: in.Suspend || in.Policy.Spec.Suspend, Distribution: in.Distribution, Origin: in.Origin,
			Once: in.Once, GroupShortNames: shortNames[GroupOf(name)],
		}
		if desired.Rule, err = fold(name, rules, defaultRule(desired.Source, in.RemoveAfter)); err != nil {
			return nil, nil, err
		}
		desired.Hold, desired.WrittenByHelm = cmp.Or(in.Hold, holdOf(desired.Source, lastSeen[name])), in.WrittenByHelm
		if desired.Source.IsTemplated() && desired.Adopt != v1alpha1.AdoptAlways {
			desired.LeftTo = helmOwners[desired.Source.From]
			// A command runs ahead of Helm, and cannot wait for it.
			desired.Optional = desired.Optional || desired.LeftTo != "" && in.Once && !slices.Contains(in.InCluster, name)
		}
		if desired.IsLastRead = slices.Contains(in.LastRead, desired.Source); desired.IsLastRead {
			// The rules may have been changed for the source that failed. Repairs need none of this.
			desired.Accepted, desired.AssumeNewer, desired.Adopt = nil, false, v1alpha1.AdoptNever
		}
		if desired.SourceFailed && len(desired.Versions) == 0 {
			desired.Versions = lastSeen[name].Versions
		}
		if desired.Mode != v1alpha1.ModeIgnore {
			all = append(all, desired)
		}
	}
	return all, unmatched, nil
}

// DesiredOrSuspended is DesiredCRDs for a manager. If a rule that the API server let through cannot
// be followed, it returns the error with CRDs that are still reported on, and get no write.
func DesiredOrSuspended(in Input) (all []Desired, unmatched []v1alpha1.Rule, err error) {
	if all, unmatched, err = DesiredCRDs(in); err != nil {
		ruleless := *in.Policy
		ruleless.Spec.Rules = nil
		in.Policy, in.CRDs, in.LastRead, in.SourceFailed, in.Suspend = &ruleless, nil, nil, true, true
		all, unmatched, _ = DesiredCRDs(in)
	}
	return all, unmatched, err
}

// holdOf takes the CRD's last status only while a source has failed.
func holdOf(source *manifest.CRD, last v1alpha1.CRDStatus) Hold {
	switch {
	case source == nil:
	case source.Release.Unfinished != "":
		return HoldOfHelm(source.Release.Name)
	case slices.ContainsFunc(last.Kept, func(kept v1alpha1.Kept) bool { return kept.Reason == v1alpha1.KeptOtherSource }):
		return Hold{By: "a source that cannot be read", Reason: v1alpha1.KeptOtherSource, Standing: ReadyToSwitch}
	}
	return Hold{}
}

func defaultRule(source *manifest.CRD, removeAfter time.Duration) Rule {
	rule := Rule{Mode: v1alpha1.ModeManage, Adopt: v1alpha1.AdoptNever, RemoveAfter: removeAfter}
	if source != nil && source.Release.Name != "" {
		rule.Adopt = v1alpha1.AdoptIfUnclaimed // Helm has installed it, and left no mark
	}
	return rule
}

// Ignores reports whether the rules leave a CRD out.
func Ignores(rules []v1alpha1.Rule, crd string) bool {
	folded, _ := fold(crd, rules, Rule{})
	return folded.Mode == v1alpha1.ModeIgnore
}

// Accepts returns what valid rules accept for a CRD.
func Accepts(rules []v1alpha1.Rule, crd string) compat.Accepted {
	folded, _ := fold(crd, rules, Rule{})
	return folded.Accepted
}

func fold(name string, rules []v1alpha1.Rule, folded Rule) (Rule, error) {
	var fields []string
	for _, rule := range rules {
		if !Matches(rule.Name, name) {
			continue
		}
		folded.Mode = cmp.Or(rule.Mode, folded.Mode)
		folded.Adopt = cmp.Or(rule.Adopt, folded.Adopt)
		folded.Protect = cmp.Or(rule.Protect, folded.Protect)
		folded.Optional = ptr.Deref(rule.Optional, folded.Optional)
		folded.Rollback = ptr.Deref(rule.Rollback, folded.Rollback)
		folded.AssumeNewer = ptr.Deref(rule.AssumeNewer, folded.AssumeNewer)
		if rule.Versions != nil {
			folded.Versions = rule.Versions
		}
		if rule.Fields != nil {
			fields = rule.Fields
		}
		if !isGlob(rule.Name) {
			folded.OverrideDistribution = ptr.Deref(rule.OverrideDistribution, folded.OverrideDistribution)
		}
		var acceptErr, waitErr error
		if rule.Accept != nil {
			folded.Accepted, acceptErr = acceptedBy(rule)
		}
		if rule.RemoveAfter != "" {
			folded.RemoveAfter, waitErr = ParseRemoveAfter(rule.RemoveAfter)
		}
		if err := cmp.Or(acceptErr, waitErr); err != nil {
			return Rule{}, fmt.Errorf("rule for %s: %w", rule.Name, err)
		}
	}
	for _, field := range fields {
		path, err := fieldpath.Parse(field)
		if err != nil {
			return Rule{}, fmt.Errorf("rule for %s: %w", name, err)
		}
		folded.Fields = append(folded.Fields, path)
	}
	return folded, nil
}

// acceptedBy lets a glob accept only paths under status, which an operator can work out again. The
// API server checks just the first few, since more would pass its cost limit for rules.
func acceptedBy(rule v1alpha1.Rule) (compat.Accepted, error) {
	accepted, err := compat.ParseAccepted(rule.Accept)
	for i, finding := range accepted {
		accepted[i].Stands = isGlob(rule.Name)
		if isGlob(rule.Name) && (!finding.Kind.InSchema() || !fieldpath.Path("status").Covers(finding.Path())) {
			return nil, fmt.Errorf("accepting %q needs an exact CRD name; a glob may accept only paths under status", finding.ID())
		}
	}
	return accepted, err
}

// NeededVersions are the versions that must be served. None means any.
func (desired Desired) NeededVersions() []string {
	if len(desired.Versions) > 0 || desired.Source == nil {
		return desired.Versions
	}
	return compat.ServedVersions(desired.Source.Spec())
}

// Installs reports whether the policy would create its CRD, if that were missing.
func (desired Desired) Installs() bool {
	return desired.Source != nil && desired.Mode != v1alpha1.ModeRequire && !desired.Suspend && !desired.leftToDistribution()
}

// Updates reports whether the policy would keep its CRD current, if that were its own.
func (desired Desired) Updates() bool {
	return desired.Mode == v1alpha1.ModeManage && !desired.leftToDistribution()
}

// GroupOf returns the API group in a CRD's name.
func GroupOf(crd string) string {
	_, group, _ := strings.Cut(crd, ".")
	return group
}
