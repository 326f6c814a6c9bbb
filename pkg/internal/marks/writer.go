package marks

import (
	"bytes"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	smd "sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// IsDistribution reports whether a field manager is a k3s or rke2 server.
func IsDistribution(manager string) bool {
	name, _, onNode := strings.Cut(manager, "@")
	return isSupervisor(manager) || name == "k3s" || name == "rke2" || name == "deploy" && onNode
}

// isSupervisor reports whether a field manager is the part of a server that writes only the
// distribution's own CRDs. Its other names also apply users' add-on files.
func isSupervisor(manager string) bool {
	name, _, _ := strings.Cut(manager, "@")
	return name == "k3s-supervisor" || name == "rke2-supervisor"
}

// IsHelmControllerCRD reports whether the CRD is one of the two that k3s and rke2 share with others.
func IsHelmControllerCRD(name string) bool {
	return name == "helmcharts.helm.cattle.io" || name == "helmchartconfigs.helm.cattle.io"
}

// DistributionWriter returns the field manager of the k3s or rke2 server that wrote the CRD's spec
// as one of its own. The status does not count: k3s runs the API server in its own process, so it
// is the manager of every CRD's status.
func DistributionWriter(meta *metav1.ObjectMeta) string {
	isShipped := IsHelmControllerCRD(meta.Name) || strings.HasSuffix(meta.Name, ".k3s.cattle.io")
	for _, entry := range meta.ManagedFields {
		if (isSupervisor(entry.Manager) || isShipped && IsDistribution(entry.Manager)) && !isAddon(meta) && manages(entry, "spec") {
			return entry.Manager
		}
	}
	return ""
}

// distributionReleases are patterns for the Helm releases by which k3s and rke2 install CRDs.
var distributionReleases = []string{"gateway-api-crd", "traefik-crd", "rke2-*"}

// IsOfDistributionChart reports whether the CRD's Helm release is named like one of k3s or rke2.
// On another cluster, that is a release like any other.
func IsOfDistributionChart(meta *metav1.ObjectMeta) bool {
	return meta.Annotations[helmNamespace] == metav1.NamespaceSystem &&
		slices.ContainsFunc(distributionReleases, func(pattern string) bool { return matches(pattern, meta.Annotations[helmName]) })
}

// SpecWriter returns the field manager that last changed the versions and their schemas. Of
// several that applied the same value, the distribution is preferred.
func SpecWriter(meta *metav1.ObjectMeta) string {
	writer := ""
	for _, entry := range meta.ManagedFields {
		if manages(entry, "spec", "versions") && !IsDistribution(writer) {
			writer = entry.Manager
		}
	}
	return writer
}

// ConflictingManager returns the field manager, other than ours, that most likely made the latest change.
func ConflictingManager(meta *metav1.ObjectMeta) string {
	if writer := SpecWriter(meta); writer != "" && writer != FieldManager {
		return writer
	}
	var latest metav1.ManagedFieldsEntry
	for _, entry := range meta.ManagedFields {
		if entry.Manager != FieldManager && (manages(entry, "spec") || manages(entry, "metadata")) && !entry.Time.Before(latest.Time) {
			latest = entry
		}
	}
	return latest.Manager
}

// SetByUs reports whether crd-manager is the field manager of the field at path.
func SetByUs(meta *metav1.ObjectMeta, path ...string) bool {
	return slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager && manages(entry, path...)
	})
}

// AddressWriter returns the field manager that set the conversion webhook's address on its own, as
// an operator does at run time. One that also wrote the CRD or its versions is an installer.
func AddressWriter(meta *metav1.ObjectMeta) string {
	for _, entry := range meta.ManagedFields {
		sets := func(field string) bool { return manages(entry, "spec", "conversion", "webhook", "clientConfig", field) }
		if entry.Manager != FieldManager && (sets("url") || sets("service")) && !manages(entry, "spec", "group") &&
			!manages(entry, "spec", "versions") {
			return entry.Manager
		}
	}
	return ""
}

// LastWriteByUs returns when crd-manager last wrote the object, as far as managedFields tell.
func LastWriteByUs(meta *metav1.ObjectMeta) (last time.Time) {
	for _, entry := range meta.ManagedFields {
		if entry.Manager == FieldManager && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// manages reports whether the entry has the field at path, or one under it.
func manages(entry metav1.ManagedFieldsEntry, path ...string) bool {
	fields := smd.NewSet()
	if entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	// The gate builds on older Kubernetes modules, which have no other getter.
	if text, err := entry.FieldsV1.MarshalJSON(); err != nil || fields.FromJSON(bytes.NewReader(text)) != nil {
		return false
	}
	for i := range path {
		step := smd.PathElement{FieldName: &path[i]}
		if i == len(path)-1 && fields.Members.Has(step) {
			return true
		}
		fields = fields.WithPrefix(step)
	}
	return !fields.Empty()
}
