package world

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const Amount = "amount: {type: integer}"

const (
	Size   = "size: {type: integer}"
	Colour = "colour: {type: string}"
	Shape  = "shape: {type: string}"
)

// Widget is this world's CRD with the given properties.
func (w *World) Widget(properties ...string) *fixture.CRD {
	return fixture.Simple(w.Widgets, strings.Join(properties, ", "))
}

func (w *World) CRDMetadata(name string) (*metav1.PartialObjectMetadata, error) {
	return w.Metadata.Resource(kube.CRDResource).Get(w.Ctx, name, metav1.GetOptions{})
}

func (w *World) CRD(name string) *fixture.CRD {
	w.T.Helper()
	crd, err := w.CRDs.Get(w.Ctx, name, metav1.GetOptions{})
	require.NoError(w.T, err)
	return crd
}

func (w *World) RequireAbsent(name string) {
	w.T.Helper()
	_, err := w.CRDMetadata(name)
	require.True(w.T, apierrors.IsNotFound(err), "%s should not exist: %v", name, err)
}

// Has reports whether the live CRD declares a field at its storage version.
func (w *World) Has(name string, path fieldpath.Path) bool {
	crd, err := w.CRDs.Get(w.Ctx, name, metav1.GetOptions{})
	return err == nil && fieldpath.Find(compat.RootSchema(&crd.Spec, compat.StorageVersion(&crd.Spec)), path) != nil
}

func (w *World) AwaitField(name string, path fieldpath.Path) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) { assert.True(c, w.Has(name, path), "%s lacks %s", name, path) })
}

// Install creates CRDs as another installer, and waits until they are served.
func (w *World) Install(fieldManager string, crds ...*fixture.CRD) {
	w.T.Helper()
	for _, crd := range crds {
		_, err := w.CRDs.Create(w.Ctx, crd, metav1.CreateOptions{FieldManager: fieldManager})
		require.NoError(w.T, err)
	}
	for _, crd := range crds {
		w.Eventually(func(c *assert.CollectT) {
			versions, err := w.Discovery.Versions(w.Ctx, crd.Name, compat.ServedVersions(&crd.Spec))
			require.NoError(c, err)
			assert.Equal(c, compat.ServedVersions(&crd.Spec), versions)
		})
	}
}

func (w *World) TryEdit(ctx context.Context, fieldManager, name string, edit func(*fixture.CRD)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		crd, err := w.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(crd)
		_, err = w.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	})
}

func (w *World) Edit(fieldManager, name string, edit func(*fixture.CRD)) {
	w.T.Helper()
	require.NoError(w.T, w.TryEdit(w.Ctx, fieldManager, name, edit))
}

// Overwrite changes the spec, and leaves the labels and annotations.
func (w *World) Overwrite(fieldManager string, crd *fixture.CRD) {
	w.T.Helper()
	w.Edit(fieldManager, crd.Name, func(live *fixture.CRD) { live.Spec = crd.Spec })
}

// Replace erases the labels and annotations too.
func (w *World) Replace(fieldManager string, crd *fixture.CRD) {
	w.T.Helper()
	w.Edit(fieldManager, crd.Name, func(live *fixture.CRD) {
		live.Spec, live.Labels, live.Annotations = crd.Spec, crd.Labels, crd.Annotations
	})
}

// DeleteCRD returns once that very CRD is gone.
func (w *World) DeleteCRD(name string) {
	w.T.Helper()
	crd, stalled := w.CRD(name), time.Now().Add(10*time.Second)
	require.NoError(w.T, w.CRDs.Delete(w.Ctx, name, metav1.DeleteOptions{}))
	w.Eventually(func(c *assert.CollectT) {
		now, err := w.CRDMetadata(name)
		isGone := apierrors.IsNotFound(err) || err == nil && now.UID != crd.UID
		if !assert.True(c, isGone) && time.Now().After(stalled) {
			assert.NoError(c, w.finalize(crd))
		}
	})
}

