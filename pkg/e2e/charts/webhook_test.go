package charts

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	wranglercrd "github.com/rancher/wrangler/v3/pkg/crd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	protectAll = `{name: "*", protect: Schema, adopt: IfUnclaimed}`
	// A loaded test machine must not pass for a dead manager.
	patientTimeout = 30
)

// webhookManager is a manager that serves the webhook.
type webhookManager struct {
	*testcluster.Process
	certDir string
	ca      []byte
}

func startWebhookManager(w *world.World) webhookManager {
	w.T.Helper()
	m := webhookManager{certDir: w.T.TempDir()}
	var err error
	m.ca, err = testcluster.WriteCertificate(m.certDir, time.Now().Add(time.Hour))
	require.NoError(w.T, err)
	m.Process = w.Manager("--webhook-listen=127.0.0.1:0", "--webhook-cert-dir", m.certDir)
	w.AwaitOutput(m.Process, "Serving the webhook")
	return m
}

func callWebhookOf(w *world.World, m webhookManager, timeoutSeconds int32) {
	w.T.Helper()
	require.NoError(w.T, w.SetWebhook(w.Ctx, m.WebhookAddress(), m.ca, timeoutSeconds))
}

// protected gives a test a cluster in which the webhook keeps the schema of this world's CRD.
func protected(t *testing.T, properties ...string) (*world.World, webhookManager) {
	t.Helper()
	w := withAdmission(t)
	manager := startWebhookManager(w)
	callWebhookOf(w, manager, patientTimeout)
	w.Release(protectAll, w.Widget(properties...))
	w.AwaitSchemaProtection(w.Name, w.Widgets, v1alpha1.SchemaEnforced, "")
	return w, manager
}

func TestOldFederatorLosesNoValue(t *testing.T) {
	old := world.Upstream(t, "rancher/prometheus-federator/v0.4.3")
	w := world.Fresh(t, testcluster.K3s())
	definitions := w.ReadCRDs(old)
	w.Supervise("k3s", w.Variant(world.HelmCharts, world.Newer), w.Variant(world.HelmChartConfigs, world.Newer))
	manager := startWebhookManager(w)
	callWebhookOf(w, manager, patientTimeout)
	w.SetPolicy(w.Name, "sources: [{embedded: helm-controller}, {embedded: prometheus-federator}], rules: ["+protectAll+"]")
	for _, name := range world.EmbeddedCRDs {
		w.AwaitSchemaProtection(w.Name, name, v1alpha1.SchemaEnforced, "")
	}
	config := rest.CopyConfig(w.Config)
	config.UserAgent = "prometheus-federator"
	federator := apiextclient.NewForConfigOrDie(config).CustomResourceDefinitions()
	restart := func() {
		var copies []*fixture.CRD
		for _, crd := range definitions {
			copies = append(copies, crd.DeepCopy())
		}
		require.NoError(t, wranglercrd.BatchCreateCRDs(w.Ctx, federator, nil, time.Minute, copies))
	}

	// Each acknowledged create holds a value in a field that the old schema lacks.
	var mutex sync.Mutex
	written := map[string]int{}
	write := func(ctx context.Context) {
		mutex.Lock()
		defer mutex.Unlock()
		for crd, version := range map[string]string{world.HelmCharts: "v1", world.ProjectCharts: "v1alpha1"} {
			object := fixture.Object(crd, version, fmt.Sprint("o-", written[crd]), "values: {kept: true}")
			object.SetKind(map[string]string{world.HelmCharts: "HelmChart", world.ProjectCharts: "ProjectHelmChart"}[crd])
			if _, err := w.Objects(crd, version).Create(context.WithoutCancel(ctx), object, metav1.CreateOptions{}); err == nil {
				written[crd]++
			}
		}
	}
	lost := func() (count int) {
		for crd, version := range map[string]string{world.HelmCharts: "v1", world.ProjectCharts: "v1alpha1"} {
			list, err := w.Objects(crd, version).List(w.Ctx, metav1.ListOptions{})
			require.NoError(t, err)
			require.NotEmpty(t, list.Items)
			for _, object := range list.Items {
				if kept, _, _ := unstructured.NestedBool(object.Object, "spec", "values", "kept"); !kept {
					count++
				}
			}
		}
		return count
	}
	write(w.Ctx)
	stop := w.KeepDoing(write)
	for i := range world.Setting(t, "FEDERATOR_RESTARTS", 10) {
		if restart(); i == 3 { // its older way to write, which leaves wrangler's marks
			require.NoError(t, w.WriteAsFederator(w.Ctx, definitions...))
		}
	}
	stop()
	assert.Zero(t, lost())
	w.Heartbeats(2)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, false)
	assert.NotContains(t, manager.Output(), "Contested")
	assert.NotContains(t, manager.Output(), "Repaired")
	assert.Empty(t, w.Writes(world.HelmCharts, world.HelmChartConfigs))
	assert.Equal(t, w.Name, w.CRD(world.ProjectCharts).Labels[v1alpha1.LabelPolicy])
	assert.Contains(t, w.AwaitEvent(w.Name, "NarrowingPrevented").Message, `"prometheus-federator"`)
	_, metrics := w.HTTPGet(manager.Process, "/metrics")
	assert.Contains(t, metrics,
		`crd_manager_crd_narrowings_prevented_total{crd="`+world.HelmCharts+`",policy="`+w.Name+`",writer="prometheus-federator"}`)

	t.Log("k3s's own downgrade and upgrade go through untouched")
	for _, edit := range []func(map[string]compat.Schema){world.Older, world.Newer} {
		own := w.Variant(world.HelmChartConfigs, edit)
		w.Supervise("k3s", own)
		assert.Equal(t, fixture.Stored(own).Versions, w.CRD(world.HelmChartConfigs).Spec.Versions)
	}

	t.Log("without the webhook, the same loses values")
	require.NoError(t, w.RemoveWebhooks(w.Ctx))
	w.AwaitSchemaProtection(w.Name, world.HelmCharts, v1alpha1.SchemaInactive, "does not reach the webhook")
	restart()
	w.Eventually(func(c *assert.CollectT) {
		write(w.Ctx)
		assert.NotZero(c, lost())
	})
}

