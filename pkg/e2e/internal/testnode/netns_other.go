//go:build !linux

package testnode

import "errors"

func inNetworkNamespace(string, func() error) error { return errors.ErrUnsupported }
