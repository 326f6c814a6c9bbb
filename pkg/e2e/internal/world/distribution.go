package world

import (
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
)

const (
	HelmCharts       = "helmcharts.helm.cattle.io"
	HelmChartConfigs = "helmchartconfigs.helm.cattle.io"
	HelmReleases     = "helmreleases.helm.cattle.io"
	ProjectCharts    = "projecthelmcharts.helm.cattle.io"
	PolicyCRD        = "crdpolicies.crdmanager.cattle.io"
)

var EmbeddedCRDs = []string{HelmChartConfigs, HelmCharts, HelmReleases, ProjectCharts}

// Variant returns an embedded CRD with its spec's properties edited.
func (w *World) Variant(name string, edit func(properties map[string]compat.Schema)) *fixture.CRD {
	w.T.Helper()
	for _, embedded := range []string{"helm-controller", "prometheus-federator"} {
		set, err := source.Embedded(embedded)
		require.NoError(w.T, err)
		for _, source := range set.CRDs {
			if source.Name == name {
				crd := &fixture.CRD{Spec: *source.Spec().DeepCopy()}
				crd.Name = name
				edit(compat.RootSchema(&crd.Spec, crd.Spec.Versions[0].Name).Properties["spec"].Properties)
				return crd
			}
		}
	}
	require.FailNow(w.T, "not embedded", name)
	return nil
}

func Older(properties map[string]compat.Schema) {
	delete(properties, "failurePolicy")
	delete(properties, "values")
}

func Newer(properties map[string]compat.Schema) { properties["future"] = compat.Schema{Type: "string"} }

// Supervise writes CRDs as a server of the distribution does at each start.
func (w *World) Supervise(distribution v1alpha1.Distribution, crds ...*fixture.CRD) {
	w.T.Helper()
	require.NoError(w.T, w.WriteAsSupervisor(w.Ctx, string(distribution), crds...))
}
