package main

import "testing"

func TestAnEmptyCertificateDoesNotTurnTLSOff(t *testing.T) {
	expect(t, t.TempDir(), "worker --listen 127.0.0.1:0 --tls-cert= --tls-key= --tls-ca=", 1, "--tls-cert")
}
