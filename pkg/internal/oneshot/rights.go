package oneshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Rights are what a manager needs to inspect and migrate the objects of its CRDs.
type Rights struct {
	// Name tells their role from that of other policies or files.
	Name, Manager string
	// CRDs are those that it keeps current.
	CRDs []string
}

// LiveRights goes by a policy's status, so that it needs none of the sources.
func LiveRights(ctx context.Context, clients *kube.Clients, name string) (Rights, error) {
	policy, err := getPolicy(ctx, clients, name)
	if err != nil {
		return Rights{}, err
	}
	if policy.Status.ObservedGeneration != policy.Generation {
		return Rights{}, fmt.Errorf("no manager has read the sources of policy %s yet; wait for that, or pass them with -f", name)
	}
	rights := Rights{Name: name, Manager: policy.Spec.Manager}
	for _, entry := range policy.Status.Entries() {
		if entry.Mode == v1alpha1.ModeManage {
			rights.CRDs = append(rights.CRDs, entry.Name)
		}
	}
	return rights, nil
}

// RightsOf leaves out the CRDs of k3s and rke2, unless the distribution is known to be another.
func RightsOf(job Job, distribution v1alpha1.Distribution) (Rights, error) {
	all, _, err := plan.DesiredCRDs(plan.Input{
		Policy: job.Policy, CRDs: job.Files.CRDs, Distribution: cmp.Or(distribution, v1alpha1.DistributionUnknown),
	})
	rights := Rights{Name: job.Policy.Name, Manager: cmp.Or(job.Policy.Spec.Manager, v1alpha1.DefaultName)}
	for _, desired := range all {
		if desired.Source != nil && desired.Updates() {
			rights.CRDs = append(rights.CRDs, desired.Name)
		}
	}
	if job.Origin == plan.FromFlags {
		rights.Name = fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(rights.CRDs, " "))))
	}
	return rights, err
}

// ClusterRole has the label by which the manager gets its rules, if it has rbac.aggregate.
func (r Rights) ClusterRole() *rbacv1.ClusterRole {
	role := &rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{
			Name: "crd-manager-objects-" + r.Name, Labels: map[string]string{"crdmanager.cattle.io/aggregate-to": r.Manager},
		},
	}
	resources := map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(r.CRDs)) {
		plural, group, _ := strings.Cut(name, ".")
		resources[group] = append(resources[group], plural, plural+"/status")
	}
	for _, group := range slices.Sorted(maps.Keys(resources)) {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{
			APIGroups: []string{group}, Resources: resources[group], Verbs: []string{"get", "list", "watch", "update"},
		})
	}
	return role
}

// For returns a role and a binding that give the rights to one ServiceAccount alone.
func (r Rights) For(account cache.ObjectName) (*rbacv1.ClusterRole, *rbacv1.ClusterRoleBinding) {
	role := r.ClusterRole()
	role.Name, role.Labels = role.Name+":"+account.Namespace+":"+account.Name, nil
	return role, &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
	}
}
