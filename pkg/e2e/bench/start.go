package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
)

// firstStart measures from "helm install" to the start of the operator's container, each time on a new node with real pods.
func (b *bench) firstStart() {
	if err := testnode.Check(); err != nil {
		fmt.Println("  not measured:", err)
		return
	}
	dir, remove, err := testnode.TempDir()
	check(err)
	defer func() { check(remove()) }()
	images := cmp.Or(os.Getenv("NODE_IMAGES"), filepath.Join(dir, "images"))
	check(testnode.BuildImages(images))

	chart := func(example, name string) string {
		folder := filepath.Join(dir, name)
		check(os.CopyFS(folder, os.DirFS(filepath.Join(testcluster.Root(), "charts", example))))
		check(os.RemoveAll(filepath.Join(folder, "charts")))
		check(os.CopyFS(filepath.Join(folder, "charts/crd-manager"), os.DirFS(filepath.Join(testcluster.Root(), "charts/crd-manager"))))
		return folder
	}
	const off = "--set=crd-manager.enabled=false"
	operator, crds, bare := chart("example-operator", "operator"), chart("example-crd", "crds"), chart("example-operator", "bare")
	check(os.Remove(filepath.Join(bare, "templates/crd-manager.yaml")))

	var templated, subchart, templatedFirst, managedFirst samples
	for range b.rounds {
		b.timeStart(&templated, images, []string{"op", operator, off})
		b.timeStart(&subchart, images, []string{"op", operator})
		b.timeStart(&templatedFirst, images, []string{"crds", crds, off}, []string{"op", bare, off})
		b.timeStart(&managedFirst, images, []string{"crds", crds}, []string{"op", bare, off})
	}
	templated.print("a chart with templated CRDs")
	subchart.print("with crd-manager as its subchart")
	templatedFirst.print("after a *-crd chart with templated CRDs")
	managedFirst.print("after one with crd-manager")
	atMost("seconds more with the subchart", (subchart.median() - templated.median()).Seconds(), 1.5)
	atMost("seconds more with the *-crd chart", (managedFirst.median() - templatedFirst.median()).Seconds(), 3)
}

func (b *bench) timeStart(into *samples, images string, installs ...[]string) {
	node := must(testnode.Start(testnode.Options{Images: images, Store: testcluster.Etcd}))
	defer func() { check(node.Stop()) }()
	helm := must(testcluster.Tool("helm4"))
	into.time(func() {
		for _, args := range installs {
			install := testcluster.Command(b.ctx, node.Cluster.Kubeconfig, helm, append([]string{"install"}, args...)...)
			if output, err := install.CombinedOutput(); err != nil {
				panic(fmt.Errorf("%w: %s", err, output))
			}
		}
		// The pod's status would tell a second later than the log does.
		b.until(func() bool {
			return slices.ContainsFunc(node.Logs(corev1.NamespaceDefault), func(log testnode.Log) bool { return log.Container == "operator" })
		})
	})
}
