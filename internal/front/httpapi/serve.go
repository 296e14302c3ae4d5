package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/service/notify"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	closeGrace     = time.Second // for the last answers to be written
	maxHeaderBytes = 64 << 10
)

// Serve answers on l, works on runs and sends notices. When ctx is done it turns unready,
// drains, ends open streams and returns nil. It closes l, and can be called once.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	if err := s.tokens.checkBind(l.Addr().String()); err != nil {
		l.Close()
		return err
	}
	open, closeAll := context.WithCancel(context.WithoutCancel(ctx))
	defer closeAll()
	front := &http.Server{
		Handler: s, TLSConfig: s.tls, BaseContext: func(net.Listener) context.Context { return open },
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
	}
	var background sync.WaitGroup
	failed := make(chan error, 1)
	background.Go(func() {
		if s.tls != nil {
			failed <- front.ServeTLS(l, "", "")
		} else {
			failed <- front.Serve(l)
		}
	})
	if s.config.Role != RoleAPI {
		background.Go(func() { s.runner.Work(open, s.config.MaxRunning, s.reportFault) })
	}
	notices := s.notices(l.Addr())
	background.Go(func() { notify.Deliver(open, s.runner.Store, s.runner.Pack, notices) })

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.drain(open)
	last := context.WithoutCancel(ctx)
	finishRequests(last, front) // calls of /mcp are still to say where their runs stand
	closeAll()
	finishRequests(last, front)
	front.Close()
	background.Wait()
	notify.Flush(last, s.runner.Store, s.runner.Pack, notices)
	return err
}

// drain lets calls in flight finish, and then the requests that are held open.
func (s *Server) drain(ctx context.Context) {
	s.draining.Store(true)
	s.config.Logger.Info("draining", "timeout", s.config.DrainTimeout)
	ctx, stop := context.WithTimeout(ctx, s.config.DrainTimeout)
	defer stop()
	s.runner.Drain(ctx)
	for range cap(s.held) {
		select {
		case s.held <- struct{}{}:
		case <-ctx.Done():
			return
		}
	}
}

// finishRequests takes no more requests, and gives those that are open a moment to end.
func finishRequests(ctx context.Context, front *http.Server) {
	ctx, stop := context.WithTimeout(ctx, closeGrace)
	defer stop()
	_ = front.Shutdown(ctx) // it fails while a stream is open
}

func (s *Server) reportFault(run string, err error) {
	s.config.Logger.Error("worker fault", "run", run, "error", s.runner.Redactor.String(err.Error()))
}

func (s *Server) notices(addr net.Addr) notify.Config {
	c := s.config.Notify
	if c.Warn == nil {
		c.Warn = func(message string) { s.config.Logger.Warn("webhook", "error", s.runner.Redactor.String(message)) }
	}
	if c.ConsoleURL == "" && s.config.Role != RoleWorker && !onEveryInterface(addr) {
		c.ConsoleURL = s.URL(addr)
	}
	return c
}

func onEveryInterface(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsUnspecified()
}

// URL returns where this machine reaches the server when it listens on addr.
func (s *Server) URL(addr net.Addr) string {
	host := addr.String()
	if onEveryInterface(addr) {
		_, port, _ := net.SplitHostPort(host)
		host = "localhost:" + port
	}
	if s.tls != nil {
		return "https://" + host
	}
	return "http://" + host
}

// ConsoleLink returns the link to print. If no token is set, it carries the one that the
// server made, in the fragment, which a browser does not send.
func (s *Server) ConsoleLink(addr net.Addr) string {
	if s.tokens.generated == "" {
		return s.URL(addr) + "/"
	}
	return s.URL(addr) + "/#token=" + s.tokens.generated
}
