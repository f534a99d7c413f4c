package react_test

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey"
	"github.com/coveydb/covey/client"
)

const account = "CREATE TABLE account(cents CHECK (cents >= 0)); INSERT INTO account VALUES (100)"

var deposit = covey.NewMethod("deposit", func(tx *covey.Tx, cents int64) (balance int64, err error) {
	if err = tx.QueryRow("SELECT cents + ? FROM account", cents).Scan(&balance); err == nil {
		_, err = tx.Exec("UPDATE account SET cents = ?", balance)
	}
	return balance, err
})

type payment struct {
	To    string
	Cents int64
	At    time.Time
	// Then is what goes wrong at the end.
	Then string
}

func (p payment) make(tx *covey.Tx) error {
	if p.To != tx.Object() {
		if _, err := tx.Exec("UPDATE account SET cents = cents - ?", p.Cents); err != nil {
			return err
		}
	}
	return deposit.Schedule(tx, p.To, p.At, p.Cents)
}

var pay = covey.NewMethod("pay", func(tx *covey.Tx, p payment) (string, error) {
	err := p.make(tx)
	switch p.Then {
	case "error":
		err = errors.New("no, thanks")
	case "panic":
		panic("oh")
	}
	return tx.Object(), err
})

var payAll = covey.NewMethod("payAll", func(tx *covey.Tx, payments []payment) (_ any, err error) {
	for _, p := range payments {
		err = errors.Join(err, p.make(tx))
	}
	return nil, err
})

var methods = []covey.AnyMethod{deposit, pay, payAll}

func (t *tenants) accounts(names ...string) {
	t.Helper()
	for _, name := range names {
		t.exec(name, account)
	}
}

func (t *tenants) cents(name string) string {
	t.Helper()
	return t.value(name, "SELECT cents FROM account")
}

func TestAMethodIsOneTransaction(test *testing.T) {
	t := newTenants(test)
	t.accounts("a")
	post := func(method, body string, headers ...string) string {
		return t.http(http.MethodPost, "a/call/"+method, body, headers...)
	}
	t.equal(post("deposit", "5"), "200 105")
	t.equal(post("deposit", "\ufeff 5\r\n"), "200 110")
	t.equal(post("deposit", ""), "200 110")
	for range 2 {
		t.equal(post("deposit", "5", "Idempotency-Key", "k"), "200 115")
	}
	for _, c := range [][4]string{
		{"pay", `{"to": "b", "cents": 5, "then": "error"}`, "400 ", `"METHOD_FAILED: no, thanks`},
		{"pay", `{"to": "b", "cents": 5, "then": "panic"}`, "500 ", "the method panicked: oh"},
		{"pay", `{"to": "b", "cents": 500}`, "400 ", "SQLITE_CONSTRAINT"},
		{"pay", `{"to": "b/c", "cents": 5}`, "400 ", "INVALID_NAME"},
		{"pay", `{"too": "b"}`, "400 ", `unknown field \"too\"`},
		{"deposit", `"5"`, "400 ", "ARGS_INVALID"},
		{"deposit", `5 5`, "400 ", "JSON"},
		{"pay", "{\"then\": \"caf\xe9\"}", "400 ", "not UTF-8"},
		{"withdraw", `5`, "404 ", `lacks the method \"withdraw\": its binary has deposit, pay`},
		{"take", `{}`, "404 ", "METHOD_NOT_FOUND"},
	} {
		answer := post(c[0], c[1])
		t.equal(answer[:4], c[2])
		t.contains(answer, c[3])
	}
	t.equal(t.cents("a"), "115")
	t.equal(t.covey("calls", "@a"), "a has no scheduled calls.")
	t.equal(t.covey("call", "@a", "deposit", "--", "-15"), "100")

	t.set("a", client.SettingValues{Block: new("writes")})
	t.equal(client.ErrorCode(t.object("a").Call(t.ctx, "deposit", 1, nil)), client.CodeBlocked)
}

func TestConcurrentMethodsEachSeeTheLast(test *testing.T) {
	t := newTenants(test)
	t.accounts("a")
	const callers, each = 16, 20
	var seen sync.Map
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for range each {
				var balance int
				// Those that fail share commits with the others.
				if caller%4 == 0 {
					if err := t.object("a").Call(t.ctx, "pay", payment{To: "b", Cents: 1, Then: "error"}, nil); client.ErrorCode(err) != client.CodeMethodFailed {
						t.Error(err)
					}
				}
				err := t.object("a").Call(t.ctx, "deposit", 1, &balance)
				if _, twice := seen.LoadOrStore(balance, true); err != nil || twice {
					t.Errorf("the balance %d: %v", balance, err)
				}
			}
		})
	}
	running.Wait()
	t.equal(t.cents("a"), strconv.Itoa(100+callers*each))
	t.equal(len(t.changes("a", client.ChangesOptions{})), strconv.Itoa(2+callers*each))
}
