package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// privateValues are in every troubled object, and must be in no output.
const privateValues = "size: 7, colour: hunter2"

// awaitTroubles allows for the API server's own controllers, which take a moment to set conditions.
func awaitTroubles(w *world.World, want []string, args ...string) (report audit.Report) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		report, _ = w.Audit(args...)
		assert.ElementsMatch(c, want, world.Troubles(report), "%+v", report)
		assert.False(c, report.HasBlindSpot() && len(want) == 0, "%+v", report.Unchecked)
	})
	return report
}

// runAsPrinted runs each result's command in a shell. The editor takes out a size that is too large.
func runAsPrinted(w *world.World, report audit.Report) {
	w.T.Helper()
	programs := w.T.TempDir()
	require.NoError(w.T, os.Symlink(world.Binary, filepath.Join(programs, "crd-manager")))
	require.NoError(w.T, os.Symlink(w.Kubectl(), filepath.Join(programs, "kubectl")))
	require.NoError(
		w.T,
		os.WriteFile(filepath.Join(programs, "editor"),
			[]byte("#!/bin/sh\nsed 's/size: 99/size: 7/' \"$1\" >\"$1.new\" && mv \"$1.new\" \"$1\"\n"), 0o755),
	)
	for _, result := range report.Results {
		w.T.Log(result.Message, "\n", result.Command)
		w.Exec(w.Kubeconfig, "", "env", "PATH="+programs+":"+os.Getenv("PATH"), "KUBE_EDITOR=editor", "sh", "-ec", result.Command).Succeeds(w.T)
	}
}

// kind is one more CRD of a world, with the same two fields in each of its versions.
type kind struct {
	*world.World
	name string
}

func newKind(w *world.World, plural string, versions ...string) kind {
	k := kind{w, w.CRDName(plural)}
	w.Install("someone", k.at(versions...))
	return k
}

func (k kind) at(versions ...string) *fixture.CRD {
	var all []compat.Version
	for _, version := range versions {
		all = append(all, fixture.Version(version, world.Size+","+world.Colour))
	}
	return fixture.New(k.name, all...)
}

// put stores an object by server-side apply.
func (k kind) put(version, name string, edits ...func(*unstructured.Unstructured)) (object *unstructured.Unstructured) {
	k.T.Helper()
	wanted := fixture.Object(k.name, version, name, privateValues)
	for _, edit := range edits {
		edit(wanted)
	}
	k.Eventually(func(c *assert.CollectT) {
		var err error
		object, err = k.Dynamic.Resource(
			world.ResourceOf(k.name, version),
		).Namespace(
			wanted.GetNamespace(),
		).Apply(k.Ctx, name, wanted, metav1.ApplyOptions{FieldManager: "gitops"})
		assert.NoError(c, err)
	})
	return object
}

// change edits the CRD by hand, and returns once the API server goes by it.
func (k kind) change(edit func(*fixture.CRD)) {
	k.T.Helper()
	k.Edit("someone", k.name, edit)
	require.NoError(k.T, k.Discovery.AwaitSchema(k.Ctx, &k.CRD(k.name).Spec))
}

func (k kind) become(versions ...string) {
	k.T.Helper()
	k.change(func(crd *fixture.CRD) { crd.Spec.Versions = k.at(versions...).Spec.Versions })
}

func (k kind) trimByHand(version string) {
	k.T.Helper()
	_, err := k.CRDs.Patch(k.Ctx, k.name, types.MergePatchType,
		fmt.Appendf(nil, `{"status": {"storedVersions": [%q]}}`, version), metav1.PatchOptions{}, "status")
	require.NoError(k.T, err)
}

// dropVersionWithItsObjects leaves object a stored at v1, which is gone.
func (k kind) dropVersionWithItsObjects() {
	k.put("v1", "a")
	k.become("v1", "v2")
	k.trimByHand("v2")
	k.become("v2")
}

func (k kind) killWebhook() {
	dead := k.NewConverter()
	k.change(func(crd *fixture.CRD) {
		crd.Spec.Conversion = dead.Converted(k.World, world.CertificateOf(dead.Server)).Spec.Conversion
	})
}

// putInLostNamespace stores an object, and then takes its namespace away as people do when a deletion hangs.
func (k kind) putInLostNamespace(version, namespace string, edits ...func(*unstructured.Unstructured)) {
	k.CreateNamespace(namespace)
	k.put(version, "lost", append(edits, func(o *unstructured.Unstructured) { o.SetNamespace(namespace) })...)
	namespaces := k.Kube.CoreV1().Namespaces()
	require.NoError(k.T, namespaces.Delete(k.Ctx, namespace, metav1.DeleteOptions{}))
	_, err := namespaces.Finalize(k.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.UpdateOptions{})
	require.NoError(k.T, err)
	// Kubernetes 1.37 lets updates through, so a create has to show that the server knows.
	probe := fixture.Object(k.name, version, "probe", "")
	probe.SetNamespace(namespace)
	k.Eventually(func(c *assert.CollectT) {
		_, err := k.Dynamic.Resource(
			world.ResourceOf(k.name, version),
		).Namespace(namespace).Create(k.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, apierrors.IsNotFound(err), "%v", err)
	})
}

