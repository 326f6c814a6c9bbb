package marks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestLevelsOfProtection(t *testing.T) {
	for _, test := range []struct {
		meta            string
		level           v1alpha1.Protect
		markers, locked bool
	}{
		{"", v1alpha1.ProtectNone, false, false},
		{"", v1alpha1.ProtectPrune, true, false},
		{"", v1alpha1.ProtectDelete, true, true},
		{"annotations: {crdmanager.cattle.io/allow-delete: 'true'}", v1alpha1.ProtectDelete, true, false},
		{"annotations: {helm.sh/resource-policy: keep}", v1alpha1.ProtectNone, false, false},
	} {
		meta := metaOf(t, test.meta)
		marks.Protect(meta, test.level)
		assert.Equal(t, test.markers, marks.HasMarkers(meta), "%+v", test)
		assert.Equal(t, test.locked, marks.IsLocked(meta), "%+v", test)
		assert.Equal(t, test.level == v1alpha1.ProtectNone, marks.Same(meta, metaOf(t, test.meta)), "%+v", test)
	}
}

func TestRecordShrinksWhereAnnotationsAreFull(t *testing.T) {
	spec := func(properties string) *compat.Spec {
		return fixture.Stored(fixture.Simple("widgets.example.com", properties))
	}
	ours := spec("a: {type: string}")
	record := marks.Record{UID: "uid", Elements: compat.ElementsOf(ours), Types: compat.TypesOf(compat.ElementsOf(ours), ours)}
	assert.True(t, record.Describes(spec("a: {type: string}, b: {type: string}")))
	assert.False(t, record.Describes(spec("a: {type: integer}")), "another type")

	meta := metaOf(t, "uid: uid")
	meta.Annotations = map[string]string{"large": strings.Repeat("x", 255<<10)}
	record.Write(meta)
	short, found := marks.ReadRecord(meta)
	require.True(t, found)
	assert.Len(t, short.Elements, 1)
	assert.Equal(t, record, short.Expanded(ours))
	other := spec("b: {type: string}")
	assert.False(t, short.Expanded(other).Describes(other), "the sum stands for one spec alone")
}

func TestAnotherWritersUpdateKeepsOurMarks(t *testing.T) {
	live := metav1.ObjectMeta{
		Labels:      map[string]string{v1alpha1.LabelPolicy: "mine", "team": "blue"},
		Annotations: map[string]string{v1alpha1.AnnotationAllowDelete: "true"},
	}
	marks.Protect(&live, v1alpha1.ProtectDelete)
	var update metav1.ObjectMeta
	marks.KeepOurs(&live, &update)
	assert.Equal(t, "mine", update.Labels[v1alpha1.LabelPolicy])
	assert.True(t, marks.HasMarkers(&update))
	assert.True(t, marks.IsLocked(&update), "a person may take their own annotation away")
	assert.NotContains(t, update.Labels, "team")

	delete(live.Labels, v1alpha1.LabelPolicy)
	update = metav1.ObjectMeta{}
	marks.KeepOurs(&live, &update)
	assert.Zero(t, update, "the CRD is no policy's")
}

func TestPrunerIsNamedUntilTheCRDIsProtected(t *testing.T) {
	for want, meta := range map[string]metav1.ObjectMeta{
		"Helm release apps/widgets": {Annotations: map[string]string{"meta.helm.sh/release-name": "widgets",
			"meta.helm.sh/release-namespace": "apps"}},
		"Flux":          {Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}},
		"Flux Operator": {Labels: map[string]string{"resourceset.fluxcd.controlplane.io/name": "apps"}},
		"Kluctl apps":   {Labels: map[string]string{"kluctl.io/discriminator": "apps"}},
		"":              {},
	} {
		assert.Equal(t, want, marks.Pruner(&meta))
		marks.Protect(&meta, v1alpha1.ProtectDelete)
		assert.Empty(t, marks.Pruner(&meta))
		assert.Equal(t, strings.HasPrefix(want, "Helm"), marks.LeansOnGuard(&meta), want)
	}
}

func TestFluxOperatorsMarkerIsAddedToEarlierOnesOnlyUnderFluxOperator(t *testing.T) {
	const key = "fluxcd.controlplane.io/prune"
	var meta metav1.ObjectMeta
	marks.Protect(&meta, v1alpha1.ProtectPrune)
	delete(meta.Annotations, key)
	assert.False(t, marks.HasMarkers(&meta), "one that we set is missed")

	meta.Annotations[v1alpha1.AnnotationMarkers] = "argo-delete,argo-prune,flux,helm,wrangler"
	marks.Protect(&meta, v1alpha1.ProtectPrune)
	assert.True(t, marks.HasMarkers(&meta))
	assert.NotContains(t, meta.Annotations, key)

	meta.Labels["fluxcd.controlplane.io/name"] = "flux"
	assert.False(t, marks.HasMarkers(&meta))
	marks.Protect(&meta, v1alpha1.ProtectPrune)
	assert.Equal(t, "disabled", meta.Annotations[key])
}
