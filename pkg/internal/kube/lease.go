package kube

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// LeaseDuration is how long a standby waits after the leader's last renewal.
const LeaseDuration = 10 * time.Second

// LeaseName is the name of a manager's Lease.
func LeaseName(manager string) string { return "crd-manager-" + manager }

// LeaseStatus is what a manager's Lease shows.
type LeaseStatus struct {
	// Held means that a replica holds the lease now.
	Held bool
	// RenewedAt is zero if there is no lease, as with a manager that runs without leader election.
	RenewedAt time.Time
}

// ReadLease reads the lease of the manager that a policy's status.servedBy names.
func (c *Clients) ReadLease(ctx context.Context, servedBy string) (LeaseStatus, error) {
	namespace, manager, isNamed := strings.Cut(servedBy, "/")
	if !isNamed {
		return LeaseStatus{}, nil
	}
	lease, err := c.Leases.Leases(namespace).Get(ctx, LeaseName(manager), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return LeaseStatus{}, nil
	}
	if err != nil || lease.Spec.RenewTime == nil {
		return LeaseStatus{}, err
	}
	renewedAt := lease.Spec.RenewTime.Time
	return LeaseStatus{
		Held: ptr.Deref(lease.Spec.HolderIdentity, "") != "" && time.Since(renewedAt) < LeaseDuration, RenewedAt: renewedAt,
	}, nil
}
