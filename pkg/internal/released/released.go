// Package released tests the two promises to users: a program written against a release keeps
// working, and what a release stored still opens.
//
// Each file in testdata/surface lists what releases have offered, one item a line. Tests fail when
// a listed item is gone or changed, and pass on additions. At a release, add what is new:
//
//	UPDATE_SURFACE=1 go test -count 1 -run TestReleased ./pkg/cli ./pkg/internal/...
//
// The folders testdata/d4bb832 and testdata/18e1fed hold what the binary of that commit stored on a
// real API server, and the policy and sources that it was given. Those files are never edited. In
// 18e1fed, a watch caught the CRDs fenceds and leavings in the middle of their updates, and summeds
// was saved without the large annotation that had left its record no room.
package released

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Testdata returns the path of a file in this package's testdata, for a test in any package.
func Testdata(name string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "testdata", name)
}

// Check fails the test for each item of the named list that is not among today's. With
// UPDATE_SURFACE set it first adds today's items to the list, and never takes one off.
func Check(t testing.TB, list string, today []string) {
	t.Helper()
	path := Testdata("surface/" + list + ".txt")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	if os.Getenv("UPDATE_SURFACE") != "" {
		listed = slices.Compact(slices.Sorted(slices.Values(append(listed, today...))))
		if err := os.WriteFile(path, []byte(strings.Join(listed, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if len(listed) == 0 {
		t.Fatalf("%s lists nothing", path)
	}
	for _, item := range listed {
		if !slices.Contains(today, item) {
			t.Errorf("%s.txt: released, and now gone or changed: %s", list, item)
		}
	}
}
