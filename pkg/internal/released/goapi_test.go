package released_test

import (
	"fmt"
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/released"
)

const module = "github.com/crd-manager/crd-manager/"

// load returns the types of this module's packages, from the compiler's export data.
func load(t *testing.T, patterns ...string) (packages []*types.Package) {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}")
	for _, pattern := range patterns {
		list.Args = append(list.Args, module+pattern)
	}
	list.Stderr = os.Stderr
	out, err := list.Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		// The test cache knows only of the files that this process looks at.
		_, err := os.ReadDir(columns[2])
		require.NoError(t, err)
		open := func(string) (io.ReadCloser, error) { return os.Open(columns[1]) }
		loaded, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(columns[0])
		require.NoError(t, err)
		packages = append(packages, loaded)
	}
	return packages
}

func TestReleasedGoAPI(t *testing.T) {
	var items []string
	public := []string{"pkg/apis/...", "pkg/generated/...", "pkg/gate/...", "pkg/ensure/...", "pkg/cli/...", "crds/..."}
	for _, pkg := range load(t, public...) {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, item := range describe(pkg.Scope().Lookup(name)) {
					items = append(items, strings.TrimPrefix(pkg.Path(), module)+": "+item)
				}
			}
		}
	}
	released.Check(t, "go", items)
}

// The Go names of these constants are internal. Their values are in the output and in policies.
func TestReleasedWords(t *testing.T) {
	meanings := map[string]string{
		"plan.Action": "step", "compat.Kind": "finding", "compat.Severity": "severity", "harm.Effect": "effect",
		"audit.Check": "audit check", "audit.Severity": "audit severity",
	}
	var items []string
	for _, pkg := range load(t, "pkg/internal/plan", "pkg/internal/schema/compat", "pkg/internal/schema/harm",
		"pkg/internal/audit") {
		for _, name := range pkg.Scope().Names() {
			c, isConst := pkg.Scope().Lookup(name).(*types.Const)
			// The docs name neither of these steps, so they are free to go.
			if !isConst || name == "AwaitRelease" || name == "Restore" {
				continue
			}
			meaning := meanings[types.TypeString(c.Type(), (*types.Package).Name)]
			if meaning != "" && constant.StringVal(c.Val()) != "" {
				items = append(items, meaning+" "+constant.StringVal(c.Val()))
			}
		}
	}
	released.Check(t, "words", items)
}

// parameterName matches what a caller never spells.
var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

func spell(t types.Type, in *types.Package) string {
	return parameterName.ReplaceAllStringFunc(
		strings.ReplaceAll(types.TypeString(t, types.RelativeTo(in)), module, ""),
		func(match string) string {
			if strings.HasSuffix(match, "chan ") {
				return match
			}
			return parameterName.ReplaceAllString(match, "$1")
		},
	)
}

func describe(object types.Object) []string {
	name, itsType := object.Name(), spell(object.Type(), object.Pkg())
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, itsType, object.Val().ExactString())}
	case *types.Func:
		return []string{"func " + name + strings.TrimPrefix(itsType, "func")}
	case *types.TypeName:
		return describeType(object)
	}
	return []string{"var " + name + " " + itsType}
}

func describeType(object *types.TypeName) (items []string) {
	name, pkg := object.Name(), object.Pkg()
	if structure, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
		items = append(items, "type "+name+" struct")
		for field := range structure.Fields() {
			if field.Exported() {
				items = append(items, fmt.Sprintf("field %s.%s %s", name, field.Name(), spell(field.Type(), pkg)))
			}
		}
		if types.Comparable(structure) {
			items = append(items, "type "+name+" is comparable")
		}
	} else {
		// An interface is one item, because a new method breaks those who implement it.
		items = append(items, "type "+name+" "+spell(object.Type().Underlying(), pkg))
	}
	for receiver, t := range map[string]types.Type{name: object.Type(), "*" + name: types.NewPointer(object.Type())} {
		for selection := range types.NewMethodSet(t).Methods() {
			// What an exported embedded field brings is covered by that field's item.
			if method := selection.Obj(); method.Exported() && (method.Pkg() == pkg || len(selection.Index()) == 1) {
				items = append(items, fmt.Sprintf("method (%s) %s%s", receiver, method.Name(), strings.TrimPrefix(spell(method.Type(), pkg), "func")))
			}
		}
	}
	return items
}
