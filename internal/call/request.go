package call

// OnlyCloses reports whether a request does nothing but let go of what its stream holds.
func (r *Request) OnlyCloses() bool {
	return r.GetClose() && len(r.GetOps()) == 0 && r.GetStream() != nil
}

// NamesSession reports whether the stream has, or has lost, a transaction or TEMP objects on some node.
func (s *Stream) NamesSession() bool { return s.GetNode() != "" || s.GetLost() }

// MayCreate reports whether a request would have its object created, if that is not there.
// A session ends with its object, so the request of one could only fail in a new one.
func (r *Request) MayCreate() bool {
	return !r.GetReadOnly() && !r.GetMustExist() && !r.OnlyCloses() && !r.GetStream().NamesSession()
}
