package e2e

import (
	"encoding/json"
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
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// privateValues are in every troubled object, and must be in no output.
const privateValues = "size: 7, colour: hunter2"

func (w *world) audit(args ...string) (report audit.Report, code int) {
	w.t.Helper()
	result := w.exec(w.kubeconfig, "", binary, append([]string{"audit", "-o", "json"}, args...)...)
	require.NoError(w.t, json.Unmarshal([]byte(result.stdout), &report), result.stderr)
	require.NotContains(w.t, result.stdout, "hunter2")
	return report, result.code
}

// troubles spells each result as "plural Check severity".
func troubles(report audit.Report) (all []string) {
	for _, result := range report.Results {
		plural, _, _ := strings.Cut(result.CRD, ".")
		all = append(all, fmt.Sprint(plural, " ", result.Check, " ", result.Severity))
	}
	return all
}

// awaitTroubles allows for the API server's own controllers, which take a moment to set conditions.
func (w *world) awaitTroubles(want []string, args ...string) (report audit.Report) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		report, _ = w.audit(args...)
		assert.ElementsMatch(c, want, troubles(report), "%+v", report)
		assert.False(c, report.HasBlindSpot() && len(want) == 0, "%+v", report.Unchecked)
	})
	return report
}

// runAsPrinted runs each result's command in a shell. The editor takes out a size that is too large.
func (w *world) runAsPrinted(report audit.Report) {
	w.t.Helper()
	programs := w.t.TempDir()
	require.NoError(w.t, os.Symlink(binary, filepath.Join(programs, "crd-manager")))
	require.NoError(w.t, os.Symlink(w.Kubectl(), filepath.Join(programs, "kubectl")))
	require.NoError(w.t, os.WriteFile(filepath.Join(programs, "editor"), []byte("#!/bin/sh\nsed 's/size: 99/size: 7/' \"$1\" >\"$1.new\" && mv \"$1.new\" \"$1\"\n"), 0o755))
	for _, result := range report.Results {
		w.t.Log(result.Message, "\n", result.Command)
		w.exec(w.Kubeconfig, "", "env", "PATH="+programs+":"+os.Getenv("PATH"), "KUBE_EDITOR=editor", "sh", "-ec", result.Command).succeeds(w.t)
	}
}

// kind is one more CRD of a world, with the same two fields in each of its versions.
type kind struct {
	*world
	name string
}

func (w *world) kind(plural string, versions ...string) kind {
	k := kind{w, w.crdName(plural)}
	w.install("someone", k.at(versions...))
	return k
}

func (k kind) at(versions ...string) *fixture.CRD {
	var all []compat.Version
	for _, version := range versions {
		all = append(all, fixture.Version(version, size+","+colour))
	}
	return fixture.New(k.name, all...)
}

// put stores an object by server-side apply.
func (k kind) put(version, name string, edits ...func(*unstructured.Unstructured)) (object *unstructured.Unstructured) {
	k.t.Helper()
	wanted := fixture.Object(k.name, version, name, privateValues)
	for _, edit := range edits {
		edit(wanted)
	}
	k.eventually(func(c *assert.CollectT) {
		var err error
		object, err = k.Dynamic.Resource(resourceOf(k.name, version)).Namespace(wanted.GetNamespace()).Apply(k.ctx, name, wanted, metav1.ApplyOptions{FieldManager: "gitops"})
		assert.NoError(c, err)
	})
	return object
}

// change edits the CRD by hand, and returns once the API server goes by it.
func (k kind) change(edit func(*fixture.CRD)) {
	k.t.Helper()
	k.edit("someone", k.name, edit)
	require.NoError(k.t, k.Discovery.AwaitSchema(k.ctx, &k.crd(k.name).Spec))
}

func (k kind) become(versions ...string) {
	k.t.Helper()
	k.change(func(crd *fixture.CRD) { crd.Spec.Versions = k.at(versions...).Spec.Versions })
}

func (k kind) trimByHand(version string) {
	k.t.Helper()
	_, err := k.CRDs.Patch(k.ctx, k.name, types.MergePatchType, fmt.Appendf(nil, `{"status": {"storedVersions": [%q]}}`, version), metav1.PatchOptions{}, "status")
	require.NoError(k.t, err)
}

// dropVersionWithItsObjects leaves object a stored at v1, which is gone.
func (k kind) dropVersionWithItsObjects() {
	k.put("v1", "a")
	k.become("v1", "v2")
	k.trimByHand("v2")
	k.become("v2")
}

func (k kind) killWebhook() {
	dead := k.newConverter()
	k.change(func(crd *fixture.CRD) {
		crd.Spec.Conversion = dead.converted(k.world, certificateOf(dead.Server)).Spec.Conversion
	})
}

