package marks_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func specBy(manager string) string {
	return "managedFields: [{manager: " + manager + ", fieldsV1: {'f:spec': {'f:names': {}}}}]"
}

// Each case is all that a tool leaves, so nothing is left of it after adoption or in a source.
func TestInstaller(t *testing.T) {
	for _, test := range []struct{ want, meta string }{
		{"AKS", "labels: {kubernetes.azure.com/managedby: aks}"},
		{"AKS", "labels: {kubernetes.azure.com/managedby: aks}, annotations: {meta.helm.sh/release-name: aks-managed-a}"},
		{"EKS", specBy("eks")},
		{"OpenShift's cluster-version operator", "ownerReferences: [{kind: ClusterVersion, name: version}]"},
		{"Gardener ManagedResource b/a",
			"labels: {resources.gardener.cloud/managed-by: gardener}, annotations: {resources.gardener.cloud/origin: b/a}"},
		{"kOps add-on a", "labels: {addon.kops.k8s.io/name: a}"},
		{"k0s stack a", `labels: {k0s.k0sproject.io/stack: a},
			annotations: {k0s.k0sproject.io/stack-checksum: c, k0s.k0sproject.io/last-applied-configuration: '{}'}`},
		{"Talos", "annotations: {config.k8s.io/owning-inventory: talos-bootstrap-manifests-inventory}"},
		{"Talos", specBy("talos")},
		{"Helm release b/a", "annotations: {meta.helm.sh/release-name: a, meta.helm.sh/release-namespace: b}"},
		{"Flux Kustomization b/a", "labels: {kustomize.toolkit.fluxcd.io/name: a, kustomize.toolkit.fluxcd.io/namespace: b}"},
		{"Flux HelmRelease b/a", "labels: {helm.toolkit.fluxcd.io/name: a, helm.toolkit.fluxcd.io/namespace: b}"},
		{"Flux HelmRelease a", "labels: {helm.toolkit.fluxcd.io/name: a}, annotations: {meta.helm.sh/release-name: a}"},
		{"Flux Operator ResourceSet b/a",
			"labels: {resourceset.fluxcd.controlplane.io/name: a, resourceset.fluxcd.controlplane.io/namespace: b}"},
		{"Flux Operator FluxInstance b/a", "labels: {fluxcd.controlplane.io/name: a, fluxcd.controlplane.io/namespace: b}"},
		{"Kluctl a", "labels: {kluctl.io/discriminator: a, kluctl.io/tag-0: crds}, annotations: {kluctl.io/deployment-item-dir: crds}"},
		{"Kluctl", "annotations: {kluctl.io/deployment-item-dir: crds}"},
		{"Argo CD", "annotations: {argocd.argoproj.io/tracking-id: a}"},
		{"Argo CD", "managedFields: [{manager: argocd-controller}]"},
		{"Config Sync", `annotations: {configmanagement.gke.io/managed: enabled, configmanagement.gke.io/source-path: a.yaml,
			configmanagement.gke.io/token: c, configsync.gke.io/declared-fields: '{}', configsync.gke.io/git-context: '{}',
			configsync.gke.io/manager: ':root', configsync.gke.io/resource-id: a, config.k8s.io/owning-inventory: a}`},
		{"OLM", "labels: {olm.managed: 'true'}"},
		{"OLM", "labels: {olm.owner: a, olm.owner.kind: ClusterServiceVersion, olm.owner.namespace: ''}"},
		{"OLM", "labels: {operators.coreos.com/etcd.operators: ''}"},
		{"OLM", "annotations: {operatorframework.io/installed-alongside-0123: b/a}"},
		{"OLM", "labels: {olm.operatorframework.io/owner-kind: ClusterExtension, olm.operatorframework.io/owner-name: a}"},
		{"kapp", "labels: {kapp.k14s.io/app: '1', kapp.k14s.io/association: v1.c}"},
		{"kapp", "annotations: {kapp.k14s.io/identity: v1, kapp.k14s.io/original: '{}', kapp.k14s.io/original-diff-md5: c}"},
		{"Timoni instance b/a", "labels: {instance.timoni.sh/name: a, instance.timoni.sh/namespace: b}"},
		{"Istio's installer", `labels: {operator.istio.io/managed: Reconcile, operator.istio.io/component: Base, operator.istio.io/version: v1,
			install.operator.istio.io/owning-resource: a, install.operator.istio.io/owning-resource-namespace: b}`},
		{"Karmada", `labels: {karmada.io/managed: 'true', work.karmada.io/permanent-id: c},
			annotations: {work.karmada.io/name: a, work.karmada.io/namespace: b}`},
		{"Open Cluster Management", "ownerReferences: [{kind: AppliedManifestWork, name: a}]"},
		{"Sveltos ClusterProfile a", `labels: {projectsveltos.io/reason: Resources}, annotations: {projectsveltos.io/owner-name: a,
			projectsveltos.io/owner-kind: ClusterProfile, projectsveltos.io/hash: c, projectsveltos.io/reference-name: b}`},
		{"Sveltos", "labels: {projectsveltos.io/reference-kind: ConfigMap, projectsveltos.io/reference-name: a}"},
		{"kpt inventory a", "annotations: {config.k8s.io/owning-inventory: a}"},
		{"kubectl ApplySet applyset-a-v1", "labels: {applyset.kubernetes.io/part-of: applyset-a-v1}"},
		{"Tanka", "labels: {tanka.dev/environment: a}"},
		{"Tanka", specBy("tanka")},
		{"Terraform", specBy("Terraform")},
		{"Pulumi", specBy("pulumi-kubernetes-0123abcd")},
		{"Pulumi", specBy("pulumi-resource-kubernetes")},
		{"Crossplane provider-kubernetes/a", specBy("provider-kubernetes/a")},
		{"add-on a", "annotations: {objectset.rio.cattle.io/owner-gvk: 'k3s.cattle.io/v1, Kind=Addon', objectset.rio.cattle.io/owner-name: a}"},
		{"wrangler owner a (example.com/v1, Kind=Stack)",
			"annotations: {objectset.rio.cattle.io/owner-gvk: 'example.com/v1, Kind=Stack', objectset.rio.cattle.io/owner-name: a}"},
		{"Provider a", "ownerReferences: [{kind: Provider, name: a}]"},
		{"helm-controller", "managedFields: [{manager: helm-controller}]"},
		{"", `labels: {objectset.rio.cattle.io/hash: c}, annotations: {objectset.rio.cattle.io/applied: c, objectset.rio.cattle.io/id: '',
			objectset.rio.cattle.io/owner-gvk: 'apiextensions.k8s.io/v1, Kind=CustomResourceDefinition', objectset.rio.cattle.io/owner-name: a}`},
		{"", "annotations: {objectset.rio.cattle.io/id: crds, objectset.rio.cattle.io/owner-gvk: ''}"},
		{"", "annotations: {meta.helm.sh/release-name: ''}"},
	} {
		meta := metaOf(t, test.meta)
		assert.Equal(t, test.want, marks.Installer(meta), test.meta)
		assert.Empty(t, marks.Authored(meta.Labels), test.meta)
		assert.Empty(t, marks.Authored(meta.Annotations), test.meta)
		marks.DropClaims(meta)
		assert.True(t, marks.Same(meta, &metav1.ObjectMeta{}), "%s leaves %v", test.meta, meta)
	}
}

