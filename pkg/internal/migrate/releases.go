package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// MovedRelease is a Helm release whose stored manifest named versions that are gone.
type MovedRelease struct {
	Name string   `json:"name"`
	From []string `json:"from"`
	To   string   `json:"to"`
	// Saved are the files that hold its records as they were.
	Saved []string `json:"saved,omitempty"`
}

// moveReleases moves the stored manifests of Helm releases off the versions that the report's CRDs do not serve.
func moveReleases(ctx context.Context, clients *kube.Clients, releases []helm.Summarized, report *Report) error {
	for i := range report.CRDs {
		outcome := &report.CRDs[i]
		if outcome.State == Skipped {
			continue
		}
		crd, err := clients.CRDs.Get(ctx, outcome.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(compat.ServedVersions(&crd.Spec)) == 0 {
			continue
		}
		for _, release := range releases {
			if len(release.Unserved(&crd.Spec)) == 0 {
				continue
			}
			moved, err := moveRelease(ctx, helm.NewReader(clients), release, &crd.Spec, report.DryRun)
			if err != nil {
				outcome.Refused = append(outcome.Refused, Refusal{Object: release.Title(), Reason: err.Error()})
				continue
			}
			outcome.HelmReleases = append(outcome.HelmReleases, moved)
		}
	}
	return nil
}

// readReleases comes before any write, so that a lack of rights leaves nothing half done.
func readReleases(ctx context.Context, clients *kube.Clients, report *Report) (all []helm.Summarized, err error) {
	reader := helm.NewReader(clients)
	releases, err := reader.List(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("--helm-releases needs the right to list Secrets in all namespaces: %w", err)
	}
	if err == nil {
		all, err = reader.SummarizeAll(ctx, releases)
	}
	for _, release := range all {
		if release.Err != nil {
			report.Notes = append(report.Notes, fmt.Sprintf("%s is skipped: %v.", release.Title(), release.Err))
		}
	}
	return all, err
}

func moveRelease(
	ctx context.Context, reader *helm.Reader, release helm.Summarized, spec *compat.Spec, isDryRun bool,
) (MovedRelease, error) {
	moved := MovedRelease{Name: release.String(), From: release.Unserved(spec), To: compat.StorageVersion(spec)}
	if served := compat.ServedVersions(spec); !slices.Contains(served, moved.To) {
		moved.To = served[0]
	}
	// Helm may have begun since the releases were listed.
	now, err := reader.List(ctx, release.Namespace)
	i := slices.IndexFunc(now, func(other helm.Release) bool { return other.ObjectName == release.ObjectName })
	if err != nil || i < 0 {
		return moved, cmp.Or(err, errors.New("it has been uninstalled meanwhile"))
	}
	if now[i].IsBusy() {
		return moved, fmt.Errorf("it is %s. Wait until Helm has finished, or roll it back if Helm was stopped", now[i].Latest.Status)
	}
	for _, record := range now[i].InUse() {
		summary, err := reader.Summarize(ctx, record)
		var moves []helm.Move
		for _, version := range summary.Unserved(spec) {
			moves = append(moves, helm.Move{From: schema.GroupVersionKind{Group: spec.Group, Version: version, Kind: spec.Names.Kind}, To: moved.To})
		}
		if len(moves) > 0 && !isDryRun {
			err = reader.Rewrite(ctx, record, moves, func(object runtime.Object) error {
				file, err := saveRecord(record, object)
				moved.Saved = append(moved.Saved, file)
				return err
			})
		}
		if err != nil {
			return moved, err
		}
	}
	return moved, nil
}

// saveRecord writes a new file in the working folder, which only its owner can read: a record holds the release's values.
func saveRecord(record helm.Record, object runtime.Object) (string, error) {
	text, err := yaml.Marshal(object)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(".",
		fmt.Sprintf("crd-manager-%s-%s-%s-*.yaml", record.Namespace, record.Name, time.Now().UTC().Format("20060102")))
	if err != nil {
		return "", fmt.Errorf("its record cannot be saved first: %w", err)
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", fmt.Errorf("its record cannot be saved first: %w", err)
	}
	return filepath.Abs(file.Name())
}
