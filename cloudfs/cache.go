package cloudfs

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"
)

// cache keeps values up to an age and a total size. However many callers ask for a missing one, it is computed once.
// Failures are not kept.
type cache struct {
	maxAge   time.Duration
	maxBytes int64
	flights  singleflight.Group

	mu      sync.Mutex
	entries *simplelru.LRU[string, entry]
	bytes   int64
}

type entry struct {
	value any
	size  int64
	born  time.Time // when its computation began, since it may be stale from then on
}

// entryOverhead is about what an entry takes besides its key and its value.
const entryOverhead = 200

func newCache(maxAge time.Duration, maxBytes int64) *cache {
	c := &cache{maxAge: maxAge, maxBytes: maxBytes}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e entry) { c.bytes -= e.size }) // the size is valid
	return c
}

func (c *cache) get(key string, compute func() (value any, size int64, err error)) (any, error) {
	if c.maxAge <= 0 {
		value, _, err := compute()
		return value, err
	}
	value, err, _ := c.flights.Do(key, func() (any, error) {
		if value, ok := c.lookUp(key); ok {
			return value, nil
		}
		born := time.Now()
		value, size, err := compute()
		if err == nil {
			c.add(key, entry{value, size + int64(len(key)) + entryOverhead, born})
		}
		return value, err
	})
	return value, err
}

func (c *cache) fresh(e entry) bool { return time.Since(e.born) < c.maxAge }

func (c *cache) lookUp(key string) (any, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok && c.fresh(e)
}

func (c *cache) add(key string, e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries.Remove(key); e.size <= c.maxBytes {
		c.entries.Add(key, e)
		c.bytes += e.size
	}
	for _, oldest, ok := c.entries.GetOldest(); ok; _, oldest, ok = c.entries.GetOldest() {
		if c.bytes <= c.maxBytes && c.fresh(oldest) {
			break
		}
		c.entries.RemoveOldest()
	}
}

func (c *cache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
