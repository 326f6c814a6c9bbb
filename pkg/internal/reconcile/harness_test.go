package reconcile_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schedule"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	widgets = fakeserver.Name
	a, b    = "a: {type: string},", "b: {type: string},"
)

var (
	errDown       = apierrors.NewServiceUnavailable("etcd is down")
	errInvalid    = apierrors.NewBadRequest("spec.versions: Invalid value")
	errForbidden  = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(`the User "manager" cannot do that`))
	errDenied     = apierrors.NewBadRequest(`admission webhook "check" denied the request: no`)
	errConversion = apierrors.NewInternalError(errors.New("conversion webhook for example.com/v1 failed"))
)

func simple(properties string) *fixture.CRD { return fixture.Simple(widgets, properties) }

func onlyV2() *fixture.CRD { return fixture.New(widgets, fixture.Version("v2", a)) }

func withWebhook() *fixture.CRD {
	crd := fixture.New(widgets, fixture.Version("v1", a), fixture.Version("v2", a))
	crd.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"}, ClientConfig: &apiextv1.WebhookClientConfig{URL: ptr.To("https://webhook.invalid")},
	}}
	return crd
}

// harness is one CRD on a fake server, and the cache and the policy that it is reconciled for.
type harness struct {
	*fakeserver.Server
	t          *testing.T
	reconciler *reconcile.Reconciler
	scheduler  *schedule.Scheduler
	memory     *reconcile.Memory
	desired    plan.Desired

	peer        plan.Peer
	withdrawErr error
	writes      []reconcile.Write
	losses      []reconcile.Loss
	progress    []reconcile.Progress
}

// run runs a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T, *harness)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			server := fakeserver.New()
			reconciler := reconcile.New(server.Clients, "v1.34.0")
			test(t, &harness{
				Server: server, t: t, reconciler: reconciler, scheduler: schedule.New(reconciler), memory: reconcile.NewMemory(v1alpha1.CRDStatus{}),
				desired: plan.Desired{Name: widgets, Policy: "mine", Distribution: v1alpha1.DistributionOther,
					Rule: plan.Rule{Mode: v1alpha1.ModeManage, Adopt: v1alpha1.AdoptNever}},
			})
		})
	})
}

func (h *harness) Cached() (reconcile.Metadata, <-chan struct{}) {
	crd, resourceVersion, changed := h.Watch()
	if crd == nil {
		return reconcile.Metadata{ResourceVersion: resourceVersion}, changed
	}
	return reconcile.MetadataOf(&crd.ObjectMeta), changed
}

func (h *harness) Peer(context.Context, string, *plan.CRD) (plan.Peer, error) { return h.peer, nil }

func (h *harness) Lost(loss reconcile.Loss) { h.losses = append(h.losses, loss) }

func (h *harness) VersionInUse(string, string) {}

func (h *harness) WithdrawRevisions(context.Context) error { return h.withdrawErr }

func (h *harness) Wrote(write reconcile.Write) { h.writes = append(h.writes, write) }

func (h *harness) Progressed(_ context.Context, progress reconcile.Progress) {
	h.progress = append(h.progress, progress)
}

func (h *harness) reconcileUntil(ctx context.Context) reconcile.Result {
	return h.scheduler.Reconcile(ctx, reconcile.Request{Desired: h.desired, Memory: h.memory, Cache: h, Policy: h}, nil)
}

func (h *harness) reconcile() reconcile.Result { return h.reconcileUntil(h.t.Context()) }

func (h *harness) want(source *fixture.CRD) { h.desired.Source = fixture.Source(source) }

// install brings the CRD to an earlier release, and forgets the requests that this took.
func (h *harness) install(source *fixture.CRD) {
	h.t.Helper()
	h.want(source)
	require.Equal(h.t, current, outcomeOf(h.reconcile()).now())
	h.ClearRequests()
	h.writes = nil
}

func (h *harness) put(name, spec string) { h.Put(fixture.Object(widgets, "v1", name, spec)) }

// edit changes the CRD as another client.
func (h *harness) edit(change func(*fixture.CRD)) {
	crd := h.CRD()
	change(crd)
	h.SetCRD(crd)
}

func (h *harness) overwrite(with *fixture.CRD) {
	h.edit(func(crd *fixture.CRD) { crd.Spec = with.Spec })
}

func (h *harness) refuse(verb string, err error) {
	h.Intercept = func(request fakeserver.Request) error {
		if request.Verb == verb {
			return err
		}
		return nil
	}
}

// when runs a function ahead of the first request that matches.
func (h *harness) when(matches func(fakeserver.Request) bool, do func()) {
	done := false
	h.Intercept = func(request fakeserver.Request) error {
		if !done && matches(request) {
			done = true
			do()
		}
		return nil
	}
	h.t.Cleanup(func() { assert.True(h.t, done, "the request never came") })
}

// assertSpec takes nil for a missing CRD.
func (h *harness) assertSpec(want *fixture.CRD) {
	h.t.Helper()
	if live := h.CRD(); want == nil {
		assert.Nil(h.t, live)
	} else if assert.NotNil(h.t, live) {
		assert.True(h.t, compat.Equal(fixture.Stored(want), &live.Spec), "the live spec is:\n%s", fixture.YAML(live.Spec))
	}
}

type outcome struct {
	state        v1alpha1.State
	reason       string
	ready        bool
	requeueAfter time.Duration
}

var current = outcome{v1alpha1.StateCurrent, v1alpha1.ReasonUpToDate, true, 0}

func outcomeOf(result reconcile.Result) outcome {
	return outcome{result.State, result.Reason, result.Ready, result.RequeueAfter}
}

// now leaves out when to run again.
func (o outcome) now() outcome { return o.after(0) }

func (o outcome) after(requeueAfter time.Duration) outcome {
	o.requeueAfter = requeueAfter
	return o
}
