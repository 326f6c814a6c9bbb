package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

const stepsPerRollout = 4

// TestSeededUpgradesAndRollbacks lets a seed choose upgrades, rollbacks and accidents. After each, the operator of the
// release that Helm calls deployed has to be at work, with every value in place. ROLLOUT_SEED and ROLLOUT_COUNT choose the seeds.
func TestSeededUpgradesAndRollbacks(t *testing.T) {
	t.Parallel()
	first := world.Setting(t, "ROLLOUT_SEED", 1)
	for seed := first; seed < first+world.Setting(t, "ROLLOUT_COUNT", 2); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := shared(t, world.Helms[seed%len(world.Helms)])
			r := &rollouts{operator: w.operator(), dice: rand.New(rand.NewPCG(uint64(seed), 0)), good: map[int]int{1: 1}}
			r.deploy("--wait").Succeeds(t)
			r.storeWidget(1, "a", "size: 1")
			r.storeWidget(1, "painted", "size: 2, colour: red")
			for range stepsPerRollout {
				r.step()
				r.check()
				if pods := []string{managerPods, operatorPods, "", ""}[r.dice.IntN(4)]; pods != "" {
					t.Log("deleting the pods of", pods)
					r.deletePods(pods)
					r.check()
				}
			}
		})
	}
}

// rollouts is one seed's way through Helm's revisions.
type rollouts struct {
	operator
	dice *rand.Rand
	// good has the operator's release in each revision that has run.
	good     map[int]int
	hasShape bool
}

func (r *rollouts) step() {
	release := 1 + min(r.dice.IntN(3), 1)
	r.checkOut(release)
	accept := `--set-json=crd-manager.policy.rules=[{"name": "` + r.Widgets + `", "accept": ["VersionRemoved:v1alpha1"]}]`
	const giveUp = "--timeout=5s"

	switch kind := r.dice.IntN(10); {
	case kind < 3:
		r.T.Log("an upgrade to release", release)
		r.deploy("--wait", "--reset-values").Succeeds(r.T)
		r.good[r.deployedRevision()] = release
	case kind < 5:
		revisions := slices.Sorted(maps.Keys(r.good))
		target := revisions[r.dice.IntN(len(revisions))]
		r.T.Log("a rollback to revision", target)
		r.helm("rollback", "op", strconv.Itoa(target), "--wait").Succeeds(r.T)
		r.good[r.deployedRevision()] = r.good[target]
	case kind < 7:
		r.T.Log("an upgrade that accepts a loss, to release", release, "whose image is missing")
		require.NotZero(r.T, r.deploy("--wait", giveUp, accept, "--set=image.repository="+testnode.MissingRepository).Code)
	case kind < 9:
		r.T.Log("an upgrade that accepts a loss at once, to release", release, "whose manager's image is missing")
		require.NotZero(r.T, r.deploy("--wait", giveUp, accept, "--set=crd-manager.removeAfter=0s", missingManager).Code)
	default:
		r.T.Log("an upgrade with values that are refused")
		require.NotZero(r.T, r.deploy(`--set-json=crd-manager.policy.rules=[{"name": "*", "accept": ["FieldRemoved:spec.colour"]}]`).Code)
	}
}

// deployedRevision is the newest that Helm calls deployed.
func (r *rollouts) deployedRevision() (revision int) {
	r.T.Helper()
	var history []struct {
		Revision int
		Status   string
	}
	require.NoError(r.T, json.Unmarshal([]byte(r.helm("history", "op", "--output=json").Succeeds(r.T).Stdout), &history))
	for _, entry := range history {
		if entry.Status == "deployed" {
			revision = entry.Revision
		}
	}
	require.NotZero(r.T, revision, "%v", history)
	return revision
}

func (r *rollouts) check() {
	r.T.Helper()
	began, release := time.Now(), r.good[r.deployedRevision()]
	for _, name := range []string{"example-operator", "crd-manager-op"} {
		r.Eventually(func(c *assert.CollectT) {
			deployment, err := r.Kube.AppsV1().Deployments(r.Name).Get(r.Ctx, name, metav1.GetOptions{})
			require.NoError(c, err)
			assert.Positive(c, deployment.Status.AvailableReplicas, name)
		})
	}
	r.awaitWork(release, "a", "size: 1")
	r.T.Logf("release %d was at work after %s", release, time.Since(began).Round(time.Second))

	if release == 2 && !r.hasShape {
		r.storeWidget(2, "shaped", "size: 3, shape: round")
		r.hasShape = true
	}
	r.RequireSpec("v1alpha1", "painted", "size: 2, colour: red")
	if r.hasShape {
		r.RequireSpec("v1", "shaped", "size: 3, shape: round")
	}
}
