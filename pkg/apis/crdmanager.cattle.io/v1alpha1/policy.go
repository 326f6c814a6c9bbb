package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=crdpolicies
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label value, so it has at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Synced",type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].status`
// +kubebuilder:printcolumn:name="Degraded",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Distribution",type=string,JSONPath=`.status.distribution`,priority=1
// +kubebuilder:printcolumn:name="Served By",type=string,JSONPath=`.status.servedBy`,priority=1
// +kubebuilder:printcolumn:name="Suspended",type=boolean,JSONPath=`.spec.suspend`,priority=1
// +kubebuilder:printcolumn:name="Last Served",type=date,JSONPath=`.status.lastServedTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// CRDPolicy says which CustomResourceDefinitions must be present, where their definitions come
// from, and how far crd-manager may go to keep them so. Deleting it leaves every CRD in place.
type CRDPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the policy asks for.
	Spec CRDPolicySpec `json:"spec"`

	// Status is what the manager last saw. Its default tells kstatus readers, such as Flux,
	// that no manager has looked at a new policy yet.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status CRDPolicyStatus `json:"status,omitzero"`
}

// CRDPolicySpec lists sources of CRDs, and rules for them.
// +kubebuilder:validation:XValidation:rule="(has(self.sources) && size(self.sources) > 0) || (has(self.rules) && size(self.rules) > 0)",message="a policy needs at least one source or rule"
type CRDPolicySpec struct {
	// Manager is the --name of the deployment that serves this policy.
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Manager string `json:"manager,omitempty"`

	// Suspend stops all writes to CRDs and their objects. Reporting goes on.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Sources hold the definitions of the CRDs.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2000
	Sources []Source `json:"sources,omitempty"`

	// Rules say how CRDs are treated. Later rules override earlier ones, field by field.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2000
	Rules []Rule `json:"rules,omitempty"`
}

// The server's budget for CEL does not reach to every entry of accept. The manager checks them all.

// Rule sets how the CRDs that match its name are treated.
// +kubebuilder:validation:XValidation:rule="!has(self.accept) || !(self.name.contains('*') || self.name.contains('?')) || [0, 1, 2, 3].all(i, i >= size(self.accept) || self.accept[i].contains(':status'))",message="accept needs an exact CRD name, not a glob, but for paths under status"
// +kubebuilder:validation:XValidation:rule="!has(self.overrideDistribution) || !(self.name.contains('*') || self.name.contains('?'))",message="overrideDistribution needs an exact CRD name, not a glob"
// +kubebuilder:validation:XValidation:rule="self.name.contains('*') || self.name.contains('.')",message="name must be a full CRD name, such as widgets.example.com, or a glob"
type Rule struct {
	// Name is a CRD name, or a glob in which * is any run of characters and ? is one.
	// A glob applies to the CRDs that this policy's sources and exact rules name. One with mode
	// Require that matches none of those applies to the CRDs in the cluster.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$`
	Name string `json:"name"`

	// Mode is how far the manager goes. The default is Manage.
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// Adopt says when an existing CRD becomes this policy's. The default is Never, and IfUnclaimed for a CRD of helmReleases.
	// +optional
	Adopt Adopt `json:"adopt,omitempty"`

	// Protect is the protection against deletion, and with Schema against narrowing. The default is Delete for an owned CRD,
	// and None for any other.
	// +optional
	Protect Protect `json:"protect,omitempty"`

	// RemoveAfter is how long what the source has dropped is kept after its release has switched, such as
	// 30m or never. The default is the manager's --remove-after.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(never|0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h))+)$`
	RemoveAfter string `json:"removeAfter,omitempty"`

	// AssumeNewer takes the source to be newer than the live CRD, unless its release number is lower, or it
	// was applied before the current one. What the source lacks is then removed, if that harms no stored object.
	// +optional
	AssumeNewer *bool `json:"assumeNewer,omitempty"`

	// Rollback takes the CRD to exactly its source, although that is older, as far as harms no stored
	// object. It works once, until it is taken out and set again.
	// +optional
	Rollback *bool `json:"rollback,omitempty"`

	// Accept lists findings to apply even though they harm stored objects or step backward, as plan
	// prints them: Kind:path or Kind:version, and then @ and the source's digest. Each works once for a
	// CRD. A path covers what lies under it. A glob may accept only paths under status, and those stand.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2000
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:Pattern=`^(FieldRemoved|FieldTyped|TypeChanged|RequiredAdded|EnumValueRemoved|EnumAdded|BoundTightened|PatternChanged|FormatChanged|NullableRemoved|DefaultChanged|ListTypeChanged|MapTypeChanged|UnknownFieldsPruned|RuleAdded|SchemaChanged|VersionRemoved|VersionUnserved|StorageChanged|SubresourceRemoved|SubresourceChanged|SelectableFieldRemoved|NameRemoved|NameChanged|ScopeChanged|ConversionChanged):.+$`
	Accept []string `json:"accept,omitzero"`

	// Versions must be served, and stay so when the source drops them. The default is the
	// source's served versions, or else any.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Versions []string `json:"versions,omitzero"`

	// Fields are paths, such as spec.dataSource, that must exist in the live schema.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:Pattern=`^([^.\[\]{}"\s]+|"([^"\\]|\\.)*")(\[\]|\{\}|\.([^.\[\]{}"\s]+|"([^"\\]|\\.)*"))*$`
	Fields []string `json:"fields,omitzero"`

	// Optional CRDs are reported, but do not hold Ready back.
	// +optional
	Optional *bool `json:"optional,omitempty"`

	// OverrideDistribution lets this policy write a CRD that k3s or rke2 provides.
	// +optional
	OverrideDistribution *bool `json:"overrideDistribution,omitempty"`
}

// Mode is how far the manager goes for a CRD.
// +kubebuilder:validation:Enum=Manage;CreateOnly;Require;Ignore
type Mode string

const (
	// ModeManage creates the CRD, and keeps it current while it is this policy's.
	ModeManage Mode = "Manage"
	// ModeCreateOnly creates the CRD, and never changes its spec.
	ModeCreateOnly Mode = "CreateOnly"
	// ModeRequire only reports on a CRD that someone else installs.
	ModeRequire Mode = "Require"
	// ModeIgnore leaves the CRD out of the policy.
	ModeIgnore Mode = "Ignore"
)

// Adopt says when a policy takes over a CRD that exists already.
// +kubebuilder:validation:Enum=Never;IfUnclaimed;Always
type Adopt string

const (
	// AdoptNever leaves every existing CRD to whoever made it.
	AdoptNever Adopt = "Never"
	// AdoptIfUnclaimed takes a CRD that no installer claims.
	AdoptIfUnclaimed Adopt = "IfUnclaimed"
	// AdoptAlways takes a CRD from anyone but another policy or the distribution.
	AdoptAlways Adopt = "Always"
)

// Protect is the protection that a rule asks for.
// +kubebuilder:validation:Enum=None;Prune;Delete;Schema
type Protect string

const (
	// ProtectNone sets no marker.
	ProtectNone Protect = "None"
	// ProtectPrune sets the markers that stop Helm, Flux, Argo CD and wrangler from pruning.
	ProtectPrune Protect = "Prune"
	// ProtectDelete also sets the label on which the chart's guard refuses a delete.
	ProtectDelete Protect = "Delete"
	// ProtectSchema also has the manager's webhook turn other writers' updates into ones that only add.
	ProtectSchema Protect = "Schema"
)
