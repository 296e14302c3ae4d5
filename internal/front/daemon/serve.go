package daemon

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10

	closeGrace = time.Second
	// toolCallGrace is longer, since a call of a built-in tool is no run, and so is not drained.
	toolCallGrace = 5 * time.Second
)

// Listen opens the address of the Options.
func (s *Server) Listen() (net.Listener, error) { return net.Listen("tcp", s.options.Addr) }

// Serve answers on l, works on runs and sends webhook events. When ctx is done it turns unready,
// drains, ends open streams and returns nil. It closes l, and can be called once.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	if err := s.tokens.CheckBind(l.Addr().String()); err != nil {
		l.Close()
		return err
	}
	// Requests outlive ctx, since one that is cut off cancels its run.
	detached := context.WithoutCancel(ctx)
	open, closeAll := context.WithCancel(detached)
	defer closeAll()
	front := s.httpServer(open)
	s.service.ServesAt(s.consoleURL(l.Addr()))
	defer s.service.ShareReplies()()
	defer s.service.DeliverWebhook(s.consoleURL(l.Addr()))()

	var background sync.WaitGroup
	failed := make(chan error, 1)
	background.Go(func() { s.service.Work(open) })
	for _, chore := range s.chores {
		background.Go(func() { chore(open) })
	}
	background.Go(func() {
		if s.tls != nil {
			failed <- front.ServeTLS(l, "", "")
		} else {
			failed <- front.Serve(l)
		}
	})
	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	s.drain(detached)
	if s.mcp != nil {
		s.mcp.EndStreams()
		defer s.mcp.Close()
	}
	finishRequests(detached, front, s.grace) // calls of /mcp are still to say where their runs stand
	closeAll()
	finishRequests(detached, front, closeGrace)
	front.Close()
	background.Wait()
	return err
}

func (s *Server) httpServer(open context.Context) *http.Server {
	router := web.Router{
		Service:      s.service,
		Tokens:       s.tokens,
		CORS:         s.cors,
		MaxBodyBytes: s.options.MaxBodyBytes,
		Logger:       s.options.Logger,
	}
	return &http.Server{
		Handler:           router.Handler(s.routes),
		TLSConfig:         s.tls,
		BaseContext:       func(net.Listener) context.Context { return open },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
	}
}

func (s *Server) drain(ctx context.Context) {
	s.options.Logger.Info("draining", "timeout", s.options.DrainTimeout.String())
	ctx, stop := context.WithTimeout(ctx, s.options.DrainTimeout)
	defer stop()
	s.service.Drain(ctx)
}

// finishRequests takes no more requests, and gives those that are open a moment to end.
func finishRequests(ctx context.Context, front *http.Server, grace time.Duration) {
	ctx, stop := context.WithTimeout(ctx, grace)
	defer stop()
	_ = front.Shutdown(ctx) // it fails while a stream is open
}

// ServeStdio serves one MCP client until it leaves or ctx is done, and then hands the service's runs back.
func ServeStdio(ctx context.Context, svc *service.Service, served *mcphost.Server, in io.Reader, out io.Writer) error {
	if err := svc.CheckWebhook(); err != nil {
		return err
	}
	defer svc.DeliverWebhook("")()
	defer svc.Shutdown()
	// Calls stay open while the runs drain, since one that is cut off cancels its run.
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		svc.Shutdown()
		hangUp()
	})()
	return served.Stdio(open, in, out)
}

// consoleURL is where webhook events and logins link to. It is empty unless the address names one host.
func (s *Server) consoleURL(addr net.Addr) string {
	if !s.hasConsole || onEveryInterface(addr) {
		return ""
	}
	return s.URL(addr)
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

// ConsoleLink returns the link to print. If no token is set, it holds the one that the
// server made, in the fragment, which a browser does not send.
func (s *Server) ConsoleLink(addr net.Addr) string {
	if s.tokens.Generated() == "" {
		return s.URL(addr) + "/"
	}
	return s.URL(addr) + "/#token=" + s.tokens.Generated()
}
