package histories

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/restore"
)

// restore undoes a release's accepted losses, after edits. The history ends with it, since its CRDs are then ahead of every source.
func (h *historyRun) restore(d dice) {
	for _, k := range h.kinds {
		for _, name := range k.ledger.names() {
			k.editOneValue(d.fork(), name)
		}
		k.readAll(&h.CRD(k.script.name).Spec)
		k.ledger.beginUpdate()
	}

	var failed []restore.Problem
	for _, file := range slices.Backward(h.backupFiles()) {
		result := h.Exec(h.UserKubeconfig, "", world.Binary, "restore", "-o", "json", file)
		h.note("restore: exit %d: %s\n%s", result.Code, strings.Join(strings.Fields(result.Stdout), " "), result.Stderr)
		var report restore.Report
		// A run that was killed may have left half a backup, and then went no further.
		if json.Unmarshal([]byte(result.Stdout), &report) != nil && !regexp.MustCompile("cut short|holds no object").MatchString(result.Stderr) {
			h.violate(commandFailed, "restore exited %d: %s", result.Code, result.Stderr)
		}
		for _, outcome := range report.Backups {
			failed = append(failed, outcome.Failed...)
			if outcome.Error != "" {
				h.violate(commandFailed, "restore stopped at %s: %s", outcome.CRD, outcome.Error)
			}
		}
	}

	for _, k := range h.kinds {
		live := k.awaitServers()
		h.note("the live spec of %s:\n%s", k.script.name, describeSpec(live))
		k.readAll(live)
		k.checkEditsStay(live)
		k.checkValuesAreBack(live, failed)
	}
}

// editOneValue gives one scalar of an object another value, away from its lists and from what it has lost.
func (k *kindRun) editOneValue(d dice, name string) {
	client := objectClient{kindRun: k, dice: d, version: oneOf(d, servedOf(k.CRD(k.script.name).Spec.Versions)...)}
	object, err := client.resource().Get(k.Ctx, name, metav1.GetOptions{})
	if err != nil {
		return
	}
	spec, other := k.shownBy(object).content, k.shownBy(client.newObject(name)).content
	isEdited := false
	eachLeaf(nil, other, func(path valuePath, value any) {
		was, found := path.find(spec)
		isScalar := !slices.Contains([]reflect.Kind{reflect.Map, reflect.Slice, reflect.Invalid}, reflect.ValueOf(was).Kind())
		isNearLoss := slices.ContainsFunc(k.acceptedLosses, func(lost loss) bool { return lost.path.isNear(path) })
		if found && isScalar && !isEdited && path[0] == "spec" && len(path) > 1 && !path.isInList() && !isNearLoss &&
			!reflect.DeepEqual(was, value) {
			parent, _ := path[:len(path)-1].find(spec)
			parent.(map[string]any)[path[len(path)-1].(string)], isEdited = value, true
		}
	})
	object.SetLabels(map[string]string{"edit": "after-the-loss"})
	// A write through one version may prune what another shows. That would be the client's doing.
	if _, err := client.resource().Update(k.Ctx, object, metav1.UpdateOptions{}); err == nil && isEdited {
		k.servers.count(sawLaterEdit)
	}
}

// checkEditsStay lets a value change only where it was a default, which nobody has set.
func (k *kindRun) checkEditsStay(live *crdSpec) {
	u := &crdUpdate{converted: k.script.converted}
	for _, lost := range k.ledger.losses {
		isDefault := func(v crdVersion) bool { return u.pathIn(live, v, lost.ledgerValue).isDefault(v, lost.value) }
		_, isList := lost.value.([]any) // an empty one, which gets its items back
		if !isList && !slices.ContainsFunc(live.Versions, isDefault) {
			k.violate(editUndone, "%s: %s", k.script.name, lost)
		}
	}
}

func (k *kindRun) checkValuesAreBack(live *crdSpec, failed []restore.Problem) {
	u, versions := &crdUpdate{converted: k.script.converted}, slices.Clone(live.Versions)
	for _, release := range k.script.releases {
		versions = append(versions, release.crd.Spec.Versions...)
	}
	for _, lost := range k.acceptedLosses {
		isBack := slices.ContainsFunc(k.lastRead, func(object *unstructured.Unstructured) bool {
			return object.GetName() == lost.object && lost.path.holds(k.shownBy(object).content, lost.value)
		})
		isRefused := slices.ContainsFunc(failed, func(problem restore.Problem) bool {
			return problem.Object == "default/"+lost.object && regexp.MustCompile("nvalid|webhook drops").MatchString(problem.Reason)
		})
		// A write through a version stores that version's default, which is then a value like any other.
		hasDefault := func(v crdVersion) bool {
			return slices.ContainsFunc(k.lastRead, func(object *unstructured.Unstructured) bool {
				holder := lost.ledgerValue // the default may be an empty object in place of the one that held the value
				now, found := holder.path.find(k.shownBy(object).content)
				for !found && len(holder.path) > 1 {
					holder.path = holder.path[:len(holder.path)-1]
					now, found = holder.path.find(k.shownBy(object).content)
				}
				found = found && (len(holder.path) == len(lost.path) || reflect.DeepEqual(now, map[string]any{}))
				isDefault := found && u.pathIn(live, v, holder).isDefault(v, now)
				return isDefault && object.GetName() == lost.object && v.Name != storageOf(live).Name
			})
		}
		switch {
		case isBack:
			k.servers.count(sawRestored)
		case k.ledger.wasReplaced(lost):
			k.servers.count("not restored: values whose spec or status a client has replaced")
		case slices.ContainsFunc(versions, hasDefault):
			k.servers.count("not restored: values in whose place a client has stored another version's default")
		case isRefused:
			k.servers.count("not restored: values that validation or the webhook refuses, and restore names")
		default:
			k.violate(notRestored, "%s: %s", k.script.name, lost)
		}
	}
}
