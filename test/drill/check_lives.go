package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/coveydb/covey/client"
)

// anyContent stands for a last token that the drill cannot know. An empty or deleted object's is 0.
const anyContent = -1

// never is the end of an order that may yet take effect.
const never = time.Duration(math.MaxInt64)

func (op *operation) ofALife() bool { return strings.HasPrefix(op.Object, lifePrefix) }

// checkLives takes the operations on every life and all offspring, since a fork shares its source's tokens.
func (p problems) checkLives(operations []*operation, dir string) {
	operations = slices.SortedFunc(slices.Values(operations), func(a, b *operation) int { return cmp.Compare(a.End, b.End) })
	p.checkLifeErrors(operations)
	previous := p.checkLineage(operations)
	operations = resolveForks(operations)
	firstSeen := map[int64]time.Duration{}
	for _, op := range slices.Backward(operations) {
		for _, token := range op.shown() {
			firstSeen[token] = op.End
		}
	}
	p.checkPurges(operations, firstSeen)
	byObject := map[string][]porcupine.Operation{}
	for _, original := range operations {
		if op, counts := p.settleLife(*original, firstSeen, previous); counts {
			byObject[op.Object] = append(byObject[op.Object], porcupine.Operation{Input: &op, Call: int64(op.Start), Return: int64(op.End)})
		}
	}
	for object, settled := range byObject {
		p.checkModel(wrongHistory, object, lifeModel(settled), settled, dir)
	}
}

// shown lists the tokens that an answer proves to have been written.
func (op *operation) shown() []int64 {
	switch {
	case op.Outcome != done:
		return nil
	case op.Kind == opEntry:
		return []int64{op.Saw, op.Value}
	}
	return op.Tokens
}

// checkLifeErrors allows the codes that orders bring about only where one can have.
func (p problems) checkLifeErrors(operations []*operation) {
	// A purge that finds no object may still remove its history.
	met := func(op *operation, since time.Duration, kinds ...string) bool {
		return slices.ContainsFunc(operations, func(order *operation) bool {
			return slices.Contains(kinds, order.Kind) && order.Object == cmp.Or(op.Source, op.Object) && order.Start < op.End &&
				(order.Outcome == unknown || order.End > since && order.Code != client.CodeUnavailable)
		})
	}
	for _, op := range operations {
		notFound := op.Code == client.CodeNotFound
		switch {
		case op.Outcome != refused, slices.Contains(expectedCodes, op.Code):
		case op.Kind == opImport && op.Code == client.CodeExists:
		case notFound && (op.Kind == opDelete || op.Kind == opPurge || op.Kind == opFork): // The model takes these for reads.
		case notFound && (op.Kind == opEntry || op.Kind == opEntries) && met(op, op.Start, opDelete, opPurge):
		case op.Past != nil && (notFound || op.Code == client.CodeBadRequest) && (op.Past.Expired || op.Value == anyContent || met(op, op.Past.Taken, opPurge)):
		default:
			p.add(unexpectedError, "%v", op)
		}
	}
}

// checkLineage finds a read that has a token without all that came before it, and returns what each token follows.
func (p problems) checkLineage(operations []*operation) (previous map[int64]int64) {
	previous = map[int64]int64{}
	written := map[int64]bool{}
	for _, op := range operations {
		switch op.Kind {
		case opEntry:
			if written[op.Value] = true; op.Outcome == done {
				previous[op.Value] = op.Saw
			}
		case opImport, opReplace:
			var last int64
			for _, token := range op.Tokens {
				written[token], previous[token], last = true, last, token
			}
		}
	}
	for _, op := range operations {
		if op.Kind != opEntries {
			continue
		}
		var last int64
		for _, token := range op.Tokens {
			if want, known := previous[token]; !written[token] || known && want != last {
				p.add(wrongContent, "token %d follows %d in %v", token, last, op)
				break
			}
			previous[token], last = last, token
		}
	}
	return previous
}

