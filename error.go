package runnel

import (
	"errors"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Code is the kind of a failure, numbered as in TensorFlow and gRPC.
type Code int

// The canonical codes.
const (
	OK Code = iota
	Cancelled
	Unknown
	InvalidArgument
	DeadlineExceeded
	NotFound
	AlreadyExists
	PermissionDenied
	ResourceExhausted
	FailedPrecondition
	Aborted
	OutOfRange
	Unimplemented
	Internal
	Unavailable
	DataLoss
	Unauthenticated
)

// String returns the code's gRPC name, such as INVALID_ARGUMENT.
func (c Code) String() string { return status.Code(c).String() }

// CodeOf returns the code of any error: OK for nil, and Unknown for one that has none.
func CodeOf(err error) Code { return Code(status.CodeOf(err)) }

// Error is a failure and the place where it happened. Use [errors.As] to find it in an error from any package of this
// module. A kernel or device of your own may return one to choose its code.
type Error struct {
	Code   Code
	Op     string // the op that failed, if any
	Node   string // its node in a graph, if any
	Inputs string // the dtypes and shapes that it was given
	Site   string // the file and line that issued it, where known
	Cause  error  // what went wrong
}

func (e *Error) Error() string { return e.internal().Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// As is for [errors.As], through which the rest of the module reads the code.
func (e *Error) As(target any) bool {
	to, ok := target.(**status.Error)
	if ok {
		*to = e.internal()
	}
	return ok
}

func (e *Error) internal() *status.Error {
	cause := e.Cause
	if cause == nil {
		cause = errors.New(e.Code.String())
	}
	return &status.Error{
		Code: status.Code(e.Code), Op: e.Op, Node: e.Node, Inputs: e.Inputs, Site: e.Site, Cause: cause,
	}
}

func init() {
	status.Public = func(e *status.Error, target any) bool {
		to, ok := target.(**Error)
		if ok {
			*to = &Error{Code: Code(e.Code), Op: e.Op, Node: e.Node, Inputs: e.Inputs, Site: e.Site, Cause: e.Cause}
		}
		return ok
	}
}
