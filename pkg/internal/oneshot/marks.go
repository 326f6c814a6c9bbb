package oneshot

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// ManagedError refuses to release a CRD whose manager would put the marks back.
type ManagedError struct{ Policy string }

func (e ManagedError) Error() string {
	return fmt.Sprintf("policy %s still manages it; take it out of that policy first", e.Policy)
}

// Protect raises anyone's CRD to a level of protection, and reports whether that changed it.
func Protect(ctx context.Context, clients *kube.Clients, name string, level v1alpha1.Protect) (changed bool, err error) {
	return editMarks(ctx, clients, name, func(meta *metav1.ObjectMeta) { marks.Protect(meta, level) })
}

// Release takes our marks off a CRD that no policy manages, and reports whether it had any.
func Release(ctx context.Context, clients *kube.Clients, name string) (changed bool, err error) {
	policies, err := allPolicies(ctx, clients)
	if err != nil {
		return false, err
	}
	crd, err := clients.Metadata.Resource(kube.CRDResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	for _, policy := range policies {
		isListed := crd.Labels[v1alpha1.LabelPolicy] == policy.Name && (plan.KnownPolicy{CRDPolicy: &policy}).Manages(name)
		if isListed || policy.Status.ByName()[name].Owned {
			return false, ManagedError{policy.Name}
		}
	}
	// A manager that was killed in the middle of an update may have left its fence.
	if _, err := Unfence(ctx, clients, name); err != nil {
		return false, err
	}
	return editMarks(ctx, clients, name, marks.Release)
}

// Unfence lifts a CRD's fence, and reports whether it had one. An update that is under way then begins again.
func Unfence(ctx context.Context, clients *kube.Clients, name string) (wasFenced bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		crd, err := clients.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		unfence := plan.DecideUnfence(crd)
		if wasFenced = unfence.Action != plan.NoOp; wasFenced {
			_, err = clients.CRDs.Update(ctx, unfence.Write, metav1.UpdateOptions{FieldManager: marks.FieldManager})
		}
		return err
	})
	return wasFenced, err
}

func editMarks(ctx context.Context, clients *kube.Clients, name string, edit func(*metav1.ObjectMeta)) (changed bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		crd, err := clients.Metadata.Resource(kube.CRDResource).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := crd.ObjectMeta.DeepCopy()
		edit(edited)
		if changed = !marks.Same(edited, &crd.ObjectMeta); changed {
			_, err = clients.PatchMetadata(ctx, &crd.ObjectMeta, edited, metav1.PatchOptions{FieldManager: marks.FieldManager})
		}
		return err
	})
	return changed, err
}
