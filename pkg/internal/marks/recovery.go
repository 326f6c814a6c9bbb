package marks

import (
	"encoding/json"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// RecoveryKey is the annotation that holds a Recovery.
const RecoveryKey = ownPrefix + "recovering"

// Recovery is what migrate has done to a spec for the time of a rewrite, and has to undo. It is
// stored, so its form must not change.
type Recovery struct {
	// Added had left the spec, and Served were in it.
	Added  []string `json:"added,omitempty"`
	Served []string `json:"served,omitempty"`
}

// RecoverySchema is that of a version which is put back. Its own is gone, so it keeps every field.
func RecoverySchema() *compat.Schema {
	return &compat.Schema{
		Type: "object", XPreserveUnknownFields: new(true),
		Description: "Put back by crd-manager migrate, until its objects have moved.",
	}
}

// ReadRecovery leaves out a version that someone has since given a schema: it is theirs now. A
// damaged annotation counts as none, which undoes nothing.
func ReadRecovery(crd *apiextv1.CustomResourceDefinition) (r Recovery) {
	if json.Unmarshal([]byte(crd.Annotations[RecoveryKey]), &r) != nil {
		return Recovery{}
	}
	r.Added = slices.DeleteFunc(r.Added, func(name string) bool {
		root := compat.RootSchema(&crd.Spec, name)
		return root == nil || !compat.Equal(root, RecoverySchema())
	})
	return r
}

// Versions are those that are served only for the recovery.
func (r Recovery) Versions() []string { return slices.Concat(r.Added, r.Served) }