// finalize does the work of the API server's finalizer, which can hang on a CRD that is deleted just after its creation.
func (w *World) finalize(crd *fixture.CRD) error {
	client := w.Dynamic.Resource(ResourceOf(crd.Name, compat.StorageVersion(&crd.Spec)))
	list, err := client.List(w.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(list.Items) > 0 {
		return client.Namespace(list.Items[0].GetNamespace()).DeleteCollection(w.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	}
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "finalizers": null}}`, crd.UID)
	_, err = w.CRDs.Patch(w.Ctx, crd.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// AwaitGuard waits until the API server would refuse to delete the CRD.
func (w *World) AwaitGuard(name string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		err := w.CRDs.Delete(w.Ctx, name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, apierrors.IsForbidden(err), "%s: %v", name, err)
	})
}

// ReadCRDs returns the definitions in files or folders.
func (w *World) ReadCRDs(paths ...string) (crds []*fixture.CRD) {
	w.T.Helper()
	files, err := manifest.ReadPaths(paths, nil)
	require.NoError(w.T, err)
	set, err := manifest.Decode(paths[0], files)
	require.NoError(w.T, err)
	for _, source := range set.CRDs {
		crds = append(crds, fixture.Definition(source))
	}
	return crds
}

const ExampleWidgets = "widgets.example.com"

func NotServed(version compat.Version) compat.Version {
	version.Served = false
	return version
}

// AdoptAsIs takes the CRD over at the release that another installer left.
func (w *World) AdoptAsIs(crd *fixture.CRD) {
	w.T.Helper()
	w.CLI(0, "apply", "-f", w.Path(crd), "--adopt", "IfUnclaimed")
}

// Inherit has another installer set the CRD up, and takes it over.
func (w *World) Inherit(crd *fixture.CRD) {
	w.T.Helper()
	w.Install("someone", crd)
	w.AdoptAsIs(crd)
}

// At is this world's CRD with the one given version.
func (w *World) At(version string, properties ...string) *fixture.CRD {
	return fixture.New(w.Widgets, fixture.Version(version, strings.Join(properties, ", ")))
}

func ClaimedByHelm(crd *fixture.CRD) *fixture.CRD {
	crd.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	crd.Annotations = map[string]string{"meta.helm.sh/release-name": "theirs", "meta.helm.sh/release-namespace": "apps"}
	return crd
}

const DatabaseClaims = "databaseclaims.persistance.atlas.infoblox.com"

// Reporting is this world's CRD with a status field, and the named subresources.
func (w *World) Reporting(properties string, subresources ...string) *fixture.CRD {
	crd := w.Widget(properties)
	compat.RootSchema(&crd.Spec, "v1").Properties["status"] = *fixture.Schema("{type: object, properties: {" + Size + "}}")
	version := &crd.Spec.Versions[0]
	for _, name := range subresources {
		if version.Subresources == nil {
			version.Subresources = &apiextv1.CustomResourceSubresources{}
		}
		if name == "status" {
			version.Subresources.Status = &apiextv1.CustomResourceSubresourceStatus{}
		} else {
			version.Subresources.Scale = &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.size", StatusReplicasPath: ".status.size"}
		}
	}
	return crd
}

// NarrowSchema takes spec.colour out of every version, and returns once the API server hides it, or a
// manager has put it back. It runs in the proxy's goroutines, so it must not use require.
func (w *World) NarrowSchema() {
	var narrowed *fixture.CRD
	err := w.TryEdit(w.Ctx, "rival", w.Widgets, func(crd *fixture.CRD) {
		narrowed = crd
		for _, version := range crd.Spec.Versions {
			delete(compat.RootSchema(&crd.Spec, version.Name).Properties["spec"].Properties, "colour")
		}
	})
	if err != nil {
		w.T.Errorf("narrowing the schema: %v", err) // not on the test's goroutine, which rules out require
		return
	}
	assert.EventuallyWithT(w.T, func(c *assert.CollectT) {
		if live, err := w.CRDMetadata(w.Widgets); err == nil && live.Generation > narrowed.Generation+1 {
			return
		}
		for _, version := range compat.ServedVersions(&narrowed.Spec) {
			_, err := w.Objects(w.Widgets, version).Create(w.Ctx, fixture.Object(w.Widgets, version, "probe", "colour: red"),
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
			assert.ErrorContains(c, err, `unknown field "spec.colour"`)
		}
	}, Patience, Tick)
}
