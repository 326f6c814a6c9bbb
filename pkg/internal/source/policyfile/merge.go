package policyfile

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

// Merge returns the live policy with a file's spec, labels and annotations.
func Merge(live, file *v1alpha1.CRDPolicy, spec v1alpha1.CRDPolicySpec) *v1alpha1.CRDPolicy {
	merged := live.DeepCopy()
	// Someone who suspends a policy in an emergency must not see a restart resume it.
	spec.Suspend = spec.Suspend || live.Spec.Suspend && !marks.SetByUs(&live.ObjectMeta, "spec", "suspend")
	merged.Spec, merged.Labels, merged.Annotations = spec, labels.Merge(live.Labels, file.Labels), labels.Merge(
		live.Annotations,
		file.Annotations,
	)
	if file.Annotations[v1alpha1.AnnotationRevision] == "" {
		delete(merged.Annotations, v1alpha1.AnnotationRevision)
	}
	return merged
}
