package covey

import (
	"github.com/coveydb/covey/internal/cli"
	"github.com/coveydb/covey/internal/sql/method"
)

// AnyMethod is a [Method] with any argument and result.
type AnyMethod = method.Any

// Main is the whole covey command. Each node that it starts has the methods. It exits the process on an error.
func Main(methods ...AnyMethod) { cli.Main("", methods...) }
