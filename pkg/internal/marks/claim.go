// Package marks reads and writes what tools leave in a CRD's metadata: their claims, the markers
// against pruning, and crd-manager's own record. It does no I/O.
package marks

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// FieldManager is the name under which crd-manager writes.
const FieldManager = "crd-manager"

const (
	ownPrefix   = "crdmanager.cattle.io/"
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// Authored returns the labels or annotations that a file's author wrote, without those that it
// picked up in a cluster from which it was exported.
func Authored(marks map[string]string) map[string]string {
	authored := maps.Clone(marks)
	maps.DeleteFunc(authored, func(key, value string) bool {
		mark, found := findMark(key, value)
		return found && !mark.inFiles || strings.HasPrefix(key, ownPrefix) || key == lastApplied
	})
	return authored
}

// HelmRelease names the release that claims the CRD, if any.
func HelmRelease(meta *metav1.ObjectMeta) string {
	if meta.Annotations[helmName] == "" {
		return ""
	}
	return "Helm release " + meta.Annotations[helmNamespace] + "/" + meta.Annotations[helmName]
}

// IsHelm reports whether a field manager is Helm, or Flux's controller for it. Helm goes by the name of its program.
func IsHelm(fieldManager string) bool { return strings.HasPrefix(fieldManager, "helm") }

// HelmClaim returns the release that an object's marks name.
func HelmClaim(meta *metav1.ObjectMeta) (release types.NamespacedName, isClaimed bool) {
	release = types.NamespacedName{Namespace: meta.Annotations[helmNamespace], Name: meta.Annotations[helmName]}
	return release, release.Name != ""
}

// MayJoinHelmRelease reports whether Helm would let a release take an object that exists.
func MayJoinHelmRelease(meta *metav1.ObjectMeta, release types.NamespacedName) bool {
	claim, _ := HelmClaim(meta)
	return claim == release && meta.Labels[managedBy] == "Helm"
}

// WithoutHelmClaim returns a copy that lacks the marks of a Helm release.
func WithoutHelmClaim(meta *metav1.ObjectMeta) *metav1.ObjectMeta {
	without := *meta
	without.Annotations = maps.Clone(meta.Annotations)
	delete(without.Annotations, helmName)
	delete(without.Annotations, helmNamespace)
	return &without
}

// IsOfHelmRelease reports whether the release, given as NAMESPACE/NAME, claims the CRD.
func IsOfHelmRelease(meta *metav1.ObjectMeta, release string) bool {
	return meta.Annotations[helmNamespace]+"/"+meta.Annotations[helmName] == release
}

func isAddon(meta *metav1.ObjectMeta) bool {
	return strings.HasSuffix(meta.Annotations[objectSet+"owner-gvk"], "Kind=Addon")
}

// Installer names the tool that claims the CRD, if any. Policies, k3s and rke2 are not tools.
func Installer(meta *metav1.ObjectMeta) string {
	for i := range installerMarks {
		if tool := installerMarks[i].claimant(meta); tool != "" {
			return tool
		}
	}
	if len(meta.OwnerReferences) > 0 {
		return meta.OwnerReferences[0].Kind + " " + meta.OwnerReferences[0].Name
	}
	return helmController.claimant(meta)
}

// IsReclaimed reports whether a tool claims a CRD whose claims we once dropped. A field manager
// cannot be dropped, so it counts only while it has the schemas.
func IsReclaimed(meta *metav1.ObjectMeta) bool {
	current := *meta
	current.ManagedFields = slices.DeleteFunc(slices.Clone(meta.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && !manages(entry, "spec", "versions")
	})
	return Installer(&current) != ""
}

// DropClaims removes the marks by which installers would find and prune the CRD.
func DropClaims(meta *metav1.ObjectMeta) {
	if meta.Labels[managedBy] == "Helm" && HelmRelease(meta) != "" {
		delete(meta.Labels, managedBy)
	}
	for _, marks := range []map[string]string{meta.Labels, meta.Annotations} {
		maps.DeleteFunc(marks, func(key, value string) bool {
			mark, found := findMark(key, value)
			return found && !mark.stays && (!mark.inFiles || !cameFromSource(meta, key))
		})
	}
	meta.OwnerReferences = nil
}

// findMark returns the table's line for a label or annotation, even one whose empty value claims nothing.
func findMark(key, value string) (*installerMark, bool) {
	for i := range installerMarks {
		if mark := &installerMarks[i]; mark.covers(key, value) {
			return mark, true
		}
	}
	return nil, false
}

func (m *installerMark) covers(key, value string) bool {
	return matches(m.key, key) && matches(cmp.Or(m.value, "*"), value) && !matches(m.except, value)
}

// claimant returns the tool's name if the CRD has this mark.
func (m *installerMark) claimant(meta *metav1.ObjectMeta) string {
	if m.tool == "" {
		return ""
	}
	matched, found := m.find(meta)
	if !found {
		return ""
	}
	name := os.Expand(m.tool, func(key string) string {
		if key == "*" {
			return matched
		}
		return cmp.Or(meta.Labels[key], meta.Annotations[key])
	})
	// A namespace or a kind may be absent.
	return strings.Join(strings.Fields(strings.Replace(name, " /", " ", 1)), " ")
}

func (m *installerMark) find(meta *metav1.ObjectMeta) (matched string, found bool) {
	if m.key != "" {
		return m.findKey(meta)
	}
	for _, owner := range meta.OwnerReferences {
		if matches(m.ownerKind, owner.Kind) {
			return owner.Name, true
		}
	}
	for _, entry := range meta.ManagedFields {
		if matches(m.manager, entry.Manager) ||
			matches(m.specManager, entry.Manager) && (manages(entry, "spec", "names") || manages(entry, "spec", "versions")) {
			return entry.Manager, true
		}
	}
	return "", false
}

func (m *installerMark) findKey(meta *metav1.ObjectMeta) (matched string, found bool) {
	for _, marks := range []map[string]string{meta.Labels, meta.Annotations} {
		for key, value := range marks {
			if m.covers(key, value) && (value != "" || m.value == "*") && !cameFromSource(meta, key) {
				return value, true
			}
		}
	}
	return "", false
}

// cameFromSource reports whether crd-manager copied a label or annotation from a source, in which
// case no installer set it. The field manager outlasts a release, and the record a restore, so
// the record counts here even if it was written for another UID.
func cameFromSource(meta *metav1.ObjectMeta, key string) bool {
	record, _ := ParseRecord(meta.Annotations[v1alpha1.AnnotationRecord])
	return slices.Contains(record.Labels, key) || slices.Contains(record.Annotations, key) ||
		SetByUs(meta, "metadata", "labels", key) || SetByUs(meta, "metadata", "annotations", key)
}

// matches compares text with a pattern of the table. The empty pattern matches nothing.
func matches(pattern, text string) bool {
	if prefix, found := strings.CutSuffix(pattern, "*"); found {
		return strings.HasPrefix(text, prefix)
	}
	if suffix, found := strings.CutPrefix(pattern, "*"); found {
		return strings.HasSuffix(text, suffix)
	}
	return pattern != "" && pattern == text
}
