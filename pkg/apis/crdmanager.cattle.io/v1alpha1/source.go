package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

// Source has no slice of its own, so that programs can go on comparing it with ==.

// Source is one place that holds CRD definitions.
// +kubebuilder:validation:XValidation:rule="[has(self.embedded), has(self.directory), has(self.configMap), has(self.chart), has(self.remote), has(self.helmReleases)].exists_one(set, set)",message="set exactly one of embedded, directory, configMap, chart, remote and helmReleases"
// +kubebuilder:validation:XValidation:rule="!has(self.recursive) || !self.recursive || has(self.directory)",message="recursive goes with directory"
type Source struct {
	// Embedded names a bundle that is compiled into the manager.
	// +optional
	Embedded string `json:"embedded,omitempty"`

	// Directory is a folder under the manager's --bundle-dir. One with a kustomization is built.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/') && !('/' + self + '/').contains('/../')",message="must be a relative path that stays under --bundle-dir"
	Directory string `json:"directory,omitempty"`

	// Recursive reads the directory's subfolders too.
	// +optional
	Recursive bool `json:"recursive,omitempty"`

	// ConfigMap names a ConfigMap in the manager's namespace. Every key is read, plain or gzip.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ConfigMap string `json:"configMap,omitempty"`

	// Chart is a Helm chart. Its CRDs are those of "helm template --include-crds".
	// +optional
	Chart *ChartSource `json:"chart,omitempty"`

	// Remote is a file or an archive on a web server, or an artifact in an OCI registry.
	// +optional
	Remote *RemoteSource `json:"remote,omitempty"`

	// HelmReleases are releases in the cluster. Their CRDs are those in their charts' crds folders.
	// +optional
	HelmReleases *HelmReleasesSource `json:"helmReleases,omitempty"`

	// Exclude has the names or globs of CRDs that are not taken from this source.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$`
	Exclude *[]string `json:"exclude,omitempty"`

	// Validate says what becomes of a field that no CRD has. The default is Strict.
	// +optional
	Validate Validate `json:"validate,omitempty"`
}

// ChartSource is a Helm chart, and how to render it.
type ChartSource struct {
	// Ref is an oci:// reference, the URL of an archive, a name in Repo, or a path under --bundle-dir.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	Ref string `json:"ref"`

	// Repo is the URL of a chart repository.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	Repo string `json:"repo,omitempty"`

	// Version is the chart's exact version. A registry and a repository need one.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version,omitempty"`

	// Digest, if set, must be that of the archive or of its OCI manifest.
	// +optional
	// +kubebuilder:validation:Pattern=`^(sha256:[0-9a-f]{64})?$`
	Digest string `json:"digest,omitempty"`

	// Release is the release's name, as the templates see it. The default is release-name.
	// +optional
	// +kubebuilder:validation:MaxLength=53
	Release string `json:"release,omitempty"`

	// Namespace is the release's namespace, as the templates see it. The default is default.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`

	// Values override the chart's own. Whoever can read the policy can read them.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`

	// Secret names a Secret in the manager's namespace, with credentials or a CA for the server.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Secret string `json:"secret,omitempty"`

	// PlainHTTP speaks to an oci:// registry without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// HelmReleasesSource picks the Helm releases to follow.
type HelmReleasesSource struct {
	// Namespaces are exact names, since whoever can write a Secret in one can forge a release there.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces"`

	// Names are those of releases, or globs. The default is all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$`
	Names []string `json:"names,omitempty"`
}

// RemoteSource is a file, an archive or an OCI artifact.
type RemoteSource struct {
	// URL starts with https://, http:// or oci://.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(https?|oci)://`
	URL string `json:"url"`

	// Digest, if set, must be that of the file or of the artifact's manifest.
	// +optional
	// +kubebuilder:validation:Pattern=`^(sha256:[0-9a-f]{64})?$`
	Digest string `json:"digest,omitempty"`

	// Secret names a Secret in the manager's namespace, with credentials or a CA for the server.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Secret string `json:"secret,omitempty"`

	// PlainHTTP speaks to an oci:// registry without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// Validate says what becomes of a field that no CRD has.
// +kubebuilder:validation:Enum=Strict;Warn
type Validate string

const (
	// ValidateStrict makes the source a broken one.
	ValidateStrict Validate = "Strict"
	// ValidateWarn leaves the field out, with a note.
	ValidateWarn Validate = "Warn"
)

// SourceStatus is what was read from a chart or a remote source.
type SourceStatus struct {
	// Name is the source's address, with a chart's version.
	Name string `json:"name"`

	// Digest is that of what was read. A source's digest can be set to it.
	Digest string `json:"digest"`
}
