package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func (m *migration) refuse(object string, err error) {
	m.outcome.Refused = append(m.outcome.Refused, refusalOf(object, err))
}

func refusalOf(object string, err error) Refusal {
	if loss, isLoss := errors.AsType[lossError](err); isLoss {
		return Refusal{object, loss.Reason, loss.advice}
	}
	failure := refusal.OfObject(err)
	return Refusal{object, failure.Reason, plan.ObjectAdvice(failure.Cause)}
}

// lossError is our own refusal to rewrite an object.
type lossError struct {
	refusal.Refusal
	advice string
}

func (e lossError) Unwrap() error { return e.Refusal }

// inspect returns the objects that a rewrite would take a value from.
func (m *migration) inspect(ctx context.Context, change harm.Change, stale []string) (map[types.UID]objects.RewriteError, error) {
	inspector, err := m.kind.Inspector(ctx, change.Live, change)
	if err != nil {
		return nil, err
	}
	harmed := map[types.UID]objects.RewriteError{}
	m.outcome.ManagedFields = 0
	err = inspector.Scan(ctx, func(object *unstructured.Unstructured, _ harm.Views, harms []harm.Harm) {
		lost, invalid := map[fieldpath.Path]bool{}, error(nil)
		for _, h := range harms {
			if h.Effect == harm.LosesValue {
				lost[h.Path] = true
			} else if h.Effect == harm.CannotBeRewritten && m.DryRun { // in a real run the server says so
				invalid = lossError{
					refusal.Refusal{Cause: refusal.Invalid, Reason: "it is invalid at " + h.Path.String()},
					plan.ObjectAdvice(refusal.Invalid),
				}
			}
		}
		if invalid != nil && len(lost) == 0 {
			harmed[object.GetUID()] = objects.RewriteError{Object: cache.MetaObjectToName(object), Err: invalid}
		} else if len(lost) > 0 {
			harmed[object.GetUID()] = objects.RewriteError{Object: cache.MetaObjectToName(object), Err: lossError{
				refusal.Refusal{
					Cause:  refusal.Altered,
					Reason: fmt.Sprintf("it would lose %s at %s", prose.Few(slices.Sorted(maps.Keys(lost))), compat.StorageVersion(change.Live)),
				},
				"Read it at its old version, and save or move those values. Any write to it then drops them, and migrate can finish.",
			}}
		} else if moved, _ := objects.MoveManagedFields(object, stale); moved {
			m.outcome.ManagedFields++
		}
	}, func(int, int) {})
	return harmed, err
}
