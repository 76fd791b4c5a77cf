package budget

import (
	"io"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// lentFrom is the size from which a list lies in recycled memory, which is neither cleared nor faulted in again.
const lentFrom = 32 << 10

// buffer returns n > 0 bytes with unspecified contents. They are recycled by [Free] or [Account.Close].
func (a *Account) buffer(n int) (t dense.Tensor, err error) {
	defer status.Catch(&err)
	if err := a.Hold(n); err != nil {
		return t, err
	}
	t = (*dense.Pool)(nil).Flat(dense.Uint8, n)
	a.buffers = append(a.buffers, t)
	return t, nil
}

// Item is an element of a list that an account can hold.
type Item interface{ byte | uint64 }

func capBytes[T Item](list []T) int { return cap(list) * int(unsafe.Sizeof(T(0))) }

// Grow is [slices.Grow] for a list that is nil, or came from Grow or [Keep]. The list that it was given must not be
// used again, nor its result once the account is closed. If it fails, it returns the list as it was.
func Grow[T Item](a *Account, list []T, n int) ([]T, error) {
	if n <= cap(list)-len(list) {
		return list, nil
	}
	const least = 512
	width := int(unsafe.Sizeof(T(0)))
	count := max(len(list)+n, 2*cap(list), least/width)
	var larger []T
	if size := count * width; size >= lentFrom && limit.TensorBytes.Allows(size) {
		b, err := a.buffer(size)
		if err != nil {
			return list, err
		}
		larger = unsafe.Slice((*T)(b.Pointer()), count)
	} else {
		if err := a.Take(size); err != nil {
			return list, err
		}
		larger = make([]T, count)
	}
	larger = larger[:copy(larger, list)]
	Free(a, list)
	return larger, nil
}

// Free ends the use of a list from [Grow], and returns what [Keep] does.
func Free[T Item](a *Account, list []T) []T {
	if size := capBytes(list); size >= lentFrom {
		start := unsafe.Pointer(unsafe.SliceData(list))
		if i := slices.IndexFunc(a.buffers, func(b dense.Tensor) bool { return b.Pointer() == start }); i >= 0 {
			(*dense.Pool)(nil).Release(a.buffers[i])
			a.buffers = slices.Delete(a.buffers, i, i+1)
		}
		a.Give(size)
	}
	return Keep(list)
}

// Keep returns an empty list for a later request to start from: a small one with its capacity, and otherwise nil.
func Keep[T Item](list []T) []T {
	if capBytes(list) >= lentFrom {
		return nil
	}
	return list[:0]
}

// ReadAll appends what r has to list, which grows as by [Grow] and only for bytes that have come. It fails with
// [ErrTooLarge] if there are more than most. A failure of r is returned as it is.
func (a *Account) ReadAll(list []byte, r io.Reader, most int64) (_ []byte, err error) {
	for err == nil {
		var n int
		if len(list) < cap(list) {
			n, err = r.Read(list[len(list):cap(list)])
			list = list[:len(list)+n]
		} else {
			next := make([]byte, 1)
			if n, err = r.Read(next); n > 0 {
				if int64(len(list)) >= most {
					return list, TooLarge(most)
				}
				var refusal error
				if list, refusal = Grow(a, list, 1); refusal != nil {
					return list, refusal
				}
				list = append(list, next[0])
			}
		}
		if int64(len(list)) > most {
			return list, TooLarge(most)
		}
	}
	if err == io.EOF { //nolint:errorlint // as io.Reader promises
		err = nil
	}
	return list, err
}

// TooLarge returns the error for a body or message of more than most bytes.
func TooLarge(most int64) error {
	return status.Errorf(status.ResourceExhausted, "%w: the limit is %d bytes", ErrTooLarge, most)
}