// putInLostNamespace stores an object, and then takes its namespace away as people do when a deletion hangs.
func (k kind) putInLostNamespace(version, namespace string, edits ...func(*unstructured.Unstructured)) {
	k.createNamespace(namespace)
	k.put(version, "lost", append(edits, func(o *unstructured.Unstructured) { o.SetNamespace(namespace) })...)
	namespaces := k.Kube.CoreV1().Namespaces()
	require.NoError(k.t, namespaces.Delete(k.ctx, namespace, metav1.DeleteOptions{}))
	_, err := namespaces.Finalize(k.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.UpdateOptions{})
	require.NoError(k.t, err)
	// Kubernetes 1.37 lets updates through, so a create has to show that the server knows.
	probe := fixture.Object(k.name, version, "probe", "")
	probe.SetNamespace(namespace)
	k.eventually(func(c *assert.CollectT) {
		_, err := k.Dynamic.Resource(resourceOf(k.name, version)).Namespace(namespace).Create(k.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, apierrors.IsNotFound(err), "%v", err)
	})
}

func (w *world) dependent(name string, owner *unstructured.Unstructured, version string) {
	reference := metav1.OwnerReference{APIVersion: owner.GroupVersionKind().Group + "/" + version, Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()}
	_, err := w.Kube.CoreV1().ConfigMaps("default").Create(w.ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{reference}}, Data: map[string]string{"a": "hunter2"}}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}

func withFinalizer(object *unstructured.Unstructured) {
	object.SetFinalizers([]string{"example.com/hold"})
}

// damage gives a cluster every trouble, and returns the kinds whose object a has to survive.
func (w *world) damage() (want []string, survivors []kind) {
	trouble := func(plural, found string, versions []string, cause func(k kind)) {
		k := w.kind(plural, versions...)
		cause(k)
		if found != "" {
			want = append(want, plural+" "+found)
		}
		if !strings.HasPrefix(found, "Terminating") {
			survivors = append(survivors, k)
		}
	}
	v1, both := []string{"v1"}, []string{"v1", "v2"}
	trouble("healthys", "", both, func(k kind) { w.dependent("healthy", k.put("v1", "a"), "v1") })
	trouble("unreadables", "UnreadableObjects error", v1, kind.dropVersionWithItsObjects)
	trouble("deadhooks", "ConversionUnavailable error", both, func(k kind) {
		k.put("v2", "a")
		k.killWebhook()
	})
	trouble("deaddiffers", "ConversionUnavailable error", both, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Spec.Versions[0] = fixture.Version("v1", amount) })
		k.killWebhook()
	})
	trouble("finalizeds", "Terminating error", v1, func(k kind) {
		k.put("v1", "a", withFinalizer)
		k.putInLostNamespace("v1", "lost-one", withFinalizer)
		require.NoError(w.t, w.CRDs.Delete(w.ctx, k.name, metav1.DeleteOptions{}))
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
		w.dependent("owned", k.put("v2", "a"), "v1")
		w.dependent("orphan", k.put("v2", "gone"), "v1")
		require.NoError(w.t, w.objects(k.name, "v2").Delete(w.ctx, "gone", metav1.DeleteOptions{}))
		k.become("v2")
	})
	trouble("deprecateds", "DeprecatedVersionInUse warning", both, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Spec.Versions[0].Deprecated = true })
	})
	trouble("invalids", "InvalidObjects warning", v1, func(k kind) {
		k.put("v1", "a", func(o *unstructured.Unstructured) { o.Object["spec"].(map[string]any)["size"] = int64(99) })
		k.change(func(crd *fixture.CRD) {
			crd.Spec = fixture.Simple(k.name, colour+", size: {type: integer, maximum: 10}").Spec
		})
	})
	trouble("helmeds", "Unprotected warning", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) {
			crd.Annotations = map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "team-a"}
		})
	})
	trouble("abandoneds", "Retired warning", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) { crd.Labels = map[string]string{v1alpha1.LabelPolicy: "uninstalled"} })
	})
	trouble("fenceds", "LeftoverFence error", v1, func(k kind) {
		k.put("v1", "a")
		k.change(func(crd *fixture.CRD) {
			crd.Spec = fixture.Simple(k.name, size+", colour: {type: string, enum: ["+compat.FenceSign+"]}").Spec
		})
	})

	clash := fixture.Simple(w.crdName("clashes"), size)
	clash.Spec.Names.ShortNames = []string{"healthys"}
	_, err := w.CRDs.Create(w.ctx, clash, metav1.CreateOptions{})
	require.NoError(w.t, err)
	return append(want, "clashes NotServed error"), survivors
}

