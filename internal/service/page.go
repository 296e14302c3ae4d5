package service

// Page asks for part of a list.
type Page struct {
	Size   int    // zero is the whole list
	Cursor string // what the page before gave as its next
}

// lookahead is how many items to fetch, so as to know whether there is another page. Zero is all.
func (p Page) lookahead() int {
	if p.Size == 0 {
		return 0
	}
	return p.Size + 1
}

// cut returns a page of the items, which is never nil, and the next one's cursor if there is more.
func cut[T any](items []T, p Page, cursor func(T) string) (page []T, next string) {
	if p.Size == 0 || len(items) <= p.Size {
		return append([]T{}, items...), ""
	}
	return items[:p.Size], cursor(items[p.Size-1])
}

// maxPageBytes bounds the outputs and arguments in a page, but for its last item's.
const maxPageBytes = 4 << 20

// maxBytes is zero, for no limit, where the whole list is asked for or the memory is the user's own.
func (p Page) maxBytes(user User) int {
	if p.Size == 0 || user.Operator {
		return 0
	}
	return maxPageBytes
}

// cutToBytes is cut for items that may be large. A page that is full in bytes has a next one, which may be empty.
func cutToBytes[T interface{ Bytes() int }](items []T, p Page, maxBytes int, cursor func(T) string) ([]T, string) {
	items, next := cut(items, p, cursor)
	size := 0
	for i, item := range items {
		size += item.Bytes()
		if maxBytes > 0 && size >= maxBytes {
			return items[:i+1], cursor(item)
		}
	}
	return items, next
}

// badCursor turns a failure to find what a cursor names into a refusal. A store would answer as if the list had ended.
func badCursor(err error) error {
	if CodeOf(err) == NotFound {
		return Refuse(Invalid, "cursor is not the next_cursor of a page, or its run has been pruned: start again without it")
	}
	return err
}
