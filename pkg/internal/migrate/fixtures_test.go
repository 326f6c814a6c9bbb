package migrate_test

import (
	"encoding/json"
	"errors"
	"path"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
)

const (
	widgets      = fakeserver.Name
	size, colour = "size: {type: integer},", "colour: {type: string},"
)

var errDenied = apierrors.NewBadRequest(`admission webhook "check" denied the request: no`)

func serverError(message string) error { return apierrors.NewInternalError(errors.New(message)) }

func onlyV2() *fixture.CRD { return fixture.New(widgets, fixture.Version("v2", size)) }

// twoVersions stores at v2, which has only spec.size.
func twoVersions(fieldsOfV1 string) *fixture.CRD {
	return fixture.New(widgets, fixture.Version("v1", fieldsOfV1), fixture.Version("v2", size))
}

// hidingColour has spec.colour only at v1, which is not served.
func hidingColour() *fixture.CRD {
	crd := twoVersions(size + colour)
	crd.Spec.Versions[0].Served = false
	return crd
}

// put stores a widget at a version, with a managedFields entry at each of the others that are given.
func (c *cluster) put(version, name, spec string, writtenAt ...string) {
	widget := fixture.Object(widgets, version, name, spec)
	var entries []metav1.ManagedFieldsEntry
	for _, version := range writtenAt {
		entries = append(entries, metav1.ManagedFieldsEntry{Manager: "flux", APIVersion: "example.com/" + version})
	}
	widget.SetManagedFields(entries)
	c.Put(widget)
}

func (c *cluster) storedAt(name string) string { return path.Base(c.Object(name).GetAPIVersion()) }

// refuse has the server refuse each request with this verb, or only those for the named object.
func (c *cluster) refuse(verb, object string, err error) {
	c.Intercept = func(request fakeserver.Request) error {
		if request.Verb == verb && (object == "" || request.Object == object) {
			return err
		}
		return nil
	}
}

func (c *cluster) writes() []fakeserver.Request {
	return c.Requests("update objects", "update crd", "update crd/status", "patch crd")
}

func (c *cluster) report(options migrate.Options) *migrate.Report {
	c.t.Helper()
	options.Distribution, options.Progress = v1alpha1.DistributionOther, func(string, int, int) {}
	report, err := migrate.Run(c.t.Context(), c.clients, options)
	require.NoError(c.t, err)
	require.Len(c.t, report.CRDs, 1)
	return report
}

// expect migrates, and compares the outcome as -o json shows it. Only a failure makes the command exit 1.
func (c *cluster) expect(options migrate.Options, want migrate.Outcome) {
	c.t.Helper()
	report := c.report(options)
	text, err := json.Marshal(report.CRDs[0])
	require.NoError(c.t, err)
	var got migrate.Outcome
	require.NoError(c.t, json.Unmarshal(text, &got))
	want.Name = widgets
	assert.Equal(c.t, want, got)
	assert.Equal(c.t, want.State != migrate.Failed, report.OK)
	assert.Equal(c.t, options.DryRun, report.DryRun)
	if options.DryRun {
		assert.Empty(c.t, c.writes())
	}
}
