package controller

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// A manager may start while a source's server is down, or after a failed upgrade has replaced its files with
// those of another revision. It then takes each CRD that is as we left it for its source, so that repairs go on.

// slowLoad is how long a first load may take before the CRDs are noted, which may be overwritten meanwhile.
const slowLoad = 2 * time.Second

// loadSources is source.Load, with stand-ins for the CRDs of such sources.
func (p *policy) loadSources(ctx context.Context, entries []source.Entry, l *loader, previous *source.Snapshot) (*source.Snapshot, error) {
	noted := make(chan []*manifest.CRD, 1)
	timer := time.AfterFunc(slowLoad, func() {
		var standIns []*manifest.CRD
		if p.current() == nil && slices.ContainsFunc(entries, func(entry source.Entry) bool { return entry.IsRemote }) {
			standIns = p.standIns(ctx, nil, nil)
		}
		noted <- standIns
	})
	snapshot, err := source.Load(ctx, entries, l.options, previous)
	var known []*manifest.CRD
	if !timer.Stop() {
		known = <-noted
	}
	if err != nil || !snapshot.RemoteFailed && !slices.ContainsFunc(snapshot.Failures, source.IsOfOtherRevision) {
		return snapshot, err
	}
	if previous != nil {
		known = slices.Concat(previous.LastRead, known)
	}
	with := *snapshot
	with.LastRead = slices.Concat(snapshot.LastRead, p.standIns(ctx, slices.Concat(snapshot.CRDs, snapshot.LastRead), known))
	return &with, nil
}

// standIns returns one for each CRD of the policy that is not defined. It takes those that are known, and reads the rest.
func (p *policy) standIns(ctx context.Context, defined, known []*manifest.CRD) (standIns []*manifest.CRD) {
	live, err := p.policies.Cache().Get(p.name)
	if err != nil {
		return nil
	}
	for _, entry := range live.Status.Entries() {
		isNamed := func(crd *manifest.CRD) bool { return crd.Name == entry.Name }
		if !entry.Owned || entry.Mode != v1alpha1.ModeManage || slices.ContainsFunc(defined, isNamed) {
			continue
		}
		if i := slices.IndexFunc(known, isNamed); i >= 0 {
			standIns = append(standIns, known[i])
			continue
		}
		// One that cannot be read now is tried again with the sources.
		if crd, err := p.clients.CRDs.Get(ctx, entry.Name, metav1.GetOptions{}); err == nil {
			if standIn := plan.StandIn(crd); standIn != nil {
				standIns = append(standIns, standIn)
			}
		}
	}
	return standIns
}
