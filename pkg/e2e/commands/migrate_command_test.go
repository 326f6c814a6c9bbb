package commands

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestMigrateGoesOnPastWhatItMustNotWrite(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	w.StoreWidget("plain", "size: 1")
	w.StoreWidget("denied", "size: 2")
	w.StoreWidget("coloured", "size: 3, colour: red")
	k.change(func(crd *fixture.CRD) {
		crd.Spec = fixture.New(k.name, fixture.Version("v1", world.Size+","+world.Colour), fixture.Version("v2", world.Size)).Spec
	})
	var denies atomic.Bool
	denies.Store(true)
	w.WidgetWebhook("Validating", "UPDATE", 1, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: request.Name != "denied" || !denies.Load()}
	})
	before := w.CRD(k.name)

	assert.Contains(t, w.CLI(1, "migrate", k.name, "--dry-run").Stdout, "default/coloured: it would lose spec.colour at v2")
	assert.Empty(t, w.Writes())
	output := w.CLI(1, "migrate", k.name).Stdout
	for _, part := range []string{"objects stored anew: 1 of 3", "default/coloured", "default/denied"} {
		assert.Contains(t, output, part)
	}
	assert.Equal(t, before, w.CRD(k.name))
	w.RequireSpec("v1", "coloured", "size: 3, colour: red")

	denies.Store(false)
	w.PatchObject(k.name, "v1", "coloured", `{"spec": {"colour": null}}`)
	w.CLI(0, "migrate", k.name)
	after := w.CRD(k.name)
	assert.Equal(t, []string{"v2"}, after.Status.StoredVersions)
	assert.Equal(t, []any{before.Spec, before.Labels, before.Annotations}, []any{after.Spec, after.Labels, after.Annotations})
	k.become("v2")
	assert.Len(t, w.List("v2"), 3)
}

func TestMigrateDoesNotTakeAnUnservedVersionForEmpty(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	w.StoreWidget("a", "size: 1, colour: red")
	k.change(func(crd *fixture.CRD) {
		crd.Spec = fixture.New(k.name, world.NotServed(fixture.Version("v1", world.Size+","+world.Colour)),
			fixture.Version("v2", world.Size)).Spec
	})
	before := w.CRD(k.name)
	assert.Contains(t, w.CLI(1, "migrate", k.name).Stdout, "--recover")
	assert.Contains(t, w.CLI(1, "migrate", k.name, "--recover").Stdout, "goes on serving v1")
	w.RequireSpec("v1", "a", "size: 1, colour: red")
	assert.Contains(t, w.CLI(0, "audit", k.name).Stdout, "has not finished")

	w.PatchObject(k.name, "v1", "a", `{"spec": {"colour": null}}`)
	w.CLI(0, "migrate", k.name)
	after := w.CRD(k.name)
	assert.Equal(t, before.Spec, after.Spec)
	assert.Empty(t, after.Annotations)
	assert.Equal(t, []string{"v2"}, after.Status.StoredVersions)
}

func TestRecoveryGoesOnAfterAKill(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	k.put("v1", "b")
	k.dropVersionWithItsObjects()
	before := w.CRD(k.name)
	w.Eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.Exec(w.UserKubeconfig, "", world.Binary, "migrate", k.name).Stdout, "--recover puts it back")
	})

	proxy := w.NewProxy()
	var process atomic.Pointer[testcluster.Process]
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if forward(); world.IsObjectWrite(request) && !strings.Contains(request.URL.RawQuery, "dryRun") {
			process.Load().Kill()
		}
	})
	process.Store(w.Start(proxy.Kubeconfig(), world.Binary, "migrate", k.name, "--recover"))
	require.Equal(t, -1, w.AwaitExit(process.Load()))
	require.NotNil(t, compat.FindVersion(&w.CRD(k.name).Spec, "v1"))

	w.CLI(0, "migrate", k.name, "--recover")
	assert.Equal(t, before.Spec, w.CRD(k.name).Spec)
	for _, name := range []string{"a", "b"} {
		w.RequireSpec("v2", name, privateValues)
		k.put("v2", name)
	}
}

func TestMigrateDoesNotTrustATrimByHand(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	w.StoreWidget("a", "size: 1, colour: red")
	w.PatchObject(k.name, "v1", "a", `{"metadata": {"managedFields": [{}]}}`)
	k.change(func(crd *fixture.CRD) {
		crd.Spec = fixture.New(k.name, world.NotServed(fixture.Version("v1", world.Size+","+world.Colour)),
			fixture.Version("v2", world.Size)).Spec
	})
	k.trimByHand("v2")
	assert.Contains(t, w.CLI(0, "migrate", k.name).Stdout, "no object was rewritten")
	assert.Contains(t, w.CLI(1, "migrate", k.name, "--recover").Stdout, "it would lose spec.colour")
	w.RequireSpec("v1", "a", "size: 1, colour: red")
}

func TestMendingAReferenceTakesNoValueFromItsDependent(t *testing.T) {
	w := world.Shared(t)
	owners, k := newKind(w, "owners", "v2"), newKind(w, "widgets", "v1")
	owner := owners.put("v2", "a")
	for name, uid := range map[string]types.UID{"owned": owner.GetUID(), "orphan": "gone"} {
		k.put("v1", name, func(o *unstructured.Unstructured) {
			o.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: o.GetAPIVersion(), Kind: owner.GetKind(), Name: "a", UID: uid}})
		})
	}
	k.change(func(crd *fixture.CRD) {
		crd.Spec = fixture.New(k.name, fixture.Version("v1", world.Size+","+world.Colour), fixture.Version("v2", world.Size)).Spec
	})
	k.trimByHand("v2")

	for _, args := range [][]string{{owners.name, "--dry-run"}, {owners.name}, {owners.name, k.name}} {
		assert.Contains(t, w.CLI(1, append([]string{"migrate"}, args...)...).Stdout, "its own CRD has not been migrated")
	}
	report, _ := w.Audit(owners.name)
	require.Len(t, report.Results, 1)
	assert.True(t, strings.HasPrefix(report.Results[0].Command, "crd-manager migrate "+owners.name+" "+k.name+" && "),
		report.Results[0].Command)
	for _, name := range []string{"owned", "orphan"} {
		w.RequireSpec("v1", name, privateValues)
	}
}

func TestRecoveryLeavesAVersionThatGotItsSchemaBack(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	k.dropVersionWithItsObjects()
	k.change(func(crd *fixture.CRD) { crd.Spec = w.At("v2", world.Size).Spec })
	w.Eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.Exec(w.UserKubeconfig, "", world.Binary, "migrate", k.name, "--recover").Stdout, "it would lose spec.colour")
	})
	k.become("v1", "v2")
	w.CLI(0, "migrate", k.name)
	assert.Equal(t, []string{"v1", "v2"}, compat.ServedVersions(&w.CRD(k.name).Spec))
	assert.Empty(t, w.CRD(k.name).Annotations)
	w.RequireSpec("v2", "a", privateValues)
}
