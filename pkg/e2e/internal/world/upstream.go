package world

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// History is one project's releases, oldest first, on a cluster of its own.
type History struct {
	*World
	Root, Project string
	Releases      []string
}

func (h History) IsRefused(release string) bool {
	return slices.ContainsFunc(h.ReadCRDs(filepath.Join(h.Root, h.Project, release)), func(crd *fixture.CRD) bool {
		_, err := h.CRDs.Create(h.Ctx, crd, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInvalid(err)
	})
}

// MoveTo makes a release the source, and returns the status once nothing more happens.
func (h History) MoveTo(release, rules string) v1alpha1.CRDPolicyStatus {
	h.T.Helper()
	h.SetPolicy(h.Name, fmt.Sprintf("sources: [{directory: %s/%s}], rules: [%s]", h.Project, release, rules))
	status := h.AwaitPolicy(h.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		for _, entry := range status.CRDs {
			require.NotContains(c, []v1alpha1.State{v1alpha1.StatePending, v1alpha1.StateMigrating}, entry.State, entry.Name)
			require.NotContains(c, []string{v1alpha1.ReasonInspecting, v1alpha1.ReasonRequestFailed}, entry.Reason, "%+v", entry)
		}
	})
	h.T.Log(release, status.Summary)
	for _, entry := range status.CRDs {
		if entry.State == v1alpha1.StateBlocked {
			h.T.Log(entry.Name, entry.Message)
		}
	}
	return status
}

// Sample is an upstream example, as first stored.
type Sample struct {
	Crd    *fixture.CRD
	Object *unstructured.Unstructured
}

func (h History) Client(s Sample, version string) dynamic.ResourceInterface {
	return h.Dynamic.Resource(ResourceOf(s.Crd.Name, version)).Namespace(s.Object.GetNamespace())
}

// StoreSamples stores those of a release's samples that its CRDs accept.
func (h History) StoreSamples(release string) (samples []Sample) {
	h.T.Helper()
	folder := filepath.Join(h.Root, h.Project, release)
	crds := h.ReadCRDs(folder)
	files, err := manifest.ReadPaths([]string{folder + "/samples"}, nil)
	require.NoError(h.T, err)
	var candidates []Sample
	for _, file := range files {
		require.NoError(h.T, file.Documents(func(doc manifest.Document) error {
			i := slices.IndexFunc(crds, func(crd *fixture.CRD) bool { return crd.Spec.Names.Kind == doc.Kind })
			if i < 0 {
				return nil
			}
			object := &unstructured.Unstructured{Object: fixture.Content(string(doc.JSON))}
			object.SetName(fmt.Sprint(object.GetName(), "-", len(candidates)))
			object.SetNamespace(map[bool]string{true: "default"}[crds[i].Spec.Scope == apiextv1.NamespaceScoped])
			candidates = append(candidates, Sample{crds[i], object})
			return nil
		}))
	}
	for _, s := range candidates {
		if created, err := h.Client(s, s.Object.GroupVersionKind().Version).Create(h.Ctx, s.Object, metav1.CreateOptions{}); err == nil {
			if lost := LostValues(s.Object.Object["spec"], created.Object["spec"], nil); len(lost) > 0 {
				s.Object = created // the sample sets fields that its own CRD lacks
			}
			samples = append(samples, s)
		}
	}
	return samples
}

// RequireIntact demands that each sample reads back whole at some served version.
func (h History) RequireIntact(samples []Sample, when string) {
	h.T.Helper()
	for _, s := range samples {
		schema := compat.RootSchema(&s.Crd.Spec, s.Object.GroupVersionKind().Version).Properties["spec"]
		versions := compat.ServedVersions(&h.CRD(s.Crd.Name).Spec)
		h.Eventually(func(c *assert.CollectT) {
			var losses []string
			for _, version := range versions {
				now, err := h.Client(s, version).Get(h.Ctx, s.Object.GetName(), metav1.GetOptions{})
				require.NoError(c, err)
				lost := LostValues(s.Object.Object["spec"], now.Object["spec"], &schema)
				if len(lost) == 0 {
					return
				}
				losses = append(losses, lost...)
			}
			c.Errorf("%s: %s %s lost %v", when, s.Crd.Name, s.Object.GetName(), losses)
		})
	}
}

func (h History) BlockDatabaseClaims() Sample {
	h.MoveTo("v1.0.0", "")
	samples := h.StoreSamples("v1.0.0")
	claim := samples[slices.IndexFunc(samples, func(s Sample) bool { return s.Crd.Name == DatabaseClaims })]
	entry := h.MoveTo("v1.10.3", "").ByName()[DatabaseClaims]
	require.Equal(h.T, v1alpha1.StateBlocked, entry.State)
	assert.True(h.T, entry.Ready)
	assert.Contains(h.T, entry.Message, "spec.instanceLabel")
	assert.Contains(h.T, entry.Message, "default/"+claim.Object.GetName())
	assert.True(h.T, h.Has(DatabaseClaims, "spec.deletionPolicy"), "it is expanded meanwhile")
	return claim
}

func (h History) Oldest() string { return filepath.Join(h.Root, h.Project, h.Releases[0]) }

func (h History) Newest() string {
	return filepath.Join(h.Root, h.Project, h.Releases[len(h.Releases)-1])
}
