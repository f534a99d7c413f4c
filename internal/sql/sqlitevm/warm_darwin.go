package sqlitevm

func preferHugePages([]byte) {}
func populate([]byte)        {}
