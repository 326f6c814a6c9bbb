package marks

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

const (
	wranglerPrune = objectSet + "prune"
	helmPolicy    = "helm.sh/resource-policy"
	argoOptions   = "argocd.argoproj.io/sync-options"
)

// marker is one tool's way of being told not to prune.
type marker struct {
	// name stands in the markers annotation.
	name       string
	key, value string
	isLabel    bool
}

var markers = []marker{
	{name: "argo-delete", key: argoOptions, value: "Delete=false"},
	{name: "argo-prune", key: argoOptions, value: "Prune=false"},
	{name: "flux", key: fluxKustomize + "prune", value: "disabled"},
	{name: "flux-operator", key: fluxOperator + "prune", value: "disabled"},
	// Kluctl reads Helm's too.
	{name: "helm", key: helmPolicy, value: "keep"},
	{name: "wrangler", key: wranglerPrune, value: "false", isLabel: true},
}

func (m marker) home(meta *metav1.ObjectMeta) *map[string]string {
	if m.isLabel {
		return &meta.Labels
	}
	return &meta.Annotations
}

func splitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func setOrDelete(marks *map[string]string, key, value string) {
	if value == "" {
		delete(*marks, key)
		return
	}
	if *marks == nil {
		*marks = map[string]string{}
	}
	(*marks)[key] = value
}

func (m marker) isSet(meta *metav1.ObjectMeta) bool {
	value := (*m.home(meta))[m.key]
	if m.key != argoOptions {
		return value == m.value
	}
	option, _, _ := strings.Cut(m.value, "=")
	for _, item := range splitList(value) {
		if strings.HasPrefix(item, option+"=") {
			return item == m.value
		}
	}
	return false
}

func (m marker) set(meta *metav1.ObjectMeta) {
	value := m.value
	if m.key == argoOptions {
		// Argo CD takes the first match, so the user's options can stay behind ours.
		value = strings.Join(append([]string{m.value}, splitList(meta.Annotations[m.key])...), ",")
	}
	setOrDelete(m.home(meta), m.key, value)
}

func (m marker) unset(meta *metav1.ObjectMeta) {
	items := splitList((*m.home(meta))[m.key])
	if i := slices.Index(items, m.value); i >= 0 {
		setOrDelete(m.home(meta), m.key, strings.Join(slices.Delete(items, i, i+1), ","))
	}
}

func locks(level v1alpha1.Protect) bool {
	return level == v1alpha1.ProtectDelete || level == v1alpha1.ProtectSchema
}

// Protect raises the CRD's protection to at least level.
func Protect(meta *metav1.ObjectMeta, level v1alpha1.Protect) {
	if level != v1alpha1.ProtectPrune && !locks(level) {
		return
	}
	ours := splitList(meta.Annotations[v1alpha1.AnnotationMarkers])
	isMarked := HasMarkers(meta)
	for _, m := range markers {
		if !isMarked && !m.isSet(meta) {
			m.set(meta)
			ours = append(ours, m.name)
		}
	}
	slices.Sort(ours)
	setOrDelete(&meta.Annotations, v1alpha1.AnnotationMarkers, strings.Join(slices.Compact(ours), ","))
	if locks(level) {
		setOrDelete(&meta.Labels, v1alpha1.LabelProtect, "true")
	}
}

// Unprotect lowers the protection that crd-manager set to at most level. Others' markers stay.
func Unprotect(meta *metav1.ObjectMeta, level v1alpha1.Protect) {
	if level != v1alpha1.ProtectSchema {
		delete(meta.Labels, v1alpha1.LabelProtectSchema)
	}
	if !locks(level) {
		delete(meta.Labels, v1alpha1.LabelProtect)
	}
	if level != v1alpha1.ProtectNone {
		return
	}
	ours := splitList(meta.Annotations[v1alpha1.AnnotationMarkers])
	for _, m := range markers {
		if slices.Contains(ours, m.name) {
			m.unset(meta)
		}
	}
	delete(meta.Annotations, v1alpha1.AnnotationMarkers)
}

// Release takes all of crd-manager's marks off.
func Release(meta *metav1.ObjectMeta) {
	Unprotect(meta, v1alpha1.ProtectNone)
	for _, marks := range []map[string]string{meta.Labels, meta.Annotations} {
		maps.DeleteFunc(marks, func(key, _ string) bool { return strings.HasPrefix(key, ownPrefix) })
	}
}

