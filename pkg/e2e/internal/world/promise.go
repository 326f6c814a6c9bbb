package world

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// Nothing reads as healthy while an operator is stuck. This file holds every status that any test's
// manager writes to that promise: if the gate of the manager's revision is shut and no work is in
// progress, the policy is Degraded or not Ready, and an alert fires. TestMain reports the result.

// promise is fed by a watch on each cluster. It reads as the administrator, whom the audit log leaves out.
var promise = promiseCheck{tests: map[string]string{}, shut: map[string]v1alpha1.CRDPolicyStatus{}}

type promiseCheck struct {
	mutex sync.Mutex
	// tests has the name of each world's test.
	tests    map[string]string
	managers []startedManager

	judged int
	// shut has one status for each distinct state in which a gate was shut.
	shut   map[string]v1alpha1.CRDPolicyStatus
	broken []error
}

type startedManager struct {
	*testcluster.Process
	id, revision string
}

func (p *promiseCheck) addWorld(w *World) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.tests[w.Name] = w.T.Name()
}

func (p *promiseCheck) addManager(process *testcluster.Process, args []string) {
	flags := map[string]string{"--name": v1alpha1.DefaultName}
	for i, arg := range args[:len(args)-1] {
		flags[arg] = args[i+1]
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.managers = append(p.managers, startedManager{process, flags["--namespace"] + "/" + flags["--name"], flags["--revision"]})
}

// revisionOf returns the revision of the manager that wrote a status. The status leaves it out while
// a source is broken or is another revision's. If it is not known, the policy's plain gate is checked.
func (p *promiseCheck) revisionOf(status v1alpha1.CRDPolicyStatus) string {
	if status.Revision != "" {
		return status.Revision
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, manager := range p.managers {
		if manager.id == status.ServedBy && !manager.Exited() && strings.Contains(manager.Output(), "Serving policies") {
			return manager.revision
		}
	}
	return ""
}

// WatchPromise is for a cluster that this package did not start.
func WatchPromise(c *testcluster.Cluster) (stop func()) { return promise.watch(c) }

// watch judges the cluster's policies until stop is called.
func (p *promiseCheck) watch(c *testcluster.Cluster) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	last := map[types.UID]v1alpha1.CRDPolicyStatus{}
	// An informer would back off for too long while the kind does not exist.
	follow := func(ctx context.Context) {
		events, err := c.Policies.Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			policy, isPolicy := event.Object.(*v1alpha1.CRDPolicy)
			if !isPolicy {
				return
			}
			if event.Type == watch.Modified && isNewResult(last[policy.UID], policy.Status) && isSettled(policy) {
				revision := p.revisionOf(policy.Status)
				running.Go(func() { p.judge(ctx, c, policy, revision) })
			}
			last[policy.UID] = policy.Status
		}
	}
	running.Go(func() { wait.UntilWithContext(ctx, follow, 250*time.Millisecond) })
	return func() {
		cancel()
		running.Wait()
	}
}

// isNewResult is false of the two writes that come before work: claiming a policy, and withdrawing revisions.
func isNewResult(last, next v1alpha1.CRDPolicyStatus) bool {
	last.ServedBy, last.ReadyRevisions = next.ServedBy, next.ReadyRevisions
	return !equality.Semantic.DeepEqual(last, next)
}

func isSettled(policy *v1alpha1.CRDPolicy) bool {
	return policy.Status.ObservedGeneration == policy.Generation &&
		!slices.ContainsFunc(policy.Status.CRDs, func(entry v1alpha1.CRDStatus) bool {
			return !entry.Degraded &&
				(entry.State == v1alpha1.StatePending || entry.State == v1alpha1.StateMigrating || entry.Reason == v1alpha1.ReasonInspecting)
		})
}

