// Package marks reads and writes what tools leave in a CRD's metadata: their claims, the markers
// against pruning, and crd-manager's own record. It does no I/O.
package marks

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FieldManager is the name under which crd-manager writes.
const FieldManager = "crd-manager"

const (
	ownPrefix = "crdmanager.cattle.io/"

	helmName       = "meta.helm.sh/release-name"
	helmNamespace  = "meta.helm.sh/release-namespace"
	managedBy      = "app.kubernetes.io/managed-by"
	fluxKustomize  = "kustomize.toolkit.fluxcd.io/"
	fluxHelm       = "helm.toolkit.fluxcd.io/"
	argoTrackingID = "argocd.argoproj.io/tracking-id"
	objectSet      = "objectset.rio.cattle.io/"
)

// isClaimMark reports whether a label or annotation says who installed the CRD.
func isClaimMark(key string) bool {
	switch key {
	case helmName, helmNamespace, argoTrackingID,
		fluxKustomize + "name", fluxKustomize + "namespace", fluxHelm + "name", fluxHelm + "namespace":
		return true
	}
	return isOLMMark(key) || strings.HasPrefix(key, objectSet) && key != wranglerPrune
}

func isOLMMark(key string) bool {
	return key == "olm.managed" || strings.HasPrefix(key, "olm.owner") || strings.HasPrefix(key, "olm.operatorframework.io/owner-") ||
		strings.HasPrefix(key, "operators.coreos.com/") || strings.HasPrefix(key, "operatorframework.io/installed-alongside-")
}

// Authored returns the labels or annotations that a file's author wrote, without those that it
// picked up in a cluster from which it was exported.
func Authored(marks map[string]string) map[string]string {
	authored := maps.Clone(marks)
	maps.DeleteFunc(authored, func(key, _ string) bool {
		return isClaimMark(key) || strings.HasPrefix(key, ownPrefix) || key == corev1.LastAppliedConfigAnnotation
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

func isAddon(meta *metav1.ObjectMeta) bool {
	return strings.HasSuffix(meta.Annotations[objectSet+"owner-gvk"], "Kind=Addon")
}

// Installer names the tool that claims the CRD, if any. Policies and distributions are not tools.
func Installer(meta *metav1.ObjectMeta) string {
	for _, flux := range []struct{ prefix, kind string }{{fluxHelm, "HelmRelease"}, {fluxKustomize, "Kustomization"}} {
		if name := cmp.Or(meta.Labels[flux.prefix+"name"], meta.Annotations[flux.prefix+"name"]); name != "" {
			return "Flux " + flux.kind + " " + strings.TrimPrefix(meta.Labels[flux.prefix+"namespace"]+"/"+name, "/")
		}
	}
	switch {
	case HelmRelease(meta) != "":
		return HelmRelease(meta)
	case meta.Annotations[argoTrackingID] != "", findManager(meta, "argocd") != "":
		return "Argo CD"
	case slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(meta.Labels)), maps.Keys(meta.Annotations)), isOLMMark):
		return "OLM"
	case isAddon(meta):
		return "add-on " + meta.Annotations[objectSet+"owner-name"]
	case len(meta.OwnerReferences) > 0:
		return meta.OwnerReferences[0].Kind + " " + meta.OwnerReferences[0].Name
	}
	return findManager(meta, "helm-controller")
}

// DropClaims removes every installer's claim.
func DropClaims(meta *metav1.ObjectMeta) {
	if meta.Labels[managedBy] == "Helm" && HelmRelease(meta) != "" {
		delete(meta.Labels, managedBy)
	}
	for _, marks := range []map[string]string{meta.Labels, meta.Annotations} {
		maps.DeleteFunc(marks, func(key, _ string) bool { return isClaimMark(key) })
	}
	meta.OwnerReferences = nil
}

func findManager(meta *metav1.ObjectMeta, prefix string) string {
	for _, entry := range meta.ManagedFields {
		if strings.HasPrefix(entry.Manager, prefix) {
			return entry.Manager
		}
	}
	return ""
}

// IsDistribution reports whether a field manager is a k3s or rke2 server.
func IsDistribution(manager string) bool {
	name, _, onNode := strings.Cut(manager, "@")
	return slices.Contains([]string{"k3s", "rke2", "k3s-supervisor", "rke2-supervisor"}, name) || name == "deploy" && onNode
}

// DistributionWriter returns the field manager of the k3s or rke2 server that wrote the CRD as
// one of its own. A user's add-on file goes through the same server, and does not count.
func DistributionWriter(meta *metav1.ObjectMeta) string {
	for _, entry := range meta.ManagedFields {
		if IsDistribution(entry.Manager) && !isAddon(meta) {
			return entry.Manager
		}
	}
	return ""
}

// SpecWriter returns the field manager that last changed the versions and their schemas. Of
// several that applied the same value, the distribution is preferred.
func SpecWriter(meta *metav1.ObjectMeta) string {
	writer := ""
	for _, entry := range meta.ManagedFields {
		if holds(entry, "versions") && !IsDistribution(writer) {
			writer = entry.Manager
		}
	}
	return writer
}

// Rival returns the field manager, other than ours, that most likely made the latest change.
func Rival(meta *metav1.ObjectMeta) string {
	if writer := SpecWriter(meta); writer != "" && writer != FieldManager {
		return writer
	}
	var latest metav1.ManagedFieldsEntry
	for _, entry := range meta.ManagedFields {
		if entry.Manager != FieldManager && entry.Subresource == "" && !entry.Time.Before(latest.Time) {
			latest = entry
		}
	}
	return latest.Manager
}

// SetByUs reports whether crd-manager is the field manager of a field with this name.
func SetByUs(meta *metav1.ObjectMeta, field string) bool {
	return slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager && holds(entry, field)
	})
}

func holds(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`":`))
}
