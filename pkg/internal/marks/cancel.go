package marks

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// cancellingKey is set and removed only to give a CRD a new resourceVersion.
const cancellingKey = ownPrefix + "cancelling"

// SetCancelling always changes the annotations, even if an earlier mark was left behind.
func SetCancelling(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(meta, cancellingKey, meta.ResourceVersion)
}

// ClearCancelling takes that mark away.
func ClearCancelling(meta *metav1.ObjectMeta) { delete(meta.Annotations, cancellingKey) }
