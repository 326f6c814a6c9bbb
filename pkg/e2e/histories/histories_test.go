package histories

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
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
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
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
	sawNewerSource  = "quiet updates from a newer source that ended "
	sawEnding       = "updates that ended "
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
		for _, what := range []string{sawLaggingWrite, sawHeldWrite, sawPrediction, sawAcceptedLoss, sawEnding + "Current", sawEnding + "Blocked"} {
			assert.Positive(t, servers.tally[what], "there were no %s, so that went untested", what)
		}
	}
}

// tryHistory returns false if its violations prove nothing, because an API server was too far behind.
func tryHistory(w *world.World, servers *historyServers, seed, attempt int) (isFinal bool) {
	w.Bundles = w.T.TempDir()
	h := &historyRun{World: w, servers: servers, seed: seed, began: time.Now(), violations: map[string][]string{}}
	h.ledger.objects = map[string]map[string]ledgerValue{}
	isFinal = true
	defer func() {
		if isFinal {
			h.report()
		}
	}()
	h.run(fmt.Sprintf("seed%d-%d.example.com", seed, attempt))
	if len(h.violations) == 0 || !servers.canary.wasLateSince(h.updateBegan) {
		return true
	}
	h.note("an API server was more than %s behind during this update", promisedLag)
	if h.lostStoredValue || attempt == maxAttempts {
		return true
	}
	w.T.Logf("seed %d runs again, since an API server was more than %s behind: %v", seed, promisedLag, h.violations)
	return false
}

