// Package status defines the error that every layer returns: a cause with one of TensorFlow's (and gRPC's) codes.
package status

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
)

// Code is a canonical error code, numbered as in TensorFlow and gRPC.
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

var codeNames = [...]string{
	"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
	"PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
	"INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

// String returns the code's gRPC name, such as INVALID_ARGUMENT.
func (c Code) String() string {
	if c < 0 || int(c) >= len(codeNames) {
		return fmt.Sprintf("CODE_%d", int(c))
	}
	return codeNames[c]
}

// Error is a failure with a code and, once an executor has added it, the place where it happened.
// An Error is immutable once returned.
type Error struct {
	Code   Code
	Op     string // the op that failed, if any
	Node   string // its node in a graph, if any
	Inputs string // the dtypes and shapes that it was given
	Site   string // the Go file and line that issued it, where known
	Cause  error  // what went wrong
}

func (e *Error) Error() string {
	if e.Op == "" {
		return e.Cause.Error()
	}
	var where []string
	if e.Node != "" {
		where = append(where, fmt.Sprintf("node %q", e.Node))
	}
	if e.Inputs != "" {
		where = append(where, "inputs "+e.Inputs)
	}
	if e.Site != "" {
		where = append(where, "at "+e.Site)
	}
	if len(where) == 0 {
		return e.Op + ": " + e.Cause.Error()
	}
	return e.Op + " (" + strings.Join(where, ", ") + "): " + e.Cause.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// Public is set by the root package. It fills in a target of errors.As that is that package's error type.
var Public func(e *Error, target any) bool

// As lets errors.As find an Error in the form that users can name.
func (e *Error) As(target any) bool { return Public != nil && Public(e, target) }

// Errorf returns an error with the given code. The format may use %w.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Cause: fmt.Errorf(format, args...)}
}

// Invalidf returns an INVALID_ARGUMENT error, the code of nearly all bad input.
func Invalidf(format string, args ...any) error { return Errorf(InvalidArgument, format, args...) }

// CodeOf returns the code of the first Error in err's chain, or the nearest code for errors of the standard library.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	switch {
	case errors.Is(err, context.Canceled):
		return Cancelled
	case errors.Is(err, context.DeadlineExceeded):
		return DeadlineExceeded
	case errors.Is(err, fs.ErrNotExist):
		return NotFound
	case errors.Is(err, fs.ErrPermission):
		return PermissionDenied
	}
	return Unknown
}

// At says which op failed. An error that already names an op keeps it, so the innermost op of nested calls is reported.
func At(err error, op, node, inputs string) *Error {
	e, ok := err.(*Error) //nolint:errorlint // a wrapped Error keeps its wrapper's text, as the cause
	if !ok {
		return &Error{Code: CodeOf(err), Op: op, Node: node, Inputs: inputs, Cause: err}
	}
	if e.Op != "" {
		return e
	}
	return &Error{Code: e.Code, Op: op, Node: node, Inputs: inputs, Cause: e.Cause}
}

// Recovered turns the result of recover into an error. A panic with an *Error is how an allocation past the limits
// leaves a kernel; any other panic is a bug, and is reported as INTERNAL rather than ending the program.
func Recovered(p any) error {
	if e, ok := p.(*Error); ok {
		return e
	}
	return Errorf(Internal, "panic: %v%s", p, panicSite())
}

// panicSite names the line that raised the panic that is being recovered, for the report of the bug.
func panicSite() string {
	var callers [16]uintptr
	frames, panicking := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])]), false
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasPrefix(frame.Function, "runtime.") {
			panicking = true
		} else if panicking {
			return fmt.Sprintf(" (in %s, line %d)", frame.Function[strings.LastIndex(frame.Function, "/")+1:], frame.Line)
		}
	}
	return ""
}

// Catch stores a panic in err, as Recovered reports it. It must be deferred.
func Catch(err *error) {
	if p := recover(); p != nil {
		*err = Recovered(p)
	}
}