// resolveForks goes by the first read of each fork, and adds that as a read of its source
// during the order. For a fork of the past, that read only shows what must not have been purged.
func resolveForks(byEnd []*operation) (resolved []*operation) {
	for _, op := range byEnd {
		first := slices.IndexFunc(byEnd, func(read *operation) bool {
			return op.Source != "" && read.Object == op.Object && read.Kind == opEntries && read.Outcome == done
		})
		if first < 0 || op.Outcome == refused || op.Outcome == unknown && byEnd[first].Saw == 0 {
			resolved = append(resolved, op)
			continue
		}
		fork, read := *op, *byEnd[first]
		if read.Object, read.Start, read.Past = op.Source, op.Start, op.Past; op.Outcome == done {
			read.End = op.End
		}
		// A fork reads the bucket, which may have a write before its owner has released it.
		if i := slices.IndexFunc(byEnd, func(w *operation) bool { return w.Kind == opEntry && w.Value == read.Saw }); i >= 0 && byEnd[i].Start < read.End {
			read.End = max(read.End, byEnd[i].End)
		}
		if op.Kind == opFork {
			fork.Value = read.Saw
		}
		resolved = append(resolved, &fork, &read)
	}
	slices.SortStableFunc(resolved, func(a, b *operation) int { return cmp.Compare(a.End, b.End) })
	return resolved
}

// checkPurges finds a token that was there before a purge began, and after it had ended.
func (p problems) checkPurges(operations []*operation, firstSeen map[int64]time.Duration) {
	for _, purge := range operations {
		if purge.Kind != opPurge || purge.Outcome != done {
			continue
		}
		purged := func(token int64) bool { return token != 0 && firstSeen[token] < purge.Start }
		if i := slices.IndexFunc(operations, func(op *operation) bool {
			return op.Object == purge.Object && op.Start > purge.End && slices.ContainsFunc(op.shown(), purged)
		}); i >= 0 {
			p.add(purgedDataIsBack, "%v after %v", operations[i], purge)
		}
	}
}

// settleLife is settle for a life. A restore or a deletion leaves no token of its own, so one of unknown outcome stays open.
func (p problems) settleLife(op operation, firstSeen map[int64]time.Duration, previous map[int64]int64) (_ operation, counts bool) {
	switch seenAt, seen := firstSeen[op.Value]; {
	case op.Kind == opEntries:
		return op, op.Outcome == done && op.Past == nil
	case op.Outcome == done:
	case op.Kind == opEntry || op.Kind == opImport || op.Kind == opReplace:
		if seen && op.Outcome == refused {
			p.add(refusedWriteRan, "%v", &op)
		}
		if last, known := previous[op.Value]; known {
			op.Saw = last
		} else {
			op.Saw = anyContent
		}
		op.Outcome, op.End = done, max(seenAt, op.Start)
		return op, seen
	case op.Outcome == unknown:
		op.End = never
	case op.Code == client.CodeNotFound && op.Past == nil:
		op.Kind, op.Object = opEntries, cmp.Or(op.Source, op.Object)
	default:
		return op, false
	}
	return op, true
}

// lifeState is an object's last token, and what that was before each restore that is undone, by its key.
type lifeState struct {
	last   int64
	before map[int64]int64
}

func (s lifeState) has(last int64) bool {
	return s.last == last || s.last == anyContent || last == anyContent
}

func lifeModel(operations []porcupine.Operation) porcupine.Model {
	undone := map[int64]bool{}
	for _, o := range operations {
		if op := o.Input.(*operation); op.Kind == opUndo {
			undone[op.Old] = true
		}
	}
	step := func(before, input, _ any) (bool, any) {
		s, op := before.(lifeState), input.(*operation)
		next := lifeState{op.Value, s.before}
		switch op.Kind {
		case opEntries:
			return s.has(op.Saw), lifeState{op.Saw, s.before}
		case opEntry:
			return s.has(op.Saw), next
		case opImport, opFork, opForkPast:
			// One that finds the name taken does nothing, and is not acknowledged.
			if !s.has(0) {
				return op.Outcome == unknown, s
			}
		case opUndo:
			next.last = s.before[op.Old]
		}
		if undone[op.Key] {
			next.before = map[int64]int64{op.Key: s.last}
			maps.Copy(next.before, s.before)
		}
		return true, next
	}
	return porcupine.Model{
		Init: func() any { return lifeState{} },
		Step: step,
		Equal: func(a, b any) bool {
			x, y := a.(lifeState), b.(lifeState)
			return x.last == y.last && maps.Equal(x.before, y.before)
		},
		DescribeOperation: func(input, _ any) string {
			op := input.(*operation)
			return fmt.Sprintf("%s %d saw %d via %s, %s", op.Kind, op.Value, op.Saw, op.Via, op.Outcome)
		},
	}
}
