package bundle

import (
	"context"
	"strings"
)

// Items reads everything in the checkpoint, cut as it is stored, so that several checkpoints can be merged into one.
func (r *Reader) Items(ctx context.Context) ([]Item, error) { return r.ItemsOf(ctx, r.Keys()) }

// ItemsOf is Items for some of the checkpoint's keys.
func (r *Reader) ItemsOf(ctx context.Context, keys []string) ([]Item, error) {
	var requests []Request
	for _, key := range keys {
		parts := r.entries[key].parts
		if parts == nil {
			requests = append(requests, Request{Key: key})
		}
		for _, part := range parts {
			requests = append(requests, Request{Key: key, Slice: part.slice})
		}
	}
	values, err := r.Read(ctx, requests...)
	items := make([]Item, len(values))
	for i, value := range values {
		items[i] = Item{Key: requests[i].Key, Slice: requests[i].Slice, Value: value}
	}
	return items, err
}

// Shards returns the number of data files.
func (r *Reader) Shards() int { return r.shards }

// Files returns the names of the index and the data files of a checkpoint with the given number of shards.
func Files(prefix string, shards int) (index string, data []string) {
	for shard := range shards {
		data = append(data, shardName(prefix, shard, shards))
	}
	return prefix + ".index", data
}

// IsFile reports whether name is that of the index or a data file of a checkpoint.
func IsFile(prefix, name string) bool {
	return name == prefix+".index" || strings.HasPrefix(name, prefix+".data-")
}
