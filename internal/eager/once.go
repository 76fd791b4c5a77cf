package eager

import "context"

// CallOnce calls f on an executor of its own, waits for it, and appends the results to dst. Neither slice is kept.
// The caller has checked the number and dtypes of the arguments.
func (rt *Runtime) CallOnce(ctx context.Context, f *Function, dst, args []*Handle) ([]*Handle, error) {
	// The fast path leaves no trace of its scope, so that can serve again.
	s, _ := rt.idleScopes.Get().(*Scope)
	if s == nil {
		s = rt.Scope(ctx)
	}
	s.env.Context, s.cancellable = ctx, ctx.Done() != nil
	if b := f.bind(rt); s.direct && b.kernel != nil && b.outputs == nil && len(f.captures) == 0 && plain(args) {
		dst, err := s.runDirect(b, dst, args)
		if err == nil {
			s.env.Context = nil
			rt.idleScopes.Put(s)
		}
		return dst, err
	}
	results, err := s.Call(f, args...)
	return append(dst, results...), err
}
