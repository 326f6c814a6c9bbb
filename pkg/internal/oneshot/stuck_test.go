package oneshot_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

// blockedWith is the status of a Degraded policy whose one CRD is Blocked, and has these further fields.
func blockedWith(fields string) string {
	return `conditions: [{type: Degraded, status: "True"}], ` +
		"crds: [{name: widgets.example.com, state: Blocked, " + fields + "}]"
}

func (c *cluster) awaitStuck(revision string) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	return oneshot.AwaitStuck(ctx, c.clients(), "shop", revision)
}

func TestWhenAPolicyNeedsAPerson(t *testing.T) {
	const (
		blocked      = "widgets.example.com is Blocked"
		sourceFailed = `conditions: [{type: Degraded, status: "True", reason: SourceFailed}]`
	)
	stuck := blockedWith("degraded: true")
	for _, test := range []struct {
		name, status, revision string
		// cause is empty if waiting may still help.
		cause string
	}{
		{name: "a CRD is not ready", status: stuck, cause: blocked},
		{name: "it is behind", status: blockedWith("degraded: true, ready: true, behind: true"), cause: blocked},
		{name: "it is ready, and has all its fields", status: blockedWith("degraded: true, ready: true")},
		{name: "it is optional", status: blockedWith("degraded: true, optional: true")},
		{name: "it is in no trouble", status: blockedWith("degraded: false")},
		{name: "a request is tried again", status: blockedWith("degraded: true, reason: RequestFailed")},
		{name: "the status is of an earlier spec", status: stuck + ", observedGeneration: 1"},
		{name: "it is of the revision", status: stuck + ", revision: r1", revision: "r1", cause: blocked},
		{name: "it is of another revision", status: stuck + ", revision: r1", revision: "r2"},
		{name: "its source is broken", status: sourceFailed, revision: "r2", cause: "a source cannot be read"},
		{name: "another revision's is", status: sourceFailed, revision: "r1"},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			policy := c.policy("", test.status)
			policy.Annotations = map[string]string{v1alpha1.AnnotationRevision: "r2"}
			c.setPolicies(policy)
			err := c.awaitStuck(test.revision)
			if test.cause == "" {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, test.cause)
			}
		})
	}
}

// A release's roles and ConfigMaps do not all arrive at once.
func TestTroubleThatPassesNeedsNoPerson(t *testing.T) {
	run(t, "after a few seconds", func(t *testing.T, c *cluster) {
		c.setPolicies(c.policy("", blockedWith("degraded: true")))
		result := make(chan error)
		go func() { result <- c.awaitStuck("") }()
		time.Sleep(3500 * time.Millisecond)
		synctest.Wait()
		c.setPolicies(c.policy("", managesWidgets))
		assert.NoError(t, <-result)
	})
}
