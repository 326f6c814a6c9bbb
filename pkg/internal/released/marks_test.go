package released_test

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func TestKeysOfTheStoredRecordMeanWhatTheyMeant(t *testing.T) {
	t.Run("judged, assumed, types, labels and annotations", func(t *testing.T) {
		record, crd := second.storedRecord(t, "assumeds")
		assert.True(t, record.IsCurrent(second.desiredCRD(t, crd.Name).Source.Digest()))
		assert.Equal(t, v1alpha1.DirectionNewer, record.Judged.Direction)
		assert.Equal(t, "that is assumed", record.Judged.Sign)
		assert.True(t, record.Assumed)
		assert.Equal(t, []string{"app.kubernetes.io/version"}, record.Labels)
		assert.Equal(t, []string{"example.com/team"}, record.Annotations)

		compat.RootSchema(&crd.Spec, "v1").Properties["spec"].Properties["size"] = compat.Schema{Type: "string"}
		assert.False(t, record.Describes(&crd.Spec), "a changed type is noticed")
	})
	t.Run("webhook and ca", func(t *testing.T) {
		record, crd := second.storedRecord(t, "converteds")
		assert.True(t, record.Webhook)
		assert.NotZero(t, record.CA)
		assert.Equal(t, compat.CAElement(&crd.Spec), record.CA)
	})
	t.Run("hidden", func(t *testing.T) {
		record, crd := second.storedRecord(t, "hiddens")
		require.NotEmpty(t, record.Hidden)
		assert.False(t, compat.ElementsOf(&crd.Spec).Has(record.Hidden...))
		for _, version := range crd.Spec.Versions {
			version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["colour"] = compat.Schema{Type: "string"}
		}
		assert.True(t, compat.ElementsOf(&crd.Spec).Has(record.Hidden...), "it is the field that was removed")
	})
	t.Run("one digest in the place of the elements", func(t *testing.T) {
		record, crd := second.storedRecord(t, "summeds")
		require.Len(t, record.Elements, 1)
		assert.Equal(t, compat.ElementsOf(&crd.Spec), record.Expanded(&crd.Spec).Elements)
	})
}

func TestStoredMarksOfAChartAndOfProtection(t *testing.T) {
	crd := second.storedCRD(t, "charteds")
	desired := second.desiredCRD(t, crd.Name)
	assert.Equal(t, "operator-1.2.0", crd.Annotations[v1alpha1.AnnotationChart])
	older := *desired.Source
	older.Annotations = map[string]string{v1alpha1.AnnotationChart: "operator-1.1.0"}
	direction, _ := manifest.Order(crd.Labels, crd.Annotations, &crd.Spec, &older)
	assert.Equal(t, v1alpha1.DirectionOlder, direction)

	assert.Equal(t, v1alpha1.SchemaEnforced, plan.SchemaProtectionOf(desired, crd).State)
	assert.True(t, marks.IsLocked(&crd.ObjectMeta))
	marks.Release(&crd.ObjectMeta)
	assert.Empty(t, crd.Labels)
	assert.Empty(t, crd.Annotations)
}

func TestStoredRecoveryIsFound(t *testing.T) {
	crd := second.storedCRD(t, "recoverings")
	assert.Equal(t, marks.Recovery{Added: []string{"v1"}, Served: []string{"v2"}}, marks.ReadRecovery(crd))
}

func TestStoredBorrowedFieldsAreFound(t *testing.T) {
	spec := &second.storedCRD(t, "borroweds").Spec
	v1, v2 := compat.RootSchema(spec, "v1"), compat.RootSchema(spec, "v2")
	assert.Equal(t, []fieldpath.Path{"spec.shape"}, fieldpath.Lacking(compat.Carried.RemovedFrom(v1), v1))
	assert.Equal(t, []fieldpath.Path{"spec.colour"}, fieldpath.Lacking(compat.Kept.RemovedFrom(v2), v2))
}

func TestStoredRetiredVersionIsNotMigratedAgain(t *testing.T) {
	live := second.storedCRD(t, "leavings")
	desired := second.desiredCRD(t, live.Name).Source.Spec()
	change := harm.Change{Live: &live.Spec, Desired: desired, StoredVersions: live.Status.StoredVersions}
	require.Equal(t, []string{"v1"}, change.DroppedVersions())
	assert.False(t, change.NeedsMigration())
}

func TestStoredStatusRemembersWhatTheDistributionWrote(t *testing.T) {
	crd := second.storedCRD(t, "helmcharts")
	text := second.storedPolicy(t).Status.ByName()[crd.Name].Provided
	record, found := marks.ParseRecord(text)
	require.True(t, found)
	assert.JSONEq(t, text, record.String())
	assert.Equal(t, compat.ElementsOf(&crd.Spec), record.Elements)
	assert.Equal(t, compat.ValidationOf(record.Elements, &crd.Spec), record.Types)
}

// Under another name, an old and a new manager would both lead during an upgrade.
func TestStoredLeaseIsTodays(t *testing.T) {
	lease := decode[coordinationv1.Lease](t, second.path("stored/lease.yaml"))
	assert.Equal(t, lease.Name, kube.LeaseName(path.Base(second.storedPolicy(t).Status.ServedBy)))
}
