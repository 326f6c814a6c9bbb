package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

const (
	// While a right is missing, the rights are reviewed again this often.
	reviewInterval = 30 * time.Second
	reviewTimeout  = 5 * time.Second
)

// rightsReview is the last answer to what the manager may do.
type rightsReview struct {
	kube.Rights
	at time.Time
}

func (p *policy) notes(loaded *loaded) []v1alpha1.Note {
	retired := p.crdNames(func(crd *cachedCRD) bool {
		_, isListed := loaded.desired[crd.Name]
		return crd.policy == p.name && !isListed && len(loaded.failures) == 0
	})
	forbidden := p.forbiddenGroups(loaded)
	if age := time.Since(p.rights.at); age > resyncPeriod || len(forbidden) > 0 && age > reviewInterval {
		ctx, cancel := context.WithTimeout(p.ctx, reviewTimeout)
		defer cancel()
		if rights, err := kube.ReviewRights(ctx, p.authorization); err == nil {
			p.rights = rightsReview{rights, time.Now()}
		}
		forbidden = p.forbiddenGroups(loaded)
	}
	if len(forbidden) > 0 {
		p.policies.EnqueueAfter(p.name, reviewInterval)
	}
	return slices.Concat(status.RetiredNotes(retired), status.ForbiddenNotes(p.name, forbidden), status.SourceNotes(loaded.snapshot.Warnings),
		status.ReleaseNotes(loaded.snapshot.Notes))
}

// forbiddenGroups are the managed API groups whose objects the manager is known not to have the rights to.
func (p *policy) forbiddenGroups(loaded *loaded) (groups []string) {
	for name, desired := range loaded.desired {
		if _, group, _ := strings.Cut(name, "."); desired.Updates() && !p.rights.at.IsZero() && !p.rights.CoverObjects(name) {
			groups = append(groups, group)
		}
	}
	return groups
}
