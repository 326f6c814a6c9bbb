package histories

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const (
	// writePace is the mean time between the writes to one kind, and quietPace that of clients who only write back.
	// The processor limits them.
	writePace, quietPace = 700 * time.Millisecond, 2 * time.Second
	// maxObjects is how many objects of a history clients create, after which they only edit.
	maxObjects = 16
	// idlePrefix names the objects that nobody edits during an update. An edit would migrate an
	// object and store its defaults, and so do the product's work for it.
	idlePrefix = "idle"
)

// objectClient writes through one version of one API server, and tells the ledger.
type objectClient struct {
	*kindRun
	dice    dice
	version crdVersion
	lags    bool
	// Either the body or admission takes this long.
	bodyDelay, admissionDelay time.Duration
	// avoids, if set, are the values that it does not write.
	avoids func(ledgerValue) bool
	// update, if set, is told what each write sent.
	update *crdUpdate
}

func (k *kindRun) at(server dynamic.Interface, version string) dynamic.ResourceInterface {
	return server.Resource(world.ResourceOf(k.script.name, version)).Namespace(metav1.NamespaceDefault)
}

// shownBy returns an object's spec and status, with the paths that all its versions have in common.
func (k *kindRun) shownBy(object *unstructured.Unstructured) shown {
	response := shown{version: object.GroupVersionKind().Version, content: map[string]any{}}
	for field, path := range map[string]valuePath{"spec": k.specPath(object), "status": {"status"}} {
		if value, found := path.find(object.Object); found {
			response.content[field] = value
		}
	}
	return response
}

func (k *kindRun) specPath(object *unstructured.Unstructured) valuePath {
	if k.script.converted {
		return valuePath{"spec", object.GroupVersionKind().Version}
	}
	return valuePath{"spec"}
}

func (c objectClient) resource() dynamic.ResourceInterface {
	if c.lags {
		return c.at(c.servers.lagging, c.version.Name)
	}
	return c.at(c.servers.prompt, c.version.Name)
}

// fill gives the object's spec or status a new value.
func (c objectClient) fill(object *unstructured.Unstructured, field string) {
	node := c.version.Schema.OpenAPIV3Schema.Properties[field]
	value := without(valuePath{field}, c.dice.Value(&node), func(path valuePath, value any) bool {
		return c.avoids != nil && c.avoids(ledgerValue{path: path, value: value, version: c.version.Name})
	})
	if field == "spec" && c.script.converted {
		value = map[string]any{c.version.Name: value}
	}
	object.Object[field] = value
}

func (c objectClient) newObject(name string) *unstructured.Unstructured {
	object := fixture.Object(c.script.name, c.version.Name, name, "")
	c.fill(object, "spec")
	c.fill(object, "status")
	return object
}

func (c objectClient) create(name string) bool {
	object := c.newObject(name)
	return c.write(object, "spec", func(ctx context.Context, manager string) (*unstructured.Unstructured, error) {
		return c.resource().Create(ctx, object, metav1.CreateOptions{FieldManager: manager})
	})
}

// edit reads an object and writes it back with a new label, and a new spec or status if one is named.
func (c objectClient) edit(name, replaced string) {
	// One client at a time, so that the ledger gets an object's responses in order.
	if _, taken := c.editing.LoadOrStore(name, true); taken {
		return
	}
	defer c.editing.Delete(name)
	object, err := c.resource().Get(c.Ctx, name, metav1.GetOptions{})
	if err != nil {
		return
	}
	object.SetLabels(map[string]string{"edit": fmt.Sprint(c.dice.Uint32())})
	if replaced != "" {
		c.fill(object, replaced)
	}
	var subresources []string
	if replaced == "status" && c.version.Subresources != nil {
		subresources = []string{"status"}
	}
	c.write(object, replaced, func(ctx context.Context, manager string) (*unstructured.Unstructured, error) {
		return c.resource().Update(ctx, object, metav1.UpdateOptions{FieldManager: manager}, subresources...)
	})
}

type sendFunc func(ctx context.Context, manager string) (*unstructured.Unstructured, error)

func (c objectClient) write(object *unstructured.Unstructured, replaced string, send sendFunc) bool {
	name, ctx, manager, began := object.GetName(), c.Ctx, "client", time.Now()
	if c.bodyDelay > 0 {
		ctx = withSlowBody(ctx, c.bodyDelay)
	}
	if c.admissionDelay > 0 {
		manager = holdPrefix + c.admissionDelay.String()
	}
	response, err := send(ctx, manager)
	var refusal *apierrors.StatusError
	switch {
	case err == nil:
		seen := c.shownBy(response)
		c.ledger.wrote(name, replaced, seen)
		if c.update != nil && replaced == "spec" {
			c.update.wrote(clientWrite{field: replaced, sent: c.shownBy(object), stored: seen})
		}
		c.note("%s %s written at %s (replacing %q, lagging %t, took %s): %s",
			object.GetKind(), name, c.version.Name, replaced, c.lags,
			time.Since(began).Round(100*time.Millisecond), compactJSON(seen.content))
		c.servers.count(sawWrite)
		if c.lags {
			c.servers.count(sawLaggingWrite)
		}
	case !errors.As(err, &refusal) || refusal.Status().Code >= http.StatusInternalServerError:
		c.note("%s may have been written at %s: %v", name, c.version.Name, err)
		c.ledger.forget(name)
	}
	return err == nil
}

