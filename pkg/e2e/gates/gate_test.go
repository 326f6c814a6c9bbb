package gates

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestOperatorsWaitBehindTheGate(t *testing.T) {
	replication := world.Upstream(t, "releases/csi-addons/v0.14.0")
	w := world.Fresh(t, testcluster.Options{})
	operator, err := testcluster.BuildIn("pkg/e2e", t.TempDir(), "operator", "./operator", world.BuildFlags()...)
	require.NoError(t, err)
	_, kubeconfig := w.NewUser("operator")
	w.Grant("operator",
		"[{apiGroups: [replication.storage.openshift.io, helm.cattle.io], resources: [volumereplications, projecthelmcharts], "+
			"verbs: [list, watch]}]",
	)

	crashed := w.Exec(kubeconfig, "", operator, "-start-timeout=2s")
	assert.Equal(t, 1, crashed.Code)
	assert.Contains(t, crashed.Stderr, "no matches for")
	waiting := w.Start(kubeconfig, operator, "-gate")
	w.AwaitOutput(waiting, "Waiting for volumereplications.replication.storage.openshift.io")
	w.AwaitOutput(waiting, "Waiting for volumereplicationclasses.replication.storage.openshift.io")
	w.Install("csi-addons", w.ReadCRDs(replication)...)
	const replications = "volumereplications.replication.storage.openshift.io"
	object := fixture.Object(replications, "v1alpha1", "disk",
		"autoResync: false, replicationState: primary, volumeReplicationClass: c, dataSource: {kind: PersistentVolumeClaim, name: p}")
	object.SetKind("VolumeReplication")
	w.Store(replications, object)
	w.AwaitOutput(waiting, "reconciled default/disk")
	assert.NotContains(t, waiting.Output(), "no matches")

	assert.Equal(t, 1, w.Exec(kubeconfig, "", operator, "-framework=wrangler", "-start-timeout=2s").Code)
	w.Grant("operator", world.MayGateOnPolicies)
	waiting = w.Start(kubeconfig, operator, "-framework=wrangler", "-gate")
	w.AwaitOutput(waiting, "Waiting for policy/default")
	w.DefaultManager()
	object = fixture.Object(world.ProjectCharts, "v1alpha1", "project", "")
	object.SetKind("ProjectHelmChart")
	w.Store(world.ProjectCharts, object)
	w.AwaitOutput(waiting, "reconciled default/project")
	assert.Empty(t, w.RequestsOf("operator", testcluster.Request.IsWrite), "it installs nothing")
}

func TestGateStaysShut(t *testing.T) {
	w := world.Shared(t)
	nobody, _ := w.NewUser(w.Name + "-nobody")
	crd := fixture.New(w.Widgets, fixture.Version("v2", world.Size), fixture.Version("v1", world.Size))
	crd.Spec.Versions[0].Served = false
	clash := fixture.Simple(w.CRDName("clashes"), world.Size)
	clash.Spec.Names.Kind = "Widget"
	w.AwaitGate(w.Gate(nobody, gate.CRD(w.Widgets), gate.CRD(clash.Name, "v1")), gate.ReasonMissing, gate.ReasonMissing)

	w.Install("someone", crd)
	_, err := w.CRDs.Create(w.Ctx, clash, metav1.CreateOptions{})
	require.NoError(t, err)
	w.RunKubectl("", "wait", "--for=condition=NamesAccepted=false", "crd/"+clash.Name).Succeeds(t)
	w.AwaitGate(w.Gate(nobody, gate.CRD(w.Widgets), gate.CRD(w.Widgets, "v1")))
	w.AwaitGate(w.Gate(nobody, gate.CRD(w.Widgets, "v1", "v2")), gate.ReasonVersionNotServed)
	w.AwaitGate(w.Gate(nobody, gate.CRD(clash.Name)), gate.ReasonMissing)

	w.AwaitGate(w.Gate(w.Config, gate.CRD(w.Widgets).WithFields("spec.size"), gate.Manifests(w.Widget(world.Size))))
	w.AwaitGate(w.Gate(w.Config, gate.CRD(w.Widgets, "v1").WithFields("spec.colour")), gate.ReasonFieldMissing)
	w.AwaitGate(w.Gate(w.Config, gate.Manifests(w.Widget(world.Size, world.Colour))), gate.ReasonFieldMissing)
	w.AwaitGate(w.Gate(nobody, gate.CRD(w.Widgets).WithFields("spec.size"), gate.Policy("absent")), gate.ReasonForbidden, gate.ReasonForbidden)

	t.Log("a gate that was open shuts on an overwrite, and on a delete")
	sized := w.Gate(w.Config, gate.CRD(w.Widgets).WithFields("spec.size"))
	w.AwaitGate(sized)
	w.Overwrite("someone", w.Widget(world.Colour))
	assert.Equal(t, []gate.Reason{gate.ReasonFieldMissing}, world.Reasons(sized.Check(w.Ctx)))
	held := fixture.Object(w.Widgets, "v1", "held", "")
	held.SetFinalizers([]string{"example.com/hold"})
	w.Store(w.Widgets, held)
	require.NoError(t, w.CRDs.Delete(w.Ctx, w.Widgets, metav1.DeleteOptions{}))
	w.AwaitGate(w.Gate(nobody, gate.CRD(w.Widgets, "v1")), gate.ReasonTerminating)
	w.PatchObject(w.Widgets, "v1", "held", `{"metadata": {"finalizers": null}}`)
}

