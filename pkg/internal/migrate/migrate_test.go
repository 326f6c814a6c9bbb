package migrate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
)

const leftAlone = "The objects below were left as they are, and so was storedVersions."

var losesColour = migrate.Refusal{
	Object: "default/coloured", Reason: "it would lose spec.colour at v2",
	Advice: "Read it at its old version, and save or move those values. " +
		"Any write to it then drops them, and migrate can finish.",
}

func TestObjectsMoveToTheStorageVersion(t *testing.T) {
	unmigrated := func(c *cluster) {
		c.install(twoVersions(size), "v1 v2")
		c.put("v1", "old", "size: 1")
		c.put("v2", "new", "size: 2")
	}
	migrated := migrate.Outcome{State: migrate.Migrated, Objects: 2, Moved: 1, Trimmed: []string{"v1"}}
	run(t, "and then nothing is left to do", func(t *testing.T, c *cluster) {
		unmigrated(c)
		before := c.CRD()
		c.expect(migrate.Options{}, migrated)
		assert.Equal(t, "v2", c.storedAt("old"))
		assert.Equal(t, []string{"v2"}, c.CRD().Status.StoredVersions)
		assert.Equal(t, before.Spec, c.CRD().Spec)
		assert.Empty(t, c.CRD().Labels, "it adopts nothing")
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Unchanged, Objects: 2})
	})
	run(t, "in a dry run", func(_ *testing.T, c *cluster) {
		unmigrated(c)
		want := migrate.Outcome{State: migrate.Migrated, Objects: 2, Trimmed: []string{"v1"}}
		c.expect(migrate.Options{DryRun: true}, want)
	})
	run(t, "with one that a lagging server stores late", func(t *testing.T, c *cluster) {
		unmigrated(c)
		time.AfterFunc(kube.DefaultServerLag-time.Millisecond, func() { c.put("v1", "late", "size: 3") })
		assert.True(t, c.report(migrate.Options{}).OK)
		time.Sleep(kube.DefaultServerLag)
		assert.Equal(t, "v2", c.storedAt("late"))
	})
	run(t, "although the CRD changes meanwhile", func(_ *testing.T, c *cluster) {
		unmigrated(c)
		c.Intercept = func(request fakeserver.Request) error {
			if request.Verb == "update crd/status" && len(c.Requests(request.Verb)) == 1 {
				return apierrors.NewConflict(kube.CRDResource.GroupResource(), widgets, nil)
			}
			return nil
		}
		c.expect(migrate.Options{}, migrated)
	})
	run(t, "although storedVersions was trimmed by hand", func(_ *testing.T, c *cluster) {
		c.install(twoVersions(size), "v2")
		c.put("v1", "old", "size: 1")
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Migrated, Objects: 1, Moved: 1})
	})
	run(t, "and those of a single version get no write", func(t *testing.T, c *cluster) {
		c.install(fixture.Simple(widgets, size), "v1")
		c.put("v1", "a", "size: 1", "v1")
		c.expect(migrate.Options{}, migrate.Outcome{State: migrate.Unchanged, Objects: 1})
		assert.Empty(t, c.writes())
	})
}

func TestObjectsThatAreLeft(t *testing.T) {
	mixed := func(c *cluster) {
		c.install(twoVersions(size+colour), "v1 v2")
		c.put("v1", "coloured", "size: 1, colour: red")
		c.put("v1", "denied", "size: 2")
		c.put("v1", "plain", "size: 3")
		c.refuse("update objects", "denied", errDenied)
	}
	run(t, "do not hold the others", func(t *testing.T, c *cluster) {
		mixed(c)
		c.expect(migrate.Options{}, migrate.Outcome{
			State: migrate.Failed, Message: leftAlone, Objects: 3, Moved: 1,
			Refused: []migrate.Refusal{losesColour, {
				Object: "default/denied", Reason: errDenied.Error(),
				Advice: "Change the object so that admission allows it, " +
					"or exempt crd-manager's account from that check.",
			}},
		})
		assert.Equal(t, "v1", c.storedAt("coloured"))
		assert.Equal(t, "v2", c.storedAt("plain"))
		assert.Equal(t, []string{"v1", "v2"}, c.CRD().Status.StoredVersions)
	})
	run(t, "are named by a dry run", func(_ *testing.T, c *cluster) {
		mixed(c)
		c.expect(migrate.Options{DryRun: true}, migrate.Outcome{
			State: migrate.Failed, Message: leftAlone, Objects: 3, Refused: []migrate.Refusal{losesColour},
		})
	})
	run(t, "include those that the storage version refuses", func(_ *testing.T, c *cluster) {
		const refusing = `size: {type: integer, x-kubernetes-validations: [{rule: "self < 10 && oldSelf > 0"}]}`
		c.install(fixture.New(widgets, fixture.Version("v1", size), fixture.Version("v2", refusing)), "v1 v2")
		c.put("v1", "large", "size: 11")
		c.expect(migrate.Options{DryRun: true}, migrate.Outcome{
			State: migrate.Failed, Message: leftAlone, Objects: 1,
			Refused: []migrate.Refusal{{
				Object: "default/large", Reason: "it is invalid at spec.size",
				Advice: "Correct the object there, or delete it.",
			}},
		})
	})
}

