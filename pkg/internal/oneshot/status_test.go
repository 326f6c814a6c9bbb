package oneshot_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

func TestStatus(t *testing.T) {
	const ready = `conditions: [{type: Ready, status: "True"}]`
	const notReady = `conditions: [{type: Ready, status: "False"}]`
	for _, test := range []struct {
		name     string
		statuses []string
		ready    bool
	}{
		{"there is no policy", nil, false},
		{"each is Ready", []string{ready, ready}, true},
		{"one is not", []string{notReady, ready}, false},
		{"Ready is of an earlier spec", []string{ready + ", observedGeneration: 1"}, false},
	} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			var policies []*v1alpha1.CRDPolicy
			for _, status := range test.statuses {
				policies = append(policies, c.policy("", status))
			}
			c.setPolicies(policies...)
			states, isReady, err := oneshot.Status(t.Context(), c.clients(), oneshot.StatusFilter{})
			require.NoError(t, err)
			assert.Len(t, states, len(policies))
			assert.Equal(t, test.ready, isReady)
		})
	}
	run(t, "no manager has ever run", func(t *testing.T, c *cluster) {
		states, isReady, err := oneshot.Status(t.Context(), c.clients(), oneshot.StatusFilter{})
		require.NoError(t, err)
		assert.Empty(t, states)
		assert.False(t, isReady)
	})
	run(t, "the named policy does not exist", func(t *testing.T, c *cluster) {
		_, _, err := oneshot.Status(t.Context(), c.clients(), oneshot.StatusFilter{Names: []string{"shop"}})
		require.ErrorContains(t, err, `there is no policy "shop", and none has such a CRD`)
	})
	run(t, "the manager holds its lease", func(t *testing.T, c *cluster) {
		c.setPolicies(c.policy("", ready))
		c.setLease(time.Second)
		states, _, err := oneshot.Status(t.Context(), c.clients(), oneshot.StatusFilter{Names: []string{"shop"}})
		require.NoError(t, err)
		assert.True(t, states[0].Lease.Held)
	})
	run(t, "the lease may not be read", func(t *testing.T, c *cluster) {
		c.setPolicies(c.policy("", ready))
		c.answers[leasePath] = http.StatusForbidden
		states, isReady, err := oneshot.Status(t.Context(), c.clients(), oneshot.StatusFilter{Names: []string{"shop"}})
		require.NoError(t, err)
		require.Error(t, states[0].LeaseErr)
		assert.True(t, isReady)
	})
}
