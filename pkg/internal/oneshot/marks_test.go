package oneshot_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestProtect(t *testing.T) {
	run(t, "only ever raises the level", func(t *testing.T, c *cluster) {
		c.SetCRD(fixture.Simple(widgets, size))
		for _, step := range []struct {
			level           v1alpha1.Protect
			changes, locked bool
		}{
			{level: v1alpha1.ProtectPrune, changes: true},
			{level: v1alpha1.ProtectDelete, changes: true, locked: true},
			{level: v1alpha1.ProtectPrune, locked: true},
		} {
			changed, err := oneshot.Protect(t.Context(), c.clients(), widgets, step.level)
			require.NoError(t, err)
			assert.Equal(t, step.changes, changed)
			assert.Equal(t, step.locked, marks.IsLocked(&c.CRD().ObjectMeta))
			assert.True(t, marks.HasMarkers(&c.CRD().ObjectMeta))
		}
		assert.Len(t, c.writes(), 2)
	})
	run(t, "tells of a missing CRD", func(t *testing.T, c *cluster) {
		_, err := oneshot.Protect(t.Context(), c.clients(), widgets, v1alpha1.ProtectDelete)
		assert.True(t, apierrors.IsNotFound(err), err)
	})
}

func TestRelease(t *testing.T) {
	run(t, "takes our marks off, once", func(t *testing.T, c *cluster) {
		c.apply(size)
		for _, want := range []bool{true, false} {
			changed, err := oneshot.Release(t.Context(), c.clients(), widgets)
			require.NoError(t, err)
			assert.Equal(t, want, changed)
			assert.Empty(t, c.CRD().Labels)
			assert.Empty(t, c.CRD().Annotations)
		}
	})
	run(t, "lifts a fence that a killed manager left", func(t *testing.T, c *cluster) {
		c.installFor("shop", "colour: {type: string, enum: ["+compat.FenceSign+"]}")
		c.setPolicies(c.policy("", "crds: []"))
		_, err := oneshot.Release(t.Context(), c.clients(), widgets)
		require.NoError(t, err)
		assert.Equal(t, *fixture.Stored(fixture.Simple(widgets, colour)), c.CRD().Spec)
	})
	for _, test := range []struct{ name, label, status string }{
		{"its policy lists it", "shop", managesWidgets},
		{"its label was erased", "", managesWidgets},
		{"its manager has not seen the latest spec", "shop", "observedGeneration: 1"},
	} {
		run(t, "refuses if "+test.name, func(t *testing.T, c *cluster) {
			c.installFor(test.label, size)
			c.setPolicies(c.policy("", test.status))
			_, err := oneshot.Release(t.Context(), c.clients(), widgets)
			require.ErrorIs(t, err, oneshot.ManagedError{Policy: "shop"})
			require.EqualError(t, err, "policy shop still manages it; take it out of that policy first")
			assert.Empty(t, c.writes())
		})
	}
}
