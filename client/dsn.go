package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/pki"
)

// dataSource is a parsed data source name:
//
//	https://db1:8080,db2:8080,db3:8080/db/NAME?token=TOKEN&ca=FILE&retry_for=30s
type dataSource struct {
	config Config
	object string
	caFile string
}

// parseDataSource never repeats the whole name in an error, since it may hold a token.
func parseDataSource(name string) (source dataSource, err error) {
	address, query, _ := strings.Cut(strings.TrimSpace(name), "?")
	scheme, _, hasScheme := strings.Cut(address, "://")
	at := strings.LastIndex(strings.TrimSuffix(address, "/"), "/db/")
	if !hasScheme || at < 0 {
		return source, errors.New("a data source name looks like http://HOST:PORT,HOST:PORT/db/NAME?token=TOKEN")
	}
	hosts, object := address[:at], address[at+len("/db/"):]
	if source.object, err = call.ObjectName(strings.TrimSuffix(object, "/")); err != nil {
		return source, publicError(err)
	}
	for host := range strings.SplitSeq(hosts, ",") {
		if host = strings.TrimSpace(host); !strings.Contains(host, "://") {
			host = scheme + "://" + host
		}
		source.config.URLs = append(source.config.URLs, host)
	}
	return source, source.setOptions(query)
}

func (s *dataSource) setOptions(query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return fmt.Errorf("the data source name's options: %w", err)
	}
	for option := range options {
		switch value := options.Get(option); option {
		case "token", "authToken":
			s.config.Token = value
		case "ca":
			s.caFile = value
		case "retry_for":
			if s.config.RetryFor, err = time.ParseDuration(value); err != nil {
				return fmt.Errorf("retry_for: %w", err)
			}
		default:
			return fmt.Errorf("unknown option %.20q: there are token, ca and retry_for", option)
		}
	}
	return nil
}

// openDataSource returns the object that a name stands for, on a client of its own.
func openDataSource(name string) (*Object, error) {
	source, err := parseDataSource(name)
	if err != nil {
		return nil, err
	}
	if source.caFile != "" {
		roots, err := pki.LoadRoots(source.caFile)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		source.config.TLS = &tls.Config{RootCAs: roots}
	}
	c, err := New(source.config)
	if err != nil {
		return nil, err
	}
	return c.Object(source.object), nil
}
