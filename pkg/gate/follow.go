package gate

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/served"
)

// Discovery cannot be watched, so a gate polls: one small request at a time, however much it
// waits for. It takes a whole check only when that request shows a change. One that waits only for
// a policy watches that instead, if it may.
const (
	eagerInterval = 100 * time.Millisecond
	eagerPeriod   = 30 * time.Second
	shutInterval  = 250 * time.Millisecond
	openInterval  = time.Second
	// In case a change slipped by, as it can between API servers.
	recheckInterval = time.Minute
	probeTimeout    = 10 * time.Second
)

// probe is a request that shows whether something has changed. The zero probe is all of discovery.
type probe struct{ crd, policy string }

// fingerprint is empty if it could not be had, which counts as a change.
func (g *Gate) fingerprint(ctx context.Context, p probe, last string) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var object metav1.Object
	var err error
	switch {
	case p.crd != "":
		object, err = g.clients.Metadata.Resource(served.CRDResource).Get(ctx, p.crd, metav1.GetOptions{})
	case p.policy != "":
		object, err = g.clients.GetPolicy(ctx, p.policy)
	default:
		tag, _ := g.clients.Discovery.Tag(ctx, last)
		return tag
	}
	switch {
	case err == nil:
		return object.GetResourceVersion()
	case apierrors.IsNotFound(err):
		return "absent"
	}
	return ""
}

// follow hands each check to visit, until that returns false or ctx ends. Visit returns the probes
// to follow besides the check's blockers.
func (g *Gate) follow(ctx context.Context, visit func(*check) (also []probe, goOn bool)) {
	var last *check
	started, fingerprints := time.Now(), map[probe]string{}
	for {
		current := g.check(ctx)
		if ctx.Err() != nil {
			return
		}
		also, goOn := visit(current)
		if !goOn {
			return
		}
		// A check that found nothing new is paid for by waiting, which bounds the rate of requests.
		pause := 1
		if last == nil || !slices.Equal(last.problems, current.problems) {
			clear(fingerprints) // discovery may return to just what it was
		} else if time.Since(started) > eagerPeriod {
			pause += current.requests
		}
		last = current

		probes := slices.Concat(current.blockers, also)
		if slices.ContainsFunc(current.problems, func(p Problem) bool { return !p.isConclusive() }) {
			probes = nil // only another check can tell
		}
		tick, recheck := time.Now(), time.Now().Add(recheckInterval)
		for turn := 0; ; turn, pause = turn+1, 1 {
			select {
			case <-ctx.Done():
				return
			case tick = <-time.After(time.Until(tick.Add(time.Duration(pause) * interval(current, started)))):
			}
			if len(probes) == 0 || tick.After(recheck) {
				break
			}
			if len(probes) == 1 && probes[0].policy != "" &&
				g.awaitPolicyChange(ctx, probes[0].policy, current.policyVersions[probes[0].policy], recheck) {
				break
			}
			next := probes[turn%len(probes)]
			before := fingerprints[next]
			if fingerprints[next] = g.fingerprint(ctx, next, before); fingerprints[next] == "" || fingerprints[next] != before {
				break
			}
		}
	}
}

// awaitPolicyChange returns when the policy is no longer at the resourceVersion, or at the deadline.
// It is false, at once, if the policy cannot be watched.
func (g *Gate) awaitPolicyChange(ctx context.Context, name, resourceVersion string, deadline time.Time) bool {
	if resourceVersion == "" && g.lacksKind.Load() || g.mayNotWatch.Load() {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// The server's own timeout comes first, and ends the watch cleanly.
	timeout := max(1, int64(time.Until(deadline).Seconds())-1)
	events, err := g.clients.Metadata.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName)).
		Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), TimeoutSeconds: &timeout})
	if err != nil {
		g.mayNotWatch.Store(apierrors.IsForbidden(err))
		g.lacksKind.Store(apierrors.IsNotFound(err))
		return false
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if object, isObject := event.Object.(metav1.Object); !isObject || object.GetResourceVersion() != resourceVersion {
			break
		}
	}
	return true
}

func interval(current *check, started time.Time) time.Duration {
	switch {
	case len(current.problems) == 0:
		return openInterval
	case time.Since(started) < eagerPeriod:
		return eagerInterval
	}
	return shutInterval
}
