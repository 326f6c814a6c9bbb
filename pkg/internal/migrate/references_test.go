package migrate_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
)

// putDependent stores the widget "d", whose reference to the widget "owner" names a version that is gone.
func (c *cluster) putDependent() {
	dependent := fixture.Object(widgets, "v2", "d", "size: 1")
	dependent.SetOwnerReferences([]metav1.OwnerReference{
		{APIVersion: "example.com/v0", Kind: "Widget", Name: "owner", UID: "owner"},
	})
	c.Put(dependent)
}

func TestStaleOwnerReference(t *testing.T) {
	const dependent = widgets + " default/d"
	run(t, "is moved to the storage version", func(t *testing.T, c *cluster) {
		c.install(onlyV2(), "v2")
		c.put("v2", "owner", "")
		c.putDependent()
		want := migrate.Outcome{State: migrate.Migrated, Objects: 2, OwnerReferences: 1}
		c.expect(migrate.Options{DryRun: true}, want)
		c.expect(migrate.Options{}, want)
		assert.Equal(t, "example.com/v2", c.Object("d").GetOwnerReferences()[0].APIVersion)
	})
	run(t, "stays if its owner is gone", func(t *testing.T, c *cluster) {
		c.install(onlyV2(), "v2")
		c.putDependent()
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Unchanged, Objects: 1, Notes: []string{
			"The owner reference of " + dependent + " stays: its owner is gone, " +
				"so fixing it would have the object deleted.",
		}})
		assert.Empty(t, c.writes())
	})
	run(t, "stays if a write could take a value from the dependent", func(t *testing.T, c *cluster) {
		c.install(hidingColour(), "v2")
		c.put("v2", "owner", "")
		c.putDependent()
		report := c.report(migrate.Options{})
		assert.False(t, report.OK)
		assert.Equal(t, []migrate.Refusal{{
			Object: dependent, Reason: "its own CRD has not been migrated, so a write could lose a value",
			Advice: "Migrate widgets.example.com in the same command.",
		}}, report.CRDs[0].Refused)
		assert.Empty(t, c.writes())
	})
	run(t, "is not looked for in a resource that cannot be listed", func(t *testing.T, c *cluster) {
		c.install(onlyV2(), "v2")
		c.metadata.PrependReactor("list", "gadgets", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("forbidden")
		})
		report := c.report(migrate.Options{})
		assert.True(t, report.OK)
		assert.Equal(t, []string{
			"Owner references were not looked for in gadgets.example.com, which could not be listed.",
		}, report.Notes)
	})
}
