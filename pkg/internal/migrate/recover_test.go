package migrate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

var recovering = migrate.Options{Recover: true}

// strand stores the object "a" at v1, which the CRD lacks. The kind cannot be listed while that is so.
func (c *cluster) strand(crd *fixture.CRD) {
	c.install(crd, "v2")
	c.put("v1", "a", "size: 1")
	c.Intercept = func(request fakeserver.Request) error {
		if request.Verb == "list objects" && compat.FindVersion(&c.CRD().Spec, c.storedAt("a")) == nil {
			return serverError("request to convert CR from an invalid group/version: example.com/v1")
		}
		return nil
	}
}

func TestVersionThatHasLeftTheCRD(t *testing.T) {
	run(t, "needs --recover", func(t *testing.T, c *cluster) {
		c.strand(onlyV2())
		c.expect(migrate.Options{}, migrate.Outcome{
			State: migrate.Failed,
			Message: "Objects are stored at v1, which has left the CRD, so the kind cannot be listed. " +
				"--recover puts it back while they are rewritten.",
		})
		assert.Empty(t, c.writes())
	})
	run(t, "cannot be looked at in a dry run", func(_ *testing.T, c *cluster) {
		c.strand(onlyV2())
		c.expect(migrate.Options{Recover: true, DryRun: true}, migrate.Outcome{
			State: migrate.Migrated, Recovered: []string{"v1"},
			Message: "What is stored there cannot be checked until it is served.",
		})
	})
	run(t, "is put back only for the rewrite", func(t *testing.T, c *cluster) {
		c.strand(onlyV2())
		before := c.CRD()
		c.expect(recovering, migrate.Outcome{State: migrate.Migrated, Objects: 1, Moved: 1, Recovered: []string{"v1"}})
		assert.Equal(t, "v2", c.storedAt("a"))
		assert.Equal(t, before.Spec, c.CRD().Spec)
		assert.Empty(t, c.CRD().Annotations)
	})
	run(t, "stays if the CRD is being deleted", func(t *testing.T, c *cluster) {
		crd := onlyV2()
		crd.DeletionTimestamp = new(metav1.Now())
		c.strand(crd)
		c.expect(recovering, migrate.Outcome{
			State: migrate.Migrated, Message: "The CRD is being deleted, so its objects were only made readable.",
		})
		assert.Equal(t, []string{"v2", "v1"}, compat.ServedVersions(&c.CRD().Spec))
	})
	run(t, "stays if someone has given it a schema since", func(t *testing.T, c *cluster) {
		crd := twoVersions(size)
		crd.Annotations = map[string]string{marks.RecoveryKey: `{"added": ["v1"]}`}
		c.install(crd, "v2")
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Unchanged})
		assert.Equal(t, []string{"v1", "v2"}, compat.ServedVersions(&c.CRD().Spec))
		assert.Empty(t, c.CRD().Annotations)
	})
}

func TestVersionThatIsNotServedAndMayHideValues(t *testing.T) {
	run(t, "needs --recover", func(t *testing.T, c *cluster) {
		c.install(hidingColour(), "v1 v2")
		c.put("v1", "a", "size: 1")
		c.expect(migrate.Options{}, migrate.Outcome{
			State: migrate.Failed, Objects: 1,
			Message: "v1 is not served, and the objects cannot be moved safely without reading them there. " +
				"--recover serves it meanwhile.",
		})
		assert.Empty(t, c.writes())
	})
	run(t, "does not if there is no object", func(_ *testing.T, c *cluster) {
		c.install(hidingColour(), "v1 v2")
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Migrated, Trimmed: []string{"v1"}})
	})
	run(t, "is only a note if nothing names it", func(t *testing.T, c *cluster) {
		c.install(hidingColour(), "v2")
		c.put("v1", "a", "size: 1, colour: red")
		c.expect(migrate.Options{}, migrate.Outcome{
			State: migrate.Unchanged, Objects: 1,
			Notes: []string{"Nothing names v1, which is not served, so no object was rewritten. " +
				"If storedVersions was trimmed by hand, use --recover."},
		})
		assert.Empty(t, c.writes())
	})
	run(t, "stays served until a later run finishes", func(t *testing.T, c *cluster) {
		c.install(hidingColour(), "v1 v2")
		before := c.CRD()
		c.put("v1", "coloured", "size: 1, colour: red")
		c.expect(recovering, migrate.Outcome{
			State: migrate.Failed, Objects: 1, Refused: []migrate.Refusal{losesColour},
			Message: leftAlone + " The CRD goes on serving v1, until migrate is run again and finishes.",
		})
		assert.Equal(t, []string{"v1", "v2"}, compat.ServedVersions(&c.CRD().Spec))

		c.put("v1", "coloured", "size: 1")
		c.expect(migrate.Options{}, migrate.Outcome{
			State: migrate.Migrated, Objects: 1, Moved: 1, Recovered: []string{"v1"}, Trimmed: []string{"v1"},
		})
		assert.Equal(t, before.Spec, c.CRD().Spec)
		assert.Empty(t, c.CRD().Annotations)
	})
}
