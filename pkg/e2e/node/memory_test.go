package node

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const endlessChart = `{{ range until 1000000 }}{{ range until 1000000 }}{{ end }}{{ end }}`

// realCRDs returns copies of 31 real CRDs in API groups of their own. Each has one more field, if that is named.
func realCRDs(w *nodeWorld, copies int, field string) (crds []*fixture.CRD) {
	var folders []string
	for _, release := range []string{
		"cert-manager/v1.21.0", "csi-addons/v0.14.0", "db-controller/v1.10.3",
		"gateway-api/v1.2.0", "prometheus-operator/v0.93.0", "source-controller/v1.9.0",
	} {
		folders = append(folders, world.Upstream(w.T, "releases", release))
	}
	for _, original := range w.ReadCRDs(folders...) {
		for i := range copies {
			crd := original.DeepCopy()
			crd.Spec.Group = fmt.Sprintf("%s.copy%d.%s", strings.Split(crd.Spec.Group, ".")[0], i, w.group)
			crd.Name, crd.Annotations, crd.Spec.Conversion = crd.Spec.Names.Plural+"."+crd.Spec.Group, nil, nil
			for _, version := range crd.Spec.Versions {
				root := version.Schema.OpenAPIV3Schema
				root.Required, root.XValidations, root.Properties[field] = nil, nil, compat.Schema{Type: "string"}
			}
			crds = append(crds, crd)
		}
	}
	return crds
}

// REAL_COPIES=10 is the load that the chart's default limit is meant for.
func TestAManagerUpgradesRealCRDsWithinItsLimitBesideAnEndlessChart(t *testing.T) {
	copies := world.Setting(t, "REAL_COPIES", 0)
	if copies == 0 {
		t.Skip("set REAL_COPIES; it takes both cores for minutes")
	}
	w := fresh(t, "helm4")
	d, policy := w.NewDepot(), w.policyOf("crd-manager")
	host := w.serveToPods(d, "pull")
	before, after := realCRDs(w, copies, "old"), realCRDs(w, copies, "next")
	chart, groups := w.managerChart(), sets.New[string]()
	for _, crd := range before {
		groups.Insert(crd.Spec.Group)
	}
	deploy := func(name string, crds []*fixture.CRD) {
		text := world.Gzipped(t, fixture.YAML(crds...))
		w.File("www/"+name+".yaml.gz", string(text))
		values := fmt.Sprintf(`{removeAfter: 0s, allowSources: ["https://%[1]s/"], rbac: {objectGroups: [%[4]s]},
			policy: {embedded: [], sources: [{remote: {url: "https://%[1]s/%[2]s.yaml.gz", digest: "sha256:%[3]x", secret: pull}}]}}`,
			host, name, sha256.Sum256(text), strings.Join(sets.List(groups), ", "))
		w.helm("upgrade", "--install", "crd-manager", chart, "-f", w.File("values.yaml", values)).Succeeds(t)
		w.awaitManager("crd-manager")
	}
	awaitStates := func(blocked int) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			live, err := w.Policies.Get(w.Ctx, policy, metav1.GetOptions{})
			require.NoError(c, err)
			reasons := map[string]int{}
			for _, crd := range live.Status.CRDs {
				reasons[crd.Reason]++
			}
			assert.Equal(c, len(before)-blocked, reasons[v1alpha1.ReasonUpToDate], "%v", reasons)
			assert.Equal(c, blocked, reasons[v1alpha1.ReasonObjectsHarmed], "%v", reasons)
		}, 10*time.Minute, time.Second)
	}
	deploy("before", before)
	awaitStates(0)
	blocked := 0
	for i := 0; i < len(before); i, blocked = i+10, blocked+1 {
		version := compat.StorageVersion(&before[i].Spec)
		object := fixture.Object(before[i].Name, version, "a", "")
		object.SetKind(before[i].Spec.Names.Kind)
		if object.Object["old"] = "a value"; before[i].Spec.Scope == "Cluster" {
			object.SetNamespace("")
		}
		delete(object.Object, "spec")
		resource := w.Dynamic.Resource(world.ResourceOf(before[i].Name, version))
		_, err := resource.Namespace(object.GetNamespace()).Create(w.Ctx, object, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	endless := w.OwnChart("endless", "1.0.0", map[string]string{"templates/a.yaml": endlessChart})
	w.helm("package", endless, "--destination", filepath.Join(w.Bundles, "www")).Succeeds(t)
	w.helm("repo", "index", filepath.Join(w.Bundles, "www")).Succeeds(t)
	w.RunKubectl(fmt.Sprintf(`{apiVersion: crdmanager.cattle.io/v1alpha1, kind: CRDPolicy, metadata: {name: endless},
		spec: {manager: %s, sources: [{chart: {ref: %s-endless, repo: "https://%s", version: 1.0.0, secret: pull}}]}}`, policy, w.Name, host),
		"apply", "-f", "-").Succeeds(t)

	deploy("after", after)
	awaitStates(blocked)

	w.AwaitPolicy("endless", func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Contains(c, fmt.Sprint(status.Conditions), "rendering was stopped")
	})
	w.Overwrite("old-operator", before[1])
	w.AwaitField(before[1].Name, "next")
	for _, pod := range w.pods(t, "app.kubernetes.io/name=crd-manager") {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount, pod.Name)
	}
}
