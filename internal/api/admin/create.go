package admin

import (
	"net/http"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
)

func (h *handler) create(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		From *string `json:"from"`
		TTL  *string `json:"ttl"`
	}
	var origin history.Origin
	err := readBody(r, &body)
	if err == nil && body.From != nil {
		origin.From, err = call.ObjectName(*body.From)
	}
	if err != nil {
		return nil, err
	}
	return h.makeObject(r, name, origin, body.TTL)
}

func (h *handler) fork(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		To  string  `json:"to"`
		At  *string `json:"at"`
		TTL *string `json:"ttl"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if body.To == "" {
		return nil, badRequest(`a fork needs a name: send {"to": "NAME"}`)
	}
	origin := history.Origin{From: name}
	to, err := call.ObjectName(body.To)
	if err == nil && body.At != nil {
		origin.At, err = call.ParseTime(*body.At, time.Now())
	}
	if err != nil {
		return nil, err
	}
	return h.makeObject(r, to, origin, body.TTL)
}

func (h *handler) makeObject(r *http.Request, name string, origin history.Origin, ttl *string) (any, error) {
	err := h.permit(r, name, changing)
	if err == nil && origin.From != "" {
		err = h.permit(r, origin.From, changing)
	}
	if err != nil {
		return nil, err
	}
	if ttl != nil {
		lifetime, err := call.ParseTTL(*ttl)
		if err == nil {
			origin.Lifetime, err = h.Expiry.Lifetime(name, lifetime)
		}
		if err != nil {
			return nil, err
		}
	}
	var made history.Created
	create := func() (err error) {
		made, err = h.History.Create(r.Context(), name, origin)
		return err
	}
	if origin.From == "" {
		err = create() // A new tenant need not wait behind whole databases.
	} else {
		err = h.turns.run(r.Context(), create)
	}
	return client.Created{Name: name, From: origin.From, Expires: made.Expires, Warning: made.Warning}, err
}
