package sqlstore

import (
	_ "embed"
	"fmt"
)

//go:embed format1.sql
var format1 string

//go:embed format2.sql
var format2 string

// migrations[i] takes a store from format i to format i+1. One that has been released never
// changes. Each database has its own spelling of SERIALKEY, INTEGERKEY, NAME, BYTES and CLUSTERED.
var migrations = []string{format1, format2}

// pendingMigrations returns what a store of the given format still needs.
func pendingMigrations(format int) ([]string, error) {
	if format < 0 || format > len(migrations) {
		return nil, fmt.Errorf("it has format %d, and this troupe reads formats up to %d: upgrade troupe",
			format, len(migrations))
	}
	return migrations[format:], nil
}

// convert does what the SQL of the pending migrations cannot, in the same transaction and after it.
func convert(c conn, pending []string) {
	if from := len(migrations) - len(pending); from == 1 {
		bookHistory(c)
	}
}

// eventKey keeps a run's events together and in order under one integer, so that SQLite
// needs no index for them and an append writes one page less.
func eventKey(run, seq int64) int64 { return run*eventsPerRun + seq }

const eventsPerRun = 1_000_000_000
