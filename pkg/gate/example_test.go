package gate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/gate"
)

// An operator waits for its CRDs before it starts any controller.
func Example() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	crds, err := gate.New(config,
		gate.CRD("volumereplications.replication.storage.openshift.io", "v1alpha1"),
		gate.CRD("volumereplicationclasses.replication.storage.openshift.io", "v1alpha1"))
	if err != nil {
		log.Fatal(err)
	}
	if err := crds.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleNew() {
	crds, _ := gate.New(&rest.Config{Host: "https://kubernetes.default.svc"},
		gate.CRD("widgets.example.com", "v1").WithFields("spec.ports[].name"),
		gate.Policy("default").AtRevision("4f2a9c"))
	fmt.Println(crds)

	_, err := gate.New(&rest.Config{}, gate.CRD("Widget"))
	fmt.Println(err)
	// Output:
	// widgets.example.com/v1 with [spec.ports[].name], policy default at revision 4f2a9c
	// "Widget" is not a CRD's name: give its plural and group in lower case, as in widgets.example.com
}

func inCluster(requirement gate.Requirement) *gate.Gate {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	crds, err := gate.New(config, requirement)
	if err != nil {
		log.Fatal(err)
	}
	return crds
}

// An operator that would rather exit at once says all that is missing.
func ExampleGate_Check() {
	err := inCluster(gate.ManifestsFS(os.DirFS("config"), "crd/bases")).Check(context.Background())
	if notReady, isShut := errors.AsType[*gate.NotReadyError](err); isShut {
		for _, problem := range notReady.Problems {
			fmt.Println(problem.Subject, problem.Reason, problem.Message)
		}
		os.Exit(1)
	}
}

// With controller-runtime this is manager.AddReadyzCheck("crds", crds.ReadyCheck).
func ExampleGate_ReadyCheck() {
	crds := inCluster(gate.Policy("default"))
	http.HandleFunc("/readyz", func(response http.ResponseWriter, request *http.Request) {
		if err := crds.ReadyCheck(request); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// An optional controller runs for as long as its CRD is there.
func ExampleGate_Watch() {
	for event := range inCluster(gate.CRD("servicemonitors.monitoring.coreos.com", "v1")).Watch(context.Background()) {
		switch {
		case errors.Is(event.Err, gate.ErrUnknown):
			// The API server is away. Leave things as they are.
		case event.Err != nil:
			fmt.Println("stop the controller")
		case len(event.Recreated) > 0:
			fmt.Println("restart the controller; its objects are gone")
		default:
			fmt.Println("start the controller, unless it runs")
		}
	}
}
