package audit_test

import (
	"fmt"
	"testing"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// addDependent adds an object that the widget "owner" owns, by a reference at this version.
func (c *cluster) addDependent(typeMeta, version string) {
	c.add(fmt.Sprintf(`{%s, metadata: {name: d, namespace: default,
		ownerReferences: [{apiVersion: example.com/%s, kind: Widget, name: owner, uid: owner}]}}`, typeMeta, version))
}

func TestStaleOwnerReferences(t *testing.T) {
	const (
		configMap, gadget = "apiVersion: v1, kind: ConfigMap", "apiVersion: example.com/v2, kind: Gadget"
		ownerIsGone       = " The owner of 1 is gone; the command keeps such an object, and drops the reference."
		dropReference     = ` 'd' -n default --type=json -p '[{"op":"test","path":"/metadata/ownerReferences/0/uid",` +
			`"value":"owner"},{"op":"remove","path":"/metadata/ownerReferences/0"}]'`
	)
	stale := func(dependent string) string {
		return "The owner references of 1 object (" + dependent + ") name v0, which is not served, " +
			"so garbage collection cannot follow them."
	}
	addGadget := func(c *cluster, v1 compat.Version) {
		c.objects = append(c.objects, established("gadgets.example.com", v1, fixture.Version("v2", size)))
		c.addDependent(gadget, "v0")
	}
	runCases(t, audit.StaleOwnerReferences, []checkCase{{
		name:  "the version is served",
		setUp: func(c *cluster) { c.addDependent(configMap, "v1") },
	}, {
		name: "the owner exists",
		setUp: func(c *cluster) {
			c.addWidget("owner", "")
			c.addDependent(configMap, "v0")
		},
		severity: audit.Warning,
		message:  stale("configmaps default/d"),
		command:  "crd-manager migrate widgets.example.com",
		objects:  []string{"configmaps default/d"},
	}, {
		name:     "the owner is gone",
		setUp:    func(c *cluster) { c.addDependent(configMap, "v0") },
		severity: audit.Warning,
		message:  stale("configmaps default/d") + ownerIsGone,
		command:  "kubectl patch configmaps" + dropReference,
		objects:  []string{"configmaps default/d"},
	}, {
		name: "a write could take a value from the dependent",
		setUp: func(c *cluster) {
			c.addWidget("owner", "")
			addGadget(c, fixture.Version("v1", size+colour))
		},
		severity: audit.Warning,
		message:  stale("gadgets.example.com default/d"),
		command:  "crd-manager migrate gadgets.example.com widgets.example.com",
		objects:  []string{"gadgets.example.com default/d"},
	}, {
		name:     "that value is at a version that is not served, and the owner is gone",
		setUp:    func(c *cluster) { addGadget(c, unserved(fixture.Version("v1", size+colour))) },
		severity: audit.Warning,
		message:  stale("gadgets.example.com default/d") + ownerIsGone,
		command: "crd-manager migrate --recover gadgets.example.com && " +
			"kubectl patch gadgets.v2.example.com" + dropReference,
		objects: []string{"gadgets.example.com default/d"},
	}})
}
