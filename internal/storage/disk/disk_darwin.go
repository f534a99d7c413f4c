package disk

import "syscall"

func (osFS) BootID() (string, error) { return syscall.Sysctl("kern.bootsessionuuid") }