func TestWhichManagedFieldsAreMoved(t *testing.T) {
	crd := fixture.New(widgets, fixture.Version("v1", size), fixture.Version("v2", size),
		fixture.Version("v3", size), fixture.Version("v4", size))
	crd.Spec.Versions[0].Served = false
	crd.Spec.Versions[1].Deprecated = true
	for _, test := range []struct {
		name, before, after string
		options             migrate.Options
	}{
		{name: "a version that is gone", before: "v0", after: "v4"},
		{name: "one that is not served", before: "v1", after: "v4"},
		{name: "a deprecated one", before: "v2", after: "v2"},
		{name: "a deprecated one, if asked", before: "v2", after: "v4", options: migrate.Options{Deprecated: true}},
		{name: "a served one", before: "v3", after: "v3", options: migrate.Options{Deprecated: true}},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			c.install(crd, "v4")
			c.put("v4", "a", "size: 1", test.before)
			want := migrate.Outcome{State: migrate.Unchanged, Objects: 1}
			if test.before != test.after {
				want = migrate.Outcome{State: migrate.Migrated, Objects: 1, Moved: 1, ManagedFields: 1}
			}
			c.expect(test.options, want)
			assert.Equal(t, "example.com/"+test.after, c.Object("a").GetManagedFields()[0].APIVersion)
		})
	}
}

func TestCRDsThatAreNotMigrated(t *testing.T) {
	const notServed = `The CRD is not served. "crd-manager audit widgets.example.com" says why.`
	for _, test := range []struct {
		name    string
		setUp   func(*cluster, *fixture.CRD)
		message string
		// ifNamed is the state if it is named in full. Under a glob it is skipped.
		ifNamed migrate.State
	}{{
		name: "the distribution's",
		setUp: func(c *cluster, crd *fixture.CRD) {
			crd.ManagedFields = []metav1.ManagedFieldsEntry{
				{Manager: "k3s-supervisor@node", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:versions":{}}}`)},
			}
			c.install(crd, "v1 v2")
		},
		message: "The distribution provides this CRD. Name it to migrate it all the same.",
		ifNamed: migrate.Migrated,
	}, {
		name: "one that is being deleted",
		setUp: func(c *cluster, crd *fixture.CRD) {
			crd.DeletionTimestamp = new(metav1.Now())
			c.install(crd, "v1 v2")
		},
		message: "The CRD is being deleted.",
		ifNamed: migrate.Failed,
	}, {
		name:    "one that is not established",
		setUp:   (*cluster).SetCRD,
		message: notServed,
		ifNamed: migrate.Failed,
	}, {
		name: "one with no served version",
		setUp: func(c *cluster, crd *fixture.CRD) {
			crd.Spec.Versions[0].Served, crd.Spec.Versions[1].Served = false, false
			c.install(crd, "v1 v2")
		},
		message: notServed,
		ifNamed: migrate.Failed,
	}} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			test.setUp(c, twoVersions(size))
			c.put("v1", "a", "size: 1")
			skipped := migrate.Outcome{State: migrate.Skipped, Message: test.message}
			c.expect(migrate.Options{}, skipped)
			c.expect(migrate.Options{Patterns: []string{"*.example.com"}}, skipped)
			assert.Empty(t, c.writes())
			assert.Equal(t, test.ifNamed, c.report(migrate.Options{Patterns: []string{widgets}}).CRDs[0].State)
		})
	}
}

func TestFailuresOfAWholeCRD(t *testing.T) {
	const unconverted, unreadable = "conversion webhook for example.com/v1 failed", "failed to read one or more " +
		"widgets.example.com from the storage"
	for reason, message := range map[string]string{
		unconverted: "Objects cannot be converted: " + unconverted +
			`. "crd-manager audit widgets.example.com" gives the next step.`,
		unreadable:                      "The kind cannot be listed: " + unreadable + ".",
		`User "alice" cannot list that`: `User "alice" cannot list that.`,
	} {
		run(t, reason, func(t *testing.T, c *cluster) {
			c.install(twoVersions(size), "v1 v2")
			c.refuse("list objects", "", serverError(reason))
			c.expect(migrate.Options{Recover: true}, migrate.Outcome{State: migrate.Failed, Message: message})
			assert.Empty(t, c.writes())
		})
	}
	run(t, "a name that matches nothing", func(t *testing.T, c *cluster) {
		c.install(twoVersions(size), "v1 v2")
		_, err := migrate.Run(t.Context(), c.clients, migrate.Options{Patterns: []string{"widgets"}})
		require.ErrorContains(t, err, `no CRD matches "widgets"`)
	})
}
