package sqlstore

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// pgTables are the tables that SQLite has no use for.
const pgTables = `
	CREATE TABLE format (version BIGINT NOT NULL);
	INSERT INTO format VALUES (0);
	CREATE TABLE leases (holder TEXT PRIMARY KEY, renewed TIMESTAMPTZ NOT NULL, length INTERVAL NOT NULL);
	CREATE TABLE receipts (holder TEXT, lane BIGINT, receipt BIGINT NOT NULL, PRIMARY KEY (holder, lane));`

// migrate creates or upgrades the store. It holds a lock on a connection of its own, since River
// migrates in several transactions.
func (d *postgres) migrate(ctx context.Context) error {
	raw, err := d.connectAlone(ctx)
	if err != nil {
		return d.explain(err, !errors.Is(err, errTransactionPooling))
	}
	defer raw.Close(ctx)
	if err := d.migrateOn(ctx, raw); err != nil {
		return d.explain(err, raw.IsClosed())
	}
	return nil
}

func (d *postgres) migrateOn(ctx context.Context, raw *pgx.Conn) error {
	if _, err := raw.Exec(ctx, `SELECT pg_advisory_lock($1)`, lockKey("migration")); err != nil {
		return err
	}
	var hasSchema, hasTables bool
	err := raw.QueryRow(ctx, `SELECT to_regnamespace($1) IS NOT NULL, to_regclass('format') IS NOT NULL`, pgSchema).
		Scan(&hasSchema, &hasTables)
	if err != nil {
		return err
	}
	stray, err := findStrayStore(ctx, raw)
	if err != nil {
		return err
	}

	var create string
	if !hasSchema {
		create = `CREATE SCHEMA ` + pgSchema + `;`
	}
	switch {
	case hasTables:
	case stray != "":
		create += moveStrayStore(stray)
		stray = ""
	default:
		create += pgTables
	}
	if create != "" {
		if _, err := raw.Exec(ctx, create); err != nil { // statements sent as one are one transaction
			return err
		}
	}
	if err := upgradeTables(ctx, raw); err != nil {
		return err
	}
	if err := d.migrateRiver(ctx); err != nil {
		return err
	}
	if stray != "" {
		return d.mergeStrayStore(ctx, raw, stray)
	}
	return nil
}

// upgradeTables brings the store on the connection's search path to the latest format, in one transaction.
func upgradeTables(ctx context.Context, raw *pgx.Conn) error {
	var format int
	if err := raw.QueryRow(ctx, `SELECT version FROM format`).Scan(&format); err != nil {
		return err
	}
	pending, err := pendingMigrations(format)
	if len(pending) == 0 {
		return err
	}
	spell := strings.NewReplacer(
		"SERIALKEY", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
		"INTEGERKEY", "BIGINT PRIMARY KEY",
		"NAME", `TEXT COLLATE "C"`,
		"BYTES", "BYTEA",
		"CLUSTERED", "",
	)
	// After a failure, closing the connection rolls the transaction back.
	if _, err := raw.Exec(ctx, `BEGIN;`+spell.Replace(strings.Join(pending, "\n"))); err != nil {
		return err
	}
	c := &pgConn{ctx: ctx, raw: raw}
	convert(c, pending)
	c.send(`UPDATE format SET version = $1`, len(migrations))
	c.exec(`COMMIT`)
	return c.err
}

func (d *postgres) migrateRiver(ctx context.Context) error {
	config := &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler), Schema: pgSchema}
	migrator, err := rivermigrate.New(riverpgxv5.New(d.pool), config)
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}
