// Package configpb holds the messages of TensorFlow Serving's configuration files that are no part of its gRPC API.
package configpb

//go:generate go -C ../../../tools run ./genproto internal/format/configpb
