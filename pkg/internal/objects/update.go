package objects

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// updater writes an object, and returns it as it is left, even with an error.
type updater func(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error)

// tryThenUpdate makes a dry run first, if admission could change what is written.
func (k *Kind) tryThenUpdate(ctx context.Context, update updater, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if k.Admission.MayMutate {
		if _, err := update(ctx, object, metav1.DryRunAll); err != nil {
			return object, err
		}
	}
	return update(ctx, object)
}

func strict(dryRun []string) metav1.UpdateOptions {
	return metav1.UpdateOptions{FieldManager: marks.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun}
}

// update is a strict full update. If the schema was narrowed since the read it fails, where an
// empty patch would drop the value.
func (k *Kind) update(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	client := k.at(k.storage.Version).Namespace(object.GetNamespace())
	stored, err := client.Update(ctx, object, strict(dryRun))
	if err != nil {
		return object, err
	}
	altered := harm.Altered(object.Object, stored.Object)
	if len(dryRun) == 0 && k.hasStatusSubresource && slices.ContainsFunc(altered, fieldpath.Path("status").Covers) {
		// With a status subresource the server keeps the status that it read itself, which a
		// schema narrowed this very moment has pruned. Ours is whole, so write it back.
		stored.Object["status"] = object.Object["status"]
		restored, err := client.UpdateStatus(ctx, stored, strict(nil))
		if err != nil {
			return stored, err
		}
		stored, altered = restored, harm.Altered(object.Object, restored.Object)
	}
	return stored, k.refuseAltered(altered, dryRun)
}

func (k *Kind) updateStatus(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	stored, err := k.at(k.storage.Version).Namespace(object.GetNamespace()).UpdateStatus(ctx, object, strict(dryRun))
	if err != nil {
		return object, err
	}
	return stored, k.refuseAltered(harm.Altered(object.Object, stored.Object), dryRun)
}

// disown takes our entries out of managedFields. Whoever writes a value owns it, be that only a new default, and
// a server-side apply of another value would conflict with us. The server ignores an empty list, so a sole entry stays.
func (k *Kind) disown(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	all := object.GetManagedFields()
	others := slices.DeleteFunc(slices.Clone(all), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == marks.FieldManager })
	if len(others) == len(all) || len(others) == 0 {
		return object, nil
	}
	object.SetManagedFields(others)
	return k.tryThenUpdate(ctx, k.update, object)
}

func (k *Kind) refuseAltered(altered []fieldpath.Path, dryRun []string) error {
	if len(altered) == 0 {
		return nil
	}
	reason := k.mutator() + " drops or changes " + prose.Few(altered) + " when it is written back"
	if len(dryRun) == 0 {
		reason += ", and has done so to this object"
	}
	return refusal.Refusal{Cause: refusal.Altered, Reason: reason}
}

func (k *Kind) mutator() string {
	if len(k.Admission.Mutators) == 0 {
		return "admission"
	}
	return "a mutating webhook (" + prose.Few(k.Admission.Mutators) + ")"
}
