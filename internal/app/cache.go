package app

import "sync"

// cache keeps what was built without error, so that runs share it.
type cache[T any] struct {
	mu    sync.Mutex
	built map[string]T
}

func (c *cache[T]) get(key string, build func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.built[key]; ok {
		return v, nil
	}
	v, err := build()
	if err == nil {
		if c.built == nil {
			c.built = map[string]T{}
		}
		c.built[key] = v
	}
	return v, err
}
