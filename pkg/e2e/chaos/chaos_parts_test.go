package chaos

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const pinnedObjects = 20

// optionalParts are the CRDs on which chaos tries what a rule or a flag has to turn on. Each release
// changes a default of pins, accepts a loss in losts, and fetches remotes from a registry that may
// fail. A rival writes shields, behind the webhook.
type optionalParts struct {
	pins, losts, remotes, shields string
	depot                         *world.Depot
	certDir                       string
	ca                            []byte
}

func (c *chaos) setUpParts() {
	c.optionalParts = optionalParts{
		pins: c.CRDName(
			"pins",
		),
		losts:   c.CRDName("losts"),
		remotes: c.CRDName("remotes"),
		shields: c.CRDName("shields"),
		depot:   c.NewDepot(),
		certDir: c.T.TempDir(),
	}
	c.depot.Secret("pull")
	var err error
	c.ca, err = testcluster.WriteCertificate(c.certDir, time.Now().Add(24*time.Hour))
	require.NoError(c.T, err)
	// Objects that are older than a default show it, and do not store it.
	c.Install("old-operator", fixture.Simple(c.pins, world.Size))
	for i := range pinnedObjects {
		c.Store(c.pins, fixture.Object(c.pins, "v1", fmt.Sprint("p-", i), "size: 1"))
	}
}

// startReplica also points the webhook at it. A frozen one delays each write that it sees by a second.
func (c *chaos) startReplica() *testcluster.Process {
	replica := c.Manager("--backup", "--allow-source", c.depot.URL+"/", "--webhook-listen=127.0.0.1:0", "--webhook-cert-dir", c.certDir)
	c.AwaitOutput(replica, "Serving the webhook")
	require.NoError(c.T, c.SetWebhook(c.Ctx, replica.WebhookAddress(), c.ca, 1))
	return replica
}

// partsOf returns a release's CRDs, with the source and the rules that go with them.
func (c *chaos) partsOf(release int) (crds []*fixture.CRD, source, rules string) {
	lost, file := world.Size, fmt.Sprintf("release-%d.yaml", release)
	if c.newest == 1 { // a rollback that brought the field back would spend the accept
		lost += "," + world.Colour
	}
	c.File("www/"+file, fixture.YAML(fixture.Simple(c.remotes, fmt.Sprintf("%s, extra%d: {type: string}", world.Size, release))))
	return []*fixture.CRD{
			fixture.Simple(c.pins, fmt.Sprintf("%s, mode: {type: string, default: release-%d}", world.Size, release)),
			fixture.Simple(c.losts, lost),
			fixture.Simple(c.shields, world.Size+","+world.Colour),
		}, fmt.Sprintf("{remote: {url: %q, secret: pull}}", c.depot.URL+"/"+file),
		fmt.Sprintf(`{name: %s, accept: [%q]}, {name: %s, protect: Schema}`, c.losts, world.ColourRemoved, c.shields)
}

func (c *chaos) storeParts() {
	c.AwaitSpec(c.pins, "v1", "p-0", "size: 1, mode: release-1")
	c.Store(c.losts, fixture.Object(c.losts, "v1", "saved", "colour: vermilion"))
	c.Store(c.shields, fixture.Object(c.shields, "v1", "shielded", "colour: red"))
}

func (c *chaos) failRegistry() {
	var left atomic.Int32
	left.Store(1 + c.random.Int32N(3))
	c.depot.Fail(func(response http.ResponseWriter, _ *http.Request) {
		if left.Add(-1) <= 0 {
			c.depot.Fault.Store(nil)
		}
		response.WriteHeader(http.StatusServiceUnavailable)
	})
	c.changeRelease()
}

// checkParts is for when the faults have stopped.
func (c *chaos) checkParts() {
	for _, name := range []string{c.pins, c.losts, c.remotes, c.shields} {
		c.Await(name, v1alpha1.StateCurrent)
	}
	pinned, err := c.Objects(c.pins, "v1").List(c.Ctx, metav1.ListOptions{})
	require.NoError(c.T, err)
	assert.Len(c.T, pinned.Items, pinnedObjects)
	for _, object := range pinned.Items {
		assert.Equal(c.T, fixture.Content("{size: 1, mode: release-1}"), object.Object["spec"], "a default was not pinned")
	}
	backups := c.Backups()
	require.NotEmpty(c.T, backups, "an accepted loss has no backup")
	assert.Contains(c.T, c.CLI(0, "backups", "-n", c.Name, backups[0].Name).Stdout, "colour: vermilion")
	c.RequireObject(c.shields, "shielded", "colour: red")
}