func TestWhatIsNoClaimStays(t *testing.T) {
	for _, text := range []string{
		"labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: a}",
		"labels: {cluster.x-k8s.io/provider: cluster-api, cluster.x-k8s.io/v1beta1: v1beta1, clusterctl.cluster.x-k8s.io/move: ''}",
		"labels: {objectset.rio.cattle.io/prune: 'false'}, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}",
		"annotations: {include.release.openshift.io/self-managed-high-availability: 'true'}",
		"annotations: {kapp.k14s.io/change-group: crds, resources.gardener.cloud/keep-object: 'true'}",
		"annotations: {configmanagement.gke.io/managed: disabled}",
		specBy("kubectl-create"),
		specBy("eksctl"),
		"managedFields: [{manager: Terraform, fieldsV1: {'f:metadata': {'f:labels': {}}}}]",
		"managedFields: [{manager: pulumi-kubernetes, fieldsV1: {'f:spec': {'f:conversion': {}}}}]",
	} {
		meta := metaOf(t, text)
		assert.Empty(t, marks.Installer(meta), text)
		assert.Equal(t, meta.Labels, marks.Authored(meta.Labels), text)
		assert.Equal(t, meta.Annotations, marks.Authored(meta.Annotations), text)
		marks.DropClaims(meta)
		assert.Equal(t, metaOf(t, text), meta, text)
	}
}

