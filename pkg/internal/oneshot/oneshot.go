// Package oneshot is what the commands do: it takes policies through package reconcile once, with
// no controller, and judges whether that went well.
package oneshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Options say how to plan or apply.
type Options struct {
	DryRun bool
	// Strict asks that every CRD ends Current, but those that are only required.
	Strict bool
	// ShowValues keeps the harmed values in the report.
	ShowValues bool
	// BackupFile, if set, gets the objects that an accepted change harms.
	BackupFile string
	// RemoveAfter, if set, is the default of the rules' removeAfter.
	RemoveAfter *time.Duration
	// Hold, if any, keeps every release from going on.
	Hold plan.Hold
	// ForHelm makes a dry run judge a write that Helm is about to make, whoever owns the CRD. It makes the backups.
	ForHelm bool
	// Helm is nil to go by the marks on objects alone.
	Helm reconcile.HelmRecords
	// Distribution is empty to detect it.
	Distribution v1alpha1.Distribution
	// Load reads the sources of a job that has no Files.
	Load func(context.Context, *v1alpha1.CRDPolicy) (*manifest.Set, error)
	// Progress and Lost are called from many goroutines.
	Progress func(reconcile.Progress)
	Lost     func(policy string, loss reconcile.Loss)
}

// OutOfReachError is Load's for a source that is not on this machine, or not for this account.
type OutOfReachError struct{ Err error }

func (e OutOfReachError) Error() string { return e.Err.Error() }

// Job is one policy to plan or apply.
type Job struct {
	Policy *v1alpha1.CRDPolicy
	Origin plan.Origin
	// Files are the policy's CRDs, if it is not to load its own sources.
	Files *manifest.Set
	// HelmCreates has, by CRD, the Helm release whose upgrade is to create it.
	HelmCreates map[string]string
}

// FilesJob is the policy, named "manual", that files on the command line act as. Each CRD gets the
// rule. Accept holds finding ids by CRD, and under the empty name those for every CRD.
func FilesJob(files *manifest.Set, rule v1alpha1.Rule, accept map[string][]string) Job {
	policy := &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: plan.ManualPolicy}}
	for _, crd := range files.CRDs {
		rule.Name, rule.Accept = crd.Name, slices.Concat(accept[""], accept[crd.Name])
		policy.Spec.Rules = append(policy.Spec.Rules, rule)
	}
	return Job{Policy: policy, Origin: plan.FromFlags, Files: files}
}

// PolicyJob is a policy from a file. The status of an exported one proves nothing about this cluster.
func PolicyJob(policy *v1alpha1.CRDPolicy) Job {
	policy.UID, policy.Status = "", v1alpha1.CRDPolicyStatus{}
	return Job{Policy: policy}
}

// LiveJob is a policy in the cluster.
func LiveJob(ctx context.Context, clients *kube.Clients, name string) (Job, error) {
	policy, err := getPolicy(ctx, clients, name)
	if err == nil && policy.Status.FromPolicyFile {
		return Job{Policy: policy, Origin: plan.FromPolicyFile}, nil
	}
	return Job{Policy: policy}, err
}

// Run takes each CRD of the jobs as far as is safe. Every source is read before the first write.
func Run(ctx context.Context, clients *kube.Clients, gitVersion string, jobs []Job, options Options) (*Report, error) {
	report := &Report{DryRun: options.DryRun, Origin: jobs[0].Origin, Strict: options.Strict}
	var all []*manifest.CRD
	for i, job := range jobs {
		var err error
		jobs[i].Files, err = load(ctx, clients, job, options)
		if _, isElsewhere := errors.AsType[OutOfReachError](err); isElsewhere && isJudged(job.Policy) {
			report.addPublished(job.Policy, err)
			return report, nil
		}
		if err != nil {
			return nil, fmt.Errorf("policy %s: %w", job.Policy.Name, err)
		}
		all = append(all, jobs[i].Files.CRDs...)
	}
	reconciler := reconcile.New(clients, gitVersion)
	reconciler.DryRun, reconciler.Detail, reconciler.SearchesCluster = options.DryRun, harm.Full, true
	if options.Helm == nil {
		options.Helm = reconcile.NoHelmRecords{}
	}
	reconciler.Helm, reconciler.SavesAhead = options.Helm, options.ForHelm
	scheduler := schedule.New(reconciler)
	if report.Origin != plan.FromGo { // an operator's memory is not ours to spend
		scheduler.AdmitAtOnce(all)
	}
	if options.ShowValues {
		reconciler.Detail = harm.WithValues
	}
	if options.BackupFile != "" {
		reconciler.Backups = backup.NewFile(options.BackupFile)
	}
	for _, job := range jobs {
		run := &jobRun{Job: job, clients: clients, scheduler: scheduler, options: options}
		if err := run.run(
			ctx, cmp.Or(options.Distribution, job.Policy.Status.Distribution, plan.DetectDistribution(gitVersion)), report,
		); err != nil {
			return nil, err
		}
	}
	return report, nil
}

func load(ctx context.Context, clients *kube.Clients, job Job, options Options) (*manifest.Set, error) {
	if !options.DryRun {
		// Its manager would have to know of each write, to keep its revisions' gates true.
		_, err := clients.Policies.Get(ctx, job.Policy.Name, metav1.GetOptions{})
		if err == nil {
			return nil, errors.New("a CRDPolicy of this name is in the cluster, and its manager does the writing; change that policy instead")
		}
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	if job.Files != nil {
		return job.Files, nil
	}
	return options.Load(ctx, job.Policy)
}
