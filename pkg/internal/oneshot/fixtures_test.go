package oneshot_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	widgets      = fakeserver.Name
	size, colour = "size: {type: integer},", "colour: {type: string},"

	policiesPath = "/apis/crdmanager.cattle.io/v1alpha1/crdpolicies"
	leasePath    = "/apis/coordination.k8s.io/v1/namespaces/system/leases/crd-manager-default"

	// managesWidgets is the status of a policy whose manager has the CRD.
	managesWidgets = "crds: [{name: widgets.example.com, mode: Manage, state: Current, ready: true, owned: true}]"
)

func files(properties string) *manifest.Set {
	return &manifest.Set{CRDs: []*manifest.CRD{fixture.Source(fixture.Simple(widgets, properties))}}
}

// filesJob is what -f makes of a CRD with these fields.
func filesJob(properties string, accept ...string) oneshot.Job {
	return oneshot.FilesJob(files(properties), v1alpha1.Rule{Adopt: v1alpha1.AdoptNever}, map[string][]string{"": accept})
}

// policy is named "shop". If it has a status, the manager "system/default" wrote that for the present spec.
func (c *cluster) policy(spec, status string) *v1alpha1.CRDPolicy {
	policy := &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: "shop", Generation: 2}}
	if status != "" {
		policy.Status = v1alpha1.CRDPolicyStatus{ServedBy: "system/default", ObservedGeneration: 2}
	}
	require.NoError(c.t, yaml.UnmarshalStrict([]byte("{spec: {"+spec+"}, status: {"+status+"}}"), policy))
	return policy
}

func (c *cluster) setPolicies(policies ...*v1alpha1.CRDPolicy) {
	list := &v1alpha1.CRDPolicyList{}
	for _, policy := range policies {
		list.Items = append(list.Items, *policy)
		c.answers[policiesPath+"/"+policy.Name] = policy
	}
	c.answers[policiesPath] = list
}

func (c *cluster) setLease(age time.Duration) {
	c.answers[leasePath] = coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("pod"), RenewTime: &metav1.MicroTime{Time: time.Now().Add(-age)},
	}}
}

// installFor installs a CRD that has only the label of a policy.
func (c *cluster) installFor(policy, properties string) {
	crd := fixture.Simple(widgets, properties)
	crd.Labels = map[string]string{v1alpha1.LabelPolicy: policy}
	c.SetCRD(crd)
}

func (c *cluster) writes() []fakeserver.Request {
	var writes []fakeserver.Request
	for _, request := range c.Requests("create crd", "update crd", "patch crd", "update crd/status", "update objects") {
		if !request.DryRun {
			writes = append(writes, request)
		}
	}
	return writes
}

// loading is an Options.Load that gives every policy the same result.
func loading(set *manifest.Set, err error) func(context.Context, *v1alpha1.CRDPolicy) (*manifest.Set, error) {
	return func(context.Context, *v1alpha1.CRDPolicy) (*manifest.Set, error) { return set, err }
}

func (c *cluster) tryRun(options oneshot.Options, jobs ...oneshot.Job) (*oneshot.Report, error) {
	options.Progress, options.Lost = func(reconcile.Progress) {}, func(string, reconcile.Loss) {}
	return oneshot.Run(c.t.Context(), c.clients(), "v1.34.0", jobs, options)
}

func (c *cluster) run(options oneshot.Options, jobs ...oneshot.Job) *oneshot.Report {
	c.t.Helper()
	report, err := c.tryRun(options, jobs...)
	require.NoError(c.t, err)
	return report
}

// apply makes the CRD that of the policy "manual".
func (c *cluster) apply(properties string) {
	c.t.Helper()
	require.True(c.t, c.run(oneshot.Options{}, filesJob(properties)).OK())
	c.ClearRequests()
}
