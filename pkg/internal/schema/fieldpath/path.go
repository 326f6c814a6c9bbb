// Package fieldpath names places in a schema, as in spec.ports[].name or spec.env{}."a.b".
package fieldpath

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Path is a place in a schema, in canonical text. The empty Path is the root.
type Path string

// Root is the object itself.
const Root Path = ""

// StepKind is the way in which a Step descends.
type StepKind int

// The three ways down a schema.
const (
	Field StepKind = iota
	Items
	Values
)

// Step is one element of a Path. Only a Field has a Name.
type Step struct {
	Kind StepKind
	Name string
}

func needsQuotes(r rune) bool {
	if 'a' <= r && r <= 'z' { // most are, and this is on the path of every comparison
		return false
	}
	return strings.ContainsRune(`.[]{}"`, r) || unicode.IsSpace(r) || !unicode.IsPrint(r)
}

// Field returns the path of a named field under p.
func (p Path) Field(name string) Path {
	if name == "" || strings.ContainsFunc(name, needsQuotes) {
		name = strconv.Quote(name)
	}
	if p == Root {
		return Path(name)
	}
	return p + "." + Path(name)
}

// Items returns the path of the items of the list at p.
func (p Path) Items() Path { return p + "[]" }

// Values returns the path of the values of the map at p.
func (p Path) Values() Path { return p + "{}" }

// Covers reports whether other is p or lies under it.
func (p Path) Covers(other Path) bool {
	rest, found := strings.CutPrefix(string(other), string(p))
	return found && (p == Root || rest == "" || strings.ContainsRune(".[{", rune(rest[0])))
}

// String shows the root as a dot.
func (p Path) String() string {
	if p == Root {
		return "."
	}
	return string(p)
}

// Steps splits the path.
func (p Path) Steps() []Step {
	steps, _ := split(string(p)) // a Path is well formed by construction
	return steps
}

// Join is the inverse of Steps.
func Join(steps []Step) Path {
	path := Root
	for _, step := range steps {
		switch step.Kind {
		case Field:
			path = path.Field(step.Name)
		case Items:
			path = path.Items()
		case Values:
			path = path.Values()
		}
	}
	return path
}

// Parse reads a path that a person wrote. A leading dot, as in JSONPath, is allowed.
func Parse(text string) (Path, error) {
	steps, ok := split(strings.TrimPrefix(text, "."))
	if !ok || text == "" {
		return Root, fmt.Errorf(`%q is not a field path: write it like spec.ports[].name, spec.env{} or spec."a.b"`, text)
	}
	return Join(steps), nil
}

func split(text string) (steps []Step, ok bool) {
	for text != "" {
		if rest, found := strings.CutPrefix(text, "[]"); found {
			steps, text = append(steps, Step{Kind: Items}), rest
			continue
		}
		if rest, found := strings.CutPrefix(text, "{}"); found {
			steps, text = append(steps, Step{Kind: Values}), rest
			continue
		}
		if len(steps) > 0 {
			if text, ok = strings.CutPrefix(text, "."); !ok {
				return nil, false
			}
		}
		var name string
		if name, text, ok = cutName(text); !ok {
			return nil, false
		}
		steps = append(steps, Step{Name: name})
	}
	return steps, true
}

func cutName(text string) (name, rest string, ok bool) {
	if strings.HasPrefix(text, `"`) {
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil {
			return "", "", false
		}
		name, err = strconv.Unquote(quoted)
		return name, text[len(quoted):], err == nil
	}
	end := strings.IndexFunc(text, needsQuotes)
	if end < 0 {
		end = len(text)
	}
	return text[:end], text[end:], end > 0
}
