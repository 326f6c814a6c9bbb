// Package install carries decisions out. It observes a CRD, asks package plan for the next step,
// takes it, and goes on until there is none. The controller, plan and apply all use it.
package install

import (
	"context"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
)

const (
	crdRequests = 16
	// Passes over objects have slots of their own, so that none of them delays a repair.
	objectPasses = 4
)

// Engine is what all the CRDs of one process share.
type Engine struct {
	clients               *cluster.Clients
	dropsSelectableFields bool
	requests, passes      slots
}

// NewEngine returns an engine for the API server of the given version.
func NewEngine(clients *cluster.Clients, gitVersion string) *Engine {
	parsed, err := utilversion.ParseGeneric(gitVersion)
	return &Engine{
		clients:               clients,
		dropsSelectableFields: err == nil && parsed.Major() == 1 && parsed.Minor() < 31,
		requests:              make(slots, crdRequests),
		passes:                make(slots, objectPasses),
	}
}

// slots bound how many callers do something at a time.
type slots chan struct{}

func (s slots) do(ctx context.Context, work func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err()
}