func TestWebhookLetsOnlyAdditionsIn(t *testing.T) {
	w, manager := protected(t, "size: {type: integer, maximum: 5, description: ours}", world.Colour)
	w.StoreWidget("a", "size: 1, colour: red")
	before := w.CRD(w.Widgets)
	old := fixture.YAML(w.Widget(world.Size))

	t.Log("an old schema changes nothing, whichever way it is written, and its dry run says the same")
	for _, args := range [][]string{{"replace"}, {"replace", "--dry-run=server"}, {"apply", "--server-side", "--force-conflicts"}} {
		warned := w.RunKubectl(old, append(args, "-f", "-")...).Succeeds(t).Stderr
		assert.Contains(t, warned, "FieldRemoved:spec.colour")
		assert.Contains(t, warned, v1alpha1.AnnotationAllowNarrowing)
		assert.Equal(t, before.ResourceVersion, w.CRD(w.Widgets).ResourceVersion, args)
	}
	w.RunKubectl(old, "diff", "--server-side", "--force-conflicts", "-f", "-").Succeeds(t)
	w.RunKubectl(old, "apply", "-f", "-").Succeeds(t)
	w.RunKubectl(old, "diff", "-f", "-").Succeeds(t)
	w.Replace("same-schema", &fixture.CRD{Spec: before.Spec, ObjectMeta: metav1.ObjectMeta{Name: w.Widgets}})
	assert.Equal(t, before.Generation, w.CRD(w.Widgets).Generation)
	assert.Equal(t, before.Labels, w.CRD(w.Widgets).Labels)
	w.AwaitMetric(manager.Process,
		`crd_manager_crd_narrowings_prevented_total{crd="`+w.Widgets+`",policy="`+w.Name+`",writer="kubectl-replace"} 1`)

	t.Log("a field and a version go in, and a write through that version keeps every value")
	w.Replace("other", fixture.New(w.Widgets, fixture.Version("v2", world.Size+","+world.Shape)))
	assert.True(t, w.Has(w.Widgets, "spec.shape"))
	assert.Equal(t, "v1", compat.StorageVersion(&w.CRD(w.Widgets).Spec))
	w.Await(w.Widgets, v1alpha1.StateAhead)
	w.AwaitSpec(w.Widgets, "v2", "a", "size: 1, colour: red")
	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"shape": "round"}}`)
	w.RequireObject(w.Widgets, "a", "size: 1, colour: red, shape: round")
	assert.NotContains(t, manager.Output(), "Repaired")

	t.Log("the old schema, of one version, leaves both as they are")
	before = w.CRD(w.Widgets)
	for _, args := range [][]string{{"replace"}, {"apply", "--server-side", "--force-conflicts"}} {
		assert.Contains(t, w.RunKubectl(old, append(args, "-f", "-")...).Succeeds(t).Stderr, "FieldRemoved:spec.colour")
		assert.Equal(t, before.Spec, w.CRD(w.Widgets).Spec)
		assert.NotContains(t, fixture.YAML(w.CRD(w.Widgets)), "detour")
	}

	t.Log("one annotation lets a person through")
	w.RunKubectl("", "annotate", "crd", w.Widgets, v1alpha1.AnnotationAllowNarrowing+"=true").Succeeds(t)
	w.AwaitSchemaProtection(w.Name, w.Widgets, v1alpha1.SchemaInactive, v1alpha1.AnnotationAllowNarrowing)
	w.Overwrite("person", w.Widget(world.Size))
	assert.Nil(t, compat.FindVersion(&w.CRD(w.Widgets).Spec, "v2"))
}

func TestWebhookLeavesTheOwnerAndOthersCRDs(t *testing.T) {
	w, _ := protected(t, world.Size, world.Colour)
	theirs := w.CRDName("gadgets")
	w.Install("other", fixture.Simple(theirs, world.Size+","+world.Colour))
	w.Release(protectAll+", {name: "+theirs+", mode: Require}", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	w.AwaitSchemaProtection(w.Name, theirs, v1alpha1.SchemaNotApplicable, "does not apply")
	w.Overwrite("other", fixture.Simple(theirs, world.Size))
	assert.False(t, w.Has(theirs, "spec.colour"))

	t.Log("a standby answers too")
	callWebhookOf(w, startWebhookManager(w), patientTimeout)
	w.Eventually(func(c *assert.CollectT) {
		assert.Contains(c, w.RunKubectl(fixture.YAML(w.Widget(world.Colour)), "replace", "--dry-run=server", "-f", "-").Stderr,
			"FieldRemoved:spec.size")
	})

	t.Log("a lower level ends it")
	w.Release("", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.NotContains(c, w.CRD(w.Widgets).Labels, v1alpha1.LabelProtectSchema) })
	w.AwaitSchemaProtection(w.Name, w.Widgets, "", "")
}

func TestWebhookNeverHoldsUpAWrite(t *testing.T) {
	w, manager := protected(t, world.Size, world.Colour)
	narrow := func() { w.Overwrite("old-operator", w.Widget(world.Size)) }
	requireRepair := func(generation int64) {
		w.Eventually(func(c *assert.CollectT) {
			assert.True(c, w.Has(w.Widgets, "spec.colour"))
			assert.Equal(c, generation, w.CRD(w.Widgets).Generation)
		})
	}

	t.Log("an expired certificate")
	ca, err := testcluster.WriteCertificate(manager.certDir, time.Now().Add(-time.Hour))
	require.NoError(t, err)
	w.AwaitSchemaProtection(w.Name, w.Widgets, v1alpha1.SchemaInactive, "expired")
	manager.ca = ca
	callWebhookOf(w, manager, 2)
	w.Eventually(func(c *assert.CollectT) {
		assert.Empty(c, w.RunKubectl(fixture.YAML(w.Widget(world.Size)), "replace", "--dry-run=server", "-f", "-").Stderr)
	})
	narrow()
	requireRepair(3)

	t.Log("a renewed one is taken up")
	manager.ca, err = testcluster.WriteCertificate(manager.certDir, time.Now().Add(time.Hour))
	require.NoError(t, err)
	callWebhookOf(w, manager, 2)
	w.AwaitSchemaProtection(w.Name, w.Widgets, v1alpha1.SchemaEnforced, "")

	t.Log("a frozen manager, and a dead one")
	manager.Signal(syscall.SIGSTOP)
	narrow()
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	manager.Signal(syscall.SIGCONT)
	requireRepair(5)
	manager.Kill()
	narrow()
	w.Manager()
	requireRepair(7)
	w.AwaitSchemaProtection(w.Name, w.Widgets, v1alpha1.SchemaInactive, "webhook.enabled")
}

// Whatever valid spec another writer sends, the server takes what the webhook makes of it, and that
// removes and tightens nothing.
func TestWebhooksAnswerIsValidAndNarrowsNothing(t *testing.T) {
	w, _ := protected(t, world.Size)
	var ours []*fixture.CRD
	seed := world.Setting(t, "PROPERTY_SEED", 1)
	for i := range world.Setting(t, "PROPERTY_CASES", 120) / 4 {
		crd := fixture.New(w.CRDName(fmt.Sprintf("kind%ds", i)), fixture.VersionOf("v1", fixture.NewRandom(uint64(seed+i)).Schema()))
		if _, err := w.CRDs.Create(w.Ctx, crd, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
			ours = append(ours, crd)
		}
	}
	w.Release(protectAll, ours...)
	altered := 0
	for i, crd := range ours {
		w.AwaitSchemaProtection(w.Name, crd.Name, v1alpha1.SchemaEnforced, "")
		random := fixture.NewRandom(uint64(1e6 + seed + i))
		for _, version := range []string{"v1", "v1", "v1", "v1", "v1", "v2"} {
			theirs := fixture.New(w.CRDName("trials"), fixture.VersionOf(version, random.Change(compat.RootSchema(&crd.Spec, "v1"))))
			if _, err := w.CRDs.Create(w.Ctx, theirs, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
				continue
			}
			live := w.CRD(crd.Name)
			sent := live.DeepCopy()
			sent.Spec.Versions = theirs.Spec.Versions
			stored, err := w.CRDs.Update(w.Ctx, sent, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "other"})
			require.NoError(t, err, fixture.YAML(crd, theirs))
			require.Empty(t, compat.Compare(&live.Spec, &stored.Spec).Findings, fixture.YAML(crd, theirs))
			if !compat.Equal(&stored.Spec, &live.Spec) {
				altered++
			}
		}
	}
	assert.NotZero(t, altered)
}

func TestChartTakesOtherCertificates(t *testing.T) {
	crds := world.Upstream(t, "releases/cert-manager/v1.21.0")
	w := withAdmission(t)
	w.Install("cert-manager", slices.DeleteFunc(w.ReadCRDs(crds), func(crd *fixture.CRD) bool {
		return crd.Spec.Names.Kind != "Issuer" && crd.Spec.Names.Kind != "Certificate"
	})...)
	upgrade := func(values string) world.Outcome {
		return w.Helm("helm4", "upgrade", "--install", "crd-manager", world.ChartPath("crd-manager"), "--set", "webhook.enabled=true,"+values)
	}
	get := func(object, path string) string {
		return w.RunKubectl("", "get", "-n", w.Name, object, "-o", "jsonpath={"+path+"}").Succeeds(t).Stdout
	}
	configuration := "mutatingwebhookconfiguration/crd-manager." + w.Name
	upgrade("webhook.certManager.enabled=true").Succeeds(t)
	assert.Equal(t, get("certificate/crd-manager-webhook", ".spec.secretName"), get("deployment/crd-manager", "..secretName"))
	assert.Contains(t, get(configuration, ".metadata.annotations"), w.Name+"/crd-manager-webhook")
	issuer := "issuer/" + get("certificate/crd-manager-webhook", ".spec.issuerRef.name")
	authority := get("certificate/crd-manager-webhook-ca", ".spec.secretName")
	assert.Equal(t, authority, get(issuer, ".spec.ca.secretName"), "renewals keep the CA")
	assert.Contains(t, upgrade("webhook.secret=own").Stderr, "give the Secret own a ca.crt")
	w.RunKubectl("", "create", "secret", "generic", "own", "-n", w.Name, "--from-literal", "ca.crt=CA").Succeeds(t)
	upgrade("webhook.secret=own").Succeeds(t)
	assert.Equal(t, "Q0E= Q0E=", get(configuration, "..caBundle"))
	assert.Equal(t, "own", get("deployment/crd-manager", "..secretName"))
}

func TestStoppedManagerGivesUpItsLeaseAndStillAnswers(t *testing.T) {
	w, manager := protected(t, world.Size, world.Colour)
	manager.Signal(syscall.SIGTERM)
	w.AwaitOutput(manager.Process, "Draining the webhook")
	leases, err := w.Kube.CoordinationV1().Leases(w.Name).List(w.Ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, leases.Items, 1)
	assert.Empty(t, leases.Items[0].Spec.HolderIdentity)
	w.Overwrite("old-operator", w.Widget(world.Size))
	assert.True(t, w.Has(w.Widgets, "spec.colour"))

	t.Log("it still follows the policy")
	suspend := []byte(`{"spec": {"suspend": true}}`)
	policies := w.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName))
	_, err = policies.Patch(w.Ctx, w.Name, types.MergePatchType, suspend, metav1.PatchOptions{})
	require.NoError(t, err)
	w.Eventually(func(c *assert.CollectT) {
		w.Overwrite("old-operator", w.Widget(world.Size))
		assert.False(c, w.Has(w.Widgets, "spec.colour"))
	})
	status, _ := w.HTTPGet(manager.Process, "/healthz")
	assert.Equal(t, http.StatusOK, status, "the write got through before the manager ended")
	assert.Zero(t, manager.Wait())
}
