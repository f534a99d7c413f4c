package functions

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

const (
	maxPatternBytes = 4096
	// Nothing can stop a pattern's compilation, which takes about 15 ms at this size.
	maxPatternSteps = 100_000
	// patternStepBytes covers one step while it is compiled, and then in the program and the matcher.
	patternStepBytes = 320
	// The matcher may have two threads at each step, and each has both ends of every group.
	groupStepBytes = 32
	patternBytes   = 1 << 10
)

// pattern is a compiled expression, which SQLite closes when its statement has no more use for it.
type pattern struct {
	*regexp.Regexp
	account Account
	bytes   int64
}

func (p *pattern) Close() error {
	p.account.Unreserve(p.bytes)
	return nil
}

// withPattern compiles an argument, once for all rows if it is the same for all.
func (c *call) withPattern(i int, use func(*regexp.Regexp)) {
	if p, compiled := c.GetAuxData(i).(*pattern); compiled {
		use(p.Regexp)
		return
	}
	p, err := compilePattern(c.account, c.args[i].RawText())
	if c.err = err; err != nil {
		return
	}
	kept := false
	defer func() {
		if !kept { // a halt
			_ = p.Close()
		}
	}()
	use(p.Regexp)
	kept = true
	c.SetAuxData(i, p) // last, since SQLite may close it at once
}

func compilePattern(account Account, text []byte) (*pattern, error) {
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
	stepBytes := patternStepBytes + groupStepBytes*int64(tree.MaxCap())
	p := &pattern{account: account, bytes: patternBytes + steps*stepBytes + classBytes}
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
