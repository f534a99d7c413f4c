package engine

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/ncruces/go-sqlite3"
)

const (
	maxPatternBytes = 4096
	// Nothing can stop a pattern's compilation, which takes about 15 ms at this size.
	maxPatternSteps = 100_000
	// patternStepBytes covers one step while it is compiled, and then in the program and the matcher.
	patternStepBytes = 320
)

// pattern is a compiled expression, which SQLite closes when its statement has no more use for it.
type pattern struct {
	*regexp.Regexp
	account extensionHost
	bytes   int64
}

func (p *pattern) Close() error {
	p.account.Unreserve(p.bytes)
	return nil
}

// matcher returns a function that has its pattern and its text at the given positions.
func matcher(account extensionHost, expression, text int) sqlite3.ScalarFunction {
	return func(ctx sqlite3.Context, args ...sqlite3.Value) {
		if args[expression].Type() == sqlite3.NULL || args[text].Type() == sqlite3.NULL {
			return
		}
		p, compiled := ctx.GetAuxData(expression).(*pattern)
		if !compiled {
			var err error
			if p, err = compilePattern(account, args[expression].RawText()); err != nil {
				ctx.ResultError(err)
				return
			}
		}
		if ctx.ResultBool(p.Match(args[text].RawText())); !compiled {
			ctx.SetAuxData(expression, p)
		}
	}
}

func compilePattern(account extensionHost, text []byte) (*pattern, error) {
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("a regular expression is longer than the limit of %d bytes", maxPatternBytes)
	}
	tree, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return nil, err
	}
	steps, classBytes := measurePattern(tree)
	if steps > maxPatternSteps {
		return nil, fmt.Errorf("a regular expression has %d steps once its repeats are written out, more than the limit of %d", steps, maxPatternSteps)
	}
	p := &pattern{account: account, bytes: kibibyte + steps*patternStepBytes + classBytes}
	if err := account.Reserve(p.bytes); err != nil {
		return nil, err
	}
	if p.Regexp, err = regexp.Compile(string(text)); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

// measurePattern bounds a pattern's program from above. The parser has bounded nested repeats already.
func measurePattern(re *syntax.Regexp) (steps, classBytes int64) {
	// A small anchored program has a second form, with two copies of a class for each step.
	const rangeEndBytes, maxOnePassSteps = 16, 1000
	switch steps = 1; re.Op {
	case syntax.OpLiteral:
		steps = int64(len(re.Rune))
	case syntax.OpCharClass:
		classBytes = rangeEndBytes * int64(len(re.Rune))
	case syntax.OpCapture, syntax.OpStar, syntax.OpAlternate:
		steps += int64(len(re.Sub))
	}
	for _, sub := range re.Sub {
		more, moreBytes := measurePattern(sub)
		steps, classBytes = steps+more, classBytes+moreBytes
	}
	if re.Op == syntax.OpRepeat {
		times := int64(max(re.Max, re.Min, 1))
		if steps *= times; int64(re.Min) < maxOnePassSteps {
			classBytes *= times
		}
	}
	return steps, classBytes
}
