package marks_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

func metaOf(t *testing.T, text string) *metav1.ObjectMeta {
	var meta metav1.ObjectMeta
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &meta))
	return &meta
}

func TestIsDistribution(t *testing.T) {
	for manager, want := range map[string]bool{"k3s-supervisor@n": true, "rke2-supervisor@n": true, "deploy@n": true, "deploy": false,
		"rke": false, "k3s-tool": false} {
		assert.Equal(t, want, marks.IsDistribution(manager), manager)
	}
}

func TestProtectionComesOffAsItWentOn(t *testing.T) {
	const theirs = "labels: {a: b}, annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: " +
		"'Prune=confirm,Replace=true'}"
	meta := metaOf(t, theirs)
	marks.Protect(meta, v1alpha1.ProtectDelete)
	assert.Equal(t, metaOf(t, `
		labels: {a: b, crdmanager.cattle.io/protect: "true", objectset.rio.cattle.io/prune: "false"},
		annotations: {helm.sh/resource-policy: keep, kustomize.toolkit.fluxcd.io/prune: disabled, fluxcd.controlplane.io/prune: disabled,
			argocd.argoproj.io/sync-options: 'Prune=false,Delete=false,Prune=confirm,Replace=true',
			crdmanager.cattle.io/markers: 'argo-delete,argo-prune,flux,flux-operator,wrangler'}`), meta)
	again := meta.DeepCopy()
	marks.Protect(again, v1alpha1.ProtectDelete)
	assert.Equal(t, meta, again)

	marks.Unprotect(meta, v1alpha1.ProtectPrune)
	assert.True(t, marks.HasMarkers(meta))
	assert.False(t, marks.IsLocked(meta))
	marks.Release(meta)
	assert.Equal(t, metaOf(t, theirs), meta)
}

// Clusters hold records in this form, so every later release has to read it, and to make the
// same digests from the same source.
func TestRecordFormatOne(t *testing.T) {
	const stored = `{"format": 1, "uid": "u", "sources": ["99ce20af7cfd"], "labels": ["a"], "elements": "Lk5fGFs2TCmwQ+fsyJHFu82pOyTommOt"}`
	source := fixture.Source(fixture.Simple("widgets.example.com", "size: {type: string, enum: [big]}"))
	record := marks.Record{UID: "u", Labels: []string{"a"}, Elements: source.Elements()}.WithSource(source.Digest())
	meta := &metav1.ObjectMeta{UID: "u"}
	record.Write(meta)
	assert.JSONEq(t, stored, meta.Annotations[v1alpha1.AnnotationRecord])

	meta.Annotations[v1alpha1.AnnotationRecord] = stored
	read, found := marks.ReadRecord(meta)
	require.True(t, found)
	assert.Equal(t, record, read)
}

func TestRecordOfAnotherCRDIsVoid(t *testing.T) {
	now := time.Now()
	created := func(manager string, at time.Time) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{UID: "new", CreationTimestamp: metav1.NewTime(now), ManagedFields: []metav1.ManagedFieldsEntry{
			{
				Manager: manager, Time: &metav1.Time{Time: at},
				FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + v1alpha1.AnnotationRecord + `":{}}}}`),
			},
		}}
		marks.Record{}.Write(&meta)
		return meta
	}
	with := func(text string) metav1.ObjectMeta {
		return metav1.ObjectMeta{UID: "new", Annotations: map[string]string{v1alpha1.AnnotationRecord: text}}
	}
	for name, test := range map[string]struct {
		meta metav1.ObjectMeta
		want bool
	}{
		"our create":                  {created(marks.FieldManager, now), true},
		"restored":                    {created("velero", now), false},
		"restored with managedFields": {created(marks.FieldManager, now.Add(-time.Hour)), false},
		"another UID":                 {with(`{"format": 1, "uid": "old"}`), false},
		"a later format":              {with(`{"format": 2, "uid": "new"}`), false},
		"garbled":                     {with(`{"format": 1, "uid": "new", "elements": "AA=="}`), false},
	} {
		_, found := marks.ReadRecord(&test.meta)
		assert.Equal(t, test.want, found, name)
	}
}

func TestRollbackKeepsItsPlaceInHistory(t *testing.T) {
	record := marks.Record{}.WithSource("a").WithSource("b").WithSource("a")
	assert.True(t, record.IsOlder("a"))
	assert.False(t, record.IsOlder("b"))
	assert.False(t, record.IsOlder("c"))
}
