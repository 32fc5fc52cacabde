package sourcetest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// Canned starts a server that answers each http.ServeMux pattern with a fixed
// body, for replies that no series can describe. It returns the base URL.
func Canned(t testing.TB, bodies map[string]string) string {
	routes := http.NewServeMux()
	for pattern, body := range bodies {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}
