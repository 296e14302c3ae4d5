package sqlstore

// Remote reports whether the store is on a database server, which several machines may share.
func (s *Store) Remote() bool {
	_, remote := s.db.(*postgres)
	return remote
}
