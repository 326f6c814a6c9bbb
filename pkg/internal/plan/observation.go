package plan

import (
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// CRD is a CustomResourceDefinition as the API server has it.
type CRD = apiextv1.CustomResourceDefinition

// Observation is all that is known of a CRD in the cluster.
type Observation struct {
	// Live is nil if the CRD does not exist.
	Live *CRD
	Now  time.Time
	// OwnedUID and Record are what the policy remembers of the CRD that it last owned.
	// They stand in when another installer has erased our marks, or the CRD is gone.
	OwnedUID types.UID
	Record   marks.Record
	// Peer is another policy with a better right: it holds the live CRD, or will create it.
	Peer Peer
	// StaleClaim completes "the release ...", if the Helm release that claims the CRD is known not to have it.
	StaleClaim string
	// Provided is what the distribution last wrote, for a CRD of its own.
	Provided marks.Record
	// Release is how far the other CRDs of the release have come.
	Release Release
	// LeaveWording puts off an update that only rewords, because another writer keeps undoing it.
	LeaveWording bool
	// DropsSelectableFields is true of API servers before 1.31.
	DropsSelectableFields bool
	// Unlisted means that the objects have not been listed since we changed the spec.
	Unlisted bool
	// Postponed says why an optional action has failed. It is not decided on again meanwhile.
	Postponed map[Action]string
	Attempt
	Progress
}

// Attempt is what one run has found out so far. A run that starts without it only repeats some work.
type Attempt struct {
	// Migrated means that every object has been stored at the storage version, and that nobody
	// else has changed the CRD since.
	Migrated bool
	// MustPin means that an object shows a default which the update changes.
	MustPin bool
	// Caution has risen if the API server refused a spec that we composed.
	Caution compat.Caution
	// DryRuns says, by Decision.Part, whether the API server would take the spec that a part ends on.
	DryRuns map[string]bool
	// HelmUsers has the Helm releases that need each version that goes. It is nil until they have been looked for.
	HelmUsers map[string][]string
}

// Progress is what one run has done about one generation of the live CRD.
type Progress struct {
	// Inspections are by Decision.Part.
	Inspections map[string]Inspected
	// Done has the actions on objects that have been carried out.
	Done sets.Set[Action]
	// FenceRefused is why the API server does not take the fence, if it does not.
	FenceRefused string
}

// Inspected is what an inspection found.
type Inspected struct {
	Done bool
	// Settled means that no write under an earlier spec was still on its way.
	Settled bool
	// Saved means that the objects which suffer the loss are in a backup, or that none is to be made.
	Saved bool
	// CanSave means that a dry run of that has passed.
	CanSave bool
	Objects int
	// Harm holds the update. Loss is the harm that a rule accepts.
	Harm, Loss harm.Report
	// Unreadable says why the objects could not be read, where the update does not depend on them.
	Unreadable string
	// WebhookIsDead means that they could not be read for that reason, and that the source replaces that webhook.
	WebhookIsDead bool
	// WebhookHasGone means that nothing converts a version any more which the source drops.
	WebhookHasGone bool
}
