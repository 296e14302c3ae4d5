package loop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// notCarried is the fields that a snapshot rightly leaves out. Those that it rebuilds are
// covered by TestAThreadGoesOnFromASnapshotAsFromItsJournals.
var notCarried = []string{
	"run",                                           // it starts afresh
	"window.shown",                                  // a cache
	"window.archive",                                // folded on demand
	"window.bytes", "window.task", "window.summary", // rebuilt from the messages
}

// writable returns a field of an addressable struct, exported or not.
func writable(v reflect.Value, i int) reflect.Value {
	return reflect.NewAt(v.Field(i).Type(), unsafe.Pointer(v.Field(i).UnsafeAddr())).Elem()
}

// fill gives every part of v a value that is not zero, and that no other part has.
func fill(v reflect.Value, path string, n *int) {
	if slices.Contains(notCarried, path) {
		return
	}
	*n++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(writable(v, i), strings.TrimPrefix(path+"."+v.Type().Field(i).Name, "."), n)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, n)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, path, n)
		fill(value, path, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(fmt.Sprint(*n))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*n).Convert(v.Type()))
	}
}

func compare(t *testing.T, want, got reflect.Value, path string) {
	switch {
	case slices.Contains(notCarried, path):
	case want.Kind() == reflect.Struct:
		for i := range want.NumField() {
			compare(t, writable(want, i), writable(got, i), strings.TrimPrefix(path+"."+want.Type().Field(i).Name, "."))
		}
	case !reflect.DeepEqual(want.Interface(), got.Interface()):
		t.Errorf("a snapshot loses State.%s: carry it in snapshot.go, or move it to run if it ends with its run", path)
	}
}

func TestASnapshotCarriesEveryFieldOfAThread(t *testing.T) {
	var s State
	fill(reflect.ValueOf(&s).Elem(), "", new(int))
	restored := must(Restore(must(s.snapshot().encode())))
	compare(t, reflect.ValueOf(&s).Elem(), reflect.ValueOf(restored).Elem(), "")
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	data := must(newDriver(Agent{}, allergy).Snapshot())
	for _, damaged := range [][]byte{nil, data[:3], data[:len(data)-1], bytes.Replace(data, []byte("peanuts"), []byte("walnuts"), 1)} {
		if _, err := Restore(damaged); err == nil {
			t.Errorf("%d bytes of %d were restored", len(damaged), len(data))
		}
	}
}

// Two drivers are given the same thread. One goes through a snapshot before every run.
func TestAThreadGoesOnFromASnapshotAsFromItsJournals(t *testing.T) {
	restores := 0
	for seed := range uint64(8) {
		var heard [2][]string
		for side := range heard {
			agent := narrow([]int{0, 2000, 4000, 8000}[seed%4])
			agent.Limits.Turns = 4
			d := newDriver(agent, allergy, readTool)
			dice := rand.New(rand.NewPCG(seed, 0))
			text := func(most int) string {
				return strings.Repeat(fmt.Sprint("é", dice.IntN(50), " "), dice.IntN(1+dice.IntN(most)))
			}
			ask := func(req *model.Request) (*model.Reply, error) {
				heard[side] = append(heard[side], string(wire(req)))
				switch n := dice.IntN(10); {
				case len(wire(req)) > 24_000:
					return nil, errOverflow
				case n < 4:
					return calls(fmt.Sprintf(`read {"n":%d}`, len(heard[side]))), nil
				case n < 5:
					return calls(fmt.Sprintf(`%s {"search":"é%d "}`, window.ReadResultTool, dice.IntN(50))), nil
				}
				return says(text(300)), nil
			}
			for range 60 {
				earlier := &driver{stored: slices.Clip(d.stored)}
				if side == 1 {
					d.State = *must(Restore(must(d.Snapshot())))
				}
				d.record(&journal.RunStarted{Input: says(text([]int{100, 100, 100, 8000}[dice.IntN(4)])).Parts})
				if dice.IntN(10) == 0 && len(d.window.Messages(model.Info{})) < 6 {
					d.load("skill", text(300))
				}
				for d.Ended == nil {
					d.drive(ask, func(*tool.Call) string { return text(3000) })
					if _, ok := d.Next(&d.world).(NeedArchive); ok {
						d.RestoreArchive(earlier.fold())
						restores++
					}
				}
			}
		}
		for i, want := range heard[0] {
			if heard[1][i] != want {
				t.Fatalf("seed %d, request %d:\n  folded %s\nrestored %s", seed, i, want, heard[1][i])
			}
		}
	}
	if restores == 0 {
		t.Error("no archive was ever needed")
	}
}
