package admission_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/internal/admission"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/served"
)

// probe sends a manager's probe through the review, as an API server does. Refusal may be nil.
func (r *review) probe(manager string, refusal error) error {
	client := metadatafake.NewSimpleMetadataClient(runtime.NewScheme())
	client.PrependReactor("patch", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if refusal != nil {
			return true, nil, refusal
		}
		patch := action.(clienttesting.PatchActionImpl)
		assert.Equal(r.t, "crdpolicies.crdmanager.cattle.io", patch.Name)
		require.NoError(r.t, json.Unmarshal(patch.Patch, r.sent))
		assert.Contains(r.t, r.sent.Annotations, "crdmanager.cattle.io/webhook-probe", "the chart matches on it")
		_, stored := r.ask()
		return true, &metav1.PartialObjectMetadata{ObjectMeta: stored.ObjectMeta}, nil
	})
	return admission.Probe(r.ctx, &kube.Clients{Reader: &served.Reader{Metadata: client}}, manager)
}

func TestProbe(t *testing.T) {
	const unreached = "the API server does not reach the webhook; " +
		"check its MutatingWebhookConfiguration, caBundle and Service"
	newProbe := func() *review {
		r := newReview(t, v1(size), v1(size))
		r.policy = ""
		r.request.DryRun = new(true)
		return r
	}
	require.NoError(t, newProbe().probe("ours", nil))
	require.EqualError(t, newProbe().probe("theirs", nil), unreached, "another manager's webhook answers")
	require.EqualError(t, newProbe().probe("ours", errors.New("no")), "the webhook cannot be tried: no")

	starting := newProbe()
	starting.isReady = false
	require.EqualError(t, starting.probe("ours", nil), unreached, "the replica does not know the policies yet")
}

func TestProbesAnnotationLetsNoRealWriteThrough(t *testing.T) {
	r := newNarrowing(t)
	r.sent.Annotations = map[string]string{"crdmanager.cattle.io/webhook-probe": "ours"}
	_, stored := r.ask()
	assert.Equal(t, r.live.Spec, stored.Spec)
}
