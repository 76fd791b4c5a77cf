// Package xlapb holds XLA's protocol buffers, cut down to the fields that Runnel uses.
package xlapb

//go:generate go -C ../../../tools run ./genproto internal/format/xlapb
