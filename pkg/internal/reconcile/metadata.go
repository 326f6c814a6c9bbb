package reconcile

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Metadata is enough of a CRD to tell whether it has changed. A missing CRD has no UID, and the
// resourceVersion at which it was found missing, if that is known.
type Metadata struct {
	ResourceVersion string
	state
}

// state changes whenever a CRD does, its status aside.
type state struct {
	UID         types.UID
	Generation  int64
	Terminating bool
	// Marks is a digest of the labels and annotations, which can hold a whole schema.
	Marks [sha256.Size]byte
}

// MetadataOf reduces a CRD's metadata.
func MetadataOf(meta *metav1.ObjectMeta) Metadata {
	marks := sha256.Sum256(fmt.Append(nil, meta.Labels, meta.Annotations, len(meta.OwnerReferences)))
	return Metadata{meta.ResourceVersion, state{meta.UID, meta.Generation, meta.DeletionTimestamp != nil, marks}}
}

// isAfter reports whether m is newer than other, or cannot be compared with it. A cache may lag
// behind our own reads and writes.
func (m Metadata) isAfter(other Metadata) bool {
	return isNewer(m.ResourceVersion, other.ResourceVersion)
}

func isNewer(resourceVersion, than string) bool {
	order, err := resourceversion.CompareResourceVersion(resourceVersion, than)
	return err != nil || order > 0
}

// outdates reports whether work that began on other has to start again.
func (m Metadata) outdates(other Metadata) bool { return m.state != other.state && m.isAfter(other) }
