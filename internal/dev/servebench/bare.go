package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/runnel-ml/runnel"
)

// serveBare answers the bytes of an input with the bytes of its output: no framing, no encoding and no spare copy.
func (s subject) serveBare(ctx context.Context, port int) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	sample, err := s.x.Bytes()
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			log.Print(s.answerBare(ctx, conn, bytes.Clone(sample)))
		}()
	}
}

func (s subject) answerBare(ctx context.Context, conn net.Conn, input []byte) error {
	for {
		if _, err := io.ReadFull(conn, input); err != nil {
			return err
		}
		output, err := s.outputBytes(ctx, runnel.External(s.x.DType(), input, func() {}, s.x.Shape()...))
		if err != nil {
			return err
		}
		if _, err := conn.Write(output); err != nil {
			return err
		}
	}
}

func (s subject) outputBytes(ctx context.Context, x *runnel.Tensor) ([]byte, error) {
	y, err := s.model.Predict(ctx, x)
	if err != nil {
		return nil, err
	}
	return y.Bytes()
}

// startBare starts serveBare in another process, and returns a call to it that some callers may make at once.
func (s subject) startBare(ctx context.Context, callers int) (call func() error, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	input, err := s.x.Bytes()
	if err != nil {
		return nil, nil, err
	}
	sample, err := s.outputBytes(ctx, s.x)
	if err != nil {
		return nil, nil, err
	}
	address, stop, err := start(ctx, self, "-grpc", s.path, "-bare")
	if err != nil {
		return nil, nil, err
	}
	idle := make(chan net.Conn, callers)
	for range callers {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			stop()
			return nil, nil, err
		}
		idle <- conn
	}
	return func() error {
		conn := <-idle
		defer func() { idle <- conn }()
		if _, err := conn.Write(input); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, make([]byte, len(sample)))
		return err
	}, stop, nil
}
