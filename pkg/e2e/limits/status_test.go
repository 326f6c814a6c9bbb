package limits

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestStatusOfTheLargestPolicyFits(t *testing.T) {
	w := world.Shared(t)
	var fields, properties []string
	for i := range 20 {
		name := fmt.Sprint("persistentVolumeClaimRetentionPolicy", i)
		fields, properties = append(fields, "spec."+name), append(properties, name+": {type: string}")
	}
	var absentVersions []string
	for i := range 32 {
		absentVersions = append(absentVersions, fmt.Sprint("v20260101preview", i))
	}
	// Only one CRD exists. The others take as much room in the status, and cost the server nothing.
	rules := []string{"{name: " + w.Widgets + "}"}
	for i := range 1997 {
		rules = append(rules, "{name: "+w.CRDName(fmt.Sprint("absent", i, "s"))+"}")
	}
	rules = append(rules,
		fmt.Sprintf("{name: '%s', mode: Require, versions: [v1, v2], fields: [%s]}", w.CRDName("*"), strings.Join(fields, ", ")),
		fmt.Sprintf("{name: '%s', optional: true, versions: [%s]}", w.CRDName("absent*"), strings.Join(absentVersions, ", ")))
	widget := func(properties []string, versions ...string) *fixture.CRD {
		var all []compat.Version
		for _, name := range versions {
			all = append(all, fixture.Version(name, strings.Join(properties, ", ")))
		}
		return fixture.New(w.Widgets, all...)
	}
	w.Install("someone", widget(properties, "v2", "v1"))
	manager := w.Manager()
	w.SetPolicy(w.Name, "rules: ["+strings.Join(rules, ", ")+"]")
	// Every later manager on the cluster would have to cache it.
	defer func() { assert.NoError(t, w.Policies.Delete(w.Ctx, w.Name, metav1.DeleteOptions{})) }()

	// Polling a policy of this size would slow the manager down.
	w.AwaitOutput(manager, "Every required CRD is usable")
	require.Zero(t, manager.Stop())
	status := w.AwaitPolicy(w.Name, func(*assert.CollectT, v1alpha1.CRDPolicyStatus) {})
	require.Len(t, status.CRDs, 1998)
	stored, err := json.Marshal(status)
	require.NoError(t, err)
	assert.Less(t, len(stored), 1<<20, "the spec needs room too")

	t.Log("the gate still checks the versions and fields")
	require.NoError(t, w.OwnGate().Check(w.Ctx))
	w.Overwrite("someone", widget(properties[1:], "v2", "v1"))
	w.AwaitGate(w.OwnGate(), gate.ReasonFieldMissing)
	w.Overwrite("someone", widget(properties, "v1"))
	w.AwaitGate(w.OwnGate(), gate.ReasonVersionNotServed)
}
