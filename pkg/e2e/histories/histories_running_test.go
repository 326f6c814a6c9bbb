package histories

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/probe"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// hold is why an earlier release may still be running after an apply.
type hold string

const (
	notHeld hold = ""
	// While the new release cannot start, every write of the running one must pass as it did.
	cannotStart hold = "cannot start"
	// After the Switch, new types and validation may refuse a write, but nothing may be pruned or unserved.
	isBlocked hold = "is blocked"
	waits     hold = "waits"
)

// hold goes by what the commands said. If clients have changed values, plan must have said it too: a
// value that comes between two CRDs' writes can hold only the second.
func (a *applyRun) hold(u *crdUpdate) hold {
	holds := func(matches func(printedCRD) bool) bool {
		return a.has(matches) && (!a.isDisturbed || slices.ContainsFunc(a.updates, func(u *crdUpdate) bool { return matches(u.lastPlan()) }))
	}
	switch {
	case holds(func(p printedCRD) bool { return !p.Ready }):
		return cannotStart
	case holds(holdsRemove) || u.result.State == "Ahead":
		return isBlocked
	case a.wait == longWait || a.wait == endlessWait:
		return waits
	}
	return notHeld
}

func holdsRemove(p printedCRD) bool {
	return p.Reason == v1alpha1.ReasonObjectsHarmed || p.Reason == v1alpha1.ReasonOlderSource
}

// clientWrite is a write of an object's spec or status that the API server took.
type clientWrite struct {
	field        string
	sent, stored shown
}

// checkRunningRelease demands that all which could be written before the apply is still stored, while the release
// is held. It judges the clients' writes, and dry runs of new objects by each earlier release.
func (k *kindRun) checkRunningRelease(d dice, a *applyRun, u *crdUpdate) {
	hold := a.hold(u)
	if hold == notHeld || hold != cannotStart && u.dropsVersionAtSwitch(a.isDisturbed) {
		return
	}
	writes := u.writes
	for _, release := range k.script.releases[:a.release] {
		for _, version := range servedOf(release.versions) {
			switch {
			case !serves(u.before, version.Name):
			case !serves(u.after, version.Name):
				k.violate(takenWhileHeld, "%s no longer serves %s, although the release %s", k.script.name, version.Name, hold)
			default:
				writes = append(writes, objectClient{kindRun: k, dice: d.fork(), version: version}.dryRuns(u, hold)...)
			}
		}
	}
	for _, write := range writes {
		k.servers.count(sawHeldProbe + string(hold))
		eachLeaf(nil, map[string]any{write.field: write.sent.content[write.field]}, func(path valuePath, value any) {
			known := ledgerValue{path: path, value: value, version: write.sent.version}
			if !path.holds(write.stored.content, value) && u.wasStored(known) && (hold == cannotStart || !u.goesAtSwitch(known)) {
				k.violate(takenWhileHeld, "%s prunes %s of a write at %s, although the release %s", k.script.name, path, known.version, hold)
			}
		})
	}
}

// dryRuns returns those that the API server takes, of writes that were valid before the update.
func (c objectClient) dryRuns(u *crdUpdate, hold hold) (writes []clientWrite) {
	dryRun, schema := []string{metav1.DryRunAll}, probe.Of(u.before, c.version.Name)
	hadSubresource := versionIn(u.before, c.version.Name).Subresources != nil
	hasSubresource := versionIn(u.after, c.version.Name).Subresources != nil
	if hold == cannotStart && hadSubresource != hasSubresource {
		c.violate(takenWhileHeld, "%s has another status subresource at %s, although the release %s", c.script.name, c.version.Name, hold)
	}
	for range 3 {
		object := c.newObject("probe")
		if !schema.Accepts(object.Object) {
			continue
		}
		stored, err := c.resource().Create(c.Ctx, object, metav1.CreateOptions{DryRun: dryRun})
		if err != nil {
			if hold == cannotStart || !apierrors.IsInvalid(err) {
				c.violate(takenWhileHeld, "%s refuses %s, although the release %s: %v", c.script.name, compactJSON(object), hold, err)
			}
			continue
		}
		writes = append(writes, clientWrite{field: "spec", sent: c.shownBy(object), stored: c.shownBy(stored)})
		if hasSubresource {
			stored = c.dryRunOfStatus(object)
		}
		if stored != nil {
			writes = append(writes, clientWrite{field: "status", sent: c.shownBy(object), stored: c.shownBy(stored)})
		}
	}
	return writes
}

// dryRunOfStatus gives a stored object the status of another. It returns nil if that fails, as the rest of the object may make it.
func (c objectClient) dryRunOfStatus(from *unstructured.Unstructured) *unstructured.Unstructured {
	i := slices.IndexFunc(c.lastRead, func(object *unstructured.Unstructured) bool { return object.GetAPIVersion() == from.GetAPIVersion() })
	if i < 0 {
		return nil
	}
	object := c.lastRead[i].DeepCopy()
	object.Object["status"] = from.Object["status"]
	stored, _ := c.resource().UpdateStatus(c.Ctx, object, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	return stored
}

// wasStored reports whether a write of the value would have been stored before the update.
func (u *crdUpdate) wasStored(known ledgerValue) bool {
	return serves(u.before, known.version) && u.keeps(u.before, *versionIn(u.before, known.version), known) &&
		u.keeps(u.before, storageOf(u.before), known)
}

// dropsVersionAtSwitch is true where values have the wrong type at the new release's version, and their loss is accepted.
// Like a field whose type changes, the old version cannot stay then: its clients would go on writing such values.
func (u *crdUpdate) dropsVersionAtSwitch(mayHaveComeSincePlan bool) bool {
	// The accept of a type covers that change on the way between two versions too.
	isRetyped := slices.ContainsFunc(u.accepted, func(id string) bool { return strings.HasPrefix(id, "TypeChanged:") })
	for _, finding := range u.lastPlan().Findings {
		kind, _, _ := strings.Cut(finding.ID, ":")
		failsClients, isInvalidAt := mayHaveComeSincePlan, map[string]bool{}
		for _, place := range finding.Places {
			isInvalidAt[place.Path] = isInvalidAt[place.Path] || place.Effect == "BecomesInvalid"
		}
		for _, place := range finding.Places {
			failsClients = failsClients || place.Effect == "LosesValue" && isInvalidAt[place.Path]
		}
		if compat.Kind(kind).Moves() && (finding.Accepted || isRetyped && finding.Count > 0) && failsClients && !hasWebhook(u.before) {
			return slices.ContainsFunc(servedOf(u.before.Versions), func(v crdVersion) bool { return !serves(u.after, v.Name) })
		}
	}
	return false
}

// goesAtSwitch is true of a value that goes with its type, or that a webhook drops on the way to the new storage version.
func (u *crdUpdate) goesAtSwitch(known ledgerValue) bool {
	isRetyped := slices.ContainsFunc(u.accepted, func(id string) bool {
		kind, subject, _ := strings.Cut(id, ":")
		return (kind == "TypeChanged" || kind == "FieldTyped") && known.path.isUnder(subject)
	})
	storage := storageOf(u.after)
	nodes, _ := u.pathIn(u.after, storage, known).declared(storage)
	// The API server lets no int-or-string keep the keys of the object that the field was.
	isEmptied := nodes[len(nodes)-1].XIntOrString
	isDropped := u.converted && storage.Name != storageOf(u.before).Name && !u.keeps(u.source, storageOf(u.source), known)
	return known.value == nil || isRetyped || isEmptied || isDropped
}
