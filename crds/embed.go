// Package crds holds the files that are compiled into crd-manager. The helm-controller bundle is
// not among them: it comes from that project's own module.
package crds

import "embed"

// Files holds the CRDPolicy CRD, the built-in policy, and a folder for each bundle of our own.
//
//go:embed *.yaml prometheus-federator
var Files embed.FS
