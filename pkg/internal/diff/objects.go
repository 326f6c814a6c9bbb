package diff

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Judged counts manifests.
type Judged struct {
	Count int `json:"count"`
	// Harmed leaves out those whose harm is accepted.
	Harmed int `json:"harmed"`
}

// Manifest is an object in a file.
type Manifest struct {
	File string
	unstructured.Unstructured
}

func (m Manifest) String() string {
	name := cmp.Or(m.GetName(), m.GetGenerateName())
	if m.GetNamespace() != "" {
		name = m.GetNamespace() + "/" + name
	}
	return fmt.Sprintf("%s (%s)", m.File, name)
}

// Judge takes the manifests as stored under the old CRDs, and asks of them what plan asks of a cluster's objects.
func (r *Result) Judge(ctx context.Context, manifests []Manifest) error {
	byKind := map[schema.GroupKind][]Manifest{}
	for _, m := range manifests {
		byKind[m.GroupVersionKind().GroupKind()] = append(byKind[m.GroupVersionKind().GroupKind()], m)
	}
	r.Objects = &Judged{}
	for i := range r.CRDs {
		d := &r.CRDs[i]
		spec := cmp.Or(d.before, d.after).Spec()
		own := byKind[schema.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}]
		if d.before != nil && d.Change != Invalid {
			if err := d.judge(ctx, own, r.Objects); err != nil {
				return fmt.Errorf("%s: %w", d.Name, err)
			}
		}
		if d.after != nil && d.Change != Invalid && d.Change != Unchanged {
			d.findRefused(ctx, own)
		}
		r.Objects.Count, r.Objects.Harmed = r.Objects.Count+len(own), r.Objects.Harmed+len(d.Refused)
	}
	r.sort()
	return nil
}

func (d *Difference) judge(ctx context.Context, manifests []Manifest, judged *Judged) error {
	if d.Change == Removed {
		for _, m := range manifests {
			d.Orphans = append(d.Orphans, m.String())
		}
		if !d.Accepted {
			judged.Harmed += len(manifests)
		}
		return nil
	}
	manifests = d.storable(manifests)
	if len(manifests) == 0 || d.Change == Unchanged {
		return nil
	}
	if i := slices.IndexFunc(d.Findings, Finding.needsNewCRD); i >= 0 {
		d.loseAll(&d.Findings[i], manifests, judged)
		return nil
	}
	change, err := plan.ChangeBetween(d.before, d.after, d.accepted)
	if change == nil {
		return err
	}
	store, err := newStore(d.before, change.Live)
	if err != nil {
		return err
	}
	judge, err := harm.NewJudge(*change)
	if err != nil {
		return err
	}
	held, accepted := harm.Report{}, harm.Report{}
	for _, m := range manifests {
		// A default that changes is pinned, and harms nothing.
		harms := slices.DeleteFunc(judge.Harms(ctx, store.views(m)), func(h harm.Harm) bool { return h.Pinnable && !h.Accepted })
		holding := slices.DeleteFunc(slices.Clone(harms), func(h harm.Harm) bool { return h.Accepted })
		held.Add(m.String(), m.Object, holding, harm.Full)
		accepted.Add(m.String(), m.Object, slices.DeleteFunc(harms, func(h harm.Harm) bool { return !h.Accepted }), harm.Full)
		judged.Harmed += min(len(holding), 1)
	}
	for _, id := range slices.Sorted(maps.Keys(held)) {
		d.findingOf(held[id]).Harm = held[id]
	}
	for _, id := range slices.Sorted(maps.Keys(accepted)) {
		d.findingOf(accepted[id]).Loss = accepted[id]
	}
	if compat.HasWebhook(change.Live) && len(change.Live.Versions) > 1 {
		d.Notes = append(d.Notes, "a webhook converts between the versions, so each manifest is judged at its own version alone")
	}
	return nil
}

// needsNewCRD is true of what the API server lets nobody change. The CRD would have to be deleted.
func (f Finding) needsNewCRD() bool {
	return !f.Accepted && (f.Kind == compat.ScopeChanged || f.Kind == compat.NameChanged && f.Subject == "kind")
}

