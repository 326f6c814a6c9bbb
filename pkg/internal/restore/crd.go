package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// putBackSchema returns once every API server keeps the lost values.
func (j *job) putBackSchema(ctx context.Context) error {
	var before *compat.Spec
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if j.stored, err = j.clients.CRDs.Get(ctx, j.outcome.CRD, metav1.GetOptions{}); err != nil {
			return err
		}
		j.crd, before = j.stored, &j.stored.Spec
		if err := j.findLost(ctx); err != nil {
			return err
		}
		spec, undone, err := schemaFor(before, j.loss, j.forms)
		if err != nil || compat.Equal(spec, before) {
			return err
		}
		j.outcome.PutBack = describe(undone, before, spec)
		return j.writeSpec(ctx, spec, undone)
	})
	if err != nil || j.DryRun || compat.HasWebhook(before) || !compat.HasWebhook(&j.crd.Spec) {
		return err
	}
	// A webhook that does not answer would break the kind for all who use it.
	if err := objects.Of(j.clients, j.crd).ProbeConversion(ctx); err != nil {
		j.outcome.PutBack = nil
		return errors.Join(
			fmt.Errorf("the lost version needs its conversion webhook, so start the operator that serves it, and restore again: %s",
				refusal.OfObject(err).Reason),
			j.writeSpec(ctx, before, nil),
		)
	}
	return nil
}

func describe(undone []compat.Finding, before, after *compat.Spec) (parts []string) {
	for _, f := range undone {
		switch {
		case f.Kind.InSchema():
			parts = append(parts, f.Subject)
		case f.Kind != compat.ConversionChanged:
			parts = append(parts, "version "+f.Subject)
		}
	}
	if config := compat.ClientConfig(after); config != nil && !compat.HasWebhook(before) {
		service := ptr.Deref(config.Service, apiextv1.ServiceReference{})
		parts = append(parts, "the conversion webhook at "+ptr.Deref(config.URL, service.Namespace+"/"+service.Name))
	}
	return slices.Compact(slices.Sorted(slices.Values(parts)))
}

// writeSpec also tells the CRD's manager, by the record, to leave what is put back.
func (j *job) writeSpec(ctx context.Context, spec *compat.Spec, undone []compat.Finding) error {
	next := &plan.CRD{ObjectMeta: *j.crd.ObjectMeta.DeepCopy(), Spec: *spec, Status: j.crd.Status}
	if record, found := marks.ReadRecord(&next.ObjectMeta); found {
		record.UID = next.UID
		plan.Reopened(record, undone).Write(&next.ObjectMeta)
	}
	options := metav1.UpdateOptions{FieldManager: marks.FieldManager}
	if j.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
		_, err := j.clients.CRDs.Update(ctx, next, options)
		if j.crd = next; refusal.Of(err).Cause == refusal.Forbidden {
			return nil // seeing what would be done needs no right to do it
		}
		return err
	}
	var settler objects.Settler
	defer settler.Close()
	kind := objects.Of(j.clients, j.crd)
	err := settler.Around(ctx, kind, func() error {
		written, err := j.clients.CRDs.Update(ctx, next, options)
		if err == nil {
			j.crd, j.stored = written, written
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case !compat.Equal(&j.crd.Spec, spec):
		return fmt.Errorf("admission does not let the CRD change so. If that is protect: Schema, annotate the CRD with %s=true meanwhile",
			v1alpha1.AnnotationAllowNarrowing)
	}
	// A write that began under the narrower schema would prune what is restored.
	return settler.Wait(ctx, time.Now().Add(kind.LongestWrite()))
}

// storeAt moves storage back to a version whose values the conversion webhook drops.
func (j *job) storeAt(ctx context.Context, version string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if j.crd, err = j.clients.CRDs.Get(ctx, j.outcome.CRD, metav1.GetOptions{}); err != nil {
			return err
		}
		moved := compat.Finding{Kind: compat.StorageChanged, Subject: compat.StorageVersion(&j.crd.Spec)}
		return j.writeSpec(ctx, storedAt(&j.crd.Spec, version), []compat.Finding{moved})
	})
	if err == nil {
		j.outcome.PutBack = append(j.outcome.PutBack, "storage at "+version)
	}
	return err
}

func storedAt(spec *compat.Spec, version string) *compat.Spec {
	return compat.WithVersions(spec, func(v *compat.Version) { v.Storage = v.Name == version })
}
