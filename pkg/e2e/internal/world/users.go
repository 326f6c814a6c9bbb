package world

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// Limit has the manager run with all that it needs but the right to update CRDs and touch objects.
func (w *World) Limit() {
	w.T.Helper()
	_, w.UserKubeconfig = w.NewUser(w.Name)
	w.Grant(w.Name, `
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create]}
- {apiGroups: [crdmanager.cattle.io, coordination.k8s.io], resources: ["*"], verbs: ["*"]}
- {apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: [list]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}`)
}

const MayUpdateCRDs = `[{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [update, patch]}]`

// NewUser returns credentials with no role but the one that grant gives it.
func (w *World) NewUser(name string) (*rest.Config, string) {
	w.T.Helper()
	config, kubeconfig, err := w.User(name)
	require.NoError(w.T, err)
	return config, kubeconfig
}

// Grant gives a user one more ClusterRole, with rules in YAML.
func (w *World) Grant(user, rules string) {
	w.T.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: user + "-"}}
	require.NoError(w.T, yaml.UnmarshalStrict([]byte(rules), &role.Rules))
	role, err := w.Kube.RbacV1().ClusterRoles().Create(w.Ctx, role, metav1.CreateOptions{})
	require.NoError(w.T, err)
	_, err = w.Kube.RbacV1().ClusterRoleBindings().Create(w.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{})
	require.NoError(w.T, err)
	first := role.Rules[0]
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Group: first.APIGroups[0], Resource: first.Resources[0], Verb: first.Verbs[0]},
	}}
	w.Eventually(func(c *assert.CollectT) {
		answer, err := w.Kube.AuthorizationV1().SubjectAccessReviews().Create(w.Ctx, review, metav1.CreateOptions{})
		assert.True(c, err == nil && answer.Status.Allowed)
	})
}

// RequestsOf returns a user's requests that pass the filter, from the audit log.
func (w *World) RequestsOf(user string, keep func(testcluster.Request) bool) []testcluster.Request {
	w.T.Helper()
	requests, err := w.Requests(w.Ctx, user)
	require.NoError(w.T, err)
	return slices.DeleteFunc(requests, func(r testcluster.Request) bool { return !keep(r) })
}

// Writes returns the manager's attempts to write, its lease aside: to the named objects, or to any.
func (w *World) Writes(names ...string) []testcluster.Request {
	w.T.Helper()
	return w.RequestsOf(w.Name, func(r testcluster.Request) bool {
		return r.IsWrite() && r.Resource != "leases" && (len(names) == 0 || slices.Contains(names, r.Name))
	})
}

// Heartbeats returns once the manager has renewed its lease a few more times. It is how a test
// gives a running manager its chance to do what it must not.
func (w *World) Heartbeats(count int) {
	w.T.Helper()
	renewals := func() int {
		return len(w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Resource == "leases" && r.Verb == "update" }))
	}
	wanted := renewals() + count
	w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, renewals(), wanted) })
}
