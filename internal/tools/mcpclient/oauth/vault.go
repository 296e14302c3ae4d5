package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/store"
)

// Vault keeps one pack's logins in the store, encrypted.
type Vault struct {
	records store.Records
	scope   string
	key     Key
	// plainScope is where the first release kept them. That release would overwrite a record
	// that it cannot read, so the encrypted ones must lie elsewhere.
	plainScope string
}

// NewVault returns the vault of a pack. Without records it holds nothing.
func NewVault(records store.Records, pack string, key Key) *Vault {
	return &Vault{records: records, scope: "logins/" + pack, plainScope: "oauth/" + pack, key: key}
}

// envelope is a record's value. One with no secret in it is Plain, so a pack needs a key only once it has a token.
type envelope struct {
	Plain    json.RawMessage `json:"plain,omitempty"`
	Sealed   []byte          `json:"sealed,omitempty"`
	HasToken bool            `json:"has_token,omitempty"`
}

// content is what a record holds.
type content interface {
	holds() (secret, token bool)
}

// tag stands for an account in keys and search terms, whatever its length and letters.
func tag(account string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(account))) }

// peek returns a record unopened. Its version is zero if there is none.
func (v *Vault) peek(ctx context.Context, key string) (e envelope, version int64, err error) {
	if v.records == nil {
		return e, 0, nil
	}
	record, err := v.records.Record(ctx, v.scope, key)
	if errors.Is(err, store.ErrNotFound) {
		return e, 0, nil
	}
	if err == nil && json.Unmarshal(record.Value, &e) != nil {
		e = envelope{} // a login replaces it
	}
	return e, record.Version, err
}

// get reads a record, and returns its version. It leaves into alone if there is none.
func (v *Vault) get(ctx context.Context, key string, into content) (int64, error) {
	e, version, err := v.peek(ctx, key)
	if err != nil {
		return 0, err
	}
	if e.Sealed != nil {
		aead, err := v.cipher(ctx)
		if err != nil {
			return 0, err
		}
		// The key is known to be right, so what does not open is damaged, and counts as absent.
		e.Plain, _ = aead.Open(nil, nil, e.Sealed, v.place(key))
	}
	if e.Plain == nil {
		return version, nil
	}
	return version, json.Unmarshal(e.Plain, into)
}

// put writes an account's record, and returns its new version. It fails with store.ErrExists
// if the stored version is another.
func (v *Vault) put(ctx context.Context, key, account string, c content, version int64) (int64, error) {
	plain, err := json.Marshal(c)
	if err != nil {
		return 0, err
	}
	e := envelope{Plain: plain}
	if secret, token := c.holds(); secret {
		aead, err := v.cipher(ctx)
		if err != nil {
			return 0, err
		}
		e = envelope{Sealed: aead.Seal(nil, nil, plain, v.place(key)), HasToken: token}
	}
	value, err := json.Marshal(e)
	if err != nil {
		return 0, err
	}
	record := store.Record{Scope: v.scope, Key: key, Value: value, Terms: []string{tag(account)}, Version: version}
	record, err = v.records.PutRecord(ctx, record)
	return record.Version, err
}

// replace stores an account's record, whatever other processes have written meanwhile.
func (v *Vault) replace(ctx context.Context, key, account string, c content) error {
	for {
		_, version, err := v.peek(ctx, key)
		if err == nil {
			_, err = v.put(ctx, key, account, c, version)
		}
		if !errors.Is(err, store.ErrExists) {
			return err
		}
	}
}

// place is sealed with a record, so that one user's cannot be copied into another's.
func (v *Vault) place(key string) []byte { return []byte(v.scope + "\n" + key) }

// Forget deletes the logins and login links of a user's account, and counts the logins. It needs no key.
func (v *Vault) Forget(ctx context.Context, account string) (logins int, err error) {
	return v.deleteAll(ctx, store.RecordQuery{Scope: v.scope, Terms: []string{tag(account)}})
}

// Reset deletes every login, and then frees the pack to take another key.
func (v *Vault) Reset(ctx context.Context) error {
	for _, scope := range []string{v.plainScope, v.scope} {
		if _, err := v.deleteAll(ctx, store.RecordQuery{Scope: scope}); err != nil {
			return err
		}
	}
	return v.delete(ctx, v.scope, fingerprintKey)
}

// deleteAll deletes the records that a query finds, other than the fingerprint, and counts those with a token.
func (v *Vault) deleteAll(ctx context.Context, q store.RecordQuery) (logins int, err error) {
	if v.records == nil {
		return 0, nil
	}
	found, err := v.records.FindRecords(ctx, q)
	if err != nil {
		return 0, err
	}
	for _, record := range slices.DeleteFunc(found, func(r store.Record) bool { return r.Key == fingerprintKey }) {
		if err := v.delete(ctx, q.Scope, record.Key); err != nil {
			return logins, err
		}
		var e envelope
		if json.Unmarshal(record.Value, &e) == nil && e.HasToken {
			logins++
		}
	}
	return logins, nil
}

func (v *Vault) delete(ctx context.Context, scope, key string) error {
	if err := v.records.DeleteRecord(ctx, scope, key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
