package rendezvous

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Key names a tensor on its way from a _Send to a _Recv.
type Key struct {
	From, To    string // devices
	Incarnation uint64 // of From
	Name        string
}

// KeyOf returns the key that the attributes of a _Send or _Recv spell.
func KeyOf(a op.Attrs) Key {
	return Key{
		From: a.Str("send_device"), To: a.Str("recv_device"), Name: a.Str("tensor_name"),
		Incarnation: uint64(a.Int("send_device_incarnation")),
	}
}

// Attrs is the inverse of KeyOf.
func (k Key) Attrs() op.Attrs {
	return op.Attrs{
		"send_device": k.From, "recv_device": k.To, "tensor_name": k.Name,
		"send_device_incarnation": int(k.Incarnation),
	}
}

// String returns the key as it is on the wire. The two zeros are the frame and iteration, outside any loop.
func (k Key) String() string {
	return fmt.Sprintf("%s;%016x;%s;%s;0:0", k.From, k.Incarnation, k.To, k.Name)
}

// Sender returns the sending device and its incarnation from a key on the wire.
func Sender(key string) (device string, incarnation uint64, err error) {
	if parts := strings.Split(key, ";"); len(parts) == 5 {
		if incarnation, err := strconv.ParseUint(parts[1], 16, 64); err == nil {
			return parts[0], incarnation, nil
		}
	}
	return "", 0, status.Invalidf("%q is not a rendezvous key", key)
}

// IsSend reports whether an op leaves a tensor in a rendezvous.
func IsSend(name string) bool { return name == "_Send" || name == "_HostSend" }

// IsRecv reports whether an op takes a tensor from a rendezvous.
func IsRecv(name string) bool { return name == "_Recv" || name == "_HostRecv" }
