package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	user   = "crd-manager"
	narrow = "size: {type: integer}"
	wide   = narrow + ", colour: {type: string}"
)

// bench is one section's cluster, and what is measured on it.
type bench struct {
	*testcluster.Cluster
	ctx     context.Context
	binary  string
	rounds  int
	folders []string

	kubeconfig string
	processes  []*testcluster.Process
	written    int
}

func onFreshCluster(ctx context.Context, b *bench, measure func(*bench)) {
	b.ctx, b.Cluster = ctx, must(testcluster.Start(testcluster.Options{}))
	defer func() {
		for _, process := range b.processes {
			process.Stop()
		}
		check(b.Stop())
	}()
	var err error
	_, b.kubeconfig, err = b.User(user, "system:masters")
	check(err)
	measure(b)
}

func (b *bench) until(holds func() bool) {
	check(
		wait.PollUntilContextTimeout(b.ctx, 20*time.Millisecond, 10*time.Minute, true,
			func(context.Context) (bool, error) { return holds(), nil }),
	)
}

// each does work for the numbers below count, limit at a time, or all at once if that is negative.
func each(count, limit int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range count {
		group.Go(func() (err error) {
			// A panic in this goroutine would end the program with the servers still running.
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v", cause)
				}
			}()
			return work(i)
		})
	}
	check(group.Wait())
}

func (b *bench) start(kubeconfig string, args ...string) *testcluster.Process {
	cmd := testcluster.Command(context.Background(), kubeconfig, b.binary, args...)
	if args[0] == "run" {
		cmd.Env = append(cmd.Env, "GOMEMLIMIT=256MiB") // as under the chart's default limit
	}
	process := must(testcluster.StartProcess(cmd))
	b.processes = append(b.processes, process)
	return process
}

func (b *bench) awaitOutput(process *testcluster.Process, text string) {
	b.until(func() bool { return strings.Contains(process.Output(), text) })
}

func (b *bench) manager(args ...string) *testcluster.Process {
	return b.start(b.kubeconfig, append([]string{"run", "--listen=127.0.0.1:0", "--bundle-dir", b.Dir}, args...)...)
}

func (b *bench) run(program string, args ...string) {
	if output, err := testcluster.Command(b.ctx, b.kubeconfig, program, args...).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s %v: %v\n%s", program, args, err, output))
	}
}

// folder writes a file for each CRD into a new folder under the bundle folder, and returns its name.
func (b *bench) folder(crds ...*fixture.CRD) string {
	b.written++
	name := fmt.Sprint("source-", b.written)
	check(os.Mkdir(filepath.Join(b.Dir, name), 0o755))
	for _, crd := range crds {
		check(os.WriteFile(filepath.Join(b.Dir, name, crd.Name+".yaml"), []byte(fixture.YAML(crd)), 0o644))
	}
	return name
}

func (b *bench) setPolicy(name, folder string) {
	check(retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		policy := &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if live, err := b.Policies.Get(b.ctx, name, metav1.GetOptions{}); err == nil {
			policy = live
		}
		if policy.Spec.Sources = []v1alpha1.Source{{Directory: folder}}; policy.UID == "" {
			_, err = b.Policies.Create(b.ctx, policy, metav1.CreateOptions{})
		} else {
			_, err = b.Policies.Update(b.ctx, policy, metav1.UpdateOptions{})
		}
		return err
	}))
}

func (b *bench) awaitPolicy(name string, holds func(v1alpha1.CRDPolicyStatus) bool) {
	b.until(func() bool {
		policy, err := b.Policies.Get(b.ctx, name, metav1.GetOptions{})
		return err == nil && policy.Status.ObservedGeneration == policy.Generation && holds(policy.Status)
	})
}

func isSynced(status v1alpha1.CRDPolicyStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionSynced)
}

// awaitServed is the finishing line for every contender.
func (b *bench) awaitServed(crds []*fixture.CRD) {
	waiting := slices.Clone(crds)
	b.until(func() bool {
		for len(waiting) > 0 {
			group, version := waiting[0].Spec.Group, compat.ServedVersions(&waiting[0].Spec)[0]
			resources, before := must(b.Discovery.Resources(b.ctx, group, version)), len(waiting)
			waiting = slices.DeleteFunc(waiting, func(crd *fixture.CRD) bool {
				_, usable := resources.Lookup(crd.Spec.Names.Plural)
				return usable && crd.Spec.Group == group
			})
			if len(waiting) == before {
				return false
			}
		}
		return true
	})
}

// createBare is the server's own limit: all at once, already parsed, over protobuf.
func (b *bench) createBare(crds []*fixture.CRD, limit int) {
	each(len(crds), limit, func(i int) error {
		_, err := b.CRDs.Create(b.ctx, crds[i], metav1.CreateOptions{})
		return err
	})
	b.awaitServed(crds)
}

func (b *bench) remove(crds []*fixture.CRD) {
	metadata := b.Metadata.Resource(kube.CRDResource)
	each(len(crds), 8, func(i int) error { return metadata.Delete(b.ctx, crds[i].Name, metav1.DeleteOptions{}) })
	for _, crd := range crds {
		b.until(func() bool {
			_, err := metadata.Get(b.ctx, crd.Name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
}

// small makes CRDs, ten to a group as operators have them.
func small(prefix string, count int, properties string) (crds []*fixture.CRD) {
	for i := range count {
		crds = append(crds, fixture.Simple(fmt.Sprintf("kind%ds.%s%d.example.com", i%10, prefix, i/10), properties))
	}
	return crds
}

// requestsSince leaves out watches and the lease.
func (b *bench) requestsSince(user string, since time.Time) []testcluster.Request {
	return slices.DeleteFunc(must(b.Requests(b.ctx, user)), func(r testcluster.Request) bool {
		return r.Time.Before(since) || r.Verb == "watch" || r.Resource == "leases"
	})
}

// awaitQuiet returns once the manager has sent the Events of an installation.
func (b *bench) awaitQuiet() {
	b.until(func() bool {
		since := time.Now()
		b.pause(2 * time.Second)
		return len(b.requestsSince(user, since)) == 0
	})
}

func peakMiB(process *testcluster.Process) float64 { return must(process.PeakMiB()) }

// peakUntil follows a command to its last words. Its peak cannot be read once it has ended, and
// the Maxrss that it leaves counts this program's memory too.
func (b *bench) peakUntil(command *testcluster.Process, lastWords string) (peakMiB float64) {
	b.until(func() bool {
		if now, err := command.PeakMiB(); err == nil {
			peakMiB = max(peakMiB, now)
		}
		return strings.Contains(command.Output(), lastWords)
	})
	return peakMiB
}

func (b *bench) pause(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-b.ctx.Done():
		panic(b.ctx.Err())
	}
}
