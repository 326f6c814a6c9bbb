package histories

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// The values of --remove-after. A short wait is over by the time that the servers have caught up with the Switch.
const noWait, shortWait, longWait, endlessWait = "0s", "1s", "1h", "never"

// rollout is what a seed decides of one release, for all its CRDs.
type rollout struct {
	labels map[string]string
	// goesBack means that the files are those of the release before the last.
	goesBack bool
	// busy clients write new values during the update. Others only write back what they read.
	busy bool
	wait string
	// isOverwritten and waitEnds each add a run of apply, in that order.
	isOverwritten, waitEnds bool
}

func newRollouts(d dice) []rollout {
	rollouts, areNumbered := make([]rollout, oneOf(d, 2, 3)), d.percent(40)
	for i := range rollouts {
		rollouts[i] = rollout{
			goesBack: i == 2 && d.percent(45), isOverwritten: d.percent(30), waitEnds: d.percent(50), busy: d.percent(60),
			wait: oneOf(d, noWait, noWait, noWait, noWait, noWait, noWait, longWait, longWait, longWait, endlessWait),
		}
		if areNumbered {
			rollouts[i].labels = map[string]string{"app.kubernetes.io/version": fmt.Sprintf("1.%d.0", i)}
		}
	}
	return rollouts
}

// printedCRD is what plan and apply print of one CRD.
type printedCRD struct {
	world.PrintedCRD
	Kept []v1alpha1.Kept
}

// keptFor returns the ids of what the CRD keeps for one of the reasons.
func (p printedCRD) keptFor(reasons ...v1alpha1.KeptReason) (ids []string) {
	for _, kept := range p.Kept {
		if slices.Contains(reasons, kept.Reason) {
			ids = append(ids, kept.ID)
		}
	}
	return ids
}

// applyRun is one apply of a release, or two if the first is killed.
type applyRun struct {
	release int
	wait    string
	// args are those of plan too.
	args []string
	// updates are in the order of the kinds.
	updates []*crdUpdate
	// isDisturbed means that clients changed values meanwhile, so that plan could not know the end.
	isDisturbed bool
}

func (a *applyRun) has(matches func(printedCRD) bool) bool {
	return slices.ContainsFunc(a.updates, func(u *crdUpdate) bool { return matches(u.result) })
}

func (h *historyRun) rollOut(d dice, release int) {
	rollout := h.rollouts[release]
	for _, file := range h.backupFiles() {
		require.NoError(h.T, os.Remove(file))
	}
	var crds []*fixture.CRD
	for _, k := range h.kinds {
		if release > 1 {
			k.storeObjects(d.fork(), release-1, 1)
		}
		k.ledger.replaced.Clear()
		crds = append(crds, k.script.releases[release].crd)
		h.note("release %d of %s (a rollback %t):\n%s", release+1, k.script.name, rollout.goesBack, describeSpec(&crds[len(crds)-1].Spec))
	}
	if rollout.goesBack {
		h.servers.count(sawRollback)
	}
	args := []string{"-f", h.File(fmt.Sprintf("release-%d.yaml", release+1), fixture.YAML(crds...)), "--adopt", "IfUnclaimed"}
	if h.assumesNewer {
		args = append(args, "--assume-newer")
	}
	last := h.plan(&applyRun{release: release, args: args}, rollout.wait)
	h.acceptFindings(last)
	h.apply(d.fork(), last)

	overwrites := h.overwritesAfter(d.fork(), last)
	if rollout.isOverwritten && isAnySet(overwrites) && len(h.violations) == 0 {
		last = h.plan(last, rollout.wait)
		h.overwrite(last, overwrites)
		h.apply(d.fork(), last)
	}
	isWaiting := last.has(func(p printedCRD) bool { return len(p.keptFor(v1alpha1.KeptWaiting)) > 0 })
	if rollout.waitEnds && isWaiting && len(h.violations) == 0 {
		h.servers.count(sawEndOfWait)
		h.apply(d.fork(), h.plan(last, shortWait))
	}
}

// plan begins another run, with the files and the accepted findings of the last.
func (h *historyRun) plan(last *applyRun, wait string) *applyRun {
	h.updateBegan = time.Now()
	a := &applyRun{release: last.release, wait: wait, args: last.args}
	for i, k := range h.kinds {
		u := &crdUpdate{converted: k.script.converted, before: &h.CRD(k.script.name).Spec}
		u.source = fixture.Stored(k.script.releases[a.release].crd)
		if last.updates != nil {
			u.accepted = last.updates[i].accepted
		}
		a.updates = append(a.updates, u)
	}
	h.addPlan(a)
	return a
}

func (h *historyRun) addPlan(a *applyRun) {
	printed := h.command(h.World, "plan", slices.Concat(a.args, []string{"--remove-after", a.wait})...)
	for i, k := range h.kinds {
		a.updates[i].plans = append(a.updates[i].plans, printed[k.script.name])
	}
}

func (h *historyRun) acceptFindings(a *applyRun) {
	count := len(a.args)
	for i, k := range h.kinds {
		release, u := k.script.releases[a.release], a.updates[i]
		if release.accept {
			u.accepted = u.plans[0].AcceptLines()
		}
		if release.accept && release.closes {
			u.accepted = append(u.accepted, u.plans[0].keptFor(v1alpha1.KeptFreeForm)...)
		}
		for _, id := range u.accepted {
			a.args = append(a.args, "--accept", k.script.name+"="+id)
		}
	}
	if len(a.args) > count {
		h.addPlan(a)
	}
}

