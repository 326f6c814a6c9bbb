package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Only the manager writes the quiet objects, so a value that one of them loses is its doing.
const quietObjects, busyObjects = 150, 10

// chaos is two replicas behind a faulty proxy, and four CRDs. Each release migrates widgets to a
// new version, swaps a field of gadgets, and tries to remove a field of keeps that an object uses.
// Foreigns is Helm's, and differs from its source.
type chaos struct {
	*world.World
	random   *rand.Rand
	proxy    *world.Proxy
	replicas []*testcluster.Process

	gadgets, keeps, foreigns string
	newest                   int
	optionalParts
}

// TestChaos checks the five promises under faults. "make chaos" runs many more.
func TestChaos(t *testing.T) {
	options := testcluster.Options{}
	if os.Getenv("CHAOS_STORE") == "kine" {
		options = testcluster.K3s()
	}
	w := world.Fresh(t, options).WithRealWaits()
	seed := uint64(world.Setting(t, "CHAOS_SEED", 1))
	c := &chaos{World: w, random: rand.New(rand.NewPCG(seed, seed)), proxy: w.NewProxy(),
		gadgets: w.CRDName("gadgets"), keeps: w.CRDName("keeps"), foreigns: w.CRDName("foreigns"), newest: 1}
	c.setUp()
	acknowledged, stopWriter := c.keepWriting()
	openings, falseOpenings, stopGate := c.keepGating()

	faults, tally := c.faults(), map[string]int{}
	count := world.Setting(t, "CHAOS_FAULTS", 2*len(faults))
	for i := range count {
		next := c.pick(faults)
		if i < len(faults) {
			next = faults[i] // each kind at least once
		}
		if i%5 == 1 {
			c.changeRelease()
		}
		// The pace of the faults, which waits for nothing.
		time.Sleep(time.Duration(c.random.IntN(700)) * time.Millisecond)
		next.inject()
		tally[next.name]++
	}
	c.proxy.Intercept.Store(nil)
	c.depot.Fault.Store(nil)
	c.newest++
	c.deploy(c.newest)

	t.Log("once the faults stop: convergence, then silence")
	c.Await(c.Widgets, v1alpha1.StateCurrent)
	c.AwaitPolicy(c.Name, func(collect *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		for _, entry := range status.CRDs {
			assert.True(collect, entry.Ready && (!entry.Degraded || entry.Reason == v1alpha1.ReasonObjectsHarmed), "%+v", entry)
		}
	})
	c.checkParts()
	stopWriter()
	c.Heartbeats(2)
	settled := len(c.Writes())
	c.Heartbeats(5)
	stopGate()
	assert.Empty(t, c.Writes()[settled:], "writes at rest")

	version := fmt.Sprint("v", c.newest)
	var lost []string
	for _, object := range c.List(version) {
		spec, name := object.Object["spec"].(map[string]any), object.GetName()
		if written, _ := spec["size"].(int64); written < acknowledged[name] || strings.HasPrefix(name, "o-") && spec["colour"] != "red" {
			lost = append(lost, name)
		}
	}
	if kept, err := c.Objects(c.keeps, "v1").Get(
		c.Ctx,
		"keeper",
		metav1.GetOptions{},
	); err != nil ||
		len(world.LostValues(fixture.Content(`{shape: round}`), kept.Object["spec"], nil)) > 0 {
		lost = append(lost, "keeper")
	}
	assert.Empty(t, lost, "lost values")
	assert.Len(t, c.List(version), quietObjects+busyObjects)
	assert.Empty(t, c.Writes(c.foreigns), "writes to a foreign CRD")
	assert.Empty(t, slices.DeleteFunc(c.Writes(), func(r testcluster.Request) bool { return !strings.HasPrefix(r.Verb, "delete") }), "deletes")
	assert.Zero(t, falseOpenings.Load(), "gates open on an unusable CRD")
	assert.Positive(t, openings.Load())

	rewrites := slices.DeleteFunc(c.Writes(), func(r testcluster.Request) bool { return r.Resource != "widgets" })
	t.Logf("seed %d: %d faults %v; %d releases, %d object rewrites, %d open gates checked", seed, count, tally, c.newest,
		len(rewrites), openings.Load())
}

