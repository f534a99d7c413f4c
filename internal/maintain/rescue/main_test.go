package rescue_test

import (
	"testing"

	"github.com/coveydb/covey/test/parallel"
)

func TestMain(m *testing.M) {
	parallel.Widen()
	m.Run()
}
