package marks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

func TestWriters(t *testing.T) {
	const (
		versions = `fieldsV1: {"f:spec": {"f:versions": {}}}`
		labels   = `fieldsV1: {"f:metadata": {"f:labels": {"f:a": {}}}}`
		status   = `subresource: status, fieldsV1: {"f:status": {"f:conditions": {}}}`
		shipped  = "name: helmcharts.helm.cattle.io"
		other    = "name: widgets.example.com"
	)
	by := func(manager, fields string) string { return "{manager: '" + manager + "', " + fields + "}," }
	at := func(year string) string { return "time: '" + year + "-01-01T00:00:00Z', " }
	for _, test := range []struct{ name, meta, entries, distribution, spec, conflicting string }{
		{"nobody", other, "", "", "", ""},
		{"only we", other, by("crd-manager", versions), "", "crd-manager", ""},
		{"k3s has every status", shipped, by("helm", versions) + by("k3s", status), "", "helm", "helm"},
		{"the supervisor, on any CRD", other, by("k3s-supervisor@n", versions), "k3s-supervisor@n", "k3s-supervisor@n", "k3s-supervisor@n"},
		{"k3s, on its own CRD", shipped, by("k3s", versions), "k3s", "k3s", "k3s"},
		{"k3s, on a user's CRD", other, by("deploy@n", versions), "", "deploy@n", "deploy@n"},
		{"k3s, on a user's add-on", shipped + ", annotations: {objectset.rio.cattle.io/owner-gvk: 'k3s.cattle.io/v1, Kind=Addon'}",
			by("deploy@n", versions), "", "deploy@n", "deploy@n"},
		{"the distribution goes first among equals", shipped, by("rke2", versions) + by("helm", versions), "rke2", "rke2", "rke2"},
		{"the latest to change labels", other,
			by("crd-manager", at("2023")+versions) + by("late", at("2022")+labels) + by("early", at("2021")+labels), "", "crd-manager", "late"},
	} {
		meta := metaOf(t, test.meta+", managedFields: ["+test.entries+"]")
		assert.Equal(t, test.distribution, marks.DistributionWriter(meta), "distribution: %s", test.name)
		assert.Equal(t, test.spec, marks.SpecWriter(meta), "spec: %s", test.name)
		assert.Equal(t, test.conflicting, marks.ConflictingManager(meta), "conflicting: %s", test.name)
	}
}
