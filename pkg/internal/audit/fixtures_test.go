package audit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	widgets      = "widgets.example.com"
	size, colour = "size: {type: integer, maximum: 10},", "colour: {type: string},"

	// These are the API server's words.
	vanished     = "request to convert CR from an invalid group/version: example.com/v0"
	notConverted = "conversion webhook for example.com/v1, Kind=Widget failed: no endpoints"
)

var (
	notAllowed = `User "auditor" cannot list that`

	errVanished     = apierrors.NewInternalError(errors.New(vanished))
	errNotConverted = apierrors.NewInternalError(errors.New(notConverted))
	errForbidden    = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(notAllowed))
)

// checkCase is one state of the cluster, and the only result that an audit of it has.
type checkCase struct {
	name  string
	setUp func(*cluster)
	// severity is empty if nothing is to be found.
	severity         audit.Severity
	message, command string
	objects          []string
}

func runCases(t *testing.T, check audit.Check, cases []checkCase) {
	t.Helper()
	for _, test := range cases {
		run(t, test.name, func(t *testing.T, c *cluster) {
			test.setUp(c)
			want := []audit.Result{}
			if test.severity != "" {
				want = append(want, audit.Result{
					CRD: widgets, Check: check, Severity: test.severity,
					Message: test.message, Command: test.command, Objects: test.objects,
				})
			}
			results := c.audit().Results
			for i := range results {
				assert.Equal(t, check == audit.ConversionUnavailable, results[i].Cause != "")
				results[i].Cause = ""
			}
			assert.Equal(t, want, results)
		})
	}
}

// established is a CRD that the API server serves, and that has only ever stored at its last version.
func established(name string, versions ...compat.Version) *fixture.CRD {
	crd := fixture.New(name, versions...)
	apiextv1.SetDefaults_CustomResourceDefinition(crd)
	crd.Status.AcceptedNames = crd.Spec.Names
	crd.Status.Conditions = []apiextv1.CustomResourceDefinitionCondition{
		{Type: apiextv1.Established, Status: apiextv1.ConditionTrue},
	}
	return crd
}

func unserved(version compat.Version) compat.Version {
	version.Served = false
	return version
}

func deprecated(version compat.Version) compat.Version {
	version.Deprecated = true
	return version
}

func (c *cluster) setVersions(versions ...compat.Version) { c.crd = established(widgets, versions...) }

func (c *cluster) setFalse(condition apiextv1.CustomResourceDefinitionConditionType, reason, message string) {
	if condition == apiextv1.Established {
		c.crd.Status.Conditions = nil
	}
	c.crd.Status.Conditions = append(c.crd.Status.Conditions, apiextv1.CustomResourceDefinitionCondition{
		Type: condition, Status: apiextv1.ConditionFalse, Reason: reason, Message: message,
	})
}

// claimForHelm gives the CRD to a release that is installed.
func (c *cluster) claimForHelm() {
	c.objects = append(c.objects, fixture.HelmRecord("shop", "operator", fixture.YAML(c.crd)))
	c.crd.Annotations = map[string]string{
		"meta.helm.sh/release-name": "operator", "meta.helm.sh/release-namespace": "shop",
	}
}

// writeSpecAs gives the CRD's versions to a field manager.
func (c *cluster) writeSpecAs(manager string, at time.Time) {
	c.crd.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: manager, Time: &metav1.Time{Time: at}, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`),
	}}
}

// addWidget takes its writers as MANAGER@VERSION.
func (c *cluster) addWidget(name, spec string, writers ...string) *unstructured.Unstructured {
	widget := fixture.Object(widgets, "v1", name, spec)
	widget.SetUID(types.UID(name))
	var entries []metav1.ManagedFieldsEntry
	for _, writer := range writers {
		manager, version, _ := strings.Cut(writer, "@")
		entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager, APIVersion: "example.com/" + version})
	}
	widget.SetManagedFields(entries)
	c.objects = append(c.objects, widget)
	return widget
}

// addPolicy adds the policy "shop", whose manager has reported on these CRDs.
func (c *cluster) addPolicy(crds string) {
	c.add(fmt.Sprintf(`{apiVersion: crdmanager.cattle.io/v1alpha1, kind: CRDPolicy,
		metadata: {name: shop, generation: 1}, status: {observedGeneration: 1, crds: [%s]}}`, crds))
}

func patchCRD(operations ...string) string {
	return "kubectl patch crd " + widgets + " --type=json -p '[" + strings.Join(operations, ",") + "]'"
}

const turnWebhookOff = `{"op":"replace","path":"/spec/conversion","value":{"strategy":"None"}}`
