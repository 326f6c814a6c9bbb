package chaos

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

type fault struct {
	name string
	// weight is low for the faults that take a lease's time to pass.
	weight int
	inject func()
}

func (c *chaos) faults() []fault {
	isWrite := func(r *http.Request) bool { return r.Method != http.MethodGet }
	isWatch := func(r *http.Request) bool { return r.URL.Query().Has("watch") }
	always := func(*http.Request) bool { return true }
	return []fault{
		// First, while the policy is sure to be Ready, so that every run has a stale status to mislead the gate.
		{"kill", 2, func() {
			c.replaceLeader(func(p *testcluster.Process) {
				p.Kill()
				c.overwriteColour(c.gadgets, false) // while nobody can repair it
			})
		}},
		{"409", 10, func() { c.answer(apierrors.NewConflict(schema.GroupResource{}, "injected", nil), isWrite) }},
		{"429", 10, func() { c.answer(apierrors.NewTooManyRequests("injected", 1), always) }},
		{"500", 10, func() { c.answer(apierrors.NewInternalError(http.ErrAbortHandler), always) }},
		{"410", 8, func() {
			c.answer(apierrors.NewResourceExpired("injected"), isWatch)
			c.proxy.Server.CloseClientConnections()
		}},
		{"dropped watches", 10, c.proxy.Server.CloseClientConnections},
		{"lost response", 10, c.loseResponse},
		{"rival patch", 5, func() { c.overwriteColour(c.Widgets, false) }},
		{"rival replacement", 5, func() { c.overwriteColour(c.gadgets, true) }},
		{"rival behind the webhook", 5, func() { c.overwriteColour(c.shields, true) }},
		{"failing registry", 3, c.failRegistry},
		{"stop", 3, func() { c.replaceLeader(func(p *testcluster.Process) { require.Zero(c.T, p.Stop()) }) }},
		{"freeze", 2, func() {
			frozen := c.leader(-1)
			c.replicas[frozen].Signal(syscall.SIGSTOP)
			c.leader(frozen)
			c.replicas[frozen].Signal(syscall.SIGCONT)
		}},
		{"API server restart", 1, func() { require.NoError(c.T, c.RestartAPIServer(func() {})) }},
	}
}

func (c *chaos) pick(faults []fault) fault {
	var urn []fault
	for _, f := range faults {
		for range f.weight {
			urn = append(urn, f)
		}
	}
	return urn[c.random.IntN(len(urn))]
}

// answer has the proxy refuse the next few matching requests.
func (c *chaos) answer(refusal *apierrors.StatusError, matches func(*http.Request) bool) {
	var left atomic.Int32
	left.Store(1 + c.random.Int32N(6))
	status := refusal.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	c.proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !matches(request) || left.Add(-1) < 0 {
			forward()
			return
		}
		response.Header().Set("Content-Type", "application/json")
		if status.Code == http.StatusTooManyRequests {
			response.Header().Set("Retry-After", "1")
		}
		response.WriteHeader(int(status.Code))
		_ = json.NewEncoder(response).Encode(status)
	})
}

// loseResponse lets the next write to a CRD through, and never tells the writer.
func (c *chaos) loseResponse() {
	var done atomic.Bool
	c.proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if world.IsCRDWrite(request) && !done.Swap(true) {
			c.proxy.ForwardUnanswered(request)
			panic(http.ErrAbortHandler)
		}
		forward()
	})
}

func (c *chaos) overwriteColour(name string, eraseMarks bool) {
	// It may lose a race with the manager, as a real rival does.
	_ = c.TryEdit(c.Ctx, "rival", name, func(crd *fixture.CRD) {
		for _, version := range crd.Spec.Versions {
			delete(compat.RootSchema(&crd.Spec, version.Name).Properties["spec"].Properties, "colour")
		}
		if eraseMarks {
			crd.Labels, crd.Annotations = nil, nil
		}
	})
}

// replaceLeader calms the proxy first: a manager that cannot reach the server at its start exits.
func (c *chaos) replaceLeader(end func(*testcluster.Process)) {
	index := c.leader(-1)
	end(c.replicas[index])
	c.proxy.Intercept.Store(nil)
	c.replicas[index] = c.startReplica()
	c.leader(-1)
}
