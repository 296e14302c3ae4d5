package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A stray store is one in the user's default schema, usually public. The release of format 1 made it
// when a pooler dropped its search_path. Opening takes it in, so that no run is lost from sight.

// strayTables are the tables of format 1.
var strayTables = []string{"format", "leases", "receipts", "runs", "events", "waits", "scopes", "records", "postings"}

// mergedFormat marks a stray store that has been merged. Every release refuses to open it.
const mergedFormat = -1

// findStrayStore returns the quoted schema of a stray store that has yet to be taken in, if there is one.
// It fails while a process is using that store.
func findStrayStore(ctx context.Context, raw *pgx.Conn) (schema string, err error) {
	var batch pgx.Batch // a batch is one transaction
	batch.Queue(`SET LOCAL search_path TO DEFAULT`)
	batch.Queue(`SELECT quote_ident(nspname) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
		WHERE relname = ANY ($1) AND nspname = ANY (current_schemas(FALSE)) AND nspname <> $2
		AND pg_has_role(relowner, 'USAGE') GROUP BY nspname HAVING count(*) = $3`, strayTables, pgSchema, len(strayTables),
	).QueryRow(func(row pgx.Row) error {
		if err := row.Scan(&schema); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return nil
	})
	if err := raw.SendBatch(ctx, &batch).Close(); err != nil || schema == "" {
		return "", err
	}

	var format int
	var inUse bool
	err = raw.QueryRow(ctx, fmt.Sprintf(
		`SELECT version, EXISTS (SELECT FROM %[1]s.leases WHERE renewed + length > now()) FROM %[1]s.format`, schema,
	)).Scan(&format, &inUse)
	if err != nil || format == mergedFormat {
		return "", err
	}
	if inUse {
		return "", fmt.Errorf("an earlier troupe, behind a pooler, is using a store in the schema %s: "+
			"stop all its processes and start this one again, which moves those runs into the schema %s", schema, pgSchema)
	}
	return schema, nil
}

// moveStrayStore returns the statements that make a stray store the real one, where there is no other.
func moveStrayStore(schema string) string {
	var script strings.Builder
	for _, table := range strayTables {
		fmt.Fprintf(&script, `ALTER TABLE %s.%s SET SCHEMA %s;`, schema, table, pgSchema)
	}
	return script.String()
}

// mergeStrayStore copies a stray store into the real one, and leaves its tables behind as a backup.
// It changes the search path of raw.
func (d *postgres) mergeStrayStore(ctx context.Context, raw *pgx.Conn, schema string) error {
	if _, err := raw.Exec(ctx, `SET search_path = `+schema); err != nil {
		return err
	}
	if err := upgradeTables(ctx, raw); err != nil {
		return err
	}
	// A name that both stores used is two conversations. Joined, only one could go on.
	_, err := raw.Exec(ctx, `UPDATE runs SET thread = thread || ' (pooler)' WHERE thread <> '' AND EXISTS (
		SELECT FROM `+pgSchema+`.runs AS own WHERE own.thread <> ''
		AND (own.thread, own.owner, own.pack) = (runs.thread, runs.owner, runs.pack)
		AND NOT EXISTS (SELECT FROM runs AS same WHERE same.id = own.id))`)
	if err != nil {
		return err
	}

	markMerged := fmt.Sprintf(`UPDATE %s.format SET version = %d`, schema, mergedFormat)
	src := &pgConn{ctx: ctx, db: d, raw: raw}
	err = d.store.write(ctx, callTimeout, func(dst *tx) error {
		if err := copyAll(ctx, src, dst); err != nil {
			return err
		}
		dst.send(markMerged)
		return src.err // a source that failed looks as if it had ended
	})
	if err != nil {
		return fmt.Errorf("the schema %s holds a second store, which cannot be merged (to go on without it, run %s): %w",
			schema, markMerged, err)
	}
	return nil
}
