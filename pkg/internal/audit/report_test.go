package audit_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// The command's exit code follows from Count and HasBlindSpot.
func TestWhatCouldNotBeChecked(t *testing.T) {
	failing := func(request string, err *apierrors.StatusError) func(*cluster) {
		return func(c *cluster) { c.failures[request] = err }
	}
	for _, test := range []struct {
		name        string
		setUp       func(*cluster)
		crd, reason string
		// check is one of those that were left out.
		check     audit.Check
		blindSpot bool
	}{{
		name: "the CRD may not be read", setUp: failing("get customresourcedefinitions", errForbidden),
		crd: widgets, reason: notAllowed, check: audit.NotServed, blindSpot: true,
	}, {
		name: "its objects may not be read", setUp: failing("list widgets", errForbidden),
		crd: widgets, reason: notAllowed, check: audit.UnreadableObjects, blindSpot: true,
	}, {
		name: "the server keeps failing", setUp: failing("list widgets", apierrors.NewServiceUnavailable("no etcd")),
		crd: widgets, reason: "no etcd", check: audit.InvalidObjects, blindSpot: true,
	}, {
		name:  "no version is served",
		setUp: func(c *cluster) { c.setVersions(unserved(fixture.Version("v1", size))) },
		crd:   widgets, reason: "no version is served", check: audit.InvalidObjects, blindSpot: true,
	}, {
		name: "nobody can list its objects, which is a result", setUp: failing("list widgets", errVanished),
		crd: widgets, reason: "they cannot be listed; audit again once that is repaired", check: audit.InvalidObjects,
	}, {
		name: "a resource cannot be searched", setUp: failing("list configmaps", errForbidden),
		reason: "these could not be listed: configmaps", check: audit.StaleOwnerReferences,
	}, {
		name: "policies may not be listed",
		setUp: func(c *cluster) {
			c.labelFor("shop")
			c.failures["list crdpolicies"] = errForbidden
		},
		reason: "CRDPolicies may not be listed", check: audit.Retired,
	}} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			test.setUp(c)
			report := c.audit()
			require.Len(t, report.Unchecked, 1)
			assert.Equal(t, test.crd, report.Unchecked[0].CRD)
			assert.Equal(t, test.reason, report.Unchecked[0].Reason)
			assert.Contains(t, report.Unchecked[0].Checks, test.check)
			assert.Equal(t, test.blindSpot, report.HasBlindSpot())
		})
	}
}

func TestReport(t *testing.T) {
	troubled := func(c *cluster) {
		c.setVersions(fixture.Version("v1", size), fixture.Version("v2", size+"key: {type: string, enum: [a]}"))
		c.crd.Status.StoredVersions = []string{"v1", "v2"}
		c.addWidget("a", "key: hunter2", "flux@v0")
		c.addWidget("b", "")
		gadgets := established("gadgets.example.com", fixture.Version("v1", size), fixture.Version("v2", size))
		gadgets.Status.StoredVersions = []string{"v1", "v2"}
		c.objects = append(c.objects, gadgets)
	}
	run(t, "errors come first, and then the order in which the commands work", func(t *testing.T, c *cluster) {
		troubled(c)
		report := c.audit()
		var order []string
		for _, result := range report.Results {
			order = append(order, fmt.Sprint(result.Severity, " ", result.Check, " ", result.CRD))
		}
		assert.Equal(t, []string{
			"error StaleManagedFields widgets.example.com",
			"warning InvalidObjects widgets.example.com",
			"warning OldStoredVersions gadgets.example.com",
			"warning OldStoredVersions widgets.example.com",
		}, order)
		assert.Equal(t, 1, report.Count(audit.Error))
		assert.Equal(t, 3, report.Count(audit.Warning))
		assert.Equal(t, 2, report.CRDs)
		assert.Equal(t, 2, report.Objects)
	})
	run(t, "it shows no value", func(t *testing.T, c *cluster) {
		troubled(c)
		text, err := json.Marshal(c.audit())
		require.NoError(t, err)
		assert.Contains(t, string(text), "spec.key")
		assert.NotContains(t, string(text), "hunter2")
	})
	run(t, "a glob narrows it", func(t *testing.T, c *cluster) {
		troubled(c)
		c.options.Patterns = []string{"g*"}
		report := c.audit()
		assert.Equal(t, 1, report.CRDs)
		assert.Zero(t, report.Count(audit.Error))
	})
	run(t, "a name that matches nothing is an error", func(t *testing.T, c *cluster) {
		c.options.Patterns = []string{"widgets"}
		_, err := c.tryAudit()
		require.ErrorContains(t, err, `no CRD matches "widgets"; give a full name`)
	})
	run(t, "so is a cluster whose CRDs may not be listed", func(t *testing.T, c *cluster) {
		c.failures["list customresourcedefinitions"] = errForbidden
		_, err := c.tryAudit()
		require.ErrorContains(t, err, "listing CRDs")
	})
}
