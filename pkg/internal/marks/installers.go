package marks

const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	managedBy     = "app.kubernetes.io/managed-by"
	fluxKustomize = "kustomize.toolkit.fluxcd.io/"
	fluxHelm      = "helm.toolkit.fluxcd.io/"
	fluxOperator  = "fluxcd.controlplane.io/"
	resourceSet   = "resourceset." + fluxOperator
	objectSet     = "objectset.rio.cattle.io/"
	inventory     = "config.k8s.io/owning-inventory"
)

// installerMark is one trace that an installer leaves on a CRD. It sets one of key, manager,
// specManager and ownerKind. A pattern is a literal, or has a * at its start or end.
type installerMark struct {
	// tool names the installer. ${KEY} stands for the value of that label or annotation, and
	// ${*} for what matched: the key's value, the field manager, or the owner's name.
	// A mark without a tool is no claim, but is removed like one.
	tool string

	// key is a pattern for a label or an annotation.
	key string
	// value is a pattern for the key's value. By default, any value but the empty one matches.
	value string
	// except is a pattern for values that do not match.
	except string
	// inFiles says that authors write the key into their files for a tool that needs it, so a
	// source keeps it.
	inFiles bool
	// stays says that the tool needs the key for more than pruning, so adoption leaves it.
	stays bool

	// manager is a pattern for a field manager of any field.
	manager string
	// specManager is a pattern for a field manager of the definition itself. It suits tools that
	// also patch CRDs which they did not install.
	specManager string
	// ownerKind is the kind of an owner reference.
	ownerKind string
}