func TestMarksThatFilesShipWith(t *testing.T) {
	for _, test := range []struct {
		want, key, value string
		stays            bool
	}{
		{"Kubernetes' addon manager", "addonmanager.kubernetes.io/mode", "Reconcile", false},
		{"GKE component a", "components.gke.io/component-name", "a", false},
		{"", "components.gke.io/component-version", "v1", false},
		{"clusterctl", "clusterctl.cluster.x-k8s.io", "", true},
	} {
		t.Run(test.key, func(t *testing.T) {
			label := "labels: {" + test.key + ": '" + test.value + "'}"
			theirs := metaOf(t, label)
			assert.Equal(t, test.want, marks.Installer(theirs))
			assert.Equal(t, theirs.Labels, marks.Authored(theirs.Labels))
			marks.DropClaims(theirs)
			assert.Equal(t, test.stays, metav1.HasLabel(*theirs, test.key))

			recorded := metaOf(t, label)
			marks.Record{Labels: []string{test.key}}.Write(recorded)
			released := metaOf(t, label+", managedFields: [{manager: crd-manager, fieldsV1: {'f:metadata': {'f:labels': {'f:"+test.key+"': {}}}}}]")
			for _, ours := range []*metav1.ObjectMeta{recorded, released} {
				assert.Empty(t, marks.Installer(ours))
				marks.DropClaims(ours)
				assert.Contains(t, ours.Labels, test.key)
			}
		})
	}
}

// A release whose table lacked a mark has copied it from sources that were exported from a cluster.
func TestMarkCopiedByAnEarlierReleaseIsNoClaim(t *testing.T) {
	meta := metaOf(t, "labels: {kapp.k14s.io/app: '1'}, annotations: {kapp.k14s.io/identity: v1}")
	marks.Record{Labels: []string{"kapp.k14s.io/app"}, Annotations: []string{"kapp.k14s.io/identity"}}.Write(meta)
	assert.Empty(t, marks.Installer(meta))
	meta.Labels["tanka.dev/environment"] = "a"
	assert.Equal(t, "Tanka", marks.Installer(meta))
}

func TestUpstreamFilesAreUnclaimed(t *testing.T) {
	root := os.Getenv("CRD_MANAGER_TEST_CRDS")
	if root == "" {
		t.Skip("needs real upstream CRDs: set CRD_MANAGER_TEST_CRDS to their folder")
	}
	count := 0
	require.NoError(t, filepath.WalkDir(root, func(path string, _ os.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" || filepath.Base(filepath.Dir(path)) == "samples" {
			return err
		}
		files, err := manifest.ReadPaths([]string{path}, nil)
		require.NoError(t, err)
		return files[0].Documents(func(doc manifest.Document) error {
			var object metav1.PartialObjectMetadata
			require.NoError(t, yaml.Unmarshal(doc.JSON, &object), path)
			if object.Kind == "CustomResourceDefinition" {
				count++
				assert.Empty(t, marks.Installer(&object.ObjectMeta), path)
				assert.Equal(t, object.Labels, marks.Authored(object.Labels), path)
				assert.Equal(t, object.Annotations, marks.Authored(object.Annotations), path)
			}
			return nil
		})
	}))
	require.NotZero(t, count)
	t.Logf("checked %d CRDs", count)
}
