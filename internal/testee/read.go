package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// bulky is the length from which the data of a call's input bypasses encoding/json, whose passes over a picture take as
// long as running a small model on it.
const bulky = 1 << 14

// readRequest returns the next request, or io.EOF.
func readRequest(in *bufio.Reader) (*request, error) {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		head := bytes.Clone(line)
		line, err = in.ReadBytes('\n')
		line = append(head, line...)
	}
	if err != nil && (!errors.Is(err, io.EOF) || len(bytes.TrimSpace(line)) == 0) {
		return nil, err
	}
	// Inside a JSON string these quotes would be escaped, so neither key can be mistaken.
	key := []byte(`"data":"`)
	var rest []byte
	var bulk [][]byte
	for calls := bytes.Contains(line, []byte(`"calls":`)); calls; {
		before, after, found := bytes.Cut(line, key)
		end := bytes.IndexByte(after, '"')
		if !found || end < 0 {
			break
		}
		if end < bulky {
			rest = append(rest, line[:len(before)+len(key)+end+1]...)
		} else {
			bulk = append(bulk, after[:end])
			rest = fmt.Appendf(append(rest, before...), `"bulk":%d`, len(bulk))
		}
		line = after[end+1:]
	}
	r := new(request)
	if err := json.Unmarshal(append(rest, line...), r); err != nil {
		return nil, err
	}
	for _, t := range r.fed() {
		if t != nil && t.Bulk > 0 && t.Bulk <= len(bulk) {
			if t.Data, err = base64.StdEncoding.AppendDecode(nil, bulk[t.Bulk-1]); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

// fed returns the tensors that r's calls are given.
func (r *request) fed() (all []*tensor) {
	for _, c := range r.Calls {
		all = slices.AppendSeq(slices.AppendSeq(all, maps.Values(c.Inputs)), maps.Values(c.Feeds))
	}
	return all
}
