package charts

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// objectRights returns the resources outside Kubernetes' own groups and ours that a render lets the manager update.
func objectRights(w *world.World, rendered string) (names []string) {
	w.T.Helper()
	for name, role := range objectsIn[rbacv1.ClusterRole](w, rendered, "ClusterRole") {
		if !strings.HasPrefix(name, "crd-manager") {
			continue
		}
		for _, rule := range role.Rules {
			group := rule.APIGroups[0]
			if !slices.Contains(rule.Verbs, "update") || strings.HasSuffix(group, "k8s.io") || group == "crdmanager.cattle.io" {
				continue
			}
			for _, resource := range rule.Resources {
				if !strings.HasSuffix(resource, "/status") {
					names = append(names, resource+"."+group)
				}
			}
		}
	}
	return names
}

func TestChartGrantsExactlyTheKindsThatItManages(t *testing.T) {
	const widgets, gadgets = "widgets.example.com", "gadgets.other.example.org"
	w := offline(t)
	widget := fixture.Simple(widgets, `a: {type: string, description: "name: secrets.example.com\n---\nkind: CustomResourceDefinition"}`)
	gadget := fixture.Simple(gadgets, world.Size)
	asJSON := func(value any) string {
		text, err := json.Marshal(value)
		require.NoError(t, err)
		return string(text)
	}
	both, list := fixture.YAML(widget, gadget), asJSON(
		map[string]any{"apiVersion": "v1", "kind": "List", "items": []*fixture.CRD{widget, gadget}},
	)
	federator := []string{world.HelmReleases, world.ProjectCharts}

	for name, test := range map[string]struct {
		bundle, values string
		want           []string
	}{
		"two documents": {both, "policy: {embedded: []}", []string{widgets, gadgets}},
		"from a Windows editor": {"\ufeff---\r\n# first\r\n--- # CRDs\r\n" + strings.ReplaceAll(both, "\n", "\r\n"), "policy: {embedded: []}",
			[]string{widgets, gadgets}},
		"a List in JSON": {list, "policy: {embedded: []}", []string{widgets, gadgets}},
		"JSON as jq writes it": {strings.ReplaceAll(asJSON(widget), "/", `\/`) + "\n" + asJSON(gadget) + "\n", "policy: {embedded: []}",
			[]string{widgets, gadgets}},
		"Lists in a List, and an empty item": {"{apiVersion: v1, kind: List, items: [null, " + list + "]}", "policy: {embedded: []}",
			[]string{widgets, gadgets}},
		"rules that leave one alone": {both, `policy: {embedded: [], rules: [{name: "*", mode: Require}, {name: "w?dgets.*", mode: Manage}]}`,
			[]string{widgets}},
		"a source that it cannot see": {"", "{policy: {embedded: [], sources: [{configMap: a}]}, rbac: {objects: [" + gadgets + "]}}",
			[]string{gadgets}},
		"a distribution that is not known": {"", "{}", federator},
		"another distribution":             {"", "distribution: other", append(federator, world.HelmCharts, world.HelmChartConfigs)},
		"k3s, overridden for one": {"", "{distribution: k3s, policy: {rules: [{name: " + world.HelmCharts + ", overrideDistribution: true}]}}",
			append(federator, world.HelmCharts)},
	} {
		flags := []string{"--values", w.File("values.yaml", test.values)}
		if test.bundle != "" {
			flags = append(flags, "--set-file=bundles.a="+w.File("bundle", test.bundle))
		}
		assert.ElementsMatch(t, test.want, objectRights(w, render(w, flags...)), name)
	}
	assert.Equal(t, []string{widgets}, objectRights(w, w.Helm("helm3", "template", operatorChart(w)).Succeeds(t).Stdout), "a subchart")
}

func TestRBACCommandPrintsWhatTheChartCannotSee(t *testing.T) {
	w := world.Shared(t)
	gadgets := w.CRDName("gadgets")
	crds := []*fixture.CRD{w.Widget(world.Size, world.Colour), fixture.Simple(gadgets, world.Size)}
	account := "system:serviceaccount:" + w.Name + ":manager"
	_, w.UserKubeconfig = w.NewUser(account)
	w.Grant(account, `[{apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io, coordination.k8s.io, admissionregistration.k8s.io, ""],
		resources: ["*"], verbs: ["*"]}]`)
	w.Manager()
	w.Release("{name: "+gadgets+", mode: CreateOnly}", crds...)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.Release("{name: "+gadgets+", mode: CreateOnly}", w.Widget(world.Size), crds[1])
	command := "crd-manager rbac --policy " + w.Name
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonForbidden).Message, command)

	args := strings.Fields(command)[1:]
	values := w.File("rights.yaml", w.CLI(0, args...).Stdout)
	assert.Equal(t, []string{w.Widgets},
		objectRights(w, render(w, "--values", values, "--set=policy.embedded=null,policy.rules[0].name=*,policy.rules[0].mode=Require")))
	assert.ElementsMatch(t, []string{w.Widgets, gadgets}, objectRights(w, w.CLI(0, "rbac", "-f", w.Path(crds...), "-o", "clusterrole").Stdout))

	assert.Contains(t, w.CLI(0, append(args, "--subchart=crds")...).Stdout, "\ncrds:\n  rbac:\n")
	roleOf := func(crd *fixture.CRD) map[string]rbacv1.ClusterRole {
		return objectsIn[rbacv1.ClusterRole](w,
			w.CLI(0, "rbac", "-f", w.Path(crd), "-oclusterrole", "--service-account=a/b").Stdout, "ClusterRole")
	}
	for name, role := range roleOf(crds[0]) {
		assert.NotContains(t, roleOf(crds[1]), name, "the role for other files would replace this one")
		assert.Empty(t, role.Labels, "another manager would get it too")
	}

	role := w.CLI(0, append(args, "-o", "clusterrole", "--service-account", w.Name+"/manager")...).Stdout
	w.RunKubectl(role, "apply", "-f", "-").Succeeds(t)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
}

func TestChartKnowsTheKindsOfItsEmbeddedBundles(t *testing.T) {
	w := offline(t)
	rendered := render(w, "--set=distribution=other")
	policy := w.File("policy.yaml", managerPod(w).Annotations[policyAnnotation])
	kubeconfig := w.File("unused", "{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}], "+
		"clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]}")
	printed := w.Exec(kubeconfig, "", world.Binary, "rbac", "--policy-file", policy, "--distribution=other", "-o",
		"clusterrole").Succeeds(t).Stdout
	assert.Len(t, objectRights(w, printed), len(world.EmbeddedCRDs))
	assert.ElementsMatch(t, objectRights(w, printed), objectRights(w, rendered))
}
