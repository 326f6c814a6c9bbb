package audit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

func (c *cluster) labelFor(policy string) {
	metav1.SetMetaDataLabel(&c.crd.ObjectMeta, v1alpha1.LabelPolicy, policy)
}

func (c *cluster) giveSource(source *fixture.CRD) {
	c.options.Sources = append(c.options.Sources, fixture.Source(source))
	c.options.SourceFlags = "-f crds/"
}

func TestUnprotected(t *testing.T) {
	runCases(t, audit.Unprotected, []checkCase{{
		name:  "there is no object to lose",
		setUp: (*cluster).claimForHelm,
	}, {
		name: "Helm would delete it",
		setUp: func(c *cluster) {
			c.claimForHelm()
			c.addWidget("a", "")
			c.addWidget("b", "")
		},
		severity: audit.Warning,
		message:  "One uninstall or prune by Helm release shop/operator would delete the CRD, and its 2 objects.",
		command:  "crd-manager protect widgets.example.com",
	}, {
		name: "Helm is told to keep it",
		setUp: func(c *cluster) {
			c.claimForHelm()
			c.crd.Annotations["helm.sh/resource-policy"] = "keep"
			c.addWidget("a", "")
		},
	}, {
		name: "it is the distribution's",
		setUp: func(c *cluster) {
			c.claimForHelm()
			c.writeSpecAs("k3s-supervisor@node", time.Now())
			c.addWidget("a", "")
		},
	}, {
		name: "it has an owner",
		setUp: func(c *cluster) {
			c.crd.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: "shop"}}
			c.add("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
			c.addWidget("a", "")
		},
		severity: audit.Warning,
		message:  "Deleting Namespace shop would delete the CRD, and its 1 object.",
		command: patchCRD(`{"op":"remove","path":"/metadata/ownerReferences"}`) +
			" && crd-manager protect widgets.example.com",
	}})
}

func TestMissingGuardIsNoted(t *testing.T) {
	protectedFromHelm := func(c *cluster) {
		c.claimForHelm()
		marks.Protect(&c.crd.ObjectMeta, v1alpha1.ProtectDelete)
		c.addWidget("a", "")
	}
	run(t, "the cluster has none", func(t *testing.T, c *cluster) {
		protectedFromHelm(c)
		assert.Equal(t, []string{"The cluster has no guard, and no marker stops helm uninstall. " +
			"Install the crd-manager chart to keep it from deleting widgets.example.com."}, c.audit().Notes)
	})
	run(t, "the cluster has one", func(t *testing.T, c *cluster) {
		protectedFromHelm(c)
		c.add(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
			metadata: {name: guard, labels: {crdmanager.cattle.io/guard: "true"}}}`)
		assert.Empty(t, c.audit().Notes)
	})
	run(t, "it may not be looked for", func(t *testing.T, c *cluster) {
		protectedFromHelm(c)
		c.failures["list validatingadmissionpolicybindings"] = errForbidden
		assert.Empty(t, c.audit().Notes)
	})
}

func TestRetired(t *testing.T) {
	runCases(t, audit.Retired, []checkCase{{
		name: "its policy lists it",
		setUp: func(c *cluster) {
			c.labelFor("shop")
			c.addPolicy("{name: widgets.example.com, mode: Manage, state: Current}")
		},
	}, {
		name: "its policy no longer lists it",
		setUp: func(c *cluster) {
			c.labelFor("shop")
			c.addPolicy("")
		},
		severity: audit.Warning,
		message:  "The CRD has the marks of policy shop, which no longer lists it, so nothing updates it.",
		command:  "crd-manager release widgets.example.com",
	}, {
		name:     "its policy is gone",
		setUp:    func(c *cluster) { c.labelFor("shop") },
		severity: audit.Warning,
		message: "The CRD has the marks of policy shop, which is not in the cluster. " +
			"Unless you apply that from files, nothing updates it.",
		command: "crd-manager release widgets.example.com",
	}, {
		name:  "it came from apply -f",
		setUp: func(c *cluster) { c.labelFor("manual") },
	}, {
		name: "the sources have it",
		setUp: func(c *cluster) {
			c.labelFor("shop")
			c.giveSource(fixture.Simple(widgets, size))
		},
	}, {
		name: "policies may not be listed",
		setUp: func(c *cluster) {
			c.labelFor("shop")
			c.failures["list crdpolicies"] = errForbidden
		},
	}})
}

func TestBehindSource(t *testing.T) {
	const behind = "The CRD is behind its source, which adds spec.colour."
	newer := fixture.Simple(widgets, size+colour)
	// The live CRD is release 2.0.0, and has a field that the source lacks.
	narrowerSource := func(release string) func(*cluster) {
		return func(c *cluster) {
			c.setVersions(fixture.Version("v1", size+colour))
			c.crd.Labels = map[string]string{"app.kubernetes.io/version": "2.0.0"}
			source := fixture.Simple(widgets, size)
			source.Labels = map[string]string{"app.kubernetes.io/version": release}
			c.giveSource(source)
		}
	}
	runCases(t, audit.BehindSource, []checkCase{{
		name:  "the source is the same",
		setUp: func(c *cluster) { c.giveSource(fixture.Simple(widgets, size)) },
	}, {
		name:  "an older source lacks a field",
		setUp: narrowerSource("1.0.0"),
	}, {
		name:     "a newer source lacks a field",
		setUp:    narrowerSource("3.0.0"),
		severity: audit.Warning,
		message:  "The CRD is behind its source, which removes spec.colour.",
		command:  "crd-manager apply -f crds/ --adopt IfUnclaimed",
	}, {
		name:     "nobody claims the CRD",
		setUp:    func(c *cluster) { c.giveSource(newer) },
		severity: audit.Warning,
		message:  behind,
		command:  "crd-manager apply -f crds/ --adopt IfUnclaimed",
	}, {
		name: "Helm claims the CRD",
		setUp: func(c *cluster) {
			c.giveSource(newer)
			c.claimForHelm()
		},
		severity: audit.Warning,
		message:  behind + " Upgrade it through Helm release shop/operator, or take it over.",
		command:  "crd-manager plan -f crds/ --adopt Always",
	}, {
		name: "a policy has the CRD",
		setUp: func(c *cluster) {
			c.giveSource(newer)
			c.labelFor("shop")
			c.addPolicy("{name: widgets.example.com, mode: Manage, state: Current}")
		},
		severity: audit.Warning,
		message:  behind + " Give its policy that source.",
		command:  "crd-manager status shop",
	}})

	run(t, "the CRD is missing", func(t *testing.T, c *cluster) {
		c.giveSource(fixture.Simple(widgets, size))
		c.giveSource(fixture.Simple("gadgets.example.com", size))
		assert.Equal(t, []audit.Result{{
			CRD: "gadgets.example.com", Check: audit.BehindSource, Severity: audit.Warning,
			Message: "The source has this CRD, and the cluster does not.", Command: "crd-manager apply -f crds/",
		}}, c.audit().Results)
	})
}
