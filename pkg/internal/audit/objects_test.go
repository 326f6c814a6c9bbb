package audit_test

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

func TestUnreadableObjects(t *testing.T) {
	runCases(t, audit.UnreadableObjects, []checkCase{{
		name:  "the kind can be listed",
		setUp: func(c *cluster) { c.addWidget("a", "size: 1", "kubectl@v1") },
	}, {
		name:     "an object is stored at a version that is gone",
		setUp:    func(c *cluster) { c.failures["list widgets"] = errVanished },
		severity: audit.Error,
		message: "The kind cannot be listed, as when an object is stored at a version that has left the CRD: " +
			vanished + ".",
		command: "crd-manager migrate --recover widgets.example.com",
	}})
}

func TestStaleManagedFields(t *testing.T) {
	const willFail = "The managedFields of 1 object (default/a) name v1, which is not served. " +
		"Server-side apply will fail on them once it is gone."
	runCases(t, audit.StaleManagedFields, []checkCase{{
		name: "the version is served",
		setUp: func(c *cluster) {
			c.setVersions(fixture.Version("v1", size), fixture.Version("v2", size))
			c.addWidget("a", "size: 1", "flux@v1")
		},
	}, {
		name: "the version is gone",
		setUp: func(c *cluster) {
			c.addWidget("a", "size: 1", "flux@v0", "helm@v0")
			c.addWidget("b", "size: 1", "flux@v0")
			c.addWidget("c", "size: 1", "flux@v1")
		},
		severity: audit.Error,
		message: "Server-side apply fails where managedFields name v0, which is gone. " +
			"Stale entries are in 2 objects (default/a and 1 more).",
		command: "crd-manager migrate widgets.example.com",
		objects: []string{"default/a", "default/b"},
	}, {
		name: "the version is not served",
		setUp: func(c *cluster) {
			c.setVersions(unserved(fixture.Version("v1", size)), fixture.Version("v2", size))
			c.addWidget("a", "size: 1", "flux@v1")
		},
		severity: audit.Warning,
		message:  willFail,
		command:  "crd-manager migrate widgets.example.com",
		objects:  []string{"default/a"},
	}, {
		name: "the version is not served, and has a field of its own",
		setUp: func(c *cluster) {
			c.setVersions(unserved(fixture.Version("v1", size+colour)), fixture.Version("v2", size))
			c.addWidget("a", "size: 1", "flux@v1")
		},
		severity: audit.Warning,
		message:  willFail,
		command:  "crd-manager migrate --recover widgets.example.com",
		objects:  []string{"default/a"},
	}, {
		name:     "the object has outlived its namespace",
		setUp:    func(c *cluster) { c.addWidget("a", "size: 1", "flux@v0").SetNamespace("gone") },
		severity: audit.Error,
		message: "Server-side apply fails where managedFields name v0, which is gone. " +
			"Stale entries are in 1 object (gone/a).",
		command: "kubectl create namespace gone --dry-run=client -o yaml | kubectl apply -f - && " +
			"crd-manager migrate widgets.example.com",
		objects: []string{"gone/a"},
	}, {
		name: "namespaces may not be listed",
		setUp: func(c *cluster) {
			c.addWidget("a", "size: 1", "flux@v0").SetNamespace("hidden")
			c.failures["list namespaces"] = errForbidden
		},
		severity: audit.Error,
		message: "Server-side apply fails where managedFields name v0, which is gone. " +
			"Stale entries are in 1 object (hidden/a).",
		command: "crd-manager migrate widgets.example.com",
		objects: []string{"hidden/a"},
	}})
}

func TestDeprecatedVersionInUse(t *testing.T) {
	runCases(t, audit.DeprecatedVersionInUse, []checkCase{{
		name: "only crd-manager wrote at it",
		setUp: func(c *cluster) {
			c.setVersions(deprecated(fixture.Version("v1", size)), fixture.Version("v2", size))
			c.addWidget("a", "size: 1", marks.FieldManager+"@v1", "flux@v2")
		},
	}, {
		name: "clients wrote at it",
		setUp: func(c *cluster) {
			c.setVersions(deprecated(fixture.Version("v1", size)), fixture.Version("v2", size))
			c.addWidget("a", "size: 1", "helm@v1", "flux@v1", "kubectl@v2")
		},
		severity: audit.Warning,
		message: "v1 is deprecated, and flux, helm wrote 1 object (default/a) at it. " +
			"Move those clients on; the command then forgets their old entries.",
		command: "crd-manager migrate --deprecated widgets.example.com",
		objects: []string{"default/a"},
	}, {
		name: "it is the storage version",
		setUp: func(c *cluster) {
			c.setVersions(deprecated(fixture.Version("v1", size)))
			c.addWidget("a", "size: 1", "flux@v1")
		},
		severity: audit.Warning,
		message: "v1 is deprecated, and flux wrote 1 object (default/a) at it. " +
			"Move those clients on. Their entries can go once storage has left that version.",
		command: "kubectl get widgets.example.com -A -o yaml --show-managed-fields",
		objects: []string{"default/a"},
	}})
}

func TestInvalidObjects(t *testing.T) {
	const ratcheted = "They can be written only while those values stay as they are, " +
		"and could not be restored from a backup."
	runCases(t, audit.InvalidObjects, []checkCase{{
		name: "an unchanged value is let through",
		setUp: func(c *cluster) {
			c.addWidget("a", "size: 10")
			c.addWidget("b", "size: 11")
		},
		severity: audit.Warning,
		message:  "The schema refuses 1 object (default/b), at spec.size. " + ratcheted,
		command:  "kubectl edit widgets.example.com 'b' -n default",
		objects:  []string{"default/b"},
	}, {
		name:     "the object has no namespace",
		setUp:    func(c *cluster) { c.addWidget("a", "size: 11").SetNamespace("") },
		severity: audit.Warning,
		message:  "The schema refuses 1 object (a), at spec.size. " + ratcheted,
		command:  "kubectl edit widgets.example.com 'a'",
		objects:  []string{"a"},
	}, {
		name: "a transition rule refuses every write",
		setUp: func(c *cluster) {
			c.setVersions(fixture.Version("v1",
				`size: {type: integer, maximum: 10, x-kubernetes-validations: [{rule: "self < 10 && oldSelf > 0"}]}`))
			c.addWidget("a", "size: 11")
		},
		severity: audit.Error,
		message: "The schema refuses 1 object (default/a), at spec.size. " +
			"1 cannot be written at all until that is corrected.",
		command: "kubectl edit widgets.example.com 'a' -n default",
		objects: []string{"default/a"},
	}})
}

func TestOldStoredVersions(t *testing.T) {
	runCases(t, audit.OldStoredVersions, []checkCase{{
		name: "a migration never ran",
		setUp: func(c *cluster) {
			c.setVersions(fixture.Version("v1", size), fixture.Version("v2", size))
			c.crd.Status.StoredVersions = []string{"v1", "v2"}
		},
		severity: audit.Warning,
		message: "Objects may still be stored at v1, and not at v2. " +
			"The API server will refuse the upgrade that drops it.",
		command: "crd-manager migrate widgets.example.com",
	}, {
		name: "a recovery did not finish",
		setUp: func(c *cluster) {
			c.setVersions(fixture.Version("v1", size), fixture.Version("v2", size))
			c.crd.Annotations = map[string]string{marks.RecoveryKey: `{"served": ["v1"]}`}
		},
		severity: audit.Warning,
		message: "A migrate --recover has not finished, so the CRD still serves v1, " +
			"and objects may be stored there.",
		command: "crd-manager migrate --recover widgets.example.com",
	}})
}
