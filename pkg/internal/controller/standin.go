package controller

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// withStandIns is for a pod that starts after a failed upgrade has replaced its files with those of another
// revision. It takes each CRD that is as we left it for its source, so that an overwrite is still repaired.
func (p *policy) withStandIns(ctx context.Context, snapshot, previous *source.Snapshot) *source.Snapshot {
	live, err := p.policies.Cache().Get(p.name)
	if err != nil || !slices.ContainsFunc(snapshot.Failures, source.IsOfOtherRevision) {
		return snapshot
	}
	with := *snapshot
	with.LastRead = slices.Clone(snapshot.LastRead)
	for _, entry := range live.Status.Entries() {
		isNamed := func(crd *manifest.CRD) bool { return crd.Name == entry.Name }
		if !entry.Owned || entry.Mode != v1alpha1.ModeManage || slices.ContainsFunc(slices.Concat(with.CRDs, with.LastRead), isNamed) {
			continue
		}
		if previous != nil && slices.ContainsFunc(previous.LastRead, isNamed) {
			with.LastRead = append(with.LastRead, previous.LastRead[slices.IndexFunc(previous.LastRead, isNamed)])
			continue
		}
		// One that cannot be read now is tried again with the sources.
		if crd, err := p.clients.CRDs.Get(ctx, entry.Name, metav1.GetOptions{}); err == nil {
			if standIn := plan.StandIn(crd); standIn != nil {
				with.LastRead = append(with.LastRead, standIn)
			}
		}
	}
	return &with
}
