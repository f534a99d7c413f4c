package call

// What the parts of a call take in memory, beside their text and blobs.
const (
	// PartBytes is for a statement, an argument or a condition, with its share of the results.
	PartBytes = 256
	// ValueBytes is for a value or a column of an answer.
	ValueBytes = 100
)

// MemoryBytes is about what the request takes in memory.
func (r *Request) MemoryBytes() int64 {
	parts := 0
	for _, op := range r.GetOps() {
		parts += op.GetStatement().parts()
		for _, step := range op.GetSteps() {
			parts += step.GetStatement().parts() + step.GetCondition().parts()
		}
	}
	return int64(r.SizeVT()) + int64(parts)*PartBytes
}

func (s *Statement) parts() int { return 1 + len(s.GetArgs()) + len(s.GetNamedArgs()) }

func (c *Condition) parts() int {
	if c == nil {
		return 0
	}
	parts := 1
	for _, operand := range c.GetOperands() {
		parts += operand.parts()
	}
	return parts
}

// MemoryBytes is about what the response takes in memory.
func (r *Response) MemoryBytes() int64 {
	return int64(r.SizeVT()) + countValues(r.GetResults())*ValueBytes
}

// MemoryBytes is about what the entry takes in memory.
func (e *Entry) MemoryBytes() int64 { return int64(e.SizeVT()) + (1+e.GetRows().count())*ValueBytes }

func countValues(results []*Result) (values int64) {
	for _, r := range results {
		described := len(r.GetDescription().GetColumns()) + len(r.GetDescription().GetParameters())
		values += 1 + r.GetRows().count() + int64(described) + countValues(r.GetSteps())
	}
	return values
}

func (r *Rows) count() int64 { return int64(len(r.GetColumns()) + len(r.GetValues())) }

// AnswerLost is the failure of a call that has run, and whose answer cannot be sent.
func AnswerLost(onlyReads bool, why error) *Failure {
	switch f := AsFailure(why); {
	case !onlyReads:
		return Fail(CodeOutcomeUnknown, "the call has run, but its answer was dropped: %v", why)
	case f.GetCode() == CodeLimitExceeded:
		return f
	}
	return Fail(CodeUnavailable, "the answer was dropped: %v", why)
}
