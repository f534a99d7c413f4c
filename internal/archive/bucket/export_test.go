package bucket

// LargeDirNames is the size from which a directory is indexed.
const LargeDirNames = largeDirNames

// BeforeCommit runs hook between each write's check and its rename.
func (d *Dir) BeforeCommit(hook func()) { d.beforeCommit = hook }
