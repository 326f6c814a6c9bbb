package audit_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestNotServed(t *testing.T) {
	runCases(t, audit.NotServed, []checkCase{{
		name:     "the CRD is new",
		setUp:    func(c *cluster) { c.setFalse(apiextv1.Established, "Installing", "") },
		severity: audit.Warning,
		message:  "The API server has not taken the CRD up yet.",
		command:  "kubectl wait --for=condition=Established crd/widgets.example.com",
	}, {
		name:     "no version is served",
		setUp:    func(c *cluster) { c.setVersions(unserved(fixture.Version("v1", size))) },
		severity: audit.Warning,
		message:  "No version is served, so nobody can read its objects.",
		command: patchCRD(`{"op":"test","path":"/spec/versions/0/name","value":"v1"}`,
			`{"op":"replace","path":"/spec/versions/0/served","value":true}`),
	}, {
		name:     "the CA is a placeholder",
		setUp:    func(c *cluster) { c.setFalse(apiextv1.Established, "InvalidCABundle", "no PEM") },
		severity: audit.Error,
		message:  "The API server does not serve the CRD (InvalidCABundle): no PEM.",
		command:  patchCRD(`{"op":"remove","path":"/spec/conversion/webhook/clientConfig/caBundle"}`),
	}, {
		name:     "the server has another reason",
		setUp:    func(c *cluster) { c.setFalse(apiextv1.Established, "Other", "it is so") },
		severity: audit.Error,
		message:  "The API server does not serve the CRD (Other): it is so.",
		command:  "kubectl describe crd widgets.example.com",
	}, {
		name: "the kind of a new CRD clashes",
		setUp: func(c *cluster) {
			c.setFalse(apiextv1.Established, "NotAccepted", "")
			c.setFalse(apiextv1.NamesAccepted, "KindConflict", "in use")
		},
		severity: audit.Error,
		message:  "The API server does not accept the CRD's names (KindConflict): in use.",
		command:  "kubectl delete crd widgets.example.com",
	}, {
		name: "a short name of a new CRD clashes",
		setUp: func(c *cluster) {
			c.setFalse(apiextv1.Established, "NotAccepted", "")
			c.setFalse(apiextv1.NamesAccepted, "ShortNamesConflict", "in use")
		},
		severity: audit.Error,
		message:  "The API server does not accept the CRD's names (ShortNamesConflict): in use.",
		command: patchCRD(`{"op":"add","path":"/spec/names/shortNames","value":[]}`) +
			" && kubectl patch crd widgets.example.com --subresource=status --type=json " +
			`-p '[{"op":"add","path":"/status/acceptedNames/listKind","value":""}]'`,
	}, {
		name: "a CRD that may have objects is renamed, and never deleted",
		setUp: func(c *cluster) {
			c.crd.Spec.Names.Singular = "gadget"
			c.setFalse(apiextv1.NamesAccepted, "SingularConflict", "in use")
		},
		severity: audit.Warning,
		message:  "The API server does not accept the CRD's names (SingularConflict): in use.",
		command: patchCRD(`{"op":"replace","path":"/spec/names",` +
			`"value":{"plural":"widgets","singular":"widget","kind":"Widget","listKind":"WidgetList"}}`),
	}, {
		name:  "the rename was taken back, and the condition stayed",
		setUp: func(c *cluster) { c.setFalse(apiextv1.NamesAccepted, "SingularConflict", "in use") },
	}})
}