// apply runs the command while clients write, and judges what it has done.
func (h *historyRun) apply(d dice, a *applyRun) {
	var stops []func()
	stopClients := func() {
		for _, stop := range stops {
			stop()
		}
	}
	defer stopClients()
	for i, k := range h.kinds {
		k.ledger.beginUpdate()
		// Until the repair is in force, a write would lose values by the other writer's doing.
		if clients := d.fork(); a.updates[i].overwrite == nil && len(a.updates[i].lastPlan().Steps) > 0 {
			stops = append(stops, k.startClients(clients, a.release, a.updates[i]))
		}
	}
	printed := h.applyUnlessKilled(d.fork(), a)
	if printed == nil {
		printed = h.command(h.World, "apply", h.applyArgs(a)...)
	}
	for i, k := range h.kinds {
		a.updates[i].result, a.updates[i].after = printed[k.script.name], k.awaitServers()
	}
	stopClients()
	a.isDisturbed = slices.ContainsFunc(h.kinds, func(k *kindRun) bool { return k.ledger.disturbed })

	h.checkPrediction(a)
	for i, k := range h.kinds {
		u := a.updates[i]
		h.note("the live spec of %s:\n%s", k.script.name, describeSpec(u.after))
		h.servers.count(sawEnding + cmp.Or(u.result.State, "in an error"))
		k.readAll(u.after)
		if !compat.Equal(u.before, u.after) {
			k.tryWriteBacks()
		}
		u.backup = k.readBackups()
		k.checkLosses(u)
		k.checkRunningRelease(d.fork(), a, u)
		k.checkValidation(d.fork(), u, u.after)
		k.checkEnd(a, u)
	}
}

// applyArgs name a new backup file each time.
func (h *historyRun) applyArgs(a *applyRun) []string {
	h.applies++
	backup := filepath.Join(h.Bundles, fmt.Sprintf("backup-%02d.yaml", h.applies))
	return slices.Concat(a.args, []string{"--remove-after", a.wait, "--backup", backup})
}

// command runs plan or apply, and returns what it prints of each CRD. That is nil if the world's context has ended it.
func (h *historyRun) command(w *world.World, name string, args ...string) map[string]printedCRD {
	h.note("crd-manager %s %s", name, strings.ReplaceAll(strings.Join(args, " "), h.Bundles+"/", ""))
	result := w.Exec(w.UserKubeconfig, "", world.Binary, append([]string{name, "-o", "json"}, args...)...)
	h.note("exit %d: %s\n%s", result.Code, strings.Join(strings.Fields(result.Stdout), " "), result.Stderr)
	if w.Ctx.Err() != nil {
		return nil
	}
	var printed struct{ CRDs []printedCRD }
	if err := json.Unmarshal([]byte(result.Stdout), &printed); err != nil || len(printed.CRDs) == 0 || result.Code > 1 {
		h.violate(commandFailed, "%s exited %d: %s", name, result.Code, result.Stderr)
	}
	byName := map[string]printedCRD{}
	for _, crd := range printed.CRDs {
		if byName[crd.Name] = crd; crd.State == "Rejected" {
			h.violate(specRefused, "%s says Rejected of %s, whose source the API server takes", name, crd.Name)
		}
	}
	return byName
}

// checkPrediction goes by the plan from before an overwrite too, since that must not change the end.
func (h *historyRun) checkPrediction(a *applyRun) {
	// A plan cannot know what clients will write, nor what a webhook that is not in use yet will answer.
	isUnchecked := func(u *crdUpdate) bool { return u.converted && len(u.lastPlan().UncheckedVersions) > 0 }
	// Nor that another writer will move the storage of a release that cannot start, or undo what a spent accept let through.
	isSwitchedByOthers := func(u *crdUpdate) bool {
		return u.overwrite != nil && (storageOf(u.overwrite).Name != storageOf(u.before).Name || len(u.accepted) > 0)
	}
	if a.isDisturbed || len(h.violations[commandFailed]) > 0 ||
		slices.ContainsFunc(a.updates, isUnchecked) || slices.ContainsFunc(a.updates, isSwitchedByOthers) {
		return
	}
	for _, u := range a.updates {
		h.servers.count(sawPrediction)
		if plan, result := u.lastPlan(), u.result; plan.State != result.State || plan.Ready != result.Ready {
			h.violate(planWasWrong, "%s: plan said %s (ready %t), and apply ended %s (ready %t)",
				result.Name, plan.State, plan.Ready, result.State, result.Ready)
		}
	}
}

func (u *crdUpdate) lastPlan() printedCRD { return u.plans[len(u.plans)-1] }

func (h *historyRun) backupFiles() []string {
	files, err := filepath.Glob(filepath.Join(h.Bundles, "backup-*.yaml"))
	require.NoError(h.T, err)
	return files
}

func (k *kindRun) readBackups() map[string][]map[string]any {
	saved := map[string][]map[string]any{}
	for _, file := range k.backupFiles() {
		text, err := os.ReadFile(file)
		require.NoError(k.T, err)
		for document := range strings.SplitSeq("\n"+string(text), "\n---\n") {
			object := &unstructured.Unstructured{}
			// A run that was killed may have written half a document.
			if yaml.Unmarshal([]byte(document), &object.Object) == nil && object.GetKind() == fixture.Kind(k.script.name) {
				content := k.shownBy(object).content
				saved[object.GetName()] = append(saved[object.GetName()], content)
				k.note("the backup has %s %s at %s: %s", object.GetKind(), object.GetName(), object.GetAPIVersion(), compactJSON(content))
			}
		}
	}
	return saved
}
