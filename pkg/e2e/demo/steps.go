package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func await(ctx context.Context, what string, holds wait.ConditionWithContextFunc) error {
	started := time.Now()
	if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Minute, true, holds); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	fmt.Printf("%s (%d ms)\n", what, time.Since(started).Milliseconds())
	return nil
}

// ownedWith holds once the CRD that was there at the start has the policy's label and the field.
func (d demo) ownedWith(name string, field fieldpath.Path) wait.ConditionWithContextFunc {
	return func(ctx context.Context) (bool, error) {
		crd, err := d.CRDs.Get(ctx, name, metav1.GetOptions{})
		return err == nil && crd.UID == d.before[name].UID && crd.Labels[v1alpha1.LabelPolicy] == "default" && has(crd, field), err
	}
}

func (d demo) awaitValues(ctx context.Context) error {
	return await(ctx, "the stored object has its values", func(ctx context.Context) (bool, error) {
		object, err := d.projectObjects().Get(ctx, project, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		retention, _, err := unstructured.NestedString(object.Object, "spec", "values", "retention")
		return retention == "30d", err
	})
}

func (d demo) showAdoption(ctx context.Context) error {
	for _, name := range ours {
		if err := await(ctx, fmt.Sprintf("%s is adopted, and has %s", name, lacking[name]), d.ownedWith(name, lacking[name])); err != nil {
			return err
		}
	}
	return d.awaitValues(ctx)
}

func (d demo) showStatus(ctx context.Context) error {
	if output, err := testcluster.Command(
		ctx, d.Kubeconfig, d.binary, "wait", "--policy=default", "--timeout=1m",
	).CombinedOutput(); err != nil {
		return fmt.Errorf("crd-manager wait: %w\n%s", err, output)
	}
	heading("crd-manager status")
	cmd := testcluster.Command(ctx, d.Kubeconfig, d.binary, "status")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (d demo) showRepair(ctx context.Context) error {
	heading("An old operator replaces " + projects + ": no spec.values, and none of our labels")
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		crd, err := d.CRDs.Get(ctx, projects, metav1.GetOptions{})
		if err != nil {
			return err
		}
		crd.Spec, crd.Labels, crd.Annotations = *d.before[projects].Spec.DeepCopy(), nil, nil
		drop(crd, "spec.values")
		_, err = d.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: "old-operator"})
		return err
	})
	if err != nil {
		return err
	}
	if err := await(ctx, "it is repaired", d.ownedWith(projects, "spec.values")); err != nil {
		return err
	}
	return d.awaitValues(ctx)
}

func (d demo) showRecreation(ctx context.Context) error {
	heading("Someone deletes " + releases)
	if err := d.CRDs.Delete(ctx, releases, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return await(ctx, "it is back, and reported as recreated", func(ctx context.Context) (bool, error) {
		policy, err := d.Policies.Get(ctx, "default", metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		entry := policy.Status.ByName()[releases]
		return entry.Ready && entry.RecreatedAt != nil, nil
	})
}

func (d demo) showAudit(ctx context.Context) error {
	heading("The manager's writes to each CRD, from the audit log")
	requests, err := d.Requests(ctx, user)
	if err != nil {
		return err
	}
	writes := map[string]int{}
	for _, request := range requests {
		if request.IsWrite() {
			writes[request.Name]++
		}
	}
	for _, name := range slices.Concat(ours, theirs) {
		fmt.Printf("%-34s %d\n", name, writes[name])
	}
	for _, name := range ours {
		if writes[name] == 0 {
			return fmt.Errorf("the audit log misses the writes to %s", name)
		}
	}
	for _, name := range theirs {
		crd, err := d.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if writes[name] > 0 || crd.ResourceVersion != d.before[name].ResourceVersion {
			return fmt.Errorf("%s is the distribution's, and was written to", name)
		}
	}
	fmt.Println("The two that k3s provides are untouched, though they are older than the embedded ones.")
	return nil
}
