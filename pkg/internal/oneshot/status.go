package oneshot

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// PolicyState is a policy, and what its manager's lease shows.
type PolicyState struct {
	v1alpha1.CRDPolicy
	Ready    bool
	Lease    kube.LeaseStatus
	LeaseErr error
}

// StatusFilter picks what Status returns.
type StatusFilter struct {
	// Names are those of policies, or else names or globs of CRDs. None means all.
	Names []string
	// Problems leaves out the CRDs that are ready, and as their source has them.
	Problems bool
}

// Status returns the policies that the filter picks, and whether there is one and all that is asked about is ready.
func Status(ctx context.Context, clients *kube.Clients, filter StatusFilter) (states []PolicyState, ready bool, err error) {
	policies, err := policiesFor(ctx, clients, filter.Names)
	if err != nil {
		return nil, false, err
	}
	ready, unused := len(policies) > 0, sets.New(filter.Names...)
	for _, policy := range policies {
		state, isCurrent := PolicyState{CRDPolicy: policy}, policy.Status.ObservedGeneration == policy.Generation
		state.Ready = isCurrent && meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionReady)
		isWhole, entries := len(filter.Names) == 0 || slices.Contains(filter.Names, policy.Name), policy.Status.Entries()
		unused.Delete(policy.Name)
		named := slices.DeleteFunc(slices.Clone(entries), func(entry v1alpha1.CRDStatus) bool {
			matching := kube.Matching(filter.Names, entry.Name)
			unused.Delete(matching...)
			return len(matching) == 0
		})
		switch {
		case isWhole:
			ready = ready && state.Ready
		case len(named) == 0:
			continue
		default:
			entries = named
			ready = ready && isCurrent && !slices.ContainsFunc(named, func(entry v1alpha1.CRDStatus) bool { return !entry.Ready })
		}
		if filter.Problems {
			entries = slices.DeleteFunc(entries, func(entry v1alpha1.CRDStatus) bool { return !hasProblem(entry) })
		}
		if filter.Problems || !isWhole {
			state.Status.CRDs = entries
		}
		state.Lease, state.LeaseErr = clients.ReadLease(ctx, policy.Status.ServedBy)
		states = append(states, state)
	}
	if unused.Len() > 0 {
		return nil, false, fmt.Errorf(`there is no policy %q, and none has such a CRD; "crd-manager status" lists them. `+
			`For a CRD that only a command has written, run "crd-manager audit"`, sets.List(unused)[0])
	}
	return states, ready, nil
}

func hasProblem(entry v1alpha1.CRDStatus) bool {
	isAsAsked := entry.State == v1alpha1.StateCurrent || entry.State == v1alpha1.StateForeign && !entry.Behind
	return entry.Degraded || !entry.Ready || !isAsAsked || entry.RecreatedAt != nil
}

// policiesFor needs no right to list policies, if one is named.
func policiesFor(ctx context.Context, clients *kube.Clients, names []string) ([]v1alpha1.CRDPolicy, error) {
	if len(names) == 1 && len(validation.IsDNS1123Subdomain(names[0])) == 0 {
		policy, err := clients.Policies.Get(ctx, names[0], metav1.GetOptions{})
		if err == nil {
			return []v1alpha1.CRDPolicy{*policy}, nil
		}
		if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return allPolicies(ctx, clients)
}

func getPolicy(ctx context.Context, clients *kube.Clients, name string) (*v1alpha1.CRDPolicy, error) {
	policy, err := clients.Policies.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf(`there is no policy %q; "crd-manager status" lists them`, name)
	}
	return policy, err
}

func allPolicies(ctx context.Context, clients *kube.Clients) ([]v1alpha1.CRDPolicy, error) {
	list, err := clients.Policies.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil // no manager has run here
	}
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
