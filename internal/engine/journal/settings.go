package journal

import "strings"

// Origin is what it takes to rebuild a run's agent in another process.
type Origin struct {
	Path   string `json:"path,omitempty"`
	Digest string `json:"digest,omitempty"`
	Settings
}

// After returns the origin as a run's latest move, if it has one, leaves it.
func (o Origin) After(moved *RunMoved) Origin {
	if moved != nil {
		o.Settings = moved.Settings
	}
	return o
}

// Settings is what a process lays over the pack.
type Settings struct {
	Station string            `json:"station,omitempty"`
	Flags   map[string]string `json:"flags,omitempty"`
	// GoTools says that a Go program gave the pack tools of its own, which no other process has.
	GoTools bool `json:"go_tools,omitempty"`
	// GoModel says that a Go program put a model of its own in place of the pack's.
	GoModel bool    `json:"go_model,omitempty"`
	Binding Binding `json:"binding,omitempty"`
}

// Binding says how much of a run's settings a worker must share to go on with it.
type Binding string

// The bindings.
const (
	// BindsNamed is for a run that was queued for whichever workers there are, or that the first release stored.
	// If it names no station, it takes on that of whoever goes on with it.
	BindsNamed Binding = ""
	// BindsStation is for a server's run. It keeps its station, even if that is none.
	// A server's flags are deployed like its pack, so the run takes on those of the next server.
	BindsStation Binding = "station"
	// BindsAll is for a command's run, which also keeps its flags.
	BindsAll Binding = "all"
)

// KeepsStation reports whether a run's station has been settled.
func (s Settings) KeepsStation() bool { return s.Station != "" || s.Binding != BindsNamed }

// String gives what chooses the station, the model and the servers. Settings that read alike run alike.
func (s Settings) String() string {
	var typed []string
	if s.Station != "" {
		typed = append(typed, "--station", s.Station)
	}
	for _, name := range []string{"model", "endpoint", "mcp-config"} {
		if value := s.Flags[name]; value != "" {
			typed = append(typed, "--"+name, value)
		}
	}
	if s.GoModel {
		typed = append(typed, "a Go program's own model")
	}
	if typed == nil {
		return "the pack's own settings"
	}
	return strings.Join(typed, " ")
}

// RunMoved gives the settings that a run and its later children have from here on.
type RunMoved struct{ Settings }

// Type implements Body.
func (*RunMoved) Type() string { return "run.moved" }
