package node

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestAManagerFollowsTenReleases(t *testing.T) {
	forEachHelm(t, shared, func(t *testing.T, w *nodeWorld) {
		second, outside, policy := w.inNamespace(w.Name+"-second"), w.inNamespace(w.Name+"-outside"), w.policyOf("crd-manager")
		w.CreateNamespace(second.Name)
		w.CreateNamespace(outside.Name)
		manager := w.managerChart()
		w.helm("install", "crd-manager", manager, fmt.Sprintf("--set=helmReleases.namespaces={%s,%s}", w.Name, second.Name)).Succeeds(t)

		// The last two releases ship the same CRD. The number 10 is the one in another namespace.
		crdOf := func(i int) string {
			if i == 9 {
				i = 8
			}
			return fmt.Sprintf("kinds.r%d.%s", i, w.group)
		}
		in := func(i int) *nodeWorld {
			return map[bool]*nodeWorld{true: outside, false: []*nodeWorld{w, second}[i%2]}[i == 10]
		}
		deploy := func(i int, version, properties, template string) world.Outcome {
			chart := w.OwnChart(fmt.Sprint("op", i), version, map[string]string{
				"crds/a.yaml": fixture.YAML(fixture.Simple(crdOf(i), properties)), "templates/a.yaml": template,
			})
			return in(i).helm("upgrade", "--install", fmt.Sprint("op", i), chart)
		}
		for i := range 11 {
			deploy(i, "1.0.0", world.Size+", "+world.Colour, "").Succeeds(t)
		}
		w.Store(crdOf(0), fixture.Object(crdOf(0), "v1", "a", "colour: red"))
		for i := range 10 {
			w.AwaitEntry(policy, crdOf(i), v1alpha1.StateCurrent)
		}
		untouched := w.CRD(crdOf(10)).ResourceVersion

		t.Log("upgrades add a field and drop one; the second fails, and the last release stays behind")
		for _, i := range []int{10, 0, 1, 2, 3, 4, 5, 6, 7, 8} {
			result := deploy(i, "2.0.0", world.Size+", "+world.Shape, map[int]string{1: world.FailingHook}[i])
			require.Equal(t, i == 1, result.Code != 0, result.Stderr)
		}
		for i := range 9 {
			w.AwaitField(crdOf(i), "spec.shape")
		}
		assert.Contains(t, w.AwaitEntry(policy, crdOf(2), v1alpha1.StateBlocked, v1alpha1.ReasonForbidden).Message, "crd-manager rbac --policy")

		t.Log("with the rights to their objects, it removes too")
		rights := w.File("rights.yaml", w.CLI(0, "rbac", "--policy", policy).Stdout)
		w.helm("upgrade", "crd-manager", manager, "--reset-then-reuse-values", "--values", rights, "--set=removeAfter=0s").Succeeds(t)
		awaitRemoval := func(i int) {
			w.Eventually(func(c *assert.CollectT) { assert.False(c, w.Has(crdOf(i), "spec.colour"), crdOf(i)) })
			w.AwaitEntry(policy, crdOf(i), v1alpha1.StateCurrent)
		}
		for i := 2; i < 8; i++ {
			awaitRemoval(i)
		}
		w.AwaitEntry(policy, crdOf(0), v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
		w.RequireObject(crdOf(0), "a", "colour: red")
		assert.True(t, w.Has(crdOf(1), "spec.colour"), "its upgrade has failed")
		assert.True(t, w.Has(crdOf(8), "spec.colour"), "the other release needs it")

		in(1).helm("rollback", "op1", "1").Succeeds(t)
		w.AwaitEntry(policy, crdOf(1), v1alpha1.StateAhead)
		in(2).helm("rollback", "op2", "1").Succeeds(t)
		w.AwaitField(crdOf(2), "spec.colour")
		in(9).helm("uninstall", "op9").Succeeds(t)
		awaitRemoval(8)
		in(3).helm("uninstall", "op3").Succeeds(t)
		w.AwaitPolicy(policy, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
			assert.True(c, slices.ContainsFunc(status.Notes, func(note v1alpha1.Note) bool { return note.Subject == crdOf(3) }))
		})
		assert.True(t, w.Has(crdOf(1), "spec.colour") && w.Has(crdOf(3), "spec.shape"))
		assert.Equal(t, untouched, w.CRD(crdOf(10)).ResourceVersion)
		account := "--as=system:serviceaccount:" + w.Name + ":crd-manager"
		assert.NotZero(t, w.RunKubectl("", "auth", "can-i", "list", "secrets", "-n", outside.Name, account).Code)
		assert.Zero(t, w.RunKubectl("", "auth", "can-i", "list", "secrets", "-n", second.Name, account).Code)
	})
}
