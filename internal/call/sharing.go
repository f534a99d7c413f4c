package call

// UnmarshalSharing decodes a large request with no copy of its statements, which go on referring to
// data. Go cannot preempt a copy, and one of many megabytes into fresh memory would hold up the node.
// The rest is copied, since it outlives the call.
func (r *Request) UnmarshalSharing(data []byte) error {
	if err := r.UnmarshalVTUnsafe(data); err != nil {
		return err
	}
	ops := r.Ops
	r.Ops = nil
	err := detach(r)
	r.Ops = ops
	return err
}

// UnmarshalSharing is the same for a response and its results.
func (r *Response) UnmarshalSharing(data []byte) error {
	if err := r.UnmarshalVTUnsafe(data); err != nil {
		return err
	}
	results := r.Results
	r.Results = nil
	err := detach(r)
	r.Results = results
	return err
}

// detach gives a message memory of its own.
func detach(m interface {
	Reset()
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}) error {
	data, err := m.MarshalVT()
	if err != nil {
		return err
	}
	m.Reset()
	return m.UnmarshalVT(data)
}
