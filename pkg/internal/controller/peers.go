package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// claimInterval is how often we try to claim a policy that another manager of our name serves.
const claimInterval = 20 * time.Second

// Peer returns another policy with a better right to a CRD. It is part of reconcile.Policy.
func (p *policy) Peer(ctx context.Context, name string, live *plan.CRD) (plan.Peer, error) {
	known := p.knownPolicies()
	if live == nil {
		return plan.Creator(known, p.name, name), nil
	}
	owner := live.Labels[v1alpha1.LabelPolicy]
	if owner != "" && owner != p.name && !slices.ContainsFunc(known, func(other plan.KnownPolicy) bool { return other.Name == owner }) {
		// The label may be newer than our cache.
		if _, err := p.clients.Policies.Get(ctx, owner, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return plan.Peer{Name: owner}, err
		}
	}
	owning := plan.OwningPolicy(known, p.name, live)
	if owning == nil {
		return plan.Peer{}, nil
	}
	peer := plan.Peer{Name: owning.Name}
	if owning.Status.ServedBy != p.id() {
		if lease, err := p.clients.ReadLease(ctx, owning.Status.ServedBy); err == nil {
			peer.Manager = plan.LivenessOf(&owning.Status, lease.Held, lease.RenewedAt, time.Now())
		}
	}
	return peer, nil
}

func (h *handler) knownPolicies() (known []plan.KnownPolicy) {
	all, _ := h.policies.Cache().List(labels.Everything()) // a cache does not fail
	for _, live := range all {
		policy := plan.KnownPolicy{
			CRDPolicy: live, Loading: live.Spec.Manager == h.Name && (live.Status.ServedBy == "" || live.Status.ServedBy == h.id()),
		}
		if p := h.activePolicy(live.Name); p != nil && p.uid == live.UID {
			if loaded := p.current(); loaded != nil && loaded.generation == live.Generation {
				policy.Desired, policy.Loading = loaded.desired, false
			}
		}
		known = append(known, policy)
	}
	return known
}

// wakePeersOf is called when a policy has changed or gone. It wakes the workers of other policies
// that left their CRD to it.
func (h *handler) wakePeersOf(object any) {
	changed, _ := cache.DeletionHandlingObjectToName(object) // it came from the informer, and has a name
	for _, p := range h.activePolicies() {
		for _, w := range p.allWorkers() {
			if p.name != changed.Name {
				w.peerChanged(changed.Name)
			}
		}
	}
}

// claim writes our id to status.servedBy, before any write to a CRD. The resourceVersion lets only
// one manager win. Work starts when the updated policy reaches onPolicy.
func (h *handler) claim(live *v1alpha1.CRDPolicy) error {
	h.forget(live.Name)
	if other := h.otherManager(h.ctx, live); other != "" {
		logrus.WithField("policy", live.Name).Warnf("Standing down: %s serves this policy. Give each manager a --name of its own", other)
		h.metrics.SetUnpublished(live.Name)
		h.policies.EnqueueAfter(live.Name, claimInterval)
		return nil
	}
	claimed := live.DeepCopy()
	claimed.Status.ServedBy = h.id()
	_, err := h.clients.Policies.UpdateStatus(h.ctx, claimed, metav1.UpdateOptions{FieldManager: marks.FieldManager})
	return err
}

// otherManager returns the manager of our name, in another namespace, that has the policy and may be alive.
func (h *handler) otherManager(ctx context.Context, live *v1alpha1.CRDPolicy) string {
	other := live.Status.ServedBy
	if _, name, _ := strings.Cut(other, "/"); other == h.id() || name != live.Spec.Manager {
		return ""
	}
	if !h.LeaderElect {
		return other // without a lease of our own, it could not tell that we are alive
	}
	if lease, err := h.clients.ReadLease(ctx, other); err != nil || time.Since(lease.RenewedAt) < plan.GoneAfter {
		return other
	}
	return ""
}
