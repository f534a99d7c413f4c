package sqlitevm

func populate([]byte) {}
