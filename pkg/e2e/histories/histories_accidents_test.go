package histories

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/transport"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// applyUnlessKilled sometimes runs apply, and sends it SIGKILL at one of its writes: before the API
// server has that, or before it has answered. It returns nil unless the command came to its end.
func (h *historyRun) applyUnlessKilled(d dice, a *applyRun) map[string]printedCRD {
	steps := 0
	for _, u := range a.updates {
		steps += len(u.lastPlan().Steps)
	}
	if !d.percent(35) || steps == 0 {
		return nil
	}
	// Objects are rewritten in only some updates, so the kill is at a write of the CRD if that comes first.
	var crdWrites, objectWrites atomic.Int32
	crdWrites.Store(1 + d.Int32N(int32(steps)))
	objectWrites.Store(1 + d.Int32N(16))
	isStored := d.percent(60)

	doomed, proxy := *h.World, h.NewProxy()
	ctx, kill := context.WithCancel(h.Ctx)
	defer kill()
	doomed.Ctx, doomed.UserKubeconfig = ctx, proxy.Kubeconfig()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		request.Header.Set(transport.ImpersonateUserHeader, h.Name) // or it would have the proxy's rights
		isUpdate := request.Method == http.MethodPut && !request.URL.Query().Has("dryRun")
		isObjectWrite := isUpdate && strings.Contains(request.URL.Path, "/namespaces/")
		if isFatal := world.IsCRDWrite(request) && crdWrites.Add(-1) == 0 || isObjectWrite && objectWrites.Add(-1) == 0; !isFatal {
			forward()
			return
		}
		if isStored {
			proxy.ForwardUnanswered(request)
		}
		h.note("killed at %s %s (stored %t)", request.Method, request.URL.Path, isStored)
		kill()
		<-request.Context().Done()
	})
	printed := h.command(&doomed, "apply", h.applyArgs(a)...)
	if printed == nil {
		h.servers.count(sawKill)
		for i, k := range h.kinds {
			k.checkValidation(d.fork(), a.updates[i], &h.CRD(k.script.name).Spec)
		}
	}
	return printed
}

// overwritesAfter returns for each CRD a spec that another writer might apply: the source's own, that
// less a field, or the first release's while that is still the one that runs. It is nil if the CRD has that spec.
func (h *historyRun) overwritesAfter(d dice, a *applyRun) (specs []*crdSpec) {
	for i, k := range h.kinds {
		spec := a.updates[i].source.DeepCopy()
		switch {
		case a.release == 1 && a.hold(a.updates[i]) == cannotStart && d.percent(50):
			spec = fixture.Stored(k.script.releases[0].crd)
		case d.percent(30):
			d.removeField(oneOf(d, spec.Versions...).Schema.OpenAPIV3Schema)
		}
		if compat.Equal(spec, a.updates[i].after) {
			spec = nil
		}
		specs = append(specs, spec)
	}
	return specs
}

func isAnySet(specs []*crdSpec) bool {
	return slices.ContainsFunc(specs, func(spec *crdSpec) bool { return spec != nil })
}

// overwrite replaces the specs and leaves our annotations, as kubectl apply does.
func (h *historyRun) overwrite(a *applyRun, specs []*crdSpec) {
	for i, k := range h.kinds {
		if specs[i] == nil {
			continue
		}
		err := h.TryEdit(h.Ctx, "another-writer", k.script.name, func(crd *fixture.CRD) { crd.Spec = *specs[i] })
		if apierrors.IsInvalid(err) {
			continue // such as for a version at which objects are stored
		}
		require.NoError(h.T, err)
		a.updates[i].overwrite = specs[i]
		h.servers.count(sawOverwrite)
		h.note("another writer overwrites %s:\n%s", k.script.name, describeSpec(specs[i]))
	}
}