func (p *promiseCheck) judge(ctx context.Context, c *testcluster.Cluster, policy *v1alpha1.CRDPolicy, revision string) {
	status := policy.Status
	g, err := gateOn(c, policy, revision)
	var shut error
	if err == nil {
		shut = lastingProblem(ctx, c, g, status)
	}

	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.judged++
	if shut != nil {
		p.shut[describeState(status)] = status
		if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) &&
			!meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDegraded) {
			err = fmt.Errorf("it is Ready and not Degraded, but the gate of revision %q says: %w", revision, shut)
		}
	}
	if err != nil {
		name := status.ServedBy[:max(0, strings.IndexAny(status.ServedBy, "-/"))]
		p.broken = append(p.broken, fmt.Errorf("%s: policy %s: %w", cmp.Or(p.tests[name], status.ServedBy), policy.Name, err))
	}
}

type RoundTripper func(*http.Request) (*http.Response, error)

func (f RoundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// gateOn returns the real gate, reading the policy as it was. A state that lasted a moment is judged too.
func gateOn(c *testcluster.Cluster, policy *v1alpha1.CRDPolicy, revision string) (*gate.Gate, error) {
	body, err := json.Marshal(policy)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(server http.RoundTripper) http.RoundTripper {
		return RoundTripper(func(request *http.Request) (*http.Response, error) {
			if !strings.HasSuffix(request.URL.Path, "/crdpolicies/"+policy.Name) {
				return server.RoundTrip(request)
			}
			return &http.Response{
				StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)),
			}, nil
		})
	})
	return gate.New(config, gate.Policy(policy.Name).AtRevision(revision))
}

// lastingProblem returns why the gate is shut, or nil if it is open or the status is out of date.
func lastingProblem(ctx context.Context, c *testcluster.Cluster, g *gate.Gate, status v1alpha1.CRDPolicyStatus) error {
	// Discovery may lag behind a CRD, as after a restart of the API server.
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(250 * time.Millisecond) {
		err := g.Check(ctx)
		switch why := Reasons(err); {
		case err == nil || errors.Is(err, gate.ErrUnknown):
			return nil
		case slices.Contains(why, gate.ReasonNotReady) || slices.Contains(why, gate.ReasonRevisionNotReached):
			return err // by the status alone
		case !describesLiveCRDs(ctx, c, status):
			return nil
		case time.Now().After(deadline):
			return err
		}
	}
}

func describesLiveCRDs(ctx context.Context, c *testcluster.Cluster, status v1alpha1.CRDPolicyStatus) bool {
	return !slices.ContainsFunc(status.CRDs, func(entry v1alpha1.CRDStatus) bool {
		if entry.Optional {
			return false
		}
		live, err := c.Metadata.Resource(kube.CRDResource).Get(ctx, entry.Name, metav1.GetOptions{})
		return err != nil || live.UID != entry.UID || live.Generation != entry.Generation || live.DeletionTimestamp != nil
	})
}

// describeState is the same for two statuses that differ only in names, counts and messages.
func describeState(status v1alpha1.CRDPolicyStatus) string {
	var parts []string
	for _, condition := range status.Conditions {
		parts = append(parts, fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason))
	}
	for _, entry := range status.CRDs {
		parts = append(parts, describeEntry(entry))
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), " ")
}

func describeEntry(entry v1alpha1.CRDStatus) string {
	return fmt.Sprintf("crd(%s/%s ready=%t optional=%t behind=%t)", entry.State, entry.Reason, entry.Ready, entry.Optional, entry.Behind)
}

// result is for when every watch has stopped. It may write files into dir.
func (p *promiseCheck) result(dir string) error {
	if testing.Verbose() {
		fmt.Printf("%d statuses were held against their gates, which were shut in %d distinct states\n", p.judged, len(p.shut))
	}
	if err := errors.Join(append(p.broken, alertsFireOn(dir, p.shut))...); err != nil {
		return fmt.Errorf("FAIL: a policy reads as healthy while its gate is shut:\n%w", err)
	}
	return nil
}
