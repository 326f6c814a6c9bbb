// Command crd-manager keeps a cluster's CustomResourceDefinitions present, current and safe.
package main

import (
	"os"

	"github.com/crd-manager/crd-manager/pkg/cli"
)

func main() {
	os.Exit(cli.Main())
}
