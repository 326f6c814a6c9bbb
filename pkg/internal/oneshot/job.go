package oneshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// jobRun is one job being carried out. It is the reconcile.Policy of the job's CRDs.
type jobRun struct {
	Job
	reconcile.NoPolicy
	clients   *kube.Clients
	scheduler *schedule.Scheduler
	options   Options
	policies  []plan.KnownPolicy
	// policiesHidden means that there may be policies, which this account may not read.
	policiesHidden bool
}

// listed is a reconcile.Cache that never changes.
type listed reconcile.Metadata

func (l listed) Cached() (reconcile.Metadata, <-chan struct{}) { return reconcile.Metadata(l), nil }

func (j *jobRun) run(ctx context.Context, distribution v1alpha1.Distribution, report *Report) error {
	inCluster, labelled := map[string]reconcile.Metadata{}, map[string]bool{}
	claims := map[string]cache.ObjectName{}
	resourceVersion, err := j.clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
		inCluster[crd.Name] = reconcile.MetadataOf(&crd.ObjectMeta)
		if claim, isClaimed := marks.HelmClaim(&crd.ObjectMeta); isClaimed && crd.Labels[v1alpha1.LabelPolicy] == "" {
			claims[crd.Name] = cache.NamespacedNameAsObjectName(claim)
		}
		// Every use of -f has the same label, whatever its files.
		if crd.Labels[v1alpha1.LabelPolicy] == j.Policy.Name && j.Origin != plan.FromFlags && j.Origin != plan.FromGo {
			labelled[crd.Name] = true
		}
	})
	if err != nil {
		return err
	}
	helmClaims, err := j.helmClaims(ctx, claims)
	if err != nil {
		return err
	}
	all, unmatched, err := plan.DesiredCRDs(plan.Input{
		Policy: j.Policy, CRDs: j.Files.CRDs, InCluster: slices.Collect(maps.Keys(inCluster)), Distribution: distribution, Origin: j.Origin,
		Once: j.Policy.UID == "", RemoveAfter: j.removeAfter(), HelmClaims: helmClaims, Hold: j.options.Hold,
		WrittenByHelm: j.options.ForHelm,
	})
	if _, hasKind := inCluster[v1alpha1.Resource(v1alpha1.CRDPolicyResourceName).String()]; hasKind && err == nil {
		err = j.listPolicies(ctx)
	}
	if err != nil {
		return err
	}

	entries, results := j.Policy.Status.ByName(), make([]reconcile.Result, len(all))
	var running sync.WaitGroup
	var releases schedule.Releases
	releases.Set(all)
	for i, desired := range all {
		delete(labelled, desired.Name)
		cached := cmp.Or(inCluster[desired.Name], reconcile.Metadata{ResourceVersion: resourceVersion})
		request := reconcile.Request{Desired: desired, Memory: reconcile.NewMemory(entries[desired.Name]), Cache: listed(cached), Policy: j}
		running.Go(func() { results[i] = j.scheduler.Finish(ctx, request, &releases) })
	}
	running.Wait()
	report.add(j.Job, results, unmatched, status.RetiredNotes(slices.Collect(maps.Keys(labelled))))
	return context.Cause(ctx)
}

// helmClaims returns the claims on the job's templated CRDs that still hold.
func (j *jobRun) helmClaims(ctx context.Context, claims map[string]cache.ObjectName) (map[string]string, error) {
	holding := maps.Collect(maps.All(j.HelmCreates))
	for _, crd := range j.Files.CRDs {
		claim, isClaimed := claims[crd.Name]
		if !isClaimed || !crd.IsTemplated() {
			continue
		}
		why, err := j.options.Helm.WhyStale(ctx, claim, crd.Name)
		if err != nil {
			return nil, err
		}
		if why == "" {
			holding[crd.Name] = "Helm release " + claim.String()
		}
	}
	return holding, nil
}

func (j *jobRun) listPolicies(ctx context.Context) error {
	// A manager may have created the kind a moment ago.
	err := retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 7}, apierrors.IsNotFound, func() error {
		list, err := j.clients.Policies.List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < len(list.Items); i++ {
			j.policies = append(j.policies, plan.KnownPolicy{CRDPolicy: &list.Items[i]})
		}
		return err
	})
	if j.policiesHidden = apierrors.IsForbidden(err) && j.Origin == plan.FromGo; err != nil && !j.policiesHidden {
		return fmt.Errorf("finding out which CRDs belong to a policy: %w", err)
	}
	return nil
}

// Peer leaves a CRD to the policy that has it. A missing one is left to nobody.
func (j *jobRun) Peer(ctx context.Context, _ string, live *plan.CRD) (plan.Peer, error) {
	if live == nil || j.options.ForHelm {
		return plan.Peer{}, nil
	}
	if owner := live.Labels[v1alpha1.LabelPolicy]; j.policiesHidden && owner != j.Policy.Name {
		return plan.Peer{Name: owner}, nil
	}
	owner := plan.OwningPolicy(j.policies, j.Policy.Name, live)
	if owner == nil {
		return plan.Peer{}, nil
	}
	peer := plan.Peer{Name: owner.Name}
	if lease, err := j.clients.ReadLease(ctx, owner.Status.ServedBy); err == nil {
		peer.Manager = plan.LivenessOf(&owner.Status, lease.Held, lease.RenewedAt, time.Now())
	}
	if j.Policy.Status.ServedBy == "" {
		peer.Manager = min(peer.Manager, plan.Stopped) // only a manager takes over from another
	}
	return peer, nil
}

func (j *jobRun) Progressed(_ context.Context, progress reconcile.Progress) {
	j.options.Progress(progress)
}

func (j *jobRun) Lost(loss reconcile.Loss) { j.options.Lost(j.Policy.Name, loss) }

// removeAfter is that of the policy's manager, unless the command has its own.
func (j *jobRun) removeAfter() time.Duration {
	if j.options.RemoveAfter != nil {
		return *j.options.RemoveAfter
	}
	wait, _ := plan.ParseRemoveAfter(j.Policy.Status.RemoveAfter) // with no manager, or one that does not wait, there is none
	return wait
}