func TestTerminating(t *testing.T) {
	const start = "The CRD is being deleted, which cannot be undone. "
	deleted := func(setUp func(*cluster)) func(*cluster) {
		return func(c *cluster) {
			c.crd.DeletionTimestamp = new(metav1.Now())
			c.crd.Finalizers = []string{apiextv1.CustomResourceCleanupFinalizer}
			setUp(c)
		}
	}
	runCases(t, audit.Terminating, []checkCase{{
		name:     "nothing holds it, and no other trouble matters",
		setUp:    deleted(func(c *cluster) { c.addWidget("a", "size: 11", "flux@v0") }),
		severity: audit.Warning,
		message:  start + "Nothing was found that holds it.",
		command:  "kubectl wait --for=delete crd/widgets.example.com",
	}, {
		name: "an object has a finalizer",
		setUp: deleted(func(c *cluster) {
			c.addWidget("a", "").SetFinalizers([]string{"example.com/clean-up"})
			c.addWidget("b", "")
		}),
		severity: audit.Error,
		message: start + "It is held by 1 object (default/a) with finalizers (example.com/clean-up), " +
			"whose removal skips the operator's clean-up.",
		command: "kubectl get widgets.example.com -A -o json | " +
			`kubectl patch -f - --type=merge -p '{"metadata":{"finalizers":null}}'`,
		objects: []string{"default/a"},
	}, {
		name: "the CRD has finalizers, and its objects cannot be read",
		setUp: deleted(func(c *cluster) {
			c.crd.Finalizers = []string{"first", apiextv1.CustomResourceCleanupFinalizer, "last"}
			c.failures["list widgets"] = errVanished
		}),
		severity: audit.Error,
		message: start + "It is held by objects that cannot be read: " + vanished +
			"; and by its own finalizers: first, last.",
		command: "crd-manager migrate --recover widgets.example.com && " + patchCRD(
			`{"op":"test","path":"/metadata/finalizers/2","value":"last"}`,
			`{"op":"remove","path":"/metadata/finalizers/2"}`,
			`{"op":"test","path":"/metadata/finalizers/0","value":"first"}`,
			`{"op":"remove","path":"/metadata/finalizers/0"}`),
	}, {
		name: "the server says that the webhook fails",
		setUp: deleted(func(c *cluster) {
			c.setWebhook(atURL)
			c.crd.Status.Conditions = append(c.crd.Status.Conditions, apiextv1.CustomResourceDefinitionCondition{
				Type: apiextv1.Terminating, Message: "could not list instances: " + notConverted,
			})
		}),
		severity: audit.Error,
		message:  start + "It is held by its webhook: " + notConverted + ".",
		command:  patchCRD(turnWebhookOff),
	}})
}

func TestLeftoverFence(t *testing.T) {
	const message = "The fence of a crd-manager update refuses new values at spec.colour."
	fencedFor := func(age time.Duration) func(*cluster) {
		return func(c *cluster) {
			c.setVersions(fixture.Version("v1", "colour: {type: string, enum: ["+compat.FenceSign+"]}"))
			c.writeSpecAs(marks.FieldManager, time.Now().Add(-age))
			c.addWidget("a", "colour: red") // a fence does not make it invalid
		}
	}
	const enum = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour/enum"
	lift := patchCRD(`{"op":"test","path":"`+enum+`/0","value":`+compat.FenceSign+`}`,
		`{"op":"remove","path":"`+enum+`"}`)
	runCases(t, audit.LeftoverFence, []checkCase{{
		name:     "its update may be running",
		setUp:    fencedFor(119 * time.Second),
		severity: audit.Warning,
		message:  message + " It is recent: leave it if that update is still running.",
		command:  lift,
	}, {
		name:     "it is two minutes old",
		setUp:    fencedFor(121 * time.Second),
		severity: audit.Error,
		message:  message,
		command:  lift,
	}})
}

func TestCommandLiftsEveryFenceAndNothingElse(t *testing.T) {
	versions := func(enum, allOf string) []compat.Version {
		return []compat.Version{
			fixture.Version("v1", `"a/b~c": {type: string, `+enum+`}`),
			fixture.Version("v2", `list: {type: array, items: {type: string, `+enum+`}},
				map: {type: object, additionalProperties: {type: string, `+enum+`}},
				tier: {type: string, enum: [low], allOf: [{minLength: 1}, `+allOf+`]}`),
		}
	}
	run(t, "at any depth", func(t *testing.T, c *cluster) {
		fence := "enum: [" + compat.FenceSign + "]"
		c.setVersions(versions(fence, "{"+fence+"}")...)
		results := c.audit().Results
		require.Len(t, results, 1)

		patch, err := jsonpatch.DecodePatch([]byte(strings.Split(results[0].Command, "'")[1]))
		require.NoError(t, err)
		fenced, err := json.Marshal(c.crd)
		require.NoError(t, err)
		lifted, err := patch.Apply(fenced)
		require.NoError(t, err)
		want, err := json.Marshal(established(widgets, versions("", "")...))
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(lifted))
	})
}