// HasMarkers reports whether every tool that reads a marker would leave the CRD.
func HasMarkers(meta *metav1.ObjectMeta) bool {
	return !slices.ContainsFunc(markers, func(m marker) bool { return m.isNeeded(meta) && !m.isSet(meta) })
}

// isNeeded spares a write to each CRD that was protected without Flux Operator's marker, until that tool claims it.
func (m marker) isNeeded(meta *metav1.ObjectMeta) bool {
	return m.name != "flux-operator" || isOfFluxOperator(meta) ||
		slices.Contains(splitList(meta.Annotations[v1alpha1.AnnotationMarkers]), m.name)
}

func isOfFluxOperator(meta *metav1.ObjectMeta) bool {
	return meta.Labels[resourceSet+"name"] != "" || meta.Labels[fluxOperator+"name"] != ""
}

// IsKeptByHelm reports whether an upgrade leaves an object that has left the chart.
func IsKeptByHelm(meta *metav1.ObjectMeta) bool { return meta.Annotations[helmPolicy] == "keep" }

// IsLocked reports whether the guard, where there is one, refuses to delete the CRD.
func IsLocked(meta *metav1.ObjectMeta) bool {
	return meta.Labels[v1alpha1.LabelProtect] == "true" && meta.Annotations[v1alpha1.AnnotationAllowDelete] != "true"
}

// AllowsNarrowing reports whether a person has lifted protect: Schema.
func AllowsNarrowing(meta *metav1.ObjectMeta) bool {
	return meta.Annotations[v1alpha1.AnnotationAllowNarrowing] == "true"
}

// KeepOurs puts what a policy wrote on the live CRD back into another writer's update of it.
func KeepOurs(live, update *metav1.ObjectMeta) {
	if live.Labels[v1alpha1.LabelPolicy] == "" {
		return
	}
	record, _ := ParseRecord(live.Annotations[v1alpha1.AnnotationRecord])
	keep := func(from map[string]string, into *map[string]string, ofSource []string) {
		for key, value := range from {
			isPersons := key == v1alpha1.AnnotationAllowDelete || key == v1alpha1.AnnotationAllowNarrowing
			if strings.HasPrefix(key, ownPrefix) && !isPersons || slices.Contains(ofSource, key) {
				if *into == nil {
					*into = map[string]string{}
				}
				(*into)[key] = value
			}
		}
	}
	keep(live.Labels, &update.Labels, record.Labels)
	keep(live.Annotations, &update.Annotations, record.Annotations)
	for _, m := range markers {
		if m.isSet(live) && !m.isSet(update) {
			m.set(update)
		}
	}
}

// Same reports whether two CRDs have the same labels, annotations and owner references.
func Same(a, b *metav1.ObjectMeta) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.EqualFunc(a.OwnerReferences, b.OwnerReferences, func(x, y metav1.OwnerReference) bool { return x.UID == y.UID })
}

// ProtectionMarks words the labels and annotations that Protect sets.
func ProtectionMarks() string {
	var meta metav1.ObjectMeta
	Protect(&meta, v1alpha1.ProtectDelete)
	delete(meta.Annotations, v1alpha1.AnnotationMarkers)
	return "labels " + labels.Set(meta.Labels).String() + "; annotations " + labels.Set(meta.Annotations).String()
}

// GuardSelector finds the admission policies, and their bindings, that refuse to delete a protected CRD.
const GuardSelector = v1alpha1.LabelGuard + "=true"

// Pruner names a tool that claims the CRD, and that no marker keeps from deleting it.
func Pruner(meta *metav1.ObjectMeta) string {
	installer := Installer(meta)
	for _, m := range markers {
		tool := ""
		switch {
		case m.name == "helm" && strings.HasPrefix(installer, "Kluctl"):
			tool = installer
		case m.name == "helm":
			tool = HelmRelease(meta)
		case m.name == "flux" && meta.Labels[fluxKustomize+"name"] != "":
			tool = "Flux"
		case m.name == "flux-operator" && isOfFluxOperator(meta):
			tool = "Flux Operator"
		case m.key == argoOptions && strings.HasPrefix(installer, "Argo CD"), m.name == "wrangler" && isAddon(meta):
			tool = installer
		}
		if tool != "" && !m.isSet(meta) {
			return tool
		}
	}
	return ""
}

// LeansOnGuard is true of a Helm release's CRD whose marker is ours. An uninstall reads the stored
// manifest, which lacks it.
func LeansOnGuard(meta *metav1.ObjectMeta) bool {
	return HelmRelease(meta) != "" && slices.Contains(splitList(meta.Annotations[v1alpha1.AnnotationMarkers]), "helm")
}
