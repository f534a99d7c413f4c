package admin

import (
	"encoding/json"
	"testing"

	"github.com/coveydb/covey/internal/call"
)

func FuzzNamespaceOptions(f *testing.F) {
	for _, seed := range []string{`{"max_db_size":"1.5 GiB"}`, `{"max_db_size":1048576,"allow_attach":false}`, `{"max_db_size":"99999999999eb"}`, `{"jwt_key":""}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var options namespaceOptions
		if json.Unmarshal(body, &options) != nil {
			return
		}
		sizeMB, err := options.check()
		if err != nil && !call.HasCode(err, call.CodeBadRequest) {
			t.Fatalf("unexpected error %v", err)
		}
		if size, given := options["max_db_size"]; err == nil && (sizeMB > 0) != (given && string(size) != "null") {
			t.Fatalf("%s was read as %d MB", size, sizeMB)
		}
	})
}
