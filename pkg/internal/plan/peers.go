package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

const (
	// GoneAfter is longer than a restart or a rollout leaves a manager without its lease.
	GoneAfter = time.Minute
	// A policy that is first in line to create a CRD may have no manager, or a bad source.
	waitForCreator = 30 * time.Second
	// A policy whose sources are still loading may turn out to be first in line.
	waitForSources = 5 * time.Second
)

// Peer is another policy with a better right to a CRD. The zero Peer is none.
type Peer struct {
	Name    string
	Manager Liveness
	// Wait is how long a missing CRD is left for the peer to create.
	Wait time.Duration
}

// Liveness is how a policy's manager stands.
type Liveness int

const (
	// Running is a manager that holds its lease, or of which nothing is known.
	Running Liveness = iota
	// Stopped is a manager that does not hold its lease, and may be back in a moment.
	Stopped
	// Gone is a manager that is known to have been away for too long to be restarting.
	Gone
)

// LivenessOf judges a policy's manager by its lease. RenewedAt is zero if there is no lease.
func LivenessOf(status *v1alpha1.CRDPolicyStatus, held bool, renewedAt, now time.Time) Liveness {
	switch {
	case held || status.ServedBy == "" || !ptr.Deref(status.LeaderElection, true):
		return Running
	case now.Sub(renewedAt) < GoneAfter:
		return Stopped
	case renewedAt.IsZero() && status.LeaderElection == nil:
		return Stopped // a manager that does not say may run without a lease
	}
	return Gone
}

// KnownPolicy is what is known of a policy without reading its sources.
type KnownPolicy struct {
	*v1alpha1.CRDPolicy
	// Desired are its CRDs by name, if this process has loaded its present spec. Otherwise its
	// status has to do.
	Desired map[string]Desired
	// Loading means that this process is about to have Desired.
	Loading bool
}

func (p KnownPolicy) entry(crd string) v1alpha1.CRDStatus {
	if i := slices.IndexFunc(p.Status.CRDs, func(entry v1alpha1.CRDStatus) bool { return entry.Name == crd }); i >= 0 {
		return p.Status.CRDs[i]
	}
	return v1alpha1.CRDStatus{}
}

// Manages reports whether the policy lists a CRD as one of its own. If that is not known, it is true.
func (p KnownPolicy) Manages(crd string) bool {
	if p.Desired != nil {
		desired, isListed := p.Desired[crd]
		return isListed && desired.Mode != v1alpha1.ModeRequire
	}
	entry := p.entry(crd)
	return p.Status.ObservedGeneration != p.Generation || entry.Name != "" && entry.Mode != v1alpha1.ModeRequire
}

// creates returns how long to leave a missing CRD to the policy, which is zero if it will not create it.
func (p KnownPolicy) creates(crd string) time.Duration {
	entry := p.entry(crd)
	switch {
	case p.Spec.Suspend:
	case p.Desired != nil:
		if p.Desired[crd].Installs() {
			return waitForCreator
		}
	case entry.Name != "" && entry.Mode != v1alpha1.ModeRequire && entry.Reason != v1alpha1.ReasonNoSource:
		return waitForCreator
	case p.Loading:
		return waitForSources
	}
	return 0
}

// OwningPolicy returns the policy, other than self, that has the live CRD and still lists it, or nil. If
// someone has erased the CRD's label, a status that records its UID stands in.
func OwningPolicy(policies []KnownPolicy, self string, live *CRD) *KnownPolicy {
	recorded := ""
	for _, policy := range policies {
		if entry := policy.entry(live.Name); entry.Owned && entry.UID == live.UID && recorded != self {
			recorded = policy.Name
		}
	}
	owner := cmp.Or(live.Labels[v1alpha1.LabelPolicy], recorded)
	for _, policy := range policies {
		if policy.Name == owner && owner != self && policy.Manages(live.Name) {
			return &policy
		}
	}
	return nil
}

// Creator returns the policy, other than self, that is to create a missing CRD: its last owner, or
// else the first by name of those that want it.
func Creator(policies []KnownPolicy, self, crd string) Peer {
	first, firstOwned := Peer{
		Name: self,
	}, slices.ContainsFunc(policies, func(p KnownPolicy) bool { return p.Name == self && p.entry(crd).Owned })
	for _, policy := range policies {
		wait, owned := policy.creates(crd), policy.entry(crd).Owned
		if wait > 0 && (owned && !firstOwned || owned == firstOwned && policy.Name < first.Name) {
			first, firstOwned = Peer{Name: policy.Name, Wait: wait}, owned
		}
	}
	if first.Name == self {
		return Peer{}
	}
	return first
}