func TestWaitCommand(t *testing.T) {
	w := world.Shared(t)
	_, nobody := w.NewUser(w.Name + "-nobody")
	gadgets, log := w.CRDName("gadgets"), w.File("termination-log", "")
	for _, misuse := range [][]string{{}, {"--revision", "r", w.Widgets}, {"Widget"}, {"--field", "spec.size"}, {w.Widgets + "/"},
		{"-f", w.Bundles + "/absent"}} {
		w.CLI(2, append([]string{"wait", "--termination-log", log}, misuse...)...)
	}
	assert.Contains(t, w.CLI(1, "wait", w.Widgets, "--timeout=300ms", "--termination-log", log).Stderr, "gave up after 300ms")
	reason, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Contains(t, string(reason), w.Widgets)
	forbidden := w.Exec(nobody, "", world.Binary, "wait", "--policy", "any", "--timeout=0s", "--termination-log", log)
	assert.Equal(t, 2, forbidden.Code)
	assert.Contains(t, forbidden.Stderr, "forbidden")

	waiting := w.Start(nobody, world.Binary, "wait", w.Widgets+"/v1", gadgets, "--termination-log", log)
	w.AwaitOutput(waiting, gadgets+": the CRD is not served")
	w.Install("someone", w.At("v2", world.Size))
	w.AwaitOutput(waiting, "version v1 is not served, but v2 is")
	w.Overwrite("someone", fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size)))
	w.Install("someone", fixture.Simple(gadgets, world.Size))
	require.Zero(t, w.AwaitExit(waiting))
	assert.Equal(t, 1, strings.Count(waiting.Output(), "but v2 is"), "it speaks only when something changes")

	w.CLI(0, "wait", "-f", w.Path(w.Widget(world.Size)), "--timeout=0s")
	w.CLI(1, "wait", "-f", w.Path(w.Widget(world.Size, world.Colour)), "--timeout=0s", "--termination-log", log)
}

func TestWatchReportsEachTransition(t *testing.T) {
	w := world.Shared(t)
	events := make(chan gate.Event, 100)
	ctx, cancel := context.WithTimeout(w.Ctx, world.Patience)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	g := w.Gate(w.Config, gate.CRD(w.Widgets, "v1"))
	watching.Go(func() {
		defer close(events)
		for event := range g.Watch(ctx) {
			events <- event
		}
	})
	next := func(matches func(gate.Event) bool) {
		t.Helper()
		for event := range events {
			if matches(event) {
				return
			}
		}
		require.FailNow(t, "no such event")
	}
	next(func(e gate.Event) bool { return e.Err != nil })
	w.Install("someone", w.Widget(world.Size))
	next(func(e gate.Event) bool { return e.Err == nil && len(e.Recreated) == 0 })
	w.DeleteCRD(w.Widgets)
	w.Install("someone", w.Widget(world.Size))
	next(func(e gate.Event) bool { return len(e.Recreated) == 1 })
	w.DeleteCRD(w.Widgets)
	next(func(e gate.Event) bool { return e.Err != nil })
}

func TestGateOutlastsABrokenGroupAndARestart(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	// The service does not exist, so the server marks the group unavailable without calling anyone.
	w.RunKubectl(`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com}, spec: {
		group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: default, name: absent}}}`,
		"apply", "--validate=false", "-f", "-").Succeeds(t)
	manager := w.Manager()
	w.AwaitOutput(manager, "Serving policies")
	waiting := w.Start(w.UserKubeconfig, world.Binary, "wait", w.Widgets, "--policy", w.Name)
	w.AwaitOutput(waiting, "the policy does not exist")
	require.NoError(t, w.RestartAPIServer(func() { w.AwaitOutput(waiting, "no answer from the API server") }))
	w.Release("", w.Widget(world.Size))
	assert.Zero(t, w.AwaitExit(waiting))
	assert.False(t, manager.Exited())
}

func TestFirstRequestSucceedsOnTheServerThatWasAsked(t *testing.T) {
	w := world.Fresh(t, testcluster.Options{})
	second, err := w.AddAPIServer()
	require.NoError(t, err)
	client, err := dynamic.NewForConfig(second)
	require.NoError(t, err)
	createBehind := func(requirement gate.Requirement, crd, name, spec string) <-chan error {
		g, done := w.Gate(second, requirement), make(chan error, 1)
		go func() {
			err := g.Wait(w.Ctx)
			if err == nil {
				_, err = client.Resource(world.ResourceOf(crd, "v1")).Namespace("default").
					Create(w.Ctx, fixture.Object(crd, "v1", name, spec), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
			}
			done <- err
		}()
		return done
	}
	name := func(i int) string { return w.CRDName(fmt.Sprintf("kind%ds", i)) }
	w.InParallel(8, func(i int) error {
		created := createBehind(gate.CRD(name(i), "v1"), name(i), "a", "size: 1")
		_, err := w.CRDs.Create(w.Ctx, fixture.Simple(name(i), world.Size), metav1.CreateOptions{})
		return errors.Join(err, <-created)
	})
	// In turn: while a server sets up one kind, it can publish another's schema before that is in force.
	for i := range 8 {
		updated := createBehind(gate.CRD(name(i)).WithFields("spec.colour"), name(i), "b", "colour: red")
		require.NoError(t,
			w.TryEdit(w.Ctx, "someone", name(i), func(crd *fixture.CRD) { crd.Spec = fixture.Simple(name(i), world.Size+","+world.Colour).Spec }))
		require.NoError(t, <-updated)
	}
}
