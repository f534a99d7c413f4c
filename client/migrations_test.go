package client_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/coveydb/covey/client"
)

func TestReadMigrations(t *testing.T) {
	const journal = "meta/_journal.json"
	for want, files := range map[string]map[string]string{
		"[{2_b B} {10_a A} {V11__c C}]": {"10_a.sql": "A", "2_b.SQL": "B", "V11__c.sql": "C", "README.md": "", ".DS_Store": "\x00", "._2_b.sql": "\x00", "2_b.sql~": ""},
		"[{1_a A}]":                     {"1_a.up.sql": "A", "1_a.down.sql": "DROP"},
		"[{1 -- +goose Up\nA\n}]":       {"1.sql": "-- +goose Up\nA\n-- +goose Down\nDROP"},
		"[{1 A\r\n}]":                   {"1.sql": "A\r\n-- migrate:down\r\nDROP"},
		"[{1 é} {2 é}]":                 {"1.sql": "\ufeffé", "2.sql": "\xff\xfe\xe9\x00"},
		"[{b B} {a A}]":                 {journal: "\ufeff" + `{"dialect": "turso", "entries": [{"tag": "b"}, {"tag": "a"}]}`, "a.sql": "A", "b.sql": "B"},
		"[{0_init A} {2027_b B}]":       {"2027_b/migration.sql": "B", "0_init/migration.sql": "A", "migration_lock.toml": `provider = "sqlite"`},

		"01_b.sql and 1_a.sql have the same number":   {"1_a.sql": "", "01_b.sql": ""},
		"seed.sql does not begin with a whole number": {"1.sql": "", "seed.sql": ""},
		"1.2_a.sql does not begin with a whole":       {"1.2_a.sql": ""},
		"2.sql.txt ends in .txt":                      {"1.sql": "", "2.sql.txt": ""},
		"1.sql is not UTF-8 text":                     {"1.sql": "caf\xe9"},
		"2.sql is not UTF-8 text":                     {"2.sql": "A\x00B\x00"},
		"names a.sql, which is not there":             {journal: `{"entries": [{"tag": "a"}]}`},
		"a.sql is not in meta/_journal.json":          {journal: `{"entries": []}`, "a.sql": ""},
		"meta/_journal.json cannot be read":           {journal: "<<<<<<< HEAD"},
		`is for "postgresql"`:                         {journal: `{"dialect": "postgresql"}`},
		`is for "mysql"`:                              {"1/migration.sql": "", "migration_lock.toml": `provider = "mysql"`},
		"the folder 2_b has no migration.sql":         {"1_a/migration.sql": "", "2_b/snapshot.json": ""},
		"their order is not clear":                    {"1_a/migration.sql": "", "2.sql": ""},
		`name its folder "migrations"`:                {"schema.prisma": "", "migrations/1/migration.sql": ""},
		"it has no numbered .sql files":               {"README.md": ""},
		"more than 16 MB":                             {"1.sql": strings.Repeat(" ", client.MaxMigrationBytes+1)},
	} {
		folder := fstest.MapFS{}
		for name, text := range files {
			folder[name] = &fstest.MapFile{Data: []byte(text)}
		}
		all, err := client.ReadMigrations(folder)
		if err == nil && fmt.Sprint(all) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %.80q, %v; want %q", all, err, want)
		}
	}
}
