package audit

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// staleOwnerReferences sets apart those whose owner is gone: fixed, they would have their objects
// deleted. Either way a dependent is written, so its own CRD is migrated first where that could lose a value.
func staleOwnerReferences(crd string, stale []objects.StaleReference, dependents map[schema.GroupResource]*plan.CRD) []Result {
	if len(stale) == 0 {
		return nil
	}
	names, versions, arguments := sets.New[string](), sets.New[string](), sets.New[string]()
	var drops []string
	for _, reference := range stale {
		names.Insert(reference.String())
		versions.Insert(reference.Version)
		resource := reference.Resource.GroupResource().String()
		if own := dependents[reference.Resource.GroupResource()]; own != nil {
			resource = fmt.Sprintf("%s.%s.%s", own.Spec.Names.Plural, compat.StorageVersion(&own.Spec), own.Spec.Group)
			if !arguments.Has(own.Name) && harm.MayHideValues(&own.Spec, own.Status.StoredVersions) {
				if arguments.Insert(own.Name); len(harm.Migration(&own.Spec, own.Status.StoredVersions).VersionsToServe()) > 0 {
					arguments.Insert("--recover")
				}
			}
		}
		if reference.OwnerExists {
			arguments.Insert(crd)
			continue
		}
		pointer := fmt.Sprint("/metadata/ownerReferences/", reference.Index)
		drops = append(drops, patchCommand(objectArguments(resource, reference.Object.String()),
			operation{"test", pointer + "/uid", reference.OwnerUID}, operation{Op: "remove", Path: pointer}))
	}
	message := fmt.Sprintf("The owner references of %s name %s, which is not served, so garbage collection cannot follow them.",
		some(sets.List(names)), prose.Few(sets.List(versions)))
	if len(drops) > 0 {
		message += fmt.Sprintf(" The owner of %d is gone; the command keeps such an object, and drops the reference.", len(drops))
	}
	commands := drops
	if arguments.Len() > 0 {
		commands = slices.Insert(commands, 0, "crd-manager migrate "+strings.Join(sets.List(arguments), " "))
	}
	return []Result{
		{
			CRD: crd, Check: StaleOwnerReferences, Severity: Warning, Message: message, Command: strings.Join(commands, " && "),
			Objects: sets.List(names),
		},
	}
}
