// Command example-operator is the program of charts/example-operator. It watches Widgets and writes their
// status each second. It never exits on an error, but logs one line at level ERROR for each:
//
//	msg=Failed action=... error=...      a request failed
//	msg=Pruned widget=... field=...      the API server took a write, and dropped one of its values
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// release is what a release of the operator uses of its CRD, besides the size.
type release struct{ version, field string }

// Release 2 drops the API version and the field that release 1 uses.
var releases = map[int]release{
	1: {version: "v1alpha1", field: "colour"},
	2: {version: "v1", field: "shape"},
}

func main() {
	number := flag.Int("release", 1, "the release to be, 1 or 2; each image sets its own")
	group := flag.String("group", "example.com", "the API group of Widgets")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	err := run(*number, *group)
	if err != nil {
		slog.Error("Failed", "action", "start", "error", err)
		os.Exit(1)
	}
}

func run(number int, group string) error {
	release, exists := releases[number]
	if !exists {
		return fmt.Errorf("there is no release %d", number)
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	config.QPS = 50
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	slog.Info("Started", "release", number)
	resource := schema.GroupVersionResource{Group: group, Version: release.version, Resource: "widgets"}
	return operator{widgets: client.Resource(resource), release: number, field: release.field}.run(ctx)
}
