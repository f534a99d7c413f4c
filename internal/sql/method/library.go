package method

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Definition is a user's method, whose argument and result are JSON.
type Definition struct {
	Name string
	// Check says why the method would refuse an argument, if it would. It is stricter than Run, which must also take those of an older build.
	Check func(argument []byte) error
	// Run refuses fields that it does not know only if strict.
	Run func(tx *Tx, argument []byte, strict bool) ([]byte, error)
}

// Defined lets a public type carry a Definition without showing it.
type Defined struct{ held Definition }

// Any is a type that embeds Defined.
type Any interface{ definition() Definition }

// Define wraps a Definition.
func Define(d Definition) Defined { return Defined{d} }

func (d Defined) definition() Definition { return d.held }

// Library is a node's methods. It is an engine.Methods.
type Library struct {
	// Level, Now and Scheduled may be set before the first call.
	Level *format.Current
	Now   func() time.Time
	// Scheduled is told, within the transaction, that an object may have a call due at a time. The target may be empty. It must not wait.
	Scheduled func(object, target string, due time.Time)

	methods map[string]Definition
	// attempts numbers those of all objects. With an epoch, which only one process ever has, a number is unique.
	attempts atomic.Int64
}

// NewLibrary refuses a name that is not valid, or is given twice.
func NewLibrary(methods ...Any) (*Library, error) {
	l := &Library{Level: format.At(format.Newest), Now: time.Now, Scheduled: func(string, string, time.Time) {}, methods: map[string]Definition{}}
	for _, m := range methods {
		d := m.definition()
		if err := CheckName(d.Name); err != nil {
			return nil, err
		}
		if l.Has(d.Name) {
			return nil, fmt.Errorf("two methods are named %q", d.Name)
		}
		l.methods[d.Name] = d
	}
	return l, nil
}

// CheckName refuses one that no method can have.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return call.Fail(call.CodeInvalidName, "a method's name has 1 to 64 letters, digits, '.', '_' and '-', and starts with a letter or a digit: %.70q does not", name)
	}
	return nil
}

// Has reports whether this node can run a user's method.
func (l *Library) Has(name string) bool {
	_, has := l.methods[name]
	return has
}

// Invoke implements engine.Methods.
func (l *Library) Invoke(transaction *engine.Tx, invocation *call.Invocation) ([]byte, error) {
	tx := &Tx{Tx: transaction, library: l}
	if !invocation.GetOwn() {
		return tx.run(invocation.GetMethod(), invocation.GetArgument(), true)
	}
	own, known := ownMethods[invocation.GetMethod()]
	if !known {
		return nil, call.Fail(call.CodeNoMethod, "this node is too old for %q", invocation.GetMethod())
	}
	return own(tx, invocation.GetArgument())
}

func (l *Library) lacks(name string) error {
	const mostNamed = 20
	names := slices.Sorted(maps.Keys(l.methods))
	if len(names) > mostNamed {
		names = append(names[:mostNamed], "...")
	}
	return call.Fail(call.CodeNoMethod, "the node that has the object lacks the method %.70q: its binary has %s", name, cmp.Or(strings.Join(names, ", "), "no methods"))
}
