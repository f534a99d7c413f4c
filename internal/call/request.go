package call

// OnlyCloses reports whether a request does nothing but let go of what its stream holds.
func (r *Request) OnlyCloses() bool {
	return r.GetClose() && len(r.GetOps()) == 0 && r.GetStream() != nil
}

// MayCreate reports whether a request would have its object created, if that is not there.
func (r *Request) MayCreate() bool {
	return !r.GetReadOnly() && !r.GetMustExist() && !r.OnlyCloses()
}