// installerMarks is searched from the top, so a tool stands above the tools that it is built on.
// docs/installers.md says where each mark is defined.
var installerMarks = []installerMark{
	// Managed platforms and distributions.
	{tool: "GKE component ${*}", key: "components.gke.io/component-name", inFiles: true},
	{key: "components.gke.io/*", inFiles: true},
	{tool: "AKS", key: "kubernetes.azure.com/managedby", value: "aks"},
	{tool: "EKS", specManager: "eks"},
	{tool: "OpenShift's cluster-version operator", ownerKind: "ClusterVersion"},
	{tool: "Gardener ManagedResource ${*}", key: "resources.gardener.cloud/origin"},
	{key: "resources.gardener.cloud/managed-by"},
	{tool: "kOps add-on ${*}", key: "addon.kops.k8s.io/name"},
	{tool: "k0s stack ${*}", key: "k0s.k0sproject.io/stack"},
	{key: "k0s.k0sproject.io/stack-checksum"},
	{key: "k0s.k0sproject.io/last-applied-configuration"},
	{tool: "Talos", key: inventory, value: "talos-bootstrap-manifests-inventory"},
	{tool: "Talos", specManager: "talos"},
	{tool: "Kubernetes' addon manager", key: "addonmanager.kubernetes.io/mode", inFiles: true},

	// Helm and GitOps.
	{tool: "Flux HelmRelease ${" + fluxHelm + "namespace}/${*}", key: fluxHelm + "name"},
	{key: fluxHelm + "namespace"},
	{tool: "Flux Kustomization ${" + fluxKustomize + "namespace}/${*}", key: fluxKustomize + "name"},
	{key: fluxKustomize + "namespace"},
	{tool: "Flux Operator ResourceSet ${" + resourceSet + "namespace}/${*}", key: resourceSet + "name"},
	{key: resourceSet + "namespace"},
	{tool: "Flux Operator FluxInstance ${" + fluxOperator + "namespace}/${*}", key: fluxOperator + "name"},
	{key: fluxOperator + "namespace"},
	{tool: "Kluctl ${*}", key: "kluctl.io/discriminator"},
	{tool: "Kluctl", key: "kluctl.io/deployment-item-dir"},
	{key: "kluctl.io/tag-*"},
	{tool: "Helm release ${" + helmNamespace + "}/${*}", key: helmName},
	{key: helmNamespace},
	{tool: "Argo CD", key: "argocd.argoproj.io/tracking-id"},
	{tool: "Argo CD", manager: "argocd*"},
	{tool: "Config Sync", key: "configmanagement.gke.io/managed", value: "enabled"},
	{key: "configmanagement.gke.io/source-path"},
	{key: "configmanagement.gke.io/token"},
	{key: "configsync.gke.io/declared-fields"},
	{key: "configsync.gke.io/git-context"},
	{key: "configsync.gke.io/manager"},
	{key: "configsync.gke.io/resource-id"},

	// Package managers.
	{tool: "OLM", key: "olm.managed"},
	{tool: "OLM", key: "olm.owner*"},
	{tool: "OLM", key: "operators.coreos.com/*", value: "*"},
	{tool: "OLM", key: "operatorframework.io/installed-alongside-*"},
	{tool: "OLM", key: "olm.operatorframework.io/owner-*"},
	{tool: "kapp", key: "kapp.k14s.io/app"},
	{tool: "kapp", key: "kapp.k14s.io/identity"},
	{key: "kapp.k14s.io/association"},
	{key: "kapp.k14s.io/original*"},
	{tool: "Timoni instance ${instance.timoni.sh/namespace}/${*}", key: "instance.timoni.sh/name"},
	{key: "instance.timoni.sh/namespace"},
	// clusterctl move copies only the objects of CRDs that have this label.
	{tool: "clusterctl", key: "clusterctl.cluster.x-k8s.io", value: "*", inFiles: true, stays: true},
	{tool: "Istio's installer", key: "operator.istio.io/managed"},
	{key: "operator.istio.io/component"},
	{key: "operator.istio.io/version"},
	{key: "install.operator.istio.io/owning-resource"},
	{key: "install.operator.istio.io/owning-resource-namespace"},

	// Tools that manage many clusters.
	{tool: "Karmada", key: "karmada.io/managed", value: "true"},
	{key: "work.karmada.io/name"},
	{key: "work.karmada.io/namespace"},
	{key: "work.karmada.io/permanent-id"},
	{tool: "Open Cluster Management", ownerKind: "AppliedManifestWork"},
	{tool: "Sveltos ${projectsveltos.io/owner-kind} ${*}", key: "projectsveltos.io/owner-name"},
	{tool: "Sveltos", key: "projectsveltos.io/reference-*"},
	{key: "projectsveltos.io/owner-*"},
	{key: "projectsveltos.io/hash"},
	{key: "projectsveltos.io/reason"},

	// Tools that apply files.
	{tool: "kpt inventory ${*}", key: inventory},
	{tool: "kubectl ApplySet ${*}", key: "applyset.kubernetes.io/part-of"},
	{tool: "Tanka", key: "tanka.dev/environment"},
	{tool: "Tanka", specManager: "tanka"},
	{tool: "Terraform", specManager: "Terraform"},
	{tool: "Pulumi", specManager: "pulumi-kubernetes*"},
	{tool: "Pulumi", specManager: "pulumi-resource-kubernetes*"},
	{tool: "Crossplane ${*}", specManager: "provider-kubernetes/*"},

	// wrangler. Its own CRD installer names the CRD as the owner, which claims nothing.
	{tool: "add-on ${" + objectSet + "owner-name}", key: objectSet + "owner-gvk", value: "*Kind=Addon"},
	{tool: "wrangler owner ${" + objectSet + "owner-name} (${*})", key: objectSet + "owner-gvk", except: "*Kind=CustomResourceDefinition"},
	{key: objectSet + "owner-*"},
	{key: objectSet + "applied"},
	{key: objectSet + "hash"},
	{key: objectSet + "id"},
}

// helmController may be k3s's, run on its own, or Flux's. It is the vaguest claim, so it comes last.
var helmController = installerMark{tool: "${*}", manager: "helm-controller*"}