func newDependent(w *world.World, name string, owner *unstructured.Unstructured, version string) {
	reference := metav1.OwnerReference{
		APIVersion: owner.GroupVersionKind().Group + "/" + version, Kind: owner.GetKind(), Name: owner.GetName(),
		UID: owner.GetUID(),
	}
	_, err := w.Kube.CoreV1().ConfigMaps("default").Create(
		w.Ctx,
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{reference}},
			Data:       map[string]string{"a": "hunter2"},
		},
		metav1.CreateOptions{},
	)
	require.NoError(w.T, err)
}

func withFinalizer(object *unstructured.Unstructured) {
	object.SetFinalizers([]string{"example.com/hold"})
}

// damage gives a cluster every trouble, and returns the kinds whose object a has to survive.
func damage(w *world.World) (want []string, survivors []kind) {
	trouble := func(plural, found string, versions []string, cause func(k kind)) {
		k := newKind(w, plural, versions...)
		cause(k)
		if found != "" {
			want = append(want, plural+" "+found)
		}
		if !strings.HasPrefix(found, "Terminating") {
			survivors = append(survivors, k)
		}
	}
	v1, both := []string{"v1"}, []string{"v1", "v2"}
	trouble("healthys", "", both, func(k kind) { newDependent(w, "healthy", k.put("v1", "a"), "v1") })
	trouble("unreadables", "UnreadableObjects error", v1, kind.dropVersionWithItsObjects)
	trouble("deadhooks", "ConversionUnavailable error", both, func(k kind) {
		k.put("v2", "a")
		k.killWebhook()
	})
	trouble("deaddiffers", "ConversionUnavailable error", both, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Spec.Versions[0] = fixture.Version("v1", world.Amount) })
		k.killWebhook()
	})
	trouble("finalizeds", "Terminating error", v1, func(k kind) {
		k.put("v1", "a", withFinalizer)
		k.putInLostNamespace("v1", "lost-one", withFinalizer)
		require.NoError(w.T, w.CRDs.Delete(w.Ctx, k.name, metav1.DeleteOptions{}))
	})
	trouble("unmigrateds", "OldStoredVersions warning", v1, func(k kind) {
		k.put("v1", "a")
		k.putInLostNamespace("v1", "lost-two")
		k.become("v1", "v2")
	})
	trouble("stalefields", "StaleManagedFields error", both, func(k kind) {
		k.put("v1", "a")
		k.become("v2")
	})
	trouble("owners", "StaleOwnerReferences warning", both, func(k kind) {
		newDependent(w, "owned", k.put("v2", "a"), "v1")
		newDependent(w, "orphan", k.put("v2", "gone"), "v1")
		require.NoError(w.T, w.Objects(k.name, "v2").Delete(w.Ctx, "gone", metav1.DeleteOptions{}))
		k.become("v2")
	})
	trouble("deprecateds", "DeprecatedVersionInUse warning", both, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Spec.Versions[0].Deprecated = true })
	})
	trouble("invalids", "InvalidObjects warning", v1, func(k kind) {
		k.put("v1", "a", func(o *unstructured.Unstructured) { o.Object["spec"].(map[string]any)["size"] = int64(99) })
		k.change(func(crd *fixture.CRD) {
			crd.Spec = fixture.Simple(k.name, world.Colour+", size: {type: integer, maximum: 10}").Spec
		})
	})
	trouble("helmeds", "Unprotected warning", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) {
			crd.Annotations = map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "default"}
			_, err := w.Kube.CoreV1().Secrets("default").Create(w.Ctx,
				fixture.HelmRecord("default", "shop", fixture.YAML(fixture.Simple(crd.Name, world.Size))), metav1.CreateOptions{})
			require.NoError(w.T, err)
		})
	})
	trouble("abandoneds", "Retired warning", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Labels = map[string]string{v1alpha1.LabelPolicy: "uninstalled"} })
	})
	trouble("fenceds", "LeftoverFence error", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) {
			crd.Spec = fixture.Simple(k.name, world.Size+", colour: {type: string, enum: ["+compat.FenceSign+"]}").Spec
		})
	})

	clash := fixture.Simple(w.CRDName("clashes"), world.Size)
	clash.Spec.Names.ShortNames = []string{"healthys"}
	_, err := w.CRDs.Create(w.Ctx, clash, metav1.CreateOptions{})
	require.NoError(w.T, err)
	return append(want, "clashes NotServed error"), survivors
}

