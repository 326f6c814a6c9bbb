// Command demo runs the built binary against a real API server whose program is named k3s, and
// fails unless all that it shows holds.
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

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// user is the manager in the audit log.
const user = "crd-manager"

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
	// before is each CRD as it was when the manager started.
	before map[string]*apiextv1.CustomResourceDefinition
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func run(ctx context.Context, binary string, keep bool) (err error) {
	heading("Starting etcd and a kube-apiserver named k3s")
	cluster, err := testcluster.Start(testcluster.K3sOnEtcd())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	d := demo{cluster, binary, map[string]*apiextv1.CustomResourceDefinition{}}
	if err := d.seed(ctx); err != nil {
		return err
	}

	heading("Starting crd-manager run")
	_, kubeconfig, err := cluster.User(user, "system:masters")
	if err != nil {
		return err
	}
	manager, err := testcluster.StartProcess(
		testcluster.Command(context.WithoutCancel(ctx), kubeconfig, binary, "run", "--listen=127.0.0.1:0"),
	)
	if err != nil {
		return err
	}
	defer manager.Stop()

	steps := []func(context.Context) error{d.showAdoption, d.showStatus, d.showRepair, d.showRecreation, d.showStatus, d.showAudit}
	if keep {
		steps = steps[:2]
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nThe manager's log:\n%s", err, manager.Output())
		}
	}
	if keep {
		heading("The cluster and the manager run until you press Ctrl-C")
		fmt.Printf("export KUBECONFIG=%s\n%s get crdpolicies\ncurl http://%s/policies/default\n", cluster.Kubeconfig,
			cluster.Kubectl(), manager.Address())
		<-ctx.Done()
	}
	heading("Cleaning up")
	return nil
}
