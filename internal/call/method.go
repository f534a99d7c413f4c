package call

// MethodOutcome is the JSON that a method has returned, or its failure.
func (r *Result) MethodOutcome() ([]byte, error) {
	switch {
	case r.GetFailure() != nil:
		return nil, r.GetFailure()
	case len(r.GetReturned()) == 0:
		// The first release passes over an op that it does not know.
		return nil, Fail(CodeNoMethod, "the node that has the object runs a release with no methods")
	}
	return r.GetReturned(), nil
}
