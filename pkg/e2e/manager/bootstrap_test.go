package manager

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestEmptyCluster(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	assert.Contains(t, w.CLI(1, "status").Stdout, "There is no CRDPolicy")
	waiting := w.Start(w.UserKubeconfig, world.Binary, "wait", "--policy", "default")
	w.AwaitOutput(waiting, "the policy does not exist")

	manager := w.DefaultManager()
	require.Zero(t, w.AwaitExit(waiting))
	w.RunKubectl("", "wait", "--for=condition=Ready", "crdpolicy/default").Succeeds(t)
	for _, name := range world.EmbeddedCRDs {
		entry := w.AwaitEntry("default", name, v1alpha1.StateCurrent)
		assert.True(t, entry.Ready && entry.Owned)
		crd := w.CRD(name)
		assert.Equal(t, "default", crd.Labels[v1alpha1.LabelPolicy])
		assert.Equal(t, "true", crd.Labels[v1alpha1.LabelProtect])
		assert.Empty(t, crd.OwnerReferences)
		assert.Empty(t, crd.Finalizers)
		assert.Len(t, w.Writes(name), 1)
	}
	assert.Regexp(t, `default +True +True +False +4/4 ready: 4 Current`, w.RunKubectl("", "get", "crdpolicies").Stdout)
	assert.Regexp(t, world.HelmCharts+` +Current +yes +UpToDate +v1 +Markers +policy default`, w.CLI(0, "status").Stdout)
	assert.Contains(t, w.CLI(0, "status", "default", "-o", "json").Stdout, `"managerAlive": true`)
	w.AwaitEvent("default", "Ready")
	for _, path := range []string{"/healthz", "/readyz"} {
		code, _ := w.HTTPGet(manager, path)
		assert.Equal(t, http.StatusOK, code)
	}

	t.Log("its own CRD comes back, with the built-in policy, and no other CRD is touched")
	uid := w.CRD(world.HelmCharts).UID
	w.DeleteCRD(world.PolicyCRD)
	assert.Equal(t, uid, w.AwaitEntry("default", world.HelmCharts, v1alpha1.StateCurrent).UID)
	assert.Len(t, w.Writes(world.HelmCharts), 1)

	t.Log("its own CRD is only ever expanded")
	w.Edit("newer-manager", world.PolicyCRD, func(crd *fixture.CRD) {
		spec := compat.RootSchema(&crd.Spec, "v1alpha1").Properties["spec"]
		spec.Properties["future"] = compat.Schema{Type: "string"}
		delete(spec.Properties, "suspend")
	})
	w.AwaitField(world.PolicyCRD, "spec.suspend")
	assert.True(t, w.Has(world.PolicyCRD, "spec.future"))

	require.Zero(t, manager.Stop())
	assert.Contains(t, w.CLI(0, "status").Stdout, "No manager is alive")
}

func TestPolicyFile(t *testing.T) {
	w := world.Shared(t)
	file := w.File("policy.yaml", world.PolicyYAML(w.Name, "sources: [{directory: "+w.Folder(w.Widget(world.Size))+"}]"))
	manager := w.Manager("--policy-file", file)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.RunKubectl("", "patch", "crdpolicy", w.Name, "--type=merge", "-p", `{"spec": {"suspend": true}}`).Succeeds(t)
	require.Zero(t, manager.Stop())

	t.Log("a changed file is applied at the next start, which does not lift a person's suspend")
	w.File("policy.yaml", world.PolicyYAML(w.Name, "sources: [{directory: "+w.Folder(w.Widget(world.Size, world.Colour))+"}]"))
	w.Manager("--policy-file", file)
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Contains(c, status.CRDs[0].Message, "spec.colour")
	})
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	w.RunKubectl("", "patch", "crdpolicy", w.Name, "--type=merge", "-p", `{"spec": {"suspend": false}}`).Succeeds(t)
	w.AwaitField(w.Widgets, "spec.colour")
}

func TestServerRefusesMistypedPolicies(t *testing.T) {
	w := world.Shared(t)
	w.AwaitOutput(w.Manager(), "Serving policies")
	for spec, cause := range map[string]string{
		``:                                                    "at least one source or rule",
		`sources: [{}]`:                                       "exactly one of",
		`sources: [{directory: ../up}]`:                       "stays under --bundle-dir",
		`rules: [{name: a.b, mode: manage}]`:                  "Unsupported value",
		`rules: [{name: a.b, adpot: Always}]`:                 "unknown field",
		`rules: [{name: widgets}]`:                            "full CRD name",
		`rules: [{name: a.b, accept: [Gone:x]}]`:              "should match",
		`rules: [{name: a.b, fields: [a..b]}]`:                "should match",
		`sources: [{directory: a, configMap: b}]`:             "exactly one of",
		`rules: [{name: "*", accept: ["FieldRemoved:spec"]}]`: "exact CRD name",
		`rules: [{name: "*", overrideDistribution: true}]`:    "exact CRD name",
	} {
		assert.Contains(t, w.RunKubectl(world.PolicyYAML(w.Name, spec), "apply", "-f", "-").Stderr, cause, spec)
	}
	_, err := w.Policies.Get(w.Ctx, w.Name, metav1.GetOptions{})
	require.Error(t, err)
}

func TestCannotStart(t *testing.T) {
	w := world.Shared(t)
	run := []string{"run", "--listen=127.0.0.1:0"}
	refused := func(kubeconfig, cause string, args ...string) {
		t.Helper()
		result := w.Exec(kubeconfig, "", world.Binary, args...)
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, cause)
	}
	refused(w.File("empty", ""), "no cluster is configured", run...)
	refused(w.UserKubeconfig, "no such file", append(run, "--kubeconfig", w.Bundles+"/absent")...)
	refused(w.UserKubeconfig, `"elsewhere"`, append(run, "--context", "elsewhere")...)
	refused(w.UserKubeconfig, "policy file", append(run, "--policy-file", w.Bundles+"/absent")...)
	refused(w.UserKubeconfig, "leader election cannot work", append(run, "--namespace", "absent")...)
	_, powerless := w.NewUser(w.Name + "-powerless")
	refused(powerless, "list and watch CRDs", run...)

	proxy := w.NewProxy()
	kubeconfig := proxy.Kubeconfig()
	proxy.Server.Close()
	for _, args := range [][]string{run, {"status"}, {"plan", "-f", w.Path(w.Widget(world.Size))}} {
		refused(kubeconfig, "cannot reach the API server at "+proxy.Server.URL, args...)
	}
}

func TestSettingsFromTheEnvironment(t *testing.T) {
	w := world.Shared(t)
	manager := w.Start(w.UserKubeconfig, "env", "CRD_MANAGER_NAME="+w.Name, "CRD_MANAGER_NAMESPACE=ignored", "CRD_MANAGER_LOG_FORMAT=json",
		"CRD_MANAGER_NO_DEFAULT_POLICY=true", "CRD_MANAGER_LISTEN=127.0.0.1:0", world.Binary, "run", "--namespace", w.Name)
	w.AwaitOutput(manager, "Serving policies")
	assert.Contains(t, manager.Output(), `"manager":"`+w.Name+"/"+w.Name+`"`)
	assert.Contains(t, strings.ToLower(manager.Output()), "acquired lease", "klog goes through logrus")
	require.Zero(t, manager.Stop())
	for line := range strings.Lines(manager.Output()) {
		assert.True(t, strings.HasPrefix(line, "{"), line)
	}
}
