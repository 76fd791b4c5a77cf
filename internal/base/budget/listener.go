package budget

import (
	"net"

	"github.com/runnel-ml/runnel/internal/base/limit"
)

// connectionBytes is about the most that a server allocates for a connection.
const connectionBytes = 512 << 10

// Listener returns l, except that it closes the connections for which there is no memory.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil || limit.Reserve(connectionBytes) == nil {
			return c, err
		}
		_ = c.Close() // nothing was written
	}
}
