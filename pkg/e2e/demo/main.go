// Command demo runs the built binary against a real API server that announces itself as k3s.
// Run it with "make demo", or with "make dev" to keep the cluster.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	helmcrds "github.com/k3s-io/helm-controller/pkg/crds"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/internal/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/report"
	"github.com/crd-manager/crd-manager/pkg/internal/testcluster"
)

const (
	projects = "projecthelmcharts.helm.cattle.io"
	releases = "helmreleases.helm.cattle.io"
	user     = "crd-manager"
)

func main() {
	binary := flag.String("binary", "bin/crd-manager", "the crd-manager to run")
	keep := flag.Bool("keep", false, "leave the cluster running until interrupted")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *binary, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	*testcluster.Cluster
	binary string
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func run(ctx context.Context, binary string, keep bool) (err error) {
	heading("Starting etcd and a kube-apiserver that announces itself as k3s")
	cluster, err := testcluster.Start(testcluster.Options{Build: "+k3s1"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	d := demo{cluster, binary}
	if err := d.seed(ctx); err != nil {
		return err
	}

	heading("Starting crd-manager run")
	_, kubeconfig, err := cluster.User(user, "system:masters")
	if err != nil {
		return err
	}
	manager, err := testcluster.StartProcess(testcluster.Command(context.WithoutCancel(ctx), kubeconfig, binary, "run", "--listen=127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer manager.Stop()

	steps := []func(context.Context) error{d.showStatus, d.overwrite, d.remove, d.showStatus, d.showAudit}
	if keep {
		steps = steps[:1]
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nThe manager's log:\n%s", err, manager.Output())
		}
	}
	if keep {
		heading("The cluster and the manager run until you press Ctrl-C")
		fmt.Printf("export KUBECONFIG=%s\n%s get crdpolicies\ncurl http://%s/policies/default\n", cluster.Kubeconfig, cluster.Kubectl(), manager.Address())
		<-ctx.Done()
	}
	heading("Cleaning up")
	return nil
}

// seed writes the distribution's CRDs as k3s does, with a schema older than the embedded one.
func (d demo) seed(ctx context.Context) error {
	crds, err := helmcrds.List()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		delete(compat.RootSchema(&crd.Spec, "v1").Properties["spec"].Properties, "failurePolicy")
		if _, err := d.CRDs.Create(ctx, crd, metav1.CreateOptions{FieldManager: "k3s-supervisor@demo"}); err != nil {
			return err
		}
		fmt.Println("k3s installed", crd.Name)
	}
	return nil
}

func (d demo) showStatus(ctx context.Context) error {
	if output, err := testcluster.Command(ctx, d.Kubeconfig, d.binary, "wait", "--policy=default", "--timeout=1m").CombinedOutput(); err != nil {
		return fmt.Errorf("crd-manager wait: %w\n%s", err, output)
	}
	heading("crd-manager status")
	cmd := testcluster.Command(ctx, d.Kubeconfig, d.binary, "status")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func await(ctx context.Context, what string, holds func(context.Context) (bool, error)) error {
	started := time.Now()
	if err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, time.Minute, true, holds); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	fmt.Printf("%s after %d ms\n", what, time.Since(started).Milliseconds())
	return nil
}

func (d demo) overwrite(ctx context.Context) error {
	heading("An old operator overwrites " + projects + " with a schema that lacks spec.values")
	patch := `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/values"}]`
	if _, err := d.CRDs.Patch(ctx, projects, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: "old-operator"}); err != nil {
		return err
	}
	return await(ctx, "spec.values is back", func(ctx context.Context) (bool, error) {
		crd, err := d.CRDs.Get(ctx, projects, metav1.GetOptions{})
		return err == nil && fieldpath.Keeps(compat.RootSchema(&crd.Spec, "v1alpha1"), "spec.values"), err
	})
}

func (d demo) remove(ctx context.Context) error {
	heading("Someone deletes " + releases)
	if err := d.CRDs.Delete(ctx, releases, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return await(ctx, "it is back, and reported as recreated,", func(ctx context.Context) (bool, error) {
		policy, err := d.Policies.Get(ctx, "default", metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		entry := report.Entries(policy.Status)[releases]
		return entry.Ready && entry.RecreatedAt != nil, nil
	})
}

func (d demo) showAudit(ctx context.Context) error {
	heading("The manager's writes to each CRD, from the audit log")
	requests, err := d.Requests(ctx, user)
	if err != nil {
		return err
	}
	writes := map[string]int{}
	for _, request := range requests {
		if request.IsWrite() {
			writes[request.Name]++
		}
	}
	theirs := []string{"helmcharts.helm.cattle.io", "helmchartconfigs.helm.cattle.io"}
	for _, name := range append([]string{projects, releases}, theirs...) {
		fmt.Printf("%-34s %d\n", name, writes[name])
	}
	if writes[theirs[0]]+writes[theirs[1]] > 0 {
		return errors.New("the distribution's CRDs were written to")
	}
	return nil
}