func TestAuditFindsEveryTroubleAndItsCommandsMendThem(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	want, survivors := damage(w)
	_, w.UserKubeconfig = w.NewUser("auditor")
	w.Grant("auditor", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]`)
	report := awaitTroubles(w, want)
	require.Len(t, report.Unchecked, 1)
	assert.Equal(t, w.CRDName("unreadables"), report.Unchecked[0].CRD)
	text := w.CLI(1, "audit").Stdout
	assert.NotContains(t, text, "hunter2")
	assert.Less(t, strings.LastIndex(text, "\nerror "), strings.Index(text, "\nwarning "), text)
	w.CLI(0, "audit", "--fail-on", "never")
	w.CLI(0, "audit", w.CRDName("unmigrated?"))
	w.CLI(1, "audit", w.CRDName("unmigrateds"), "--fail-on", "warning")
	assert.Empty(t, w.RequestsOf("auditor", func(r testcluster.Request) bool { return r.Verb != "get" && r.Verb != "list" }))

	runAsPrinted(w, report)
	report = awaitTroubles(w, nil)
	assert.Contains(t, fmt.Sprint(report.Notes), "no guard")
	for _, k := range survivors {
		spec := &w.CRD(k.name).Spec
		w.AwaitSpec(k.name, compat.StorageVersion(spec), "a", privateValues)
		k.put(compat.StorageVersion(spec), "b")
	}
	for name, references := range map[string]int{"owned": 1, "orphan": 0} {
		dependent, err := w.Kube.CoreV1().ConfigMaps("default").Get(w.Ctx, name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Len(t, dependent.OwnerReferences, references, name)
		assert.Equal(t, "hunter2", dependent.Data["a"])
	}
	assert.Len(t, w.CRD(w.CRDName("unreadables")).Spec.Versions, 1)
	kind{w, w.CRDName("stalefields")}.put("v2", "a")
}

func TestAuditEndsADeletionThatHangsOnItsWebhook(t *testing.T) {
	w := world.Shared(t)
	k := newKind(w, "widgets", "v1")
	k.put("v1", "a")
	k.become("v1", "v2")
	k.killWebhook()
	require.NoError(t, w.CRDs.Delete(w.Ctx, k.name, metav1.DeleteOptions{}))
	var report audit.Report
	w.Eventually(func(c *assert.CollectT) {
		report, _ = w.Audit(k.name)
		assert.Equal(c, []string{"widgets Terminating error"}, world.Troubles(report))
	})
	runAsPrinted(w, report)
	w.Eventually(func(c *assert.CollectT) {
		_, err := w.CRDMetadata(k.name)
		assert.True(c, apierrors.IsNotFound(err))
	})
}

func TestAuditKeepsAWebhookThatStoredObjectsNeed(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.At("v1", world.Size))
	w.StoreWidget("a", "size: 7")
	dead := w.NewConverter()
	kind{w, w.Widgets}.change(func(crd *fixture.CRD) { crd.Spec = dead.Converted(w, world.CertificateOf(dead.Server)).Spec })
	report, code := w.Audit(w.Widgets)
	assert.Equal(t, 1, code)
	require.Equal(t, audit.ConversionUnavailable, report.Results[0].Check)
	assert.NotContains(t, report.Results[0].Command, string(apiextv1.NoneConverter))
	assert.Contains(t, w.CLI(1, "migrate", w.Widgets).Stdout, "cannot be converted")

	dead.Alive.Store(true)
	w.Eventually(func(c *assert.CollectT) {
		assert.Zero(c, w.Exec(w.UserKubeconfig, "", world.Binary, "migrate", w.Widgets).Code)
	})
	dead.Close()
	w.RequireSpec("v2", "a", "amount: 7")
}

func TestAuditSaysWhatItMayNotRead(t *testing.T) {
	w := world.Shared(t)
	newKind(w, "widgets", "v1").put("v1", "a")
	_, w.UserKubeconfig = w.NewUser(w.Name + "-reader")
	assert.Contains(t, w.CLI(2, "audit").Stderr, "listing CRDs")

	w.Grant(w.Name+"-reader", `[{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}]`)
	output := w.CLI(2, "audit", w.Widgets).Stdout
	assert.Contains(t, output, "not all could be checked")
	assert.Contains(t, output, `cannot list resource "widgets"`)
	assert.Contains(t, w.CLI(2, "audit", "widgets").Stderr, `no CRD matches "widgets"`)
}

func TestAuditComparesWithSources(t *testing.T) {
	w := world.Shared(t)
	same, ahead := newKind(w, "sames", "v1"), newKind(w, "aheads", "v1", "v2")
	w.Install("someone", w.Widget(world.Size))
	sources := w.Path(w.Widget(world.Size, world.Colour), same.at("v1"), ahead.at("v1"), fixture.Simple(w.CRDName("absents"), world.Size))
	report, code := w.Audit(w.CRDName("*"), "--sources", sources)
	assert.Zero(t, code)
	assert.Equal(t, []string{"absents BehindSource warning", "widgets BehindSource warning"}, world.Troubles(report))
	runAsPrinted(w, report)
	report, _ = w.Audit(w.CRDName("*"), "--sources", sources)
	assert.Empty(t, report.Results)
}
