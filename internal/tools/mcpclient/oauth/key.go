package oauth

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/store"
)

// KeyVariable is the variable that holds the key of stored tokens.
const KeyVariable = "TROUPE_SECRET_KEY"

const (
	minKeyLength = 32
	makeAKey     = "make one with `openssl rand -hex 32`"
	findTheKey   = "Set " + KeyVariable + " to the key that they were stored with: another node has it, " +
		"in that variable or in its key file. If it is lost, run `troupe logout --all`, and everyone signs in again"

	// fingerprintKey names the record that says which key a pack's tokens are under. With it,
	// a process that has another key finds out before it writes anything.
	fingerprintKey = "fingerprint"
)

// Key says where the key of stored tokens comes from.
type Key struct {
	Secret string // the value of KeyVariable, which comes first
	File   string
	// MakeFile allows a missing File to be made. That is wrong for a store that outlives this machine's disk.
	MakeFile bool
}

// read returns the key, or nothing if there is none.
func (k Key) read() (string, error) {
	secret, source := strings.TrimSpace(k.Secret), KeyVariable
	if secret == "" {
		data, err := os.ReadFile(k.File)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		}
		if err != nil {
			return "", fmt.Errorf("reading the key of stored logins: %w", err)
		}
		secret, source = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), k.File
	}
	if len(secret) < minKeyLength {
		return "", fmt.Errorf("the key in %s is shorter than %d characters: %s", source, minKeyLength, makeAKey)
	}
	return secret, nil
}

// makeFile writes a new key, unless another process is first. No reader ever sees half of one.
func (k Key) makeFile() error {
	dir := filepath.Dir(k.File)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".key-") // only its owner can read it
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), k.File); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Ready says why tokens cannot be stored, if they cannot.
func (v *Vault) Ready(ctx context.Context) error {
	if v.records == nil {
		return errors.New("there is no store to keep the tokens in")
	}
	_, err := v.cipher(ctx)
	return err
}

// cipher returns that of the pack's key. The first process to ask settles which key that is.
// Nothing is cached, so a process never goes on writing under a key that has been given up.
func (v *Vault) cipher(ctx context.Context) (cipher.AEAD, error) {
	known, err := v.records.Record(ctx, v.scope, fingerprintKey)
	settled := err == nil
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	secret, err := v.secret(settled)
	if err != nil {
		return nil, err
	}

	fingerprint := fmt.Appendf(nil, "%x", derive(secret, "fingerprint"))
	if !settled {
		_, err := v.records.PutRecord(ctx, store.Record{Scope: v.scope, Key: fingerprintKey, Value: fingerprint})
		if errors.Is(err, store.ErrExists) {
			return v.cipher(ctx)
		}
		if err != nil {
			return nil, err
		}
	} else if !bytes.Equal(known.Value, fingerprint) {
		return nil, errors.New("the stored logins are encrypted with another key than this process has. " + findTheKey)
	}
	block, err := aes.NewCipher(derive(secret, "encryption"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// secret returns this process's key, which it makes only for a pack that has none settled.
func (v *Vault) secret(settled bool) (string, error) {
	secret, err := v.key.read()
	switch {
	case secret != "" || err != nil:
		return secret, err
	case settled:
		return "", fmt.Errorf("the stored logins are encrypted, but %s is not set and there is no key file %s. %s",
			KeyVariable, v.key.File, findTheKey)
	case !v.key.MakeFile:
		return "", fmt.Errorf("logins are stored encrypted, and every node needs the same key: set %s on each (%s)",
			KeyVariable, makeAKey)
	}
	if err := v.key.makeFile(); err != nil {
		return "", fmt.Errorf("making a key for stored logins: %w: or set %s", err, KeyVariable)
	}
	return v.key.read()
}

func derive(secret, purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, []byte(secret), nil, "troupe logins "+purpose, sha256.Size) // the length is valid
	return key
}