func (k *kindRun) nextName() string {
	k.created++
	if k.created%2 == 0 {
		return fmt.Sprint(idlePrefix, k.created)
	}
	return fmt.Sprint("o", k.created)
}

func isIdle(name string) bool { return strings.HasPrefix(name, idlePrefix) }

// storeObjects writes a few objects under a release, while nothing else goes on.
func (k *kindRun) storeObjects(d dice, release, count int) {
	avoids := func(known ledgerValue) bool {
		return k.script.tidy && slices.ContainsFunc(k.script.releases[release+1:], func(later scriptedRelease) bool {
			return slices.ContainsFunc(later.versions, func(v crdVersion) bool { return !known.path.survives(v, known.value) })
		})
	}
	// Some values break the schema's constraints.
	for tries := 4 * count; tries > 0 && count > 0; tries-- {
		client := objectClient{kindRun: k, dice: d.fork(), avoids: avoids}
		client.version = oneOf(d, servedOf(k.script.releases[release].versions)...)
		if name := k.nextName(); client.create(name) {
			count--
			if client.version.Subresources != nil {
				client.edit(name, "status")
			}
		}
	}
}

// startClients writes through the versions of this release and those before it, and lists the
// kind. Stop returns once every request has been answered.
func (k *kindRun) startClients(d dice, release int, u *crdUpdate) (stop func()) {
	var versions []crdVersion
	for _, r := range k.script.releases[:release+1] {
		versions = append(versions, slices.DeleteFunc(servedOf(r.versions), func(v crdVersion) bool {
			return !serves(u.before, v.Name) && !serves(u.source, v.Name)
		})...)
	}
	// New values that come at once only block the update. Those that come late test the fence.
	newValuesFrom := time.Now().Add(oneOf[time.Duration](d, 0, 1, 1, 2, 4, 7) * time.Second)
	lists := d.fork()
	ctx, cancel := context.WithCancel(k.Ctx)
	var running sync.WaitGroup
	every := func(pace func() time.Duration, work func()) {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pace()):
					work()
				}
			}
		})
	}
	pace := quietPace
	if k.rollouts[release].busy {
		pace = writePace
	}
	every(func() time.Duration { return time.Duration(d.Int64N(int64(2 * pace))) }, func() {
		client := k.anyClient(d.fork(), oneOf(d, versions...), u)
		names, busy := k.ledger.names(), k.rollouts[release].busy && time.Now().After(newValuesFrom)
		hasRoom := len(names) < maxObjects
		names = slices.DeleteFunc(names, isIdle)
		switch {
		case busy && hasRoom && d.percent(60):
			name := k.nextName()
			running.Go(func() { client.create(name) })
		case len(names) > 0:
			name, replaced := oneOf(d, names...), ""
			if busy {
				replaced = oneOf(d, "", "", "spec", "status")
			}
			running.Go(func() { client.edit(name, replaced) })
		}
	})
	every(func() time.Duration { return 3 * time.Second }, func() { k.checkListing(oneOf(lists, versions...).Name) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (k *kindRun) anyClient(d dice, version crdVersion, u *crdUpdate) objectClient {
	client := objectClient{kindRun: k, dice: d, version: version, lags: d.percent(50), update: u}
	switch delay := time.Duration(d.Int64N(int64(slowestWrite))).Round(time.Millisecond); {
	case d.percent(60):
	case k.script.admitted:
		client.admissionDelay = delay
	case !client.lags: // nothing tells of a slow body, so with the lag it would be past any wait
		client.bodyDelay = delay
	}
	return client
}

// checkListing is for the time of an update, when a version may be unserved or its cache starting.
func (k *kindRun) checkListing(version string) {
	var err error
	for range 3 {
		if _, err = k.at(k.servers.prompt, version).List(k.Ctx, metav1.ListOptions{}); !isServerFault(err) {
			return
		}
	}
	k.violate(kindUnreadable, "listing at %s during the update: %v", version, err)
}

func isServerFault(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && status.Status().Code == http.StatusInternalServerError
}

// readAll reads each object at each served version.
func (k *kindRun) readAll(live *crdSpec) {
	objects := map[string][]*unstructured.Unstructured{}
	k.lastRead = nil
	for _, version := range servedOf(live.Versions) {
		ctx, cancel := context.WithTimeout(k.Ctx, world.Patience)
		list, err := k.at(k.servers.prompt, version.Name).List(ctx, metav1.ListOptions{})
		cancel()
		if err != nil {
			k.violate(kindUnreadable, "listing at %s: %v", version.Name, err)
			return
		}
		for _, object := range list.Items {
			objects[object.GetName()] = append(objects[object.GetName()], &object)
		}
	}
	for _, name := range k.ledger.names() {
		if objects[name] == nil {
			k.ledger.read(name, nil)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		var responses []shown
		for _, object := range objects[name] {
			responses = append(responses, k.shownBy(object))
		}
		k.ledger.read(name, responses)
		k.lastRead = append(k.lastRead, objects[name]...)
	}
}

// tryWriteBacks dry-runs a write-back of each object at each version, since a real one would hide what the next version does.
func (k *kindRun) tryWriteBacks() {
	for _, object := range k.lastRead {
		options := metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
		if response, err := k.at(k.servers.prompt, object.GroupVersionKind().Version).Update(k.Ctx, object, options); err == nil {
			k.ledger.wouldWrite(object.GetName(), k.shownBy(response))
		}
	}
}
