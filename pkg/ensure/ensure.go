// Package ensure installs and upgrades an operator's own CRDs, from the operator's own process.
//
// [CRDs] does what "crd-manager apply" does, and takes the place of wrangler's BatchCreateCRDs. It
// needs no crd-manager in the cluster, logs nothing, and never exits.
package ensure

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// CRDs creates the CRDs in files that are missing, updates those that it owns as far as harms no
// stored object, and returns when they are served. It never takes a field away under an older
// release, and leaves the CRDs of k3s and rke2 alone. Several replicas may call it at once.
//
// Files holds YAML or JSON in any folders, as an embed.FS does. A CRD that exists already is someone
// else's unless an option adopts it, so an operator that has installed its CRDs in another way
// passes [AdoptIfUnclaimed].
//
// The error is an [*InputError], a [*NotReadyError], a [*BlockedError], or one that left no way to
// find out, such as the API server's or the context's. The result is set with the second and third.
func CRDs(ctx context.Context, config *rest.Config, files fs.FS, options ...Option) (*Result, error) {
	s := settings{owner: plan.ManualPolicy, adopt: v1alpha1.AdoptNever, removeAfter: plan.DefaultRemoveAfter, accept: map[string][]string{}}
	s.backupFile = backup.DefaultFile(time.Now())
	for _, option := range options {
		option(&s)
	}
	set, err := read(files)
	if err == nil {
		err = s.check(config, set)
	}
	if err != nil {
		return nil, &InputError{err}
	}
	clients, err := kube.New(config)
	if err != nil {
		return nil, &InputError{err}
	}
	gitVersion, err := clients.Contact(ctx)
	if err != nil {
		return nil, err
	}
	if s.version != nil {
		for i, crd := range set.CRDs {
			set.CRDs[i] = crd.WithAnnotation(v1alpha1.AnnotationVersion, s.ownersVersion())
		}
	}
	job := oneshot.FilesJob(set, v1alpha1.Rule{Adopt: s.adopt, AssumeNewer: &s.assumeNewer, Rollback: &s.rollback}, s.accept)
	job.Policy.Name, job.Origin = s.owner, plan.FromGo
	report, err := oneshot.Run(ctx, clients, gitVersion, []oneshot.Job{job}, oneshot.Options{
		DryRun: s.dryRun, RemoveAfter: &s.removeAfter, BackupFile: s.backupFile, Progress: func(reconcile.Progress) {},
		Lost: func(string, reconcile.Loss) {},
	})
	if err == nil {
		err = report.Err()
	}
	if err != nil {
		return nil, err
	}
	result := newResult(report, set.Warnings)
	return result, result.err()
}

func read(files fs.FS) (*manifest.Set, error) {
	if files == nil {
		return nil, errors.New("the files are nil")
	}
	all := manifest.Files{Kustomize: refusePatches}
	if err := all.AddTree(files, ".", "."); err != nil {
		return nil, err
	}
	return manifest.Decode("the files", all.List)
}