func TestAuditFindsEveryTroubleAndItsCommandsMendThem(t *testing.T) {
	w := fresh(t, testcluster.Options{})
	want, survivors := w.damage()
	_, w.kubeconfig = w.user("auditor")
	w.grant("auditor", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]`)
	report := w.awaitTroubles(want)
	require.Len(t, report.Unchecked, 1)
	assert.Equal(t, w.crdName("unreadables"), report.Unchecked[0].CRD)
	text := w.cli(1, "audit").stdout
	assert.NotContains(t, text, "hunter2")
	assert.Less(t, strings.LastIndex(text, "\nerror "), strings.Index(text, "\nwarning "), text)
	w.cli(0, "audit", "--fail-on", "never")
	w.cli(0, "audit", w.crdName("unmigrated?"))
	w.cli(1, "audit", w.crdName("unmigrateds"), "--fail-on", "warning")
	assert.Empty(t, w.requests("auditor", func(r testcluster.Request) bool { return r.Verb != "get" && r.Verb != "list" }))

	w.runAsPrinted(report)
	report = w.awaitTroubles(nil)
	assert.Contains(t, fmt.Sprint(report.Notes), "no guard")
	for _, k := range survivors {
		spec := &w.crd(k.name).Spec
		w.awaitSpec(k.name, compat.StorageVersion(spec), "a", privateValues)
		k.put(compat.StorageVersion(spec), "b")
	}
	for name, references := range map[string]int{"owned": 1, "orphan": 0} {
		dependent, err := w.Kube.CoreV1().ConfigMaps("default").Get(w.ctx, name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Len(t, dependent.OwnerReferences, references, name)
		assert.Equal(t, "hunter2", dependent.Data["a"])
	}
	assert.Len(t, w.crd(w.crdName("unreadables")).Spec.Versions, 1)
	kind{w, w.crdName("stalefields")}.put("v2", "a")
}

func TestAuditEndsADeletionThatHangsOnItsWebhook(t *testing.T) {
	w := shared(t)
	k := w.kind("widgets", "v1")
	k.put("v1", "a")
	k.become("v1", "v2")
	k.killWebhook()
	require.NoError(t, w.CRDs.Delete(w.ctx, k.name, metav1.DeleteOptions{}))
	var report audit.Report
	w.eventually(func(c *assert.CollectT) {
		report, _ = w.audit(k.name)
		assert.Equal(c, []string{"widgets Terminating error"}, troubles(report))
	})
	w.runAsPrinted(report)
	w.eventually(func(c *assert.CollectT) {
		_, err := w.metadata(k.name)
		assert.True(c, apierrors.IsNotFound(err))
	})
}

func TestAuditKeepsAWebhookThatStoredObjectsNeed(t *testing.T) {
	w := shared(t)
	w.install("someone", w.at("v1", size))
	w.storeWidget("a", "size: 7")
	dead := w.newConverter()
	kind{w, w.widgets}.change(func(crd *fixture.CRD) { crd.Spec = dead.converted(w, certificateOf(dead.Server)).Spec })
	report, code := w.audit(w.widgets)
	assert.Equal(t, 1, code)
	require.Equal(t, audit.ConversionUnavailable, report.Results[0].Check)
	assert.NotContains(t, report.Results[0].Command, string(apiextv1.NoneConverter))
	assert.Contains(t, w.cli(1, "migrate", w.widgets).stdout, "cannot be converted")

	dead.alive.Store(true)
	w.eventually(func(c *assert.CollectT) { assert.Zero(c, w.exec(w.kubeconfig, "", binary, "migrate", w.widgets).code) })
	dead.Close()
	w.requireSpec("v2", "a", "amount: 7")
}

func TestAuditSaysWhatItMayNotRead(t *testing.T) {
	w := shared(t)
	w.kind("widgets", "v1").put("v1", "a")
	_, w.kubeconfig = w.user(w.name + "-reader")
	assert.Contains(t, w.cli(2, "audit").stderr, "listing CRDs")

	w.grant(w.name+"-reader", `[{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}]`)
	output := w.cli(2, "audit", w.widgets).stdout
	assert.Contains(t, output, "not all could be checked")
	assert.Contains(t, output, `cannot list resource "widgets"`)
	assert.Contains(t, w.cli(2, "audit", "widgets").stderr, `no CRD matches "widgets"`)
}

func TestAuditComparesWithSources(t *testing.T) {
	w := shared(t)
	same, ahead := w.kind("sames", "v1"), w.kind("aheads", "v1", "v2")
	w.install("someone", w.widget(size))
	sources := w.path(w.widget(size, colour), same.at("v1"), ahead.at("v1"), fixture.Simple(w.crdName("absents"), size))
	report, code := w.audit(w.crdName("*"), "--sources", sources)
	assert.Zero(t, code)
	assert.Equal(t, []string{"absents BehindSource warning", "widgets BehindSource warning"}, troubles(report))
	w.runAsPrinted(report)
	report, _ = w.audit(w.crdName("*"), "--sources", sources)
	assert.Empty(t, report.Results)
}

func TestAuditOfFreshRealCRDsHasNoError(t *testing.T) {
	all := projects(t)
	w := all[0].world
	for _, h := range all {
		w.install("someone", w.readCRDs(h.newest())...)
		h.storeSamples(h.releases[len(h.releases)-1])
	}
	report, code := w.audit()
	assert.Zero(t, code, "%+v", report)
	assert.Empty(t, report.Unchecked)
	assert.Positive(t, report.Objects)
	t.Logf("%d CRDs, %d objects: %v", report.CRDs, report.Objects, troubles(report))
}
