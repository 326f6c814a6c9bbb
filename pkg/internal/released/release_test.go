package released_test

import (
	"context"
	"testing"

	helmchart "github.com/crd-manager/crd-manager/pkg/internal/source/chart"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/released"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
)

// release is a commit that has a folder in testdata.
type release string

const first, second release = "d4bb832", "18e1fed"

var releases = []release{first, second}

func (r release) path(name string) string { return released.Testdata(string(r) + "/" + name) }

// decode fails on a key that today's type lacks.
func decode[T any](t *testing.T, path string) *T {
	t.Helper()
	var object T
	require.NoError(t, yaml.UnmarshalStrict(read(t, path), &object))
	return &object
}

func (r release) storedPolicy(t *testing.T) *v1alpha1.CRDPolicy {
	t.Helper()
	return decode[v1alpha1.CRDPolicy](t, r.path("stored/policy.yaml"))
}

func (r release) storedCRD(t *testing.T, plural string) *plan.CRD {
	t.Helper()
	return decode[plan.CRD](t, r.path("stored/"+plural+".yaml"))
}

func (r release) storedRecord(t *testing.T, plural string) (marks.Record, *plan.CRD) {
	t.Helper()
	crd := r.storedCRD(t, plural)
	record, found := marks.ReadRecord(&crd.ObjectMeta)
	require.True(t, found)
	return record, crd
}

// desiredCRD loads the stored policy's sources as a manager does.
func (r release) desiredCRD(t *testing.T, name string) plan.Desired {
	t.Helper()
	policy := r.storedPolicy(t)
	environment := &source.Environment{BundleDir: r.path("")}
	environment.Cluster = func(context.Context) (helmchart.Cluster, error) {
		return helmchart.Cluster{KubeVersion: "v1.34.3"}, nil
	}
	snapshot, err := source.Load(t.Context(), environment.Entries(policy.Spec.Sources), source.Options{}, nil)
	require.NoError(t, err)
	require.Empty(t, snapshot.Failures)
	input := plan.Input{Policy: policy, CRDs: snapshot.CRDs, Distribution: v1alpha1.DistributionOther}
	all, _, err := plan.DesiredCRDs(input)
	require.NoError(t, err)
	for _, desired := range all {
		if desired.Name == name {
			return desired
		}
	}
	require.FailNow(t, "the policy lacks "+name)
	return plan.Desired{}
}
