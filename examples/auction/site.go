package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
)

//go:embed page
var page embed.FS

// site checks no login. A real one would take the seller and the bidder from its session.
type site struct{ covey *client.Client }

func serveSite() error {
	urls := strings.Split(cmp.Or(os.Getenv("COVEY_URL"), "http://127.0.0.1:8080"), ",")
	cluster, err := client.New(client.Config{URLs: urls, Token: os.Getenv("COVEY_TOKEN")})
	if err != nil {
		return err
	}
	defer cluster.Close()
	s, routes := site{cluster}, http.NewServeMux()
	routes.Handle("GET /page/", http.FileServerFS(page))
	routes.Handle("GET /{$}", http.RedirectHandler("/page/", http.StatusFound))
	routes.HandleFunc("POST /lots/{lot}/open", s.call(open.Name()))
	routes.HandleFunc("POST /lots/{lot}/bid", s.call(bid.Name()))
	routes.HandleFunc("GET /lots/{lot}", s.watch)
	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "3000"))
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return (&http.Server{Handler: http.NewCrossOriginProtection().Handler(routes), ReadHeaderTimeout: time.Minute}).Serve(listener)
}

func (s site) lot(r *http.Request) *client.Object { return s.covey.Object("lot-" + r.PathValue("lot")) }

func (s site) call(method string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var argument json.RawMessage
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&argument)
		if err == nil {
			err = s.lot(r).Call(r.Context(), method, argument, nil)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

// watch sends the lot now and whenever it changes. Visitors who watch the same lot share one query.
func (s site) watch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	const query = "SELECT json_object('bidder', bidder, 'cents', cents, 'ends', strftime('%FT%H:%M:%fZ', ends), 'over', over) FROM lot"
	for rows, err := range s.lot(r).Watch(r.Context(), query) {
		state := "null"
		if err == nil && rows.Next() {
			err = rows.Scan(&state)
		}
		if code := client.ErrorCode(err); code == client.CodeNotFound || code == "SQLITE_ERROR" {
			// It is not open yet. The browser asks again.
			fmt.Fprint(w, "retry: 500\n")
		} else if err != nil {
			if r.Context().Err() == nil {
				log.Print(err)
			}
			return
		}
		fmt.Fprintf(w, "data: %s\n\n", state)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
	}
}
