// Command pause holds a pod's namespaces open. Kubernetes' own image of that name cannot be pulled on the test node.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	<-stop
}