// historyRun is one CRD's way through its releases.
type historyRun struct {
	*world.World
	servers *historyServers
	seed    int
	began   time.Time
	script  *script
	ledger  ledger
	created int
	editing sync.Map

	updateBegan time.Time
	// lostStoredValue is about a value from before the update, which no lag excuses.
	lostStoredValue bool

	mutex      sync.Mutex
	journal    []string
	violations map[string][]string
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
	h.script = newScript(d.fork(), group, h.servers.conversion, func(crd *fixture.CRD) bool {
		_, err := h.CRDs.Create(h.Ctx, crd, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.True(h.T, err == nil || apierrors.IsInvalid(err), "%v", err)
		return err == nil
	})
	defer func() { _ = h.CRDs.Delete(context.Background(), h.script.name, metav1.DeleteOptions{}) }() // it may never have been made
	h.installFirst(d.fork())
	// After a violation the ledger no longer knows what the objects should hold.
	for release := 1; release < len(h.script.releases) && len(h.violations) == 0; release++ {
		if release > 1 {
			h.storeObjects(d.fork(), release-1, 1)
		}
		h.update(d.fork(), release)
	}
	h.checkRefusals()
}

func (h *historyRun) installFirst(d dice) {
	first := h.script.releases[0].crd
	h.note("release 1 (another tool's %t, storedVersions trimmed by hand %t):\n%s", h.script.foreign, h.script.trimmed, describeSpec(&first.Spec))
	if h.script.foreign {
		earlier := first.DeepCopy()
		if h.script.trimmed {
			storeAt(earlier.Spec.Versions, 0)
		}
		h.Install("another-tool", earlier)
	} else {
		h.command("apply", "-f", h.File("release-1.yaml", fixture.YAML(first)))
	}
	h.storeObjects(d, 0, 4)
	if h.script.trimmed {
		h.Overwrite("another-tool", first)
		patch := fmt.Sprintf(`{"status": {"storedVersions": [%q]}}`, storageOf(&first.Spec).Name)
		_, err := h.CRDs.Patch(h.Ctx, first.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		require.NoError(h.T, err)
	}
	h.readAll(h.awaitServers())
}

// awaitServers returns the live spec, once both servers write under it.
func (h *historyRun) awaitServers() *crdSpec {
	live := h.CRD(h.script.name)
	h.servers.canary.await(h.World, live)
	return &live.Spec
}

func (h *historyRun) update(d dice, release int) {
	next := h.script.releases[release]
	h.updateBegan = time.Now()
	u := &crdUpdate{converted: h.script.converted, before: &h.CRD(h.script.name).Spec, source: &next.crd.Spec}
	h.note("release %d:\n%s", release+1, describeSpec(u.source))
	args := []string{"-f", h.File(fmt.Sprintf("release-%d.yaml", release+1), fixture.YAML(next.crd)), "--adopt", "IfUnclaimed"}
	if h.seed%4 != 0 && h.servers.hasNewFlags {
		args = append(args, "--assume-newer")
	}
	u.plans = []world.PrintedRun{h.command("plan", args...)}
	if next.accept {
		u.accepted = u.plans[0].AcceptLines()
	}
	for _, id := range u.accepted {
		args = append(args, "--accept", h.script.name+"="+id)
	}
	backup := ""
	if len(u.accepted) > 0 {
		u.plans = append(u.plans, h.command("plan", args...))
		if h.servers.hasNewFlags {
			backup = filepath.Join(h.Bundles, fmt.Sprintf("backup-%d.yaml", release+1))
			args = append(args, "--backup", backup)
		}
	}

	h.ledger.beginUpdate()
	stopClients := h.startClients(d, release, u)
	defer stopClients()
	result := h.command("apply", args...)
	u.after = h.awaitServers()
	stopClients()
	h.note("the live spec:\n%s", describeSpec(u.after))
	h.servers.count(sawEnding + cmp.Or(result.State, "in an error"))

	h.checkPrediction(u.plans[len(u.plans)-1], result)
	h.readAll(u.after)
	if backup != "" {
		u.backup = h.readBackup(backup)
	}
	h.checkLosses(u)
	h.checkNotHeldNeedlessly(u, result, release)
}

// command runs plan or apply.
func (h *historyRun) command(name string, args ...string) world.PrintedRun {
	h.note("crd-manager %s %s", name, strings.ReplaceAll(strings.Join(args, " "), h.Bundles+"/", ""))
	result := h.Exec(h.UserKubeconfig, "", world.Binary, append([]string{name, "-o", "json"}, args...)...)
	h.note("exit %d: %s\n%s", result.Code, strings.Join(strings.Fields(result.Stdout), " "), result.Stderr)
	var printed struct{ CRDs []world.PrintedRun }
	if err := json.Unmarshal([]byte(result.Stdout), &printed); err != nil || len(printed.CRDs) != 1 || result.Code > 1 {
		h.violate(commandFailed, "%s exited %d: %s", name, result.Code, result.Stderr)
		return world.PrintedRun{}
	}
	if printed.CRDs[0].State == "Rejected" {
		h.violate(specRefused, "%s says Rejected of a source that the API server takes", name)
	}
	return printed.CRDs[0]
}

func (h *historyRun) checkPrediction(plan, result world.PrintedRun) {
	// A plan cannot know what clients will write, nor what a webhook that is not in use yet will answer.
	if h.ledger.disturbed || len(h.violations[commandFailed]) > 0 || h.script.converted && len(plan.UncheckedVersions) > 0 {
		return
	}
	h.servers.count(sawPrediction)
	if plan.State != result.State || plan.Ready != result.Ready {
		h.violate(planWasWrong, "plan said %s (ready %t), and apply ended %s (ready %t)", plan.State, plan.Ready, result.State, result.Ready)
	}
}

func (h *historyRun) checkLosses(u *crdUpdate) {
	for _, lost := range h.ledger.losses {
		if u.isNotOurs(lost) {
			continue
		}
		switch kind := u.violation(lost); {
		case kind == "":
			h.servers.count(sawAcceptedLoss)
		case kind == valueChanged && u.wasNeverStored(lost.ledgerValue):
			h.servers.count("defaults that a write during the update showed and did not store")
		default:
			h.violate(kind, "%s", lost)
			h.lostStoredValue = h.lostStoredValue || !lost.recent
		}
	}
}

// checkRefusals leaves out dry runs, which are how the product asks what the API server would take.
func (h *historyRun) checkRefusals() {
	requests, err := h.Requests(h.Ctx, h.Name)
	require.NoError(h.T, err)
	for _, request := range requests {
		if request.Name == h.script.name && request.IsWrite() && request.Code == http.StatusUnprocessableEntity {
			h.violate(specRefused, "%s %s was answered %d", request.Verb, request.URI, request.Code)
		}
	}
}

func (h *historyRun) readBackup(path string) map[string][]map[string]any {
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) { // no harm, no file
		require.NoError(h.T, err)
	}
	saved := map[string][]map[string]any{}
	for document := range strings.SplitSeq("\n"+string(text), "\n---\n") {
		if object := (&unstructured.Unstructured{Object: fixture.Content(document)}); object.GetName() != "" {
			content := h.shownBy(object).content
			saved[object.GetName()] = append(saved[object.GetName()], content)
			h.note("the backup has %s at %s: %s", object.GetName(), object.GetAPIVersion(), compactJSON(content))
		}
	}
	return saved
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
