package loop

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/version"
	"github.com/troupe/troupe/model"
)

// snapshot is what a run inherits from its thread: all of a State but the part that is the run's own.
// It is only a cache of a fold, so it has no stored format. A build reads only those that it could
// have written, and folds the journals in place of any other.
type snapshot struct {
	Window window.Snapshot

	Marks []heldMark
	Gains gain
	Read  []journal.Mark

	ConcededFor string
	Concessions map[string][]model.Concession
	ToolsDigest string
	ToolsRun    string
	RefusedCaps map[string]int
}

// Snapshot returns what the next run of the thread inherits. After it, only a run.started may be applied.
func (s *State) Snapshot() ([]byte, error) {
	s.closeRun()
	return s.snapshot().encode()
}

func (s *State) snapshot() snapshot {
	return snapshot{
		Window: s.window.Snapshot(),
		Marks:  s.marks.held, Gains: s.marks.gains, Read: s.marks.read,
		ConcededFor: s.concessions.digest, Concessions: s.concessions.byModel,
		ToolsDigest: s.listed.digest, ToolsRun: s.listed.run,
		RefusedCaps: s.refusedCaps,
	}
}

// Restore returns the State that a snapshot was taken of, ready for the next run's run.started.
func Restore(data []byte) (*State, error) {
	if len(data) < crc32.Size || binary.BigEndian.Uint32(data) != checksum(data[crc32.Size:]) {
		return nil, errors.New("the snapshot is damaged, or is another build's")
	}
	var s snapshot
	if err := gob.NewDecoder(bytes.NewReader(data[crc32.Size:])).Decode(&s); err != nil {
		return nil, err
	}
	return &State{
		window:      s.Window.Window(),
		marks:       marks{held: s.Marks, gains: s.Gains, read: s.Read},
		concessions: concessions{digest: s.ConcededFor, byModel: s.Concessions},
		listed:      toolList{digest: s.ToolsDigest, run: s.ToolsRun},
		refusedCaps: s.RefusedCaps,
	}, nil
}

func (s snapshot) encode() ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, crc32.Size))
	if err := gob.NewEncoder(out).Encode(s); err != nil {
		return nil, err
	}
	data := out.Bytes()
	binary.BigEndian.PutUint32(data, checksum(data[crc32.Size:]))
	return data, nil
}

// checksum covers the version and the shape of a snapshot too, since gob would pass over a missing field.
func checksum(encoded []byte) uint32 {
	var build strings.Builder
	build.WriteString(version.String())
	writeShape(&build, reflect.TypeFor[snapshot]())
	return crc32.Update(crc32.ChecksumIEEE([]byte(build.String())), crc32.IEEETable, encoded)
}

func writeShape(out *strings.Builder, t reflect.Type) {
	fmt.Fprint(out, " ", t.Kind())
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprint(out, " ", field.Name)
			writeShape(out, field.Type)
		}
	case reflect.Map:
		writeShape(out, t.Key())
		writeShape(out, t.Elem())
	case reflect.Slice, reflect.Pointer:
		writeShape(out, t.Elem())
	}
}

// RestoreArchive answers a NeedArchive. Earlier is the fold, without a snapshot, of the runs before this one.
func (s *State) RestoreArchive(earlier *State) {
	earlier.closeRun()
	s.window.RestoreArchive(&earlier.window)
}
