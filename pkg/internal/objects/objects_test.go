package objects_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const (
	widgets = fakeserver.Name
	// twoPages is a number of objects.
	twoPages = objects.PageSize + 10
)

var (
	errDenied = apierrors.NewBadRequest(`admission webhook "check" denied the request: no`)
	errDown   = apierrors.NewServiceUnavailable("etcd is down")
)

func name(i int) string { return fmt.Sprintf("w%04d", i) }

func names(from, to int) (all []string) {
	for i := from; i < to; i++ {
		all = append(all, name(i))
	}
	return all
}

func crd(properties string) *fixture.CRD {
	return fixture.New(widgets, fixture.Version("v1", properties), fixture.Version("v2", properties))
}

// setUp stores objects at v1, under a CRD whose storage version is v2.
func setUp(count int) (*fakeserver.Server, *objects.Kind) {
	server := fakeserver.New()
	server.SetCRD(crd("a: {type: string}"))
	template := fixture.Object(widgets, "v1", "", "a: old")
	for i := range count {
		template.SetName(name(i))
		server.Put(template)
	}
	return server, objects.Of(server.Clients, server.CRD())
}

func refuse(verb string, err error, names ...string) func(fakeserver.Request) error {
	return func(request fakeserver.Request) error {
		if request.Verb == verb && slices.Contains(names, request.Object) {
			return err
		}
		return nil
	}
}

// once runs a function ahead of the first such request, and answers with its error.
func once(verb, name string, do func() error) func(fakeserver.Request) error {
	done := false
	return func(request fakeserver.Request) error {
		if done || request.Verb != verb || request.Object != name {
			return nil
		}
		done = true
		return do()
	}
}

func compacted(continueAfter string) error {
	err := apierrors.NewResourceExpired("the continue token is too old")
	err.ErrStatus.Continue = continueAfter
	return err
}

func requested(server *fakeserver.Server, verb string) (names []string) {
	for _, request := range server.Requests(verb) {
		names = append(names, request.Object)
	}
	slices.Sort(names)
	return names
}

func unmigrated(server *fakeserver.Server, count int) (left []string) {
	for _, name := range names(0, count) {
		if object := server.Object(name); object != nil && object.GroupVersionKind().Version != "v2" {
			left = append(left, name)
		}
	}
	return left
}

func unchanged(*unstructured.Unstructured) (bool, error) { return false, nil }

func nameOf(views harm.Views) string {
	return (&unstructured.Unstructured{Object: views["v2"]}).GetName()
}

func quiet(int, int) {}

func TestScanVisitsEachObjectOnce(t *testing.T) {
	server, kind := setUp(twoPages)
	_, began, _ := server.Watch()
	server.Intercept = once("list objects", name(objects.PageSize-1), func() error {
		server.Put(server.Object(name(0)))
		return nil
	})
	var visited []string
	var progress [][2]int
	resourceVersion, err := kind.Scan(t.Context(), []string{"v2"},
		func(views harm.Views) { visited = append(visited, nameOf(views)) },
		func(done, total int) { progress = append(progress, [2]int{done, total}) })
	require.NoError(t, err)
	assert.Equal(t, names(0, twoPages), visited)
	assert.Equal(t, [][2]int{{objects.PageSize, twoPages}, {twoPages, twoPages}}, progress)
	assert.Equal(t, began, resourceVersion, "a watch must show the change to an object that was visited already")
}

func TestScanAfterCompaction(t *testing.T) {
	token := name(objects.PageSize - 1)
	for _, test := range []struct {
		name, offered string
		visits        int
	}{
		{"goes on with the token that the server offers", token + "-", twoPages},
		{"fails if it offers none", "", objects.PageSize},
	} {
		t.Run(test.name, func(t *testing.T) {
			server, kind := setUp(twoPages)
			server.Intercept = refuse("list objects", compacted(test.offered), token)
			var visited []string
			_, err := kind.Scan(t.Context(), []string{"v2"}, func(views harm.Views) { visited = append(visited, nameOf(views)) }, quiet)
			assert.Equal(t, test.offered == "", err != nil, "error: %v", err)
			assert.Equal(t, names(0, test.visits), visited)
		})
	}
}

