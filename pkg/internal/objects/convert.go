package objects

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	mergepath "sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// The API server converts no object that a client sends, but for one purpose: on an update it takes
// from each field manager what has changed, as seen at that manager's version. So a dry run that
// names a manager of every field at another version tells whether an edit shows there.

const probeManager = marks.FieldManager + "-probe"

// Prober returns the way to try edits of stored objects. It writes nothing.
func (k *Kind) Prober(ctx context.Context) harm.Prober {
	return func(probe harm.Probe) (outcome harm.Outcome, err error) {
		object := &unstructured.Unstructured{Object: probe.Object}
		err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			outcome, err = k.probe(ctx, object, probe)
			if !apierrors.IsConflict(err) {
				return err
			}
			later, getErr := k.Get(ctx, object.GroupVersionKind().Version, cache.MetaObjectToName(object))
			object = later
			return cmp.Or(getErr, err)
		})
		return outcome, err
	}
}

func (k *Kind) probe(ctx context.Context, object *unstructured.Unstructured, probe harm.Probe) (harm.Outcome, error) {
	edited := object.DeepCopy()
	probe.Edit(edited.Object)
	if reflect.DeepEqual(edited, object) {
		return harm.Untold, nil
	}
	outcome, err := k.outcomeOf(ctx, edited, probe)
	if outcome != harm.DoesNotFit {
		return outcome, err
	}
	// The server gives up in the same way if the webhook fails on the edit.
	unedited, err := k.outcomeOf(ctx, object.DeepCopy(), probe)
	if unedited != harm.DoesNotFit {
		return harm.Untold, err
	}
	return harm.DoesNotFit, nil
}

// outcomeOf goes by managedFields alone. The server works those out before admission runs, and before it
// puts back a status that has a subresource. So they show an edit that the answer no longer has.
func (k *Kind) outcomeOf(ctx context.Context, sent *unstructured.Unstructured, probe harm.Probe) (harm.Outcome, error) {
	// A manager that is left with no field is dropped, so it gets one that no edit touches.
	fields := maps.Clone(probe.Fields)
	fields["f:"+probeManager] = harm.Object{}
	owned, err := json.Marshal(fields)
	if err != nil {
		return harm.Untold, err
	}
	sent.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: probeManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: probe.APIVersion,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(owned)),
	}})
	answer, err := k.RoundTrip(ctx, sent)
	switch failure := refusal.OfObject(err); {
	case failure.IsAboutContent() || failure.IsWebhooksAnswer():
		return harm.Untold, nil
	case err != nil:
		return harm.Untold, err
	}
	entries := answer.GetManagedFields()
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == probeManager })
	if i < 0 {
		return harm.DoesNotFit, nil // the server gave up comparing, and kept the entries that it had
	}
	var before, after mergepath.Set
	if err := errors.Join(before.FromJSON(bytes.NewReader(owned)), after.FromJSON(entries[i].FieldsV1.GetRawReader())); err != nil {
		return harm.Untold, err
	}
	if before.Equals(&after) {
		return harm.HasNoEffect, nil
	}
	return harm.Shows, nil
}

// RoundTripHarms finds what a conversion webhook drops. An object that the server refuses as it is
// tells nothing, and one that has just been written is stored at the new version already.
func (k *Kind) RoundTripHarms(ctx context.Context, judge *harm.Judge, views harm.Views, versions []string) (harms []harm.Harm, err error) {
	for _, version := range versions {
		if views[version] == nil {
			continue
		}
		returned, err := k.RoundTrip(ctx, &unstructured.Unstructured{Object: views[version]})
		switch failure := refusal.OfObject(err); {
		case err == nil:
			lost, err := judge.RoundTripHarms(views, version, returned.Object, k.Prober(ctx))
			if err != nil {
				return nil, err
			}
			harms = append(harms, lost...)
		case !failure.IsAboutContent() && failure.Cause != refusal.Forbidden && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return harms, nil
}
