package kube

import (
	"context"
	"encoding/json"
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PatchMetadata changes a CRD's labels, annotations and owner references from before's to after's.
// It cannot touch the spec, and it fails if the CRD has changed since before.
func (c *Clients) PatchMetadata(
	ctx context.Context, before, after *metav1.ObjectMeta, options metav1.PatchOptions,
) (*apiextv1.CustomResourceDefinition, error) {
	encode := func(meta *metav1.ObjectMeta, resourceVersion string) ([]byte, error) {
		return json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: resourceVersion, Labels: meta.Labels, Annotations: meta.Annotations, OwnerReferences: meta.OwnerReferences,
		}})
	}
	from, fromErr := encode(before, "")
	to, toErr := encode(after, before.ResourceVersion)
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err = errors.Join(fromErr, toErr, err); err != nil {
		return nil, err
	}
	return c.CRDs.Patch(ctx, before.Name, types.MergePatchType, patch, options)
}
