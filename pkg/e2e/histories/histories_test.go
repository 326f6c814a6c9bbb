package histories

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

const (
	startPace   = 500 * time.Millisecond
	fewestLanes = 6
	maxAttempts = 3
)

// What a run must have seen, or it proves less than it seems to.
const (
	sawWrite        = "acknowledged writes"
	sawLaggingWrite = "acknowledged writes through the lagging server"
	sawHeldWrite    = "writes held in admission"
	sawPrediction   = "predictions checked"
	sawAcceptedLoss = "values whose loss was accepted"
	sawNewerSource  = "newer sources that were held, and checked for a cause"
	sawSource       = "updates that ended equal to their source"
	sawEnding       = "updates that ended "
	sawHeldProbe    = "writes of the running release, while the release "
	sawRefusal      = "values that both releases refuse, under a composed spec"
	sawKill         = "runs of apply that were killed"
	sawOverwrite    = "overwrites by another writer"
	sawRollback     = "rollbacks"
	sawEndOfWait    = "waits that ended"
	sawLaterEdit    = "edits between a loss and its restore"
	sawRestored     = "lost values that were restored"
)

// TestHistoriesLoseNoValue takes generated CRDs through their releases with plan and apply, while
// clients write. A ledger of the API server's responses is the judge. A seed fixes the releases and
// the objects stored before the first update, but not the timing. "make test-histories" runs many more.
func TestHistoriesLoseNoValue(t *testing.T) {
	first, count := world.Setting(t, "HISTORY_SEED", 1), world.Setting(t, "HISTORY_COUNT", 24)
	w := world.Fresh(t, testcluster.Options{}).WithRealWaits()
	servers := newHistoryServers(w)
	var lanes errgroup.Group
	var running atomic.Int32
	lanes.SetLimit(max(1, world.Setting(t, "HISTORY_LANES", 24)))
	for seed := first; seed < first+count; seed++ {
		// Histories start one by one, and few run while the API servers cannot keep up.
		require.NoError(t, wait.PollUntilContextCancel(w.Ctx, startPace, false, func(context.Context) (bool, error) {
			return running.Load() < fewestLanes || !servers.canary.wasLateSince(time.Now().Add(-promisedLag)), nil
		}))
		running.Add(1)
		lanes.Go(func() error {
			defer running.Add(-1)
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				own := *w
				own.T, own.Ctx = t, t.Context()
				for attempt := 1; !tryHistory(&own, servers, seed, attempt); attempt++ {
					servers.count("histories run again, since an API server was later than promised")
				}
			})
			return nil
		})
	}
	require.NoError(t, lanes.Wait())

	t.Logf("%d histories:\n%s", count, fixture.YAML(servers.tally))
	if count >= 24 {
		for _, what := range []string{
			sawLaggingWrite, sawHeldWrite, sawPrediction, sawAcceptedLoss, sawEnding + "Current", sawEnding + "Blocked", sawRefusal, sawKill,
			sawSource, sawOverwrite, sawRollback, sawEndOfWait, sawLaterEdit, sawRestored,
			sawHeldProbe + string(cannotStart), sawHeldProbe + string(isBlocked), sawHeldProbe + string(waits),
		} {
			assert.Positive(t, servers.tally[what], "there were no %s, so that went untested", what)
		}
	}
}

// tryHistory returns false if its violations prove nothing, because an API server was too far behind.
func tryHistory(w *world.World, servers *historyServers, seed, attempt int) (isFinal bool) {
	group := fmt.Sprintf("seed%d-%d.example.com", seed, attempt)
	// The commands search every kind that they may list. With the kinds of all other histories, that would cost more than all the rest.
	w.Bundles, w.Name = w.T.TempDir(), group
	_, w.UserKubeconfig = w.NewUser(w.Name)
	w.Grant(w.Name, fmt.Sprintf(`[{apiGroups: [%s, apiextensions.k8s.io, admissionregistration.k8s.io, crdmanager.cattle.io],
		resources: ["*"], verbs: ["*"]}]`, group))
	h := &historyRun{World: w, servers: servers, seed: seed, began: time.Now(), violations: map[string][]string{}}
	isFinal = true
	defer func() {
		if isFinal {
			h.report()
		}
	}()
	h.run(group)
	if len(h.violations) == 0 || !servers.canary.wasLateSince(h.updateBegan) {
		return true
	}
	h.note("an API server was more than %s behind during this update", promisedLag)
	isAboutSpec := len(h.violations[takenWhileHeld])+len(h.violations[validationLapsed])+len(h.violations[specRefused]) > 0
	if h.lostStoredValue || isAboutSpec || attempt == maxAttempts {
		return true
	}
	w.T.Logf("seed %d runs again, since an API server was more than %s behind: %v", seed, promisedLag, h.violations)
	return false
}

// historyRun is the way of one operator's CRDs through its releases.
type historyRun struct {
	*world.World
	servers      *historyServers
	seed         int
	began        time.Time
	kinds        []*kindRun
	rollouts     []rollout
	assumesNewer bool
	applies      int

	updateBegan time.Time
	// lostStoredValue is about a value from before the update, which no lag excuses.
	lostStoredValue bool

	mutex      sync.Mutex
	journal    []string
	violations map[string][]string
}

// kindRun is one CRD's part in that.
type kindRun struct {
	*historyRun
	script  *script
	ledger  ledger
	created int
	editing sync.Map
	// lastRead has each object at each served version.
	lastRead []*unstructured.Unstructured
	// acceptedLosses are those that a backup holds.
	acceptedLosses []loss
}

