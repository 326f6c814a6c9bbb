// Package oneshot takes a policy through the engine once, with no controller.
package oneshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
	"github.com/crd-manager/crd-manager/pkg/internal/install"
	"github.com/crd-manager/crd-manager/pkg/internal/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/report"
)

// patience is how long failing requests are retried, and an unserved CRD is waited for.
const patience = 30 * time.Second

// Job is one policy to plan or apply.
type Job struct {
	Policy       *v1alpha1.CRDPolicy
	CRDs         []*manifest.CRD
	Distribution v1alpha1.Distribution
	DryRun       bool
	// Progress is called from many goroutines.
	Progress func(crd string, action plan.Action, done, total int)
}

// Run returns a result for each of the policy's CRDs, by name, and its globs that match nothing.
func Run(ctx context.Context, clients *cluster.Clients, engine *install.Engine, job Job) ([]install.Result, []v1alpha1.Rule, error) {
	input := plan.Input{Policy: job.Policy, CRDs: job.CRDs, Distribution: job.Distribution}
	_, err := clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) { input.InCluster = append(input.InCluster, crd.Name) })
	if err != nil {
		return nil, nil, err
	}
	targets, unmatched, err := plan.Targets(input)
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(input.InCluster)
	var policies []*v1alpha1.CRDPolicy
	if _, hasKind := slices.BinarySearch(input.InCluster, v1alpha1.Resource(v1alpha1.CRDPolicyResourceName).String()); hasKind {
		if policies, err = listPolicies(ctx, clients); err != nil {
			return nil, nil, err
		}
	}
	entries := report.Entries(job.Policy.Status)

	results := make([]install.Result, len(targets))
	var running sync.WaitGroup
	for i, target := range targets {
		options := install.Options{
			DryRun: job.DryRun, AllNames: job.DryRun,
			Peer: func(_ context.Context, live *plan.CRD) (string, error) {
				return holder(policies, job.Policy.Name, live), nil
			},
			Working: func(_ context.Context, _ plan.Outcome, action plan.Action, done, total int) {
				job.Progress(target.Name, action, done, total)
			},
		}
		if entries[target.Name].Owned {
			options.OwnedUID = entries[target.Name].UID
		}
		session := engine.NewSession(options)
		if _, exists := slices.BinarySearch(input.InCluster, target.Name); !exists {
			session.Notice(install.Sighting{})
		}
		running.Go(func() { results[i] = converge(ctx, session, target) })
	}
	running.Wait()
	return results, unmatched, context.Cause(ctx)
}

// converge runs again while the result is provisional, and keeps the account of all the runs.
func converge(ctx context.Context, session *install.Session, target plan.Target) install.Result {
	result := session.Converge(ctx, target)
	for deadline := time.Now().Add(patience); result.IsProvisional() && time.Now().Before(deadline) && ctx.Err() == nil; {
		result.Due(ctx)
		earlier := result
		result = session.Converge(ctx, target)
		if len(earlier.Steps) > 0 {
			result.Steps, result.Additions = append(earlier.Steps, result.Steps...), earlier.Additions
			if len(result.Changes) == 0 {
				result.Changes = earlier.Changes
			}
		}
	}
	return result
}

func listPolicies(ctx context.Context, clients *cluster.Clients) (policies []*v1alpha1.CRDPolicy, err error) {
	var list *v1alpha1.CRDPolicyList
	// A manager may have created the kind a moment ago.
	err = retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 7}, apierrors.IsNotFound, func() (err error) {
		list, err = clients.Policies.List(ctx, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("finding out which CRDs belong to a policy: %w", err)
	}
	for i := range list.Items {
		policies = append(policies, &list.Items[i])
	}
	return policies, nil
}

// holder returns the policy, other than self, that has the CRD and still lists it.
func holder(policies []*v1alpha1.CRDPolicy, self string, live *plan.CRD) string {
	if live == nil {
		return ""
	}
	name := cmp.Or(live.Labels[v1alpha1.LabelPolicy], plan.RecordedOwner(policies, self, live))
	if name == self || !slices.ContainsFunc(policies, func(p *v1alpha1.CRDPolicy) bool { return p.Name == name && plan.MayHold(p, live.Name) }) {
		return ""
	}
	return name
}
