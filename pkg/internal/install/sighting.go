package install

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Sighting is the little that is kept of a CRD between looks. The zero Sighting is an absent CRD.
type Sighting struct {
	ResourceVersion string
	Shape
}

// Shape changes whenever a CRD does, its status aside.
type Shape struct {
	UID         types.UID
	Generation  int64
	Terminating bool
	Marks       [sha256.Size]byte
}

// Sight reduces a CRD's metadata to a Sighting.
func Sight(meta *metav1.ObjectMeta) Sighting {
	sum := sha256.New()
	_, _ = fmt.Fprint(sum, meta.Labels, meta.Annotations, len(meta.OwnerReferences))
	return Sighting{meta.ResourceVersion, Shape{meta.UID, meta.Generation, meta.DeletionTimestamp != nil, [sha256.Size]byte(sum.Sum(nil))}}
}

// isAfter is true in doubt. The watch may lag behind our own reads and writes.
func (s Sighting) isAfter(other Sighting) bool {
	order, err := resourceversion.CompareResourceVersion(s.ResourceVersion, other.ResourceVersion)
	return err != nil || order > 0
}

// outdates reports whether work that began on other has to start again.
func (s Sighting) outdates(other Sighting) bool { return s.Shape != other.Shape && s.isAfter(other) }