func (c *chaos) setUp() {
	c.Install("helm", world.ClaimedByHelm(fixture.Simple(c.foreigns, world.Size+","+world.Colour)))
	c.UserKubeconfig = c.proxy.Kubeconfig()
	c.setUpParts()
	c.replicas = []*testcluster.Process{c.startReplica(), c.startReplica()}
	c.deploy(1)
	c.AwaitCondition(c.Name, v1alpha1.ConditionReady, true)
	c.storeParts()
	c.ApplyMany(quietObjects)
	c.InParallel(busyObjects, func(i int) error { return c.ServerSideApply(c.Ctx, "writer", "v1", fmt.Sprint("busy-", i), "size: 0") })
	c.Store(c.keeps, fixture.Object(c.keeps, "v1", "keeper", "shape: round"))
}

func (c *chaos) deploy(release int) {
	kept := world.Size
	if release == 1 {
		kept += "," + world.Shape
	}
	parts, source, rules := c.partsOf(release)
	folder := c.Folder(append(
		parts,
		c.At(fmt.Sprint("v", release), world.Size, world.Colour),
		fixture.Simple(c.keeps, kept),
		fixture.Simple(c.gadgets, fmt.Sprintf("%s, %s, extra%d: {type: string}", world.Size, world.Colour, release)),
		fixture.Simple(c.foreigns, world.Size),
	)...)
	// As an optional CRD, the one that is held keeps no other from its removals.
	rules += ", {name: " + c.keeps + ", optional: true}"
	c.SetPolicy(c.Name, fmt.Sprintf(`sources: [{directory: %s}, %s], rules: [{name: "*", adopt: IfUnclaimed}, %s]`, folder, source, rules))
}

func (c *chaos) changeRelease() {
	if c.newest > 1 && c.random.IntN(3) == 0 {
		c.deploy(c.newest - 1)
		return
	}
	c.newest++
	c.deploy(c.newest)
}

// keepWriting counts up in the busy objects, at whichever version is served.
func (c *chaos) keepWriting() (acknowledged map[string]int64, stop func()) {
	acknowledged = map[string]int64{}
	var turn int64
	return acknowledged, c.KeepDoing(func(ctx context.Context) {
		crd, err := c.CRDs.Get(ctx, c.Widgets, metav1.GetOptions{})
		if err != nil {
			return
		}
		turn++
		name, served := fmt.Sprint("busy-", turn%busyObjects), compat.ServedVersions(&crd.Spec)
		if c.ServerSideApply(ctx, "writer", served[int(turn)%len(served)], name, fmt.Sprint("size: ", turn)) == nil {
			acknowledged[name] = turn
		}
	})
}

// keepGating counts the times that the gate opened on a CRD that lacked spec.colour both before
// and after the look.
func (c *chaos) keepGating() (openings, falseOpenings *atomic.Int32, stop func()) {
	openings, falseOpenings = &atomic.Int32{}, &atomic.Int32{}
	g, turn := c.Gate(c.Config, gate.Policy(c.Name)), 0
	return openings, falseOpenings, c.KeepDoing(func(ctx context.Context) {
		turn++
		name := []string{c.Widgets, c.gadgets}[turn%2]
		before, err := c.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err != nil || g.Check(ctx) != nil {
			return
		}
		openings.Add(1)
		after, err := c.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err == nil && after.Generation == before.Generation &&
			!fieldpath.Keeps(compat.RootSchema(&after.Spec, compat.StorageVersion(&after.Spec)), "spec.colour") {
			falseOpenings.Add(1)
		}
	})
}

// leader waits until a replica other than the excepted one is at work, and returns its index.
func (c *chaos) leader(except int) (index int) {
	c.Eventually(func(collect *assert.CollectT) {
		index = slices.IndexFunc(c.replicas, func(replica *testcluster.Process) bool {
			output := replica.Output()
			require.False(collect, replica.Exited(), "a replica exited by itself:\n%s", output[max(0, len(output)-1000):])
			return strings.Count(output, "acquired lease") > strings.Count(output, "Lost the lease") && (except < 0 || replica != c.replicas[except])
		})
		assert.GreaterOrEqual(collect, index, 0)
	})
	return index
}