func (d *Difference) loseAll(cause *Finding, manifests []Manifest, judged *Judged) {
	report := harm.Report{}
	for _, m := range manifests {
		report.Add(m.String(), m.Object,
			[]harm.Harm{{Finding: cause.Finding.Finding, Effect: harm.LosesValue, Path: fieldpath.Root, Value: m.Object}}, harm.Full)
	}
	cause.Harm = report[cause.ID()]
	judged.Harmed += len(manifests)
	d.Notes = append(d.Notes, "the API server refuses this change, so the CRD would have to be deleted, with its objects")
}

// findingOf adds the finding if need be: a harm can lie between two versions.
func (d *Difference) findingOf(tally *harm.Tally) *Finding {
	if d.find(tally.Finding.ID()) == nil {
		d.Findings = append(d.Findings,
			Finding{plan.Finding{Finding: tally.Finding, Accepted: d.accepted.Has(tally.Finding)}, tally.Finding.Severity()})
		d.Change = Tightened
	}
	return d.find(tally.Finding.ID())
}

// storable returns the manifests that the old CRD serves, and notes those that neither does.
func (d *Difference) storable(manifests []Manifest) (stored []Manifest) {
	var unjudged []Manifest
	for _, m := range manifests {
		switch version := m.GroupVersionKind().Version; {
		case slices.Contains(compat.ServedVersions(d.before.Spec()), version):
			stored = append(stored, m)
		case !slices.Contains(compat.ServedVersions(d.after.Spec()), version):
			unjudged = append(unjudged, m)
		}
	}
	if len(unjudged) > 0 {
		d.Notes = append(d.Notes, "neither CRD serves the apiVersion of "+prose.Few(unjudged))
	}
	return stored
}

func (d Difference) worstHarm() (worst compat.Severity) {
	if len(d.Orphans) > 0 && !d.Accepted {
		return compat.Loss
	}
	if len(d.Refused) > 0 {
		worst = compat.Breaking
	}
	for _, f := range d.Findings {
		if f.Harm == nil {
			continue
		}
		if slices.ContainsFunc(f.Harm.Places, func(p *harm.Place) bool { return p.Effect == harm.LosesValue || p.Effect == harm.ChangesValue }) {
			return compat.Loss
		}
		worst = compat.Breaking
	}
	return worst
}

// store stands in for an API server that stored objects under one spec, and now reads them under another.
type store struct {
	then, now *compat.Spec
	schemas   map[*compat.Schema]*validate.Schema
}

func newStore(before *manifest.CRD, now *compat.Spec) (s store, err error) {
	s = store{then: before.Spec(), now: now, schemas: map[*compat.Schema]*validate.Schema{}}
	for _, spec := range []*compat.Spec{s.then, s.now} {
		for _, version := range spec.Versions {
			root := compat.RootSchema(spec, version.Name)
			if s.schemas[root], err = validate.New(root); err != nil {
				return s, fmt.Errorf("version %s: %w", version.Name, err)
			}
		}
	}
	return s, nil
}

// pass returns the object as it leaves one version of a spec.
func (s store) pass(object harm.Object, spec *compat.Spec, version string, withDefaults bool) harm.Object {
	switch compiled := s.schemas[compat.RootSchema(spec, version)]; {
	case spec.PreserveUnknownFields || compiled == nil:
		return object
	case withDefaults:
		return compiled.Read(object)
	default:
		return compiled.Prune(object)
	}
}

func (s store) views(m Manifest) harm.Views {
	own, storage := m.GroupVersionKind().Version, compat.StorageVersion(s.then)
	object := maps.Clone(m.Object)
	if subresources := compat.FindVersion(s.then, own).Subresources; subresources != nil && subresources.Status != nil {
		delete(object, "status") // as a create does
	}
	object = s.pass(object, s.then, own, true)
	if compat.HasWebhook(s.now) {
		return harm.Views{own: s.pass(object, s.now, own, true)}
	}
	object = s.pass(s.pass(object, s.then, storage, false), s.now, storage, true)
	views := harm.Views{}
	for _, version := range harm.VersionsToRead(s.now) {
		views[version] = s.pass(object, s.now, version, false)
	}
	return views
}