func TestScanThatIsCutShortFails(t *testing.T) {
	_, kind := setUp(1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := kind.Scan(ctx, []string{"v2"}, func(harm.Views) { cancel() }, quiet)
	require.ErrorIs(t, err, context.Canceled)
}

func TestRewriteWritesWhatTheMutatorAsks(t *testing.T) {
	server, kind := setUp(3)
	require.NoError(t, kind.Rewrite(t.Context(), &objects.Checkpoint{}, func(object *unstructured.Unstructured) (bool, error) {
		if value, _, _ := unstructured.NestedString(object.Object, "spec", "a"); object.GetName() != name(1) || value == "new" {
			return false, nil
		}
		return true, unstructured.SetNestedField(object.Object, "new", "spec", "a")
	}, quiet))
	assert.Equal(t, names(0, 3), requested(server, "update objects"), "the pass that verifies writes none again")
	assert.Equal(t, fixture.Content("a: old"), server.Object(name(0)).Object["spec"])
	assert.Equal(t, fixture.Content("a: new"), server.Object(name(1)).Object["spec"])
}

func TestRewriteGoesPastRefusedObjectsAndThenTriesOnlyThem(t *testing.T) {
	server, kind := setUp(twoPages)
	refused, checkpoint := []string{name(3), name(7), name(twoPages - 1)}, &objects.Checkpoint{}
	server.Intercept = refuse("update objects", errDenied, refused...)

	var failure objects.RewriteError
	require.ErrorAs(t, kind.Rewrite(t.Context(), checkpoint, unchanged, quiet), &failure)
	assert.Equal(t, name(3), failure.Object.Name)
	assert.Equal(t, 2, failure.Others)
	assert.Equal(t, refused, unmigrated(server, twoPages))

	server.ClearRequests()
	server.Intercept = refuse("update objects", errDenied, name(7))
	require.ErrorAs(t, kind.Rewrite(t.Context(), checkpoint, unchanged, quiet), &failure)
	assert.Equal(t, name(7), failure.Object.Name)
	assert.Zero(t, failure.Others)
	assert.Equal(t, refused, requested(server, "update objects"))
	assert.Empty(t, server.Requests("list objects"))

	server.Intercept = refuse("get objects", errDown, name(7))
	require.ErrorIs(t, kind.Rewrite(t.Context(), checkpoint, unchanged, quiet), errDown)
	server.Intercept = nil
	require.NoError(t, kind.Rewrite(t.Context(), checkpoint, unchanged, quiet))
	assert.Empty(t, unmigrated(server, twoPages), "an outage must not make it forget a refused object")
}

func TestRewriteResumesFromItsCheckpoint(t *testing.T) {
	server, kind := setUp(twoPages)
	checkpoint, token := &objects.Checkpoint{}, name(objects.PageSize-1)
	server.Intercept = refuse("update objects", errDown, name(objects.PageSize+1))
	require.ErrorIs(t, kind.Rewrite(t.Context(), checkpoint, unchanged, quiet), errDown)

	// By the time of the next call, the checkpoint's snapshot is gone.
	server.ClearRequests()
	server.Intercept = refuse("list objects", compacted(token+"-"), token)
	var done int
	require.NoError(t, kind.Rewrite(t.Context(), checkpoint, unchanged, func(count, _ int) { done = count }))
	assert.Contains(t, requested(server, "update objects"), name(objects.PageSize+1))
	assert.Subset(t, names(objects.PageSize, twoPages), requested(server, "update objects"))
	assert.Equal(t, twoPages, done)
	assert.Empty(t, unmigrated(server, twoPages))
}

func TestRewriteMeetsOtherWriters(t *testing.T) {
	edit := func(server *fakeserver.Server) { server.Put(fixture.Object(widgets, "v1", name(0), "a: theirs")) }
	narrow := func(server *fakeserver.Server) { server.SetCRD(crd("")) }
	for _, test := range []struct {
		name string
		// The other writer acts just ahead of this request.
		verb, object string
		other        func(*fakeserver.Server)
		err          error
		stored       string
	}{
		{"an edit is kept", "update objects", name(0), edit, nil, "example.com/v2 map[a:theirs]"},
		{"a deleted object is done", "update objects", name(0), func(server *fakeserver.Server) { server.Delete(name(0)) }, nil, ""},
		{"a page read under another schema is not written", "list objects", "", narrow, objects.ErrCRDChanged, "example.com/v1 map[a:old]"},
		{"nor is an object that was read again", "update objects", name(0), func(server *fakeserver.Server) {
			edit(server)
			narrow(server)
		}, objects.ErrCRDChanged, "example.com/v1 map[a:theirs]"},
		{"nor one of a CRD that was created again", "list objects", "", func(server *fakeserver.Server) {
			server.SetCRD(nil)
			server.SetCRD(crd(""))
		}, objects.ErrCRDChanged, "example.com/v1 map[a:old]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			server, kind := setUp(1)
			server.Intercept = once(test.verb, test.object, func() error {
				test.other(server)
				return nil
			})
			require.ErrorIs(t, kind.Rewrite(t.Context(), &objects.Checkpoint{}, unchanged, quiet), test.err)
			var stored string
			if object := server.Object(name(0)); object != nil {
				stored = fmt.Sprint(object.GetAPIVersion(), " ", object.Object["spec"])
			}
			assert.Equal(t, test.stored, stored)
		})
	}
}

func TestRewriteDoesNotTakeAFailureForDone(t *testing.T) {
	for title, err := range map[string]error{
		"a version that is not served": apierrors.NewNotFound(schema.GroupResource{}, ""),
		"endless conflicts":            apierrors.NewConflict(schema.ParseGroupResource(widgets), name(0), errors.New("modified")),
	} {
		t.Run(title, func(t *testing.T) {
			server, kind := setUp(1)
			server.Intercept = refuse("update objects", err, name(0))
			require.ErrorIs(t, kind.Rewrite(t.Context(), &objects.Checkpoint{}, unchanged, quiet), err)
		})
	}
}

func TestRewriteNeedsTheStorageVersionServed(t *testing.T) {
	server, _ := setUp(1)
	unserved := server.CRD()
	unserved.Spec.Versions[1].Served = false
	server.SetCRD(unserved)
	err := objects.Of(server.Clients, server.CRD()).Rewrite(t.Context(), &objects.Checkpoint{}, unchanged, quiet)
	require.ErrorIs(t, err, objects.ErrStorageNotServed)
	assert.Empty(t, server.Requests("update objects"))
}

func TestDrainThatNeverEndsIsWaitedOutOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, kind := setUp(0)
		var settler objects.Settler
		defer settler.Close()
		began := time.Now()
		require.Error(t, settler.Around(t.Context(), kind, func() error { return assert.AnError }))
		require.NoError(t, settler.Wait(t.Context(), began))
		assert.Zero(t, time.Since(began), "a write that is refused leaves nothing to wait for")

		require.NoError(t, settler.Around(t.Context(), kind, func() error { return nil }))
		require.NoError(t, settler.Wait(t.Context(), began))
		require.NoError(t, settler.Wait(t.Context(), began))
		assert.Equal(t, 65*time.Second, time.Since(began))
	})
}