func (h *historyRun) note(format string, args ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.journal = append(h.journal, fmt.Sprintf("%5.1fs ", time.Since(h.began).Seconds())+fmt.Sprintf(format, args...))
}

func (h *historyRun) violate(kind, format string, args ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.violations[kind] = append(h.violations[kind], fmt.Sprintf(format, args...))
}

func (h *historyRun) report() {
	for _, kind := range slices.Sorted(maps.Keys(h.violations)) {
		h.servers.count("histories that violate: " + kind)
		slices.Sort(h.violations[kind])
		h.T.Errorf("seed %d: %s:\n%s", h.seed, kind, strings.Join(slices.Compact(h.violations[kind]), "\n"))
	}
	if h.T.Failed() {
		h.T.Logf("to run it again: make test-histories SEED=%d HISTORIES=1\n%s", h.seed, strings.Join(h.journal, "\n"))
	}
}

func (h *historyRun) run(group string) {
	d := newDice(uint64(h.seed))
	h.rollouts, h.assumesNewer = newRollouts(d.fork()), d.percent(75)
	isValid := func(crd *fixture.CRD) bool {
		if validate.Spec(h.Ctx, &crd.Spec) != nil {
			return false // only to spare the server
		}
		_, err := h.CRDs.Create(h.Ctx, crd, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.True(h.T, err == nil || apierrors.IsInvalid(err), "%v", err)
		return err == nil
	}
	plurals := []string{"widgets", "sprockets", admittedPlural}
	d.Shuffle(len(plurals), reflect.Swapper(plurals))
	for _, plural := range plurals[:oneOf(d, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3)] {
		k := &kindRun{historyRun: h, script: newScript(d.fork(), plural+"."+group, h.rollouts, h.servers.conversion, isValid)}
		k.ledger.objects, k.ledger.replaced = map[string]map[string]ledgerValue{}, sets.New[[2]string]()
		h.kinds = append(h.kinds, k)
	}
	defer func() {
		for _, k := range h.kinds {
			_ = h.CRDs.Delete(context.Background(), k.script.name, metav1.DeleteOptions{}) // it may never have been made
		}
	}()
	h.installFirst(d.fork())
	// After a violation the ledger no longer knows what the objects should hold.
	for release := 1; release < len(h.rollouts) && len(h.violations) == 0; release++ {
		h.rollOut(d.fork(), release)
		if len(h.violations) == 0 && slices.ContainsFunc(h.kinds, func(k *kindRun) bool { return len(k.acceptedLosses) > 0 }) {
			h.restore(d.fork())
			break
		}
	}
	h.checkRefusals()
}

func (h *historyRun) installFirst(d dice) {
	var ours, theirs []*fixture.CRD
	for _, k := range h.kinds {
		first := k.script.releases[0].crd.DeepCopy()
		h.note("release 1 of %s (another tool's %t, storedVersions trimmed by hand %t):\n%s",
			first.Name, k.script.foreign, k.script.trimmed, describeSpec(&first.Spec))
		if k.script.trimmed {
			storeAt(first.Spec.Versions, 0)
		}
		if k.script.foreign {
			theirs = append(theirs, first)
		} else {
			ours = append(ours, first)
		}
	}
	h.Install("another-tool", theirs...)
	if len(ours) > 0 {
		h.command(h.World, "apply", "-f", h.File("release-1.yaml", fixture.YAML(ours...)))
	}
	for _, k := range h.kinds {
		k.storeObjects(d.fork(), 0, 4)
		if first := k.script.releases[0].crd; k.script.trimmed {
			h.Overwrite("another-tool", first)
			patch := fmt.Sprintf(`{"status": {"storedVersions": [%q]}}`, storageOf(&first.Spec).Name)
			_, err := h.CRDs.Patch(h.Ctx, first.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
			require.NoError(h.T, err)
		}
	}
	for _, k := range h.kinds {
		k.readAll(k.awaitServers())
	}
}

// awaitServers returns the live spec, once both servers write under it.
func (k *kindRun) awaitServers() *crdSpec {
	live := k.CRD(k.script.name)
	k.servers.canary.await(k.World, live)
	return &live.Spec
}

func (k *kindRun) checkLosses(u *crdUpdate) {
	for _, lost := range k.ledger.losses {
		if u.isNotOurs(lost) {
			continue
		}
		switch kind := u.violation(lost); {
		case kind == "":
			k.servers.count(sawAcceptedLoss)
			k.acceptedLosses = append(k.acceptedLosses, lost)
		case u.window(kind, lost) != "":
			k.servers.count("in the window: " + u.window(kind, lost))
		default:
			k.violate(kind, "%s: %s", k.script.name, lost)
			k.lostStoredValue = k.lostStoredValue || !lost.recent
		}
	}
}

// checkRefusals leaves out dry runs, which are how the product asks what the API server would take.
func (h *historyRun) checkRefusals() {
	requests, err := h.Requests(h.Ctx, h.Name)
	require.NoError(h.T, err)
	for _, request := range requests {
		isOurs := slices.ContainsFunc(h.kinds, func(k *kindRun) bool { return request.Name == k.script.name })
		if isOurs && request.IsWrite() && request.Code == http.StatusUnprocessableEntity {
			h.violate(specRefused, "%s %s was answered %d", request.Verb, request.URI, request.Code)
		}
	}
}

func compactJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// describeSpec gives each version a line.
func describeSpec(spec *crdSpec) string {
	lines := []string{fmt.Sprintf("    conversion webhook: %t", hasWebhook(spec))}
	for _, version := range spec.Versions {
		lines = append(lines, "    "+compactJSON(version))
	}
	return strings.Join(lines, "\n")
}
