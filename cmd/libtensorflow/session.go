//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/session"
)

type sessionOptions struct {
	target string
	config *tfpb.ConfigProto
}

// sessionObject is a TF_Session.
type sessionObject struct {
	*session.Session
	graph   *graphObject
	scope   *eager.Scope // ends when the session is closed
	close   context.CancelCauseFunc
	timeout int64 // of each run, in milliseconds; zero for none
}

//export TF_NewSessionOptions
func TF_NewSessionOptions() ref {
	defer contain()
	return newRef(new(sessionOptions))
}

//export TF_DeleteSessionOptions
func TF_DeleteSessionOptions(options ref) { discard[sessionOptions](options) }

//export TF_SetTarget
func TF_SetTarget(options ref, target *C.char) {
	defer contain()
	deref[sessionOptions](options).target = goString(target)
}

//export TF_SetConfig
func TF_SetConfig(options ref, config *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[sessionOptions](options).config = decode(new(tfpb.ConfigProto), config, size)
}

// newSession returns a session of g, which open makes from the options that it is given.
func newSession(g *graphObject, o *sessionOptions, open func(...session.Option) *session.Session) ref {
	if o.target != "" {
		fail(status.Unimplemented, "a session cannot have the target %q: it runs only in this process", o.target)
	}
	rt := eager.NewRuntime(runtimeConfig(o.config))
	opened := open(session.WithRuntime((*runnel.Runtime)(rt)), session.WithFiles(runnel.AllFiles()))
	ctx, cancel := context.WithCancelCause(context.Background())
	g.references.Add(1)
	return newRef(&sessionObject{opened, g, rt.Scope(ctx), cancel, o.config.GetOperationTimeoutInMs()})
}

//export TF_NewSession
func TF_NewSession(g, options ref, s *C.TF_Status) ref {
	defer report(s)
	object := deref[graphObject](g)
	return newSession(object, deref[sessionOptions](options), func(how ...session.Option) *session.Session {
		return session.New(object.Graph, how...)
	})
}

//export TF_LoadSessionFromSavedModel
func TF_LoadSessionFromSavedModel(options ref, _ *C.TF_Buffer, folder *C.char, tags **C.char, count int32, g ref,
	metaGraph *C.TF_Buffer, s *C.TF_Status,
) ref {
	defer report(s)
	object := deref[graphObject](g)
	if object.source().Len() > 0 {
		invalid("the graph for a SavedModel must be empty")
	}
	return newSession(object, deref[sessionOptions](options), func(how ...session.Option) *session.Session {
		files, wanted := os.DirFS(cmp.Or(goString(folder), ".")), xslices.Map(array(tags, count), goString)
		loaded, encoded, err := session.LoadSavedModel(context.Background(), files, wanted, how...)
		if check(err); metaGraph != nil {
			fill(metaGraph, encoded)
		}
		object.Graph = loaded.Graph()
		return loaded
	})
}

var errClosed = errors.New("the session is closed")

//export TF_CloseSession
func TF_CloseSession(sess ref, s *C.TF_Status) {
	defer report(s)
	object := deref[sessionObject](sess)
	object.close(errClosed)
	check(object.Close())
}

//export TF_DeleteSession
func TF_DeleteSession(sess ref, s *C.TF_Status) {
	defer report(s)
	if sess != 0 {
		object := take[sessionObject](sess)
		object.close(errClosed)
		object.graph.release()
	}
}

//export TF_SessionListDevices
func TF_SessionListDevices(sess ref, s *C.TF_Status) ref {
	defer report(s)
	return listDevices(deref[sessionObject](sess).scope.Runtime())
}

// feed adds tensors to feeds.
func (s *sessionObject) feed(feeds runnel.Named, inputs []C.TF_Output, values []*C.TF_Tensor) {
	for i, input := range inputs {
		name := s.graph.tensorName(input)
		if feeds[name] != nil {
			invalid("%q is fed twice", name)
		}
		feeds[name] = (*runnel.Tensor)(tensor.Wrap(importTensor(values[i], maxCopied)))
	}
}

func releaseAll(tensors runnel.Named) {
	for _, t := range tensors {
		t.Release()
	}
}

func (s *sessionObject) run(scope *eager.Scope, feeds runnel.Named, fetches, targets []string) []*runnel.Tensor {
	check(scope.Err())
	return must(s.Call((*runnel.Scope)(scope), feeds, fetches, targets...))
}

func exportResult(t *runnel.Tensor) *C.TF_Tensor {
	return exportTensor(must((*tensor.Handle)(t).Host(context.Background())))
}

//export TF_SessionRun
func TF_SessionRun(sess ref, runOptions *C.TF_Buffer, inputs *C.TF_Output, values **C.TF_Tensor, nin int32,
	outputs *C.TF_Output, results **C.TF_Tensor, nout int32, targets *ref, ntargets int32, metadata *C.TF_Buffer,
	s *C.TF_Status,
) {
	defer report(s)
	clear(array(results, nout))
	object, options := deref[sessionObject](sess), new(tfpb.RunOptions)
	if runOptions != nil {
		if err := tfpb.Unmarshal(contents(runOptions), options); err != nil {
			invalid("the options are not a serialized RunOptions: %w", err)
		}
	}
	if metadata != nil && metadata.data != nil {
		invalid("the buffer for the RunMetadata must be empty")
	}
	scope := object.scope
	if limit := cmp.Or(options.TimeoutInMs, object.timeout); limit > 0 {
		ctx, cancel := context.WithTimeout(scope.Context(), time.Duration(limit)*time.Millisecond)
		defer cancel()
		scope = scope.WithContext(ctx)
	}
	var steps *profile.Profile
	if metadata != nil && options.TraceLevel > 0 {
		steps = new(profile.Profile)
		scope = scope.WithProfile(steps)
	}
	feeds := make(runnel.Named, len(array(inputs, nin)))
	defer releaseAll(feeds)
	object.feed(feeds, array(inputs, nin), array(values, nin))
	fetches := xslices.Map(array(outputs, nout), object.graph.tensorName)
	fetched := object.run(scope, feeds, fetches, xslices.Map(array(targets, ntargets), object.graph.nodeName))
	deliver(xslices.Map(fetched, exportResult), results, nout)
	for _, t := range fetched {
		t.Release()
	}
	if steps != nil {
		fill(metadata, encode(&tfpb.RunMetadata{StepStats: steps.StepStats()}))
	}
}
