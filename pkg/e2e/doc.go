// Package e2e tests the built binary against a real API server, a file for each behaviour.
//
// Tests on real upstream CRDs read them from the folder in CRD_MANAGER_TEST_CRDS, and skip without it.
package e2e
